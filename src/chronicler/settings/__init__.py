"""Defines chronicler's settings, and reads and writes the config file.

The `Settings` class below is the schema: validation, the output of `chronicler config` and the
reference page all come from it. `config.py` loads the file, and `writer.py` writes it. This package
writes no other file, and looks into folders only to choose the default roots and archive.
"""

from datetime import UTC, tzinfo
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

LogLevel = Literal["debug", "info", "warning", "error"]
LogFormat = Literal["auto", "json", "console"]
Text = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]
Texts = tuple[Text, ...]
Count = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(gt=0, le=1e9)]
# Only the usual masks may be numbers. Any other number is likely a mistake, such as 27 for "027".
_Mask = Literal[0, 0o002, 0o007, 0o022, 0o027, 0o077]

_ALLOWED_TEXTS = "a list of non-empty strings"
_ALLOWED_COUNT = "a whole number, 0 or more"
_ALLOWED_AMOUNT = "a number above 0"
_ALLOWED_BOOLEAN = "true or false"


def _doc(description: str, allowed: str) -> Meta:
    """Attach a description, and the allowed values in words, to a setting."""
    return Meta(description=description, extra={"allowed": allowed})


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """The value of every setting. Each field is a key of the config file."""

    roots: Annotated[
        Texts,
        _doc(
            "Folders searched for .gemini directories. Empty means the home directory, "
            "/workspace and $GEMINI_CLI_HOME.",
            "a list of paths",
        ),
    ] = ()
    archive: Annotated[
        Annotated[str, Meta(pattern=r"^[^\x00]*$")],
        _doc(
            "Where the copies and transcripts go. Empty means /workspace/chats, or else "
            "chronicler/chats in the data directory.",
            "a path",
        ),
    ] = ""
    clients: Annotated[
        Annotated[tuple[Literal["gemini", "antigravity"], ...], Meta(min_length=1)],
        _doc("Whose conversations are archived.", 'a list of "gemini", "antigravity" or both'),
    ] = ("gemini", "antigravity")
    sandboxes: Annotated[
        Texts,
        _doc(
            "Folders in which Gemini CLI makes the homes of its container sandboxes. A --root flag "
            "leaves them out.",
            "a list of paths",
        ),
    ] = ()
    prune: Annotated[
        Texts,
        _doc(
            "Folder names that the search does not enter, besides virtual environments.",
            _ALLOWED_TEXTS,
        ),
    ] = (
        *("node_modules", ".git", ".venv", "venv", "site-packages", "__pycache__", ".tox"),
        *(".cache", ".mypy_cache", ".npm", ".cargo", ".rustup", ".gradle", ".m2", "Caches"),
        *("Trash", ".Trash"),
    )
    exclude_projects: Annotated[
        Texts,
        _doc(
            "Projects that are never archived: each a path, which covers all below it, or a "
            'pattern such as "~/clients/*".',
            "a list of paths",
        ),
    ] = ()
    umask: Annotated[
        Annotated[str, Meta(pattern=r"^(0o|0)?0[0-7]{2}$")] | _Mask,
        _doc(
            'Permissions withheld from new files and folders; "027" lets your group read.',
            'an octal mask in quotes, from "000" to "077"',
        ),
    ] = "077"

    timezone: Annotated[
        Text,
        _doc(
            "The zone of the times in transcripts and listings.",
            'a zone name such as "UTC" or "Europe/Rome"',
        ),
    ] = "UTC"
    thoughts: Annotated[bool, _doc("Show the model's thoughts.", _ALLOWED_BOOLEAN)] = False
    attachments: Annotated[
        bool, _doc("Show the contents of @files and the summaries of /compress.", _ALLOWED_BOOLEAN)
    ] = False
    tool_calls: Annotated[
        Literal["full", "brief"],
        _doc('"brief" gives each tool call one line, without its result.', '"full" or "brief"'),
    ] = "full"
    max_document_mb: Annotated[
        Amount,
        _doc("A larger .json file or .jsonl line is copied but not parsed.", _ALLOWED_AMOUNT),
    ] = 50
    max_jsonl_mb: Annotated[
        Amount, _doc("A .jsonl file is copied whole, and parsed this far.", _ALLOWED_AMOUNT)
    ] = 2000
    max_side_file_mb: Annotated[
        Annotated[float, Meta(ge=0, le=1e9)],
        _doc(
            "A larger side file, such as a database, is not copied; 0 keeps none.",
            "a number, 0 or more",
        ),
    ] = 200
    meta_markers: Annotated[
        Texts,
        _doc(
            "A session that gives one of these as an instruction has no transcript.", _ALLOWED_TEXTS
        ),
    ] = ("KNOWLEDGE EXTRACTION PROTOCOL", "CHIEF ARCHIVIST")
    meta_turns: Annotated[
        Count, _doc("How many of the first turns are searched for the markers.", _ALLOWED_COUNT)
    ] = 5
    meta_any_occurrence: Annotated[
        bool, _doc("Count a mere mention of a marker as well, by anyone.", _ALLOWED_BOOLEAN)
    ] = False
    always_keep: Annotated[
        Texts, _doc("Files that are never meta-sessions; a .jsonl twin counts too.", _ALLOWED_TEXTS)
    ] = ("checkpoint-mnemosyne-bulk-upload.json", "session-2026-02-20T09-14-fee061f7.json")
    noise: Annotated[
        Texts,
        _doc(
            "Lines of a prompt, reply or title that hold one of these are dropped.", _ALLOWED_TEXTS
        ),
    ] = (
        "TAZLAB KNOWLEDGE EXTRACTION PROTOCOL",
        "Chief Archivist",
        "SESSION LOG BELOW",
        "--- Content from referenced files ---",
        "— Content from referenced files —",
        "# Session:",
        "[TRONCAMENTO CHIRURGICO:",
    )
    redact: Annotated[
        bool, _doc("Replace well-known secrets in transcripts and the index.", _ALLOWED_BOOLEAN)
    ] = True
    redact_patterns: Annotated[
        Texts,
        _doc(
            "What these match is replaced as well, even if `redact` is false.",
            "a list of Python regular expressions, best in single quotes",
        ),
    ] = ()
    max_block_characters: Annotated[
        Count, _doc("Truncate a longer block to its two ends; 0 never truncates.", _ALLOWED_COUNT)
    ] = 5000
    min_characters: Annotated[
        Count, _doc("A conversation that is shorter than this has no transcript.", _ALLOWED_COUNT)
    ] = 100

    scan_interval: Annotated[
        Amount, _doc("Seconds between scans for changes that no event reported.", _ALLOWED_AMOUNT)
    ] = 60
    discovery_interval: Annotated[
        Amount,
        _doc("Seconds between searches for .gemini directories deep in a root.", _ALLOWED_AMOUNT),
    ] = 240
    retry_attempts: Annotated[
        Annotated[int, Meta(ge=1, le=100)],
        _doc("Tries at a file that cannot be read or parsed.", "a whole number from 1 to 100"),
    ] = 6
    log_level: Annotated[
        LogLevel, _doc("The least level that is logged.", '"debug", "info", "warning" or "error"')
    ] = "info"
    log_format: Annotated[
        LogFormat,
        _doc(
            '"auto" is "console" on a terminal and "json" elsewhere.', '"auto", "json" or "console"'
        ),
    ] = "auto"
    log_file_mb: Annotated[
        Amount, _doc("The most that the daemon's log files hold together.", _ALLOWED_AMOUNT)
    ] = 10

    @property
    def zone(self) -> tzinfo:
        if self.timezone == "UTC":
            return UTC
        from zoneinfo import ZoneInfo

        return ZoneInfo(self.timezone)

    @property
    def mask(self) -> int:
        """The `umask` setting as a number."""
        return self.umask if isinstance(self.umask, int) else int(self.umask, 8)

    def unfiltered(self) -> "Settings":
        """Return the settings for `--full`, which shows everything except redacted secrets."""
        return msgspec.structs.replace(
            self,
            thoughts=True,
            attachments=True,
            tool_calls="full",
            meta_markers=(),
            noise=(),
            max_block_characters=0,
            min_characters=0,
        )


def documentation(key: str) -> tuple[str, str]:
    """Return a setting's description, and its allowed values in words."""
    meta = Settings.__annotations__[key].__metadata__[-1]
    return meta.description, meta.extra["allowed"]
