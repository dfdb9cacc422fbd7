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
_Dollars = Annotated[float, Meta(ge=0, le=1e9)]
# Only the usual masks may be numbers. Any other number is likely a mistake, such as 27 for "027".
_Mask = Literal[0, 0o002, 0o007, 0o022, 0o027, 0o077]

_ALLOWED_TEXTS = "a list of non-empty strings"
_ALLOWED_COUNT = "a whole number, 0 or more"
_ALLOWED_AMOUNT = "a number above 0"
_ALLOWED_BOOLEAN = "true or false"


def _doc(description: str, allowed: str) -> Meta:
    """Attach a description, and the allowed values in words, to a setting."""
    return Meta(description=description, extra={"allowed": allowed})


class Rates(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """These are the prices of a million tokens of each kind, in US dollars."""

    input: _Dollars
    cached: _Dollars | None = None
    """None means that cached input costs as much as other input."""
    output: _Dollars


class LongRates(Rates, frozen=True, kw_only=True):
    """These rates apply to the whole of a request that has more than `above` input tokens."""

    above: Count


class Price(Rates, frozen=True, kw_only=True):
    """This is one model's entry in the `prices` setting."""

    long: LongRates | None = None


class Join(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One item of the `joined_projects` setting, which says that a folder is part of a project."""

    project: Text
    folder: Text
    """A path, or a project's hash or the start of it."""


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """This holds the value of every setting. Each field is a key of the config file."""

    roots: Annotated[
        Texts,
        _doc(
            "chronicler searches these folders for .gemini directories. An empty list means the "
            "home directory, /workspace and $GEMINI_CLI_HOME.",
            "a list of paths",
        ),
    ] = ()
    archive: Annotated[
        Annotated[str, Meta(pattern=r"^[^\x00]*$")],
        _doc(
            "Raw copies and transcripts are stored in this folder. An empty path means "
            "/workspace/chats, or else chronicler/chats in your data directory.",
            "a path",
        ),
    ] = ""
    clients: Annotated[
        Annotated[tuple[Literal["gemini", "antigravity"], ...], Meta(min_length=1)],
        _doc(
            "chronicler archives the conversations of these clients.",
            'a list of "gemini", "antigravity" or both',
        ),
    ] = ("gemini", "antigravity")
    sandboxes: Annotated[
        Texts,
        _doc(
            "Gemini CLI creates the home folders of its container sandboxes in these folders. "
            "They are not searched when --root is given.",
            "a list of paths",
        ),
    ] = ()
    prune: Annotated[
        Texts,
        _doc(
            "The search for .gemini directories skips folders with these names. It always skips "
            "Python virtual environments.",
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
            "These projects are never archived. Each is a path, which also covers the folders "
            'below it, or a pattern such as "~/clients/*".',
            "a list of paths",
        ),
    ] = ()
    joined_projects: Annotated[
        tuple[Join, ...],
        _doc(
            "Each item says that a folder, or a hash, is part of a project. `chronicler projects "
            "join` adds them.",
            'a list of items such as { project = "~/ferry", folder = "~/old/ferry" }',
        ),
    ] = ()
    umask: Annotated[
        Annotated[str, Meta(pattern=r"^(0o|0)?0[0-7]{2}$")] | _Mask,
        _doc(
            'New files and folders do not get these permissions. Use "027" to let your group read '
            "the archive.",
            'an octal mask in quotes, from "000" to "077"',
        ),
    ] = "077"

    timezone: Annotated[
        str,
        _doc(
            "Times are shown and read in this time zone. If it is empty, filters, `stats` and the "
            "terminal use the machine's zone, while transcripts, JSON and pipes use UTC.",
            'a zone name such as "UTC" or "Europe/Rome", or ""',
        ),
    ] = ""
    thoughts: Annotated[
        bool, _doc("If this is true, transcripts include the model's thoughts.", _ALLOWED_BOOLEAN)
    ] = False
    attachments: Annotated[
        bool,
        _doc(
            "If this is true, transcripts include the contents of @files and the summaries that "
            "/compress writes.",
            _ALLOWED_BOOLEAN,
        ),
    ] = False
    tool_calls: Annotated[
        Literal["full", "brief"],
        _doc(
            'With "brief", a transcript shows each tool call as one line, without its result.',
            '"full" or "brief"',
        ),
    ] = "full"
    max_document_mb: Annotated[
        Amount,
        _doc(
            "A .json file, or one line of a .jsonl file, that is larger than this many MB is "
            "copied but left out of the transcript.",
            _ALLOWED_AMOUNT,
        ),
    ] = 50
    max_jsonl_mb: Annotated[
        Amount,
        _doc(
            "A transcript covers only this many MB of a .jsonl file. The raw copy is always "
            "complete.",
            _ALLOWED_AMOUNT,
        ),
    ] = 2000
    max_side_file_mb: Annotated[
        Annotated[float, Meta(ge=0, le=1e9)],
        _doc(
            "A side file, such as a database, is not copied if it is larger than this many MB. "
            "With 0, no side files are copied.",
            "a number, 0 or more",
        ),
    ] = 200
    meta_markers: Annotated[
        Texts,
        _doc(
            "A session in which the user gives one of these phrases as an instruction is a "
            "meta-session, and gets no transcript.",
            _ALLOWED_TEXTS,
        ),
    ] = ("KNOWLEDGE EXTRACTION PROTOCOL", "CHIEF ARCHIVIST")
    meta_turns: Annotated[
        Count,
        _doc(
            "This many turns at the start of a session are searched for the phrases in "
            "`meta_markers`.",
            _ALLOWED_COUNT,
        ),
    ] = 5
    meta_any_occurrence: Annotated[
        bool,
        _doc(
            "If this is true, any mention of a phrase in `meta_markers` makes a meta-session, "
            "even a mention by the model.",
            _ALLOWED_BOOLEAN,
        ),
    ] = False
    always_keep: Annotated[
        Texts,
        _doc(
            "Files with these names are never treated as meta-sessions. A .json name also covers "
            "the .jsonl file of the same name.",
            _ALLOWED_TEXTS,
        ),
    ] = ("checkpoint-mnemosyne-bulk-upload.json", "session-2026-02-20T09-14-fee061f7.json")
    noise: Annotated[
        Texts,
        _doc(
            "A line of a prompt, reply or title is left out of the transcript if it contains one "
            "of these phrases.",
            _ALLOWED_TEXTS,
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
        bool,
        _doc(
            "If this is true, well-known kinds of secrets are replaced in transcripts and in the "
            "index.",
            _ALLOWED_BOOLEAN,
        ),
    ] = True
    redact_patterns: Annotated[
        Texts,
        _doc(
            "Text that matches one of these patterns is replaced in transcripts and in the index, "
            "even if `redact` is false.",
            "a list of Python regular expressions, best in single quotes",
        ),
    ] = ()
    max_block_characters: Annotated[
        Count,
        _doc(
            "A message or tool result with more characters than this keeps only its start and its "
            "end in the transcript. With 0, nothing is truncated.",
            _ALLOWED_COUNT,
        ),
    ] = 5000
    min_characters: Annotated[
        Count,
        _doc("A conversation with fewer characters than this gets no transcript.", _ALLOWED_COUNT),
    ] = 100

    scan_interval: Annotated[
        Amount,
        _doc(
            "The daemon waits this many seconds between scans for changes that no file event "
            "reported.",
            _ALLOWED_AMOUNT,
        ),
    ] = 60
    discovery_interval: Annotated[
        Amount,
        _doc(
            "The daemon waits this many seconds between searches for new .gemini directories deep "
            "inside the roots.",
            _ALLOWED_AMOUNT,
        ),
    ] = 240
    retry_attempts: Annotated[
        Annotated[int, Meta(ge=1, le=100)],
        _doc(
            "chronicler tries this many times to read or parse a file before it reports a failure.",
            "a whole number from 1 to 100",
        ),
    ] = 6
    log_level: Annotated[
        LogLevel,
        _doc("Events below this level are not logged.", '"debug", "info", "warning" or "error"'),
    ] = "info"
    log_format: Annotated[
        LogFormat,
        _doc(
            'The log is written in this format. "auto" means "console" on a terminal and "json" '
            "elsewhere.",
            '"auto", "json" or "console"',
        ),
    ] = "auto"
    log_file_mb: Annotated[
        Amount, _doc("The daemon's log files take at most this many MB together.", _ALLOWED_AMOUNT)
    ] = 10

    # This setting comes last, because in TOML every key after a table belongs to that table.
    prices: Annotated[
        dict[Text, Price],
        _doc(
            "`stats --cost` uses these prices, in US dollars for a million tokens, to add models "
            "or to override their list prices.",
            "a table for each model, with `input`, `output` and optionally `cached`, each a "
            "number, 0 or more. An optional table `long` has the same keys for requests of more "
            "than `above` input tokens",
        ),
    ] = {}

    @property
    def zone(self) -> tzinfo:
        """The time zone of transcripts and piped output, which must not depend on the machine."""
        if self.timezone in ("", "UTC"):
            return UTC
        from zoneinfo import ZoneInfo

        return ZoneInfo(self.timezone)

    @property
    def local_zone(self) -> tzinfo | None:
        """The time zone of filters, `stats` and the terminal. None stands for the machine's."""
        return self.zone if self.timezone else None

    @property
    def mask(self) -> int:
        """Return the `umask` setting as a number."""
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
