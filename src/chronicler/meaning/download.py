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
_TIMEOUT_SECONDS = 30
_NO_SUCH_MODEL = (401, 403, 404)
_USE_A_FOLDER = "Check the network, or copy the model to this machine and give --model its folder."


def fetch(name: str, *, afresh: bool = False) -> Choice:
    """Download a model into Hugging Face's cache, and return its record.

    Files that the cache has are used again, even with no network, unless they do not work or
    `afresh` is set.
    """
    try:
        _download(name, afresh)
    except ChroniclerError:
        raise
    except Exception as error:  # The client passes on the errors of the libraries that it uses.
        if afresh or not _cached(name, model.TOKENIZER_FILE):
            raise _explained(name, error) from None
    tokenizer_file = _cached(name, model.TOKENIZER_FILE)
    assert tokenizer_file
    pooling_file = _cached(name, model.POOLING_FILE) or _cached(_original(name), model.POOLING_FILE)
    try:
        return model.examine(name, tokenizer_file.parent, pooling_file)
    except ChroniclerError:
        if afresh:
            raise
    return fetch(name, afresh=True)


def _download(name: str, afresh: bool) -> None:
    """Download the files that are needed. The tokenizer comes last, and marks them as complete."""
    info = huggingface_hub.model_info(name, token=False, timeout=_TIMEOUT_SECONDS)
    available = {each.rfilename for each in info.siblings or ()}
    onnx_file = model.require_files(name, available.__contains__)
    wanted = {onnx_file, f"{onnx_file}_data", model.POOLING_FILE, model.PROMPTS_FILE, _CONFIG_FILE}
    for file in sorted(wanted & available):
        huggingface_hub.hf_hub_download(name, file, token=False, force_download=afresh)
    if model.POOLING_FILE not in available:
        _download_pooling(_original(name))
    huggingface_hub.hf_hub_download(name, model.TOKENIZER_FILE, token=False, force_download=afresh)


def _original(name: str) -> str:
    """Return the name of the model from which this one was exported, or "" if it is not known.

    An export to ONNX often lacks the file that names the pooling, which the original has.
    """
    config_file = _cached(name, _CONFIG_FILE)
    if config_file is None:
        return ""
    return str(model.read_settings(config_file).get("_name_or_path") or "")


def _download_pooling(name: str) -> None:
    """Download the file that names a model's pooling, if there is such a model and such a file."""
    try:
        if huggingface_hub.file_exists(name, model.POOLING_FILE, token=False):
            huggingface_hub.hf_hub_download(name, model.POOLING_FILE, token=False)
    except (HFValidationError, HfHubHTTPError) as error:
        if not _is_unknown_name(error):
            raise


def _cached(name: str, file: str) -> Path | None:
    """Return the path of a model's file in the cache, or None if it is not there."""
    try:
        path = huggingface_hub.try_to_load_from_cache(name, file)
    except HFValidationError:
        return None
    return Path(path).absolute() if isinstance(path, str) else None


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
