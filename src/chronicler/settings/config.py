"""Finds, reads and validates the config file, and chooses the default roots and archive."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import platformdirs
from msgspec.structs import replace

from chronicler import codec
from chronicler.errors import NoWorkingFolder, UsageError, explain
from chronicler.settings import Join, Price, Settings, documentation

WORKSPACE = Path("/workspace")
_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_HASH_OR_ITS_START = re.compile(r"[0-9a-f]{8,64}")


class Options(NamedTuple):
    """The options are the config file and the settings that were given on the command line.

    The overrides take precedence over the file, also when the daemon reloads the file.
    """

    file: Path | None
    overrides: Mapping[str, object]

    @property
    def path(self) -> Path:
        """Return the config file: the one given, or `$CHRONICLER_CONFIG`, or the default file."""
        named = self.file or os.environ.get("CHRONICLER_CONFIG")
        return Path(absolute(str(named))) if named else default_file()

    def load(self, *, missing_ok: bool = False) -> Settings:
        """Return the effective settings, with absolute paths and the default folders filled in.

        A missing config file is an error, unless it is the default file or `missing_ok` is true.
        """
        return self._effective(_read(self.path, missing_ok or self.path == default_file()))

    def load_valid_part(self) -> Settings | None:
        """Return the settings as `load` would if the wrong keys and items were not in the file.

        Return None if the file cannot be read as TOML.
        """
        try:
            values = _read(self.path, self.path == default_file())
            return self._effective(_valid_part(values, self.path))
        except UsageError:
            return None

    def _effective(self, values: dict[str, Any]) -> Settings:
        # These two lists usually have one item, so a plain string is accepted too.
        for key in ("clients", "sandboxes"):
            if isinstance(values.get(key), str):
                values[key] = [values[key]]
        in_file = _with_absolute_paths(_validate(values, self.path), str(self.path.parent))
        settings = replace(in_file, **self.overrides)
        if "roots" in self.overrides:
            settings = replace(settings, sandboxes=())
        elif "sandboxes" not in values:
            settings = replace(settings, sandboxes=(temporary_folder(),))
        if not settings.roots:
            settings = replace(settings, roots=tuple(dict.fromkeys(default_roots())))
        if not settings.archive:
            settings = replace(settings, archive=str(default_archive()))
        return settings


def _with_absolute_paths(settings: Settings, folder: str) -> Settings:
    """Make the paths in a config file's settings absolute, starting from the file's folder."""
    roots = [absolute(root, folder) for root in settings.roots]
    excluded = [
        pattern if pattern.startswith("*") else project_path(pattern, folder)
        for pattern in settings.exclude_projects
    ]
    return replace(
        settings,
        roots=tuple(dict.fromkeys(roots)),
        archive=absolute(settings.archive, folder) if settings.archive else "",
        exclude_projects=tuple(excluded),
        joined_projects=tuple(_absolute_join(join, folder) for join in settings.joined_projects),
        sandboxes=tuple(absolute(name, folder) for name in settings.sandboxes),
    )


def _absolute_join(join: Join, start: str) -> Join:
    project = project_path(join.project, start)
    if is_hash_or_its_start(join.folder):
        return Join(project=project, folder=join.folder)
    return Join(project=project, folder=project_path(join.folder, start))


def default_file() -> Path:
    return platformdirs.user_config_path("chronicler") / "config.toml"


def state_directory() -> Path:
    return platformdirs.user_state_path("chronicler")


def log_files() -> tuple[Path, Path]:
    """Return the paths of the daemon's previous log file and its current log file."""
    return state_directory() / "log.1.jsonl", state_directory() / "log.jsonl"


def absolute(path: str, folder: str = "") -> str:
    """Expand `~` and make a path absolute, starting from `folder` or the working directory."""
    try:
        return os.path.abspath(os.path.join(folder, os.path.expanduser(path)))
    except FileNotFoundError:
        raise NoWorkingFolder from None


def project_path(path: str, folder: str = "") -> str:
    """Make a project's path absolute as `absolute` does, unless it is from a Windows machine."""
    return path if is_windows_path(path) else absolute(path, folder)


def is_windows_path(path: str) -> bool:
    return bool(_WINDOWS_PATH.match(path))


def is_hash_or_its_start(text: str) -> bool:
    """Return True if a text has the form of a project's hash, whole or as `list` shortens it."""
    return bool(_HASH_OR_ITS_START.fullmatch(text))


def temporary_folder() -> str:
    """Return the temporary folder as Node.js chooses it, because Gemini CLI runs on Node.js."""
    for variable in ("TMPDIR", "TMP", "TEMP"):
        if os.environ.get(variable):
            return absolute(os.environ[variable])
    return "/tmp"


def default_roots(workspace: Path = WORKSPACE) -> list[str]:
    roots = [str(Path.home()), str(workspace), os.environ.get("GEMINI_CLI_HOME", "")]
    return [absolute(root) for root in roots if os.path.isdir(root)]


