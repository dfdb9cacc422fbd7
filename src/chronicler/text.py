"""Make other people's text safe to store and to print."""

import re
from typing import Any

_ESCAPES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]"  # colours and cursor movement
    r"|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # window titles, hyperlinks
    r"|[ -/]*[0-~])"
    r"|\x9b[0-?]*[ -/]*[@-~]"
)
_NEWLINES = re.compile("\r+\n?|[\x85\u2028\u2029]")
_INVISIBLE = "\x7f-\x9f\u202d\u202e\ud800-\udfff\ufeff\ufffe\uffff"
_CONTROLS = re.compile(f"[\x00-\x08\x0b-\x1f{_INVISIBLE}]")
_UNPRINTABLE = re.compile(f"[\x00-\x1f\u2028\u2029{_INVISIBLE}]")
PLAIN_ASCII = bytes([9, 10, *range(32, 127)])
_TO_LINE_START = re.compile(r"\r|\x1b\[[01]?G")
_ERASE = re.compile(r"\x1b\[[02]?K")


def clean(text: str) -> str:
    """Drop terminal escapes, control characters and lone surrogates; end lines with LF."""
    # Deleting the plain bytes first is several times quicker than searching all of the text.
    unusual = text.encode("utf-8", "surrogatepass").translate(None, PLAIN_ASCII)
    if not unusual or not _UNPRINTABLE.search(unusual.decode(errors="surrogatepass")):
        return text
    return _CONTROLS.sub("", _NEWLINES.sub("\n", _ESCAPES.sub("", text)))


def without_overwritten(output: str) -> str:
    """A program's output as a terminal left it: of a progress bar, the last frame."""
    if "\r" not in output and "\x1b" not in output:
        return output
    return "\n".join(map(_visible_line, output.split("\n")))


def _visible_line(line: str) -> str:
    frames = _TO_LINE_START.split(line.rstrip("\r"))
    if len(frames) == 1:
        return frames[0]
    visible, width = [], 0
    for frame in reversed(frames):
        visible.append(_ESCAPES.sub("", frame)[width:])
        width += len(visible[-1])
        if width and _ERASE.search(frame):
            break
    return "".join(visible).rstrip(" ")


def printable(text: str) -> str:
    """One line that shows, and cannot act on, whatever is odd in a name or a message."""
    return _UNPRINTABLE.sub(lambda match: _escape_character(match[0]), text)


def encodable(text: str) -> str:
    """Spell out the bytes of a file name that are not UTF-8."""
    return re.sub("[\ud800-\udfff]", lambda match: _escape_character(match[0]), text)


def for_json(value: Any) -> Any:
    """The value with all of its strings encodable: jq aborts on a lone surrogate."""
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    return encodable(value) if isinstance(value, str) and not value.isascii() else value


def _escape_character(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
