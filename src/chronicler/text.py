"""Make untrusted text, such as tool output and file names, safe to store and to print."""

import re
from typing import Any

_ESCAPES = re.compile(
    # This alternative matches the escapes for colours and cursor movement.
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]"
    # This alternative matches the escapes for window titles and hyperlinks.
    r"|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[ -/]*[0-~])"
    r"|\x9b[0-?]*[ -/]*[@-~]"
)
_NEWLINES = re.compile("\r+\n?|[\x85\u2028\u2029]")
_INVISIBLE = "\x7f-\x9f\u202d\u202e\ud800-\udfff\ufeff\ufffe\uffff"
_CONTROLS = re.compile(f"[\x00-\x08\x0b-\x1f{_INVISIBLE}]")
_UNPRINTABLE = re.compile(f"[\x00-\x1f\u2028\u2029{_INVISIBLE}]")
PLAIN_ASCII = bytes([9, 10, *range(32, 127)])
"""These bytes never need cleaning: tab, line feed and printable ASCII."""
_TO_LINE_START = re.compile(r"\r|\x1b\[[01]?G")
_ERASE = re.compile(r"\x1b\[[02]?K")


def clean(text: str) -> str:
    """Remove terminal escapes, control characters and lone surrogates from a text.

    Tabs are kept, and every kind of line break becomes LF.
    """
    # Deleting the plain bytes first is several times quicker than searching all of the text.
    unusual = text.encode("utf-8", "surrogatepass").translate(None, PLAIN_ASCII)
    if not unusual or not _UNPRINTABLE.search(unusual.decode(errors="surrogatepass")):
        return text
    return _CONTROLS.sub("", _NEWLINES.sub("\n", _ESCAPES.sub("", text)))


def without_overwritten(output: str) -> str:
    """Return a program's output without the text that it overwrote on the terminal.

    A progress bar that redraws its line, for example, is reduced to its last frame.
    """
    if "\r" not in output and "\x1b" not in output:
        return output
    return "\n".join(map(_visible_line, output.split("\n")))


def _visible_line(line: str) -> str:
    """Return what a terminal shows of one line after all of its carriage returns and erasures."""
    frames = _TO_LINE_START.split(line.rstrip("\r"))
    if len(frames) == 1:
        return frames[0]
    visible = []
    width = 0
    for frame in reversed(frames):
        visible.append(_ESCAPES.sub("", frame)[width:])
        width += len(visible[-1])
        if width and _ERASE.search(frame):
            break
    return "".join(visible).rstrip(" ")


def printable(text: str) -> str:
    """Replace line breaks and control characters with visible escapes such as `\\n`.

    The result is a single line that cannot control the terminal on which it is printed.
    """
    return _UNPRINTABLE.sub(lambda match: _escape_character(match[0]), text)


def encodable(text: str) -> str:
    """Replace lone surrogates with backslash escapes, so that the text can be encoded as UTF-8.

    Python uses lone surrogates for the bytes of a file name that is not UTF-8.
    """
    return re.sub("[\ud800-\udfff]", lambda match: _escape_character(match[0]), text)


def for_json(value: Any) -> Any:
    """Return a copy of a JSON value in which the lone surrogates of string values are escaped.

    jq aborts on a lone surrogate. The keys of dictionaries are left as they are.
    """
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    return encodable(value) if isinstance(value, str) and not value.isascii() else value


def _escape_character(character: str) -> str:
    """Return a character's backslash escape, or that of the file-name byte that it stands for."""
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def count(number: int, noun: str) -> str:
    """Format a number with its noun, as in "1 file" or "1,200 files"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