def default_archive(workspace: Path = WORKSPACE) -> Path:
    """Choose between `/workspace/chats` and `chronicler/chats` in the user's data directory.

    An existing archive is preferred, then a folder of session files, then an unused folder.
    `/workspace/chats` wins a tie, but is considered only if `/workspace` is writable.
    """
    candidates = [platformdirs.user_data_path("chronicler") / "chats"]
    if workspace.is_dir() and os.access(workspace, os.W_OK):
        candidates.insert(0, workspace / "chats")
    for is_suitable in (_is_archive, _has_session_files, _is_unused):
        for candidate in candidates:
            if is_suitable(candidate):
                return candidate
    raise UsageError(
        f"{candidates[-1]} holds other files, so it cannot become the archive",
        "Choose a folder with --archive, or with `archive` in the config file.",
    )


def _is_archive(folder: Path) -> bool:
    return os.path.isdir(folder / ".chronicler")


def _has_session_files(folder: Path) -> bool:
    return os.path.isdir(folder) and any(
        any(folder.glob(pattern)) for pattern in ("session*.json*", "checkpoint*.json")
    )


def _is_unused(folder: Path) -> bool:
    """Return whether a folder is missing, or has only `md` and housekeeping files in it."""
    try:
        return set(os.listdir(folder)) <= {"md", ".gitignore", ".gitkeep", "lost+found"}
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _read(path: Path, missing_ok: bool) -> dict[str, Any]:
    try:
        return tomllib.loads(codec.text(path.read_bytes()))
    except FileNotFoundError:
        if missing_ok:
            return {}
        raise UsageError(
            f"{path}: there is no such config file",
            "Correct the path, or create the file with `chronicler config --init`.",
        ) from None
    except OSError as error:
        raise UsageError(explain(error), "The config file must be a readable file.") from None
    except UnicodeError:
        raise UsageError(
            f"{path}: the config file is not UTF-8 text", "Save the file as UTF-8."
        ) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(
            f"{path}: the config file is not valid TOML: {error}",
            'Write one setting on each line, with text in straight quotes: archive = "~/chats".',
        ) from None


def _valid_part(values: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return the TOML values without those that are wrong. A list loses only its wrong items."""

    def is_valid(key: str, value: object) -> bool:
        try:
            _validate({key: value}, path)
        except UsageError:
            return False
        return True

    valid = {}
    for key, value in values.items():
        if isinstance(value, list):
            value = [item for item in value if is_valid(key, [item])]
        if is_valid(key, value):
            valid[key] = value
        elif key == "redact":  # Its default would turn it on, which the user may not have meant.
            valid[key] = False
    return valid


def _validate(values: dict[str, Any], path: Path) -> Settings:
    """Convert TOML values to `Settings`, or raise an error that names the first invalid key."""
    for key, value in values.items():
        if key not in Settings.__struct_fields__:
            raise _unknown_key(key, path)
        if key == "prices" and isinstance(value, dict):
            _validate_prices(value, path)
        try:
            _ = msgspec.convert({key: value}, Settings).zone
        except (ValueError, LookupError, OSError):  # An unknown zone raises the last two.
            # A pattern may be the secret itself, and the daemon logs this error.
            fault = "has a wrong value" if key == "redact_patterns" else f"cannot be {value!r}"
            raise UsageError(
                f"{path}: `{key}` {fault}",
                f"The value must be {documentation(key)[1]}.",
            ) from None
    settings = msgspec.convert(values, Settings)
    _validate_joins(settings.joined_projects, path)
    for pattern in settings.redact_patterns:
        try:
            re.compile(pattern)
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            start = f"{pattern[:3]}…"  # The rest may be the secret, and errors are logged.
            raise UsageError(
                f"{path}: `redact_patterns` cannot hold {start!r}: {error}",
                f"The value must be {documentation('redact_patterns')[1]}.",
            ) from None
    return settings


def _unknown_key(key: str, path: Path) -> UsageError:
    from difflib import get_close_matches

    keys = Settings.__struct_fields__
    remedy = f"The settings are: {', '.join(keys)}."
    similar = get_close_matches(key.lower(), keys, 1)
    if similar:
        remedy = f"Did you mean `{similar[0]}`? {remedy}"
    return UsageError(f"{path}: there is no setting called `{key}`", remedy)


def _validate_joins(joins: tuple[Join, ...], path: Path) -> None:
    """Raise an error if a folder is joined to two projects."""
    projects: dict[str, str] = {}
    for join in joins:
        first = projects.setdefault(join.folder, join.project)
        if first != join.project:
            raise UsageError(
                f"{path}: `joined_projects` joins {join.folder} to both {first} and {join.project}",
                "Remove one of the two items.",
            )


def _validate_prices(prices: dict[str, Any], path: Path) -> None:
    """Raise an error that names the first model whose entry is invalid, and the key at fault."""
    for model, price in prices.items():
        try:
            msgspec.convert(price, Price)
        except msgspec.ValidationError as error:
            reason = str(error).replace("`$.", "`").replace("`object`", "a table")
            raise UsageError(
                f"{path}: `prices` has a wrong entry for {model!r}: {reason}",
                f"The value must be {documentation('prices')[1]}. Put the tables at the end of the "
                'file, with the name of each model in quotes: [prices."gemini-2.5-pro"].',
            ) from None
