"""Find the model in a folder, and load it. Whatever goes wrong is raised as a ChroniclerError."""

import json
import os
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from chronicler import files
from chronicler.errors import ChroniclerError, explain, install_extra
from chronicler.meaning.choice import DEFAULT_MODEL, ENABLE, Choice

if TYPE_CHECKING:
    from chronicler.meaning.runtime import Model

ONNX_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
"""A model's folder must have one of these files. The first that it has is used."""
TOKENIZER_FILE = "tokenizer.json"
POOLING_FILE = "1_Pooling/config.json"
PROMPTS_FILE = "config_sentence_transformers.json"
OTHER_MODEL = f"Name a model that has been exported to ONNX, such as {DEFAULT_MODEL}."

_PACKAGES = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub")
_INSTALL = install_extra("meaning")
_POOLINGS = {
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_lasttoken": "last",
}


def require_packages() -> None:
    """Raise ChroniclerError if the extra is not installed. This imports none of it."""
    for package in _PACKAGES:
        if find_spec(package) is None:
            raise ChroniclerError(f"the package {package} is not installed", _INSTALL)


def require_files(name: str, has_file: Callable[[str], bool]) -> str:
    """Return the relative path of a model's ONNX file, or raise an error if it lacks a file."""
    onnx_file = next(filter(has_file, ONNX_FILES), None)
    if onnx_file is None:
        raise ChroniclerError(f"{name} has no ONNX file, such as onnx/model.onnx", OTHER_MODEL)
    if not has_file(TOKENIZER_FILE):
        raise ChroniclerError(f"{name} has no {TOKENIZER_FILE}", OTHER_MODEL)
    return onnx_file


def examine(name: str, folder: Path, pooling_file: Path | None = None) -> Choice:
    """Return the record for the model in a folder, after trying the model on a few texts."""
    onnx_file = require_files(name, lambda path: (folder / path).is_file())
    prompts = read_settings(folder / PROMPTS_FILE).get("prompts") or {}
    chosen = Choice(
        name=name,
        onnx_file=str(folder / onnx_file),
        tokenizer_file=str(folder / TOKENIZER_FILE),
        pooling=_pooling(pooling_file or folder / POOLING_FILE),
        query_prefix=prompts.get("query") or "",
        text_prefix=prompts.get("document") or prompts.get("passage") or "",
    )
    chosen = replace(chosen, checksum=_checksum(chosen))
    try:
        baseline = _start(chosen).measure_baseline()
    except ChroniclerError:
        raise
    except Exception as error:  # The errors of ONNX Runtime have no narrower base class.
        raise ChroniclerError(f"{name} cannot embed text: {error}", OTHER_MODEL) from None
    return replace(chosen, baseline=baseline)


def check(chosen: Choice) -> None:
    """Raise ChroniclerError unless the packages are installed and the model's files are intact."""
    require_packages()
    try:
        checksum = _checksum(chosen)
    except OSError as error:
        problem = f"the model {chosen.name} cannot be read ({explain(error)})"
        raise ChroniclerError(problem, ENABLE) from None
    if checksum != chosen.checksum:
        raise ChroniclerError(f"the files of the model {chosen.name} have changed", ENABLE)


@lru_cache(1)
def load(chosen: Choice) -> "Model":
    """Return the running model. A process that searches many times loads it only once."""
    check(chosen)
    return _start(chosen)


def read_settings(path: Path) -> dict[str, Any]:
    """Return the contents of one of a model's JSON files, which need not exist."""
    if not os.path.exists(path):
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise ChroniclerError(f"{path} is not a JSON object", "Get the model again.") from None


def _start(chosen: Choice) -> "Model":
    try:
        from chronicler.meaning.runtime import Model
    except ImportError as error:
        raise ChroniclerError(f"a package cannot be loaded ({error})", _INSTALL) from None
    try:
        return Model(chosen)
    except Exception as error:  # The errors of ONNX Runtime have no narrower base class.
        problem = f"the model {chosen.name} cannot be loaded ({error})"
        raise ChroniclerError(problem, "Get the model again, or name another one.") from None


def _pooling(path: Path) -> str:
    settings = read_settings(path)
    for key, pooling in _POOLINGS.items():
        if settings.get(key):
            return pooling
    return "mean"


def _checksum(chosen: Choice) -> str:
    return f"{files.crc32(chosen.onnx_file):08x}{files.crc32(chosen.tokenizer_file):08x}"
