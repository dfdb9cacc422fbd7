"""Find the secrets in the commands of `command_table`, such as the password in `mysql -p…`.

A program's name counts wherever it stands, so a command may follow `sudo`, `ssh` or `docker exec`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from chronicler.redaction import cookies, shell
from chronicler.redaction.command_table import COMMANDS, Command
from chronicler.redaction.spans import Span
from chronicler.redaction.values import is_placeholder

# A name may follow an escape such as \n, and may be the first string of an argument list.
_NAME = re.compile(
    r"(?:\\[nt](?=\w)|(?<![\w.@-]))([\w-]{2,24}+)(?:\.exe|\.EXE|\.cifs)?"
    r"""(?:\\?["'](?=[, ]))?(?=[ \t,]|\\\n)"""
)
_NOT_A_PROGRAM = re.compile(r"(?:-name|-user|-group|-host|-service) ['\"]?$")
"""This pattern matches an option whose value only shares a program's name."""
_PROGRAM_PATH = re.compile(
    r"""(?:[Bb]inn?|(?:^|[\n;&|(`"']|\\n|[$#>:] |sudo |exec )[ \t]{0,20}[^\s"']{0,150})/$"""
)
"""This pattern matches the folder of a program, but not that in `find /var/lib/mysql -print`."""
_BETWEEN_WORDS = r"""(?:[\s"',]|\\[\n"]){1,40}"""
_GLOBAL_OPTIONS = rf"(?:{_BETWEEN_WORDS}-\S{{1,99}}+(?: (?!-)\S{{1,99}}+)?){{0,4}}?"
_MAX_READINGS = 8
"""A row reads a part of the text at most this often, which keeps the time linear.

A command may contain the same command, as in `sudo env sudo`, and a sentence may repeat a name.
"""
_PORT_MAPPING = re.compile(r"(?:[\d.]{7,15}:)?\d{2,5}:\d{2,5}(?:/tcp|/udp)?")


def _rows_by_name() -> dict[str, list[Command]]:
    rows: dict[str, list[Command]] = {}
    for command in COMMANDS:
        for name in command.names.split():
            rows.setdefault(name, []).append(command)
    return rows


_ROWS = _rows_by_name()
HINT = rf"""(?i)(?:\b|\\[nt])(?:{"|".join(_ROWS)})[ \t,.\\"']"""
"""This is the name of a known program, between the characters that `_NAME` allows."""


def find(text: str) -> list[Span]:
    """Return the span of each secret in a command."""
    spans: list[Span] = []
    # For each row, where its latest readings ended.
    ends: dict[int, list[int]] = defaultdict(list)
    for name in _programs(text):
        for command in _ROWS[name[1].lower()]:
            spans += _secrets(text, name.end(), command, ends[id(command)])
    return spans


def _programs(text: str) -> Iterator[re.Match[str]]:
    """Yield the name of each known program."""
    for name in _NAME.finditer(text):
        if name[1].lower() in _ROWS and _is_program(name):
            yield name


def _is_program(name: re.Match[str]) -> bool:
    """Return False if a program's name is used for something else, such as a folder."""
    before = name.string[max(0, name.start(1) - 200) : name.start(1)]
    if before.endswith("/"):
        return bool(_PROGRAM_PATH.search(before))
    return not _NOT_A_PROGRAM.search(before[-12:])


def _secrets(text: str, start: int, command: Command, ends: list[int]) -> Iterator[Span]:
    """Yield the secrets that one row finds in the arguments at `start`, and add to its `ends`."""
    if command.subcommand:
        words = command.subcommand.replace(" ", _BETWEEN_WORDS)
        pattern = rf"""{_GLOBAL_OPTIONS}{_BETWEEN_WORDS}(?:{words})(?![\w-])(?:\\?["'](?=,))?"""
        subcommand = re.compile(pattern).match(text, start)
        if not subcommand:
            return
        start = subcommand.end()
    ends[:] = [end for end in ends if end > start]
    if len(ends) >= _MAX_READINGS:
        return
    arguments = shell.outline(text, start)
    ends.append(start + len(arguments))
    if command.piped_to:
        pipe = re.compile(rf"\|\s{{0,9}}(?:\\\n\s{{0,40}})?{command.piped_to}")
        if not pipe.match(text, start + len(arguments)):
            return
    for pattern in command.arguments:
        for match in re.finditer(pattern, arguments):
            first, last = _without_quotes(match)
            yield from _judged(text, start + first, start + last, command.kind)


def _without_quotes(match: re.Match[str]) -> tuple[int, int]:
    """Return a value's span in an outline, without quotes or the punctuation of a sentence."""
    value = match[1].lstrip(shell.QUOTE)
    start = match.end(1) - len(value)
    value = value.rstrip(".,").rstrip(shell.QUOTE).removesuffix("\\n")
    return start, start + len(value)


def _judged(text: str, start: int, end: int, kind: str) -> Iterator[Span]:
    """Yield the secrets in an argument's value. Placeholders, ports and whole lines have none."""
    if kind == "cookie":
        yield from cookies.in_list(text, start, end)
        return
    value = text[start:end]
    if "\n" in value or _PORT_MAPPING.fullmatch(value):
        return
    if is_placeholder(value, is_literal=text[start - 1] == "'"):
        return
    first, _, second = value.partition("\\n")
    if first == second:  # A new password is typed twice, as in `echo -e "x\nx" | passwd`.
        yield start, start + len(first), kind
        yield end - len(second), end, kind
    else:
        yield start, end, kind
