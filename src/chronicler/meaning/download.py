"""Download a model from Hugging Face. No other code in chronicler opens a network connection.

The requests name the model and its files. They carry no token, and nothing from the archive.
"""

import os
from pathlib import Path

# The client reads these when it is imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "1"
os.environ.setdefault("HF_HUB_VERBOSITY", "error")

import huggingface_hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from chronicler.errors import ChroniclerError, explain
from chronicler.meaning import model
from chronicler.meaning.choice import Choice

_CONFIG_FILE = "config.json"
_NO_SUCH_MODEL = (401, 403, 404)
_USE_A_FOLDER = "Check the network, or copy the model to this machine and give --model its folder."


def fetch(name: str, *, afresh: bool = False) -> Choice:
    """Download a model into Hugging Face's cache, and return its record.

    Files that the cache has are used again, unless they do not work or `afresh` is set.
    """
    try:
        folder = _download_files(name, afresh)
        pooling_file = _pooling_file(folder)
    except ChroniclerError:
        raise
    except Exception as error:  # The client passes on the errors of the libraries that it uses.
        raise _explained(name, error) from None
    try:
        return model.examine(name, folder, pooling_file)
    except ChroniclerError:
        if afresh:
            raise
    return fetch(name, afresh=True)


def _download_files(name: str, afresh: bool) -> Path:
    """Download the files that are needed, and return their folder."""
    info = huggingface_hub.model_info(name, token=False)
    available = {each.rfilename for each in info.siblings or ()}
    onnx_file = model.require_files(name, available.__contains__)
    wanted = {onnx_file, f"{onnx_file}_data", model.POOLING_FILE, model.PROMPTS_FILE, _CONFIG_FILE}
    for file in [*sorted(wanted & available), model.TOKENIZER_FILE]:
        path = huggingface_hub.hf_hub_download(
            name, file, revision=info.sha, token=False, force_download=afresh
        )
    return Path(path).absolute().parent


def _pooling_file(folder: Path) -> Path | None:
    """Return the file that names a model's pooling.

    An export to ONNX often leaves that file out, but names the original model, which has it.
    """
    if (folder / model.POOLING_FILE).exists():
        return folder / model.POOLING_FILE
    original = model.read_settings(folder / _CONFIG_FILE).get("_name_or_path", "")
    try:
        if huggingface_hub.file_exists(original, model.POOLING_FILE, token=False):
            return Path(huggingface_hub.hf_hub_download(original, model.POOLING_FILE, token=False))
    except (HFValidationError, HfHubHTTPError) as error:
        if not _is_unknown_name(error):
            raise
    return None


def _is_unknown_name(error: Exception) -> bool:
    if isinstance(error, HfHubHTTPError):
        return error.response.status_code in _NO_SUCH_MODEL
    return isinstance(error, HFValidationError)


def _explained(name: str, error: Exception) -> ChroniclerError:
    if _is_unknown_name(error):
        problem = f"{name} is neither a folder nor a public model on Hugging Face"
        return ChroniclerError(problem, model.OTHER_MODEL)
    reason = explain(error).splitlines()[0]
    return ChroniclerError(f"cannot download {name} from Hugging Face: {reason}", _USE_A_FOLDER)
