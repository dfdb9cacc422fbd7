"""Formats settings as TOML, and writes the config file."""

import stat
import textwrap
from collections.abc import Sequence
from pathlib import Path

import msgspec
import tomlkit
from tomlkit.items import AoT, InlineTable, Table

from chronicler import codec
from chronicler.errors import UsageError
from chronicler.files import replace
from chronicler.settings import Join, Settings, documentation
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
    document, newline = _read(path)
    document["roots"] = list(settings.roots)
    document["archive"] = settings.archive
    sandboxes = document.unwrap().get("sandboxes", [temporary_folder()])
    if isinstance(sandboxes, str):
        sandboxes = [sandboxes]
    if sandboxes:
        document["sandboxes"] = list(dict.fromkeys([*sandboxes, temporary_folder()]))
    _write(path, tomlkit.dumps(document), newline)


def add_joins(path: Path, joins: Sequence[Join]) -> None:
    """Add a line for each join to the config file, keeping its other content."""
    document, newline = _read(path)
    has_tables = any(isinstance(item, Table) for _, item in document.body)
    if has_tables and "joined_projects" not in document:
        # tomlkit would put the key between the first table and the comment above that.
        document = tomlkit.parse(f"joined_projects = []\n\n{tomlkit.dumps(document)}")
    items = document.setdefault("joined_projects", tomlkit.array())
    if isinstance(items, AoT):  # The user has written each item under [[joined_projects]].
        for join in joins:
            items.append(msgspec.to_builtins(join))
    else:
        items.extend(map(_inline_table, joins))
        items.multiline(True)
    _write(path, tomlkit.dumps(document), newline)


def _read(path: Path) -> tuple[tomlkit.TOMLDocument, str]:
    """Return the config file, which may be missing, and the characters that end its lines."""
    if not path.exists():
        return tomlkit.document(), "\n"
    if not path.is_file():
        raise UsageError(
            f"the config file {path} is not a regular file, so nothing can be saved in it",
            "Name another file with --config.",
        )
    text = codec.text(path.read_bytes())
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n")
    if text and not text.endswith("\n"):
        text += "\n"
    return tomlkit.parse(text), newline


def _inline_table(join: Join) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(msgspec.to_builtins(join))
    return table


def _prices(settings: Settings) -> str:
    """Return the tables of the `prices` setting, or an example in comments if there are none."""
    if not settings.prices:
        return _EXAMPLE_PRICE
    return tomlkit.dumps({"prices": msgspec.to_builtins(settings.prices)}).strip()


def _toml_value(value: object) -> str:
    if isinstance(value, tuple):
        array = tomlkit.array()
        array.extend(_inline_table(item) if isinstance(item, Join) else item for item in value)
        return array.multiline(len(array.as_string()) > 80).as_string()
    return str(tomlkit.item(value).as_string())


def _write(path: Path, text: str, newline: str = "\n") -> None:
    if encodable(text) != text:
        raise UsageError(
            "the config file cannot store a path that is not valid UTF-8",
            "Rename the folder, or give the path of a symbolic link to it.",
        )
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    mask = ~stat.S_IMODE(target.stat().st_mode) & 0o777 if target.exists() else None
    replace(target, text.replace("\n", newline).encode(), mask)
