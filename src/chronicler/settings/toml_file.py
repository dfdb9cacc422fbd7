"""Formats settings as TOML, and writes the config file."""

import textwrap
from pathlib import Path

import msgspec
import tomlkit

from chronicler import codec
from chronicler.errors import UsageError
from chronicler.files import replace
from chronicler.settings import Settings, documentation
from chronicler.settings.config import temporary_folder
from chronicler.text import encodable

_EXAMPLE_PRICE = '# [prices."my-model"]\n# input = 2.0\n# cached = 0.2\n# output = 12.0'


def as_toml(settings: Settings) -> str:
    """Return every setting and its value as TOML, each under a comment that explains it."""
    blocks = []
    for key in settings.__struct_fields__:
        description, allowed = documentation(key)
        comment = textwrap.wrap(f"{description} Allowed: {allowed}.", 96)
        lines = [f"# {line}" for line in comment]
        if key == "prices":
            lines.append(_prices(settings))
        else:
            lines.append(f"{key} = {_toml_value(getattr(settings, key))}")
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def create(path: Path, settings: Settings) -> None:
    """Write a new config file with these settings, or raise an error if the file exists."""
    if path.exists():
        raise UsageError(
            f"the config file {path} already exists", "Edit that file, or remove it and try again."
        )
    _write(path, as_toml(settings))


def save_roots_and_archive(path: Path, settings: Settings) -> None:
    """Write the roots and the archive into the config file, keeping its other content.

    The current temporary folder is added to `sandboxes`, because a service does not inherit the
    shell's $TMPDIR. If the file sets `sandboxes` to an empty list, the list stays empty.
    """
    document = tomlkit.parse(codec.text(path.read_bytes()) if path.exists() else "")
    document["roots"] = list(settings.roots)
    document["archive"] = settings.archive
    sandboxes = document.unwrap().get("sandboxes", [temporary_folder()])
    if isinstance(sandboxes, str):
        sandboxes = [sandboxes]
    if sandboxes:
        document["sandboxes"] = list(dict.fromkeys([*sandboxes, temporary_folder()]))
    _write(path, tomlkit.dumps(document))


def _prices(settings: Settings) -> str:
    """Return the tables of the `prices` setting, or an example in comments if there are none."""
    if not settings.prices:
        return _EXAMPLE_PRICE
    return tomlkit.dumps({"prices": msgspec.to_builtins(settings.prices)}).strip()


def _toml_value(value: object) -> str:
    if isinstance(value, tuple):
        array = tomlkit.array()
        array.extend(value)
        return array.multiline(len(array.as_string()) > 80).as_string()
    return str(tomlkit.item(value).as_string())


def _write(path: Path, text: str) -> None:
    if encodable(text) != text:
        raise UsageError(
            "the config file cannot store a path that is not valid UTF-8",
            "Rename the folder, or give the path of a symbolic link to it.",
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    replace(path.resolve(), text.encode())
