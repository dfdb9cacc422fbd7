"""Read a command's arguments from a text, which may be a script, a JSON string or a sentence.

The result is an outline: a string as long as the arguments, in which only a space separates two of
them. A simple pattern can then pick out an argument, however it was quoted or continued.
"""

import re

from chronicler.redaction.spans import MARKER_START

QUOTE = "\x01"
"""This character stands for each character of a quotation mark in an outline."""
_INNER_SPACE = "\x02"
_OPAQUE = "\x03"
_MAX_PIECES = 400

_MARKER = rf"{re.escape(MARKER_START)}[^\]\n]{{1,40}}\]"
_NEWLINE = r"(?:\n|\\n)"
_PIECE = re.compile(
    # A gap has blanks, a continued line, or what separates the strings of an argument list.
    rf"(?P<gap>[ \t]++|(?:\\\\|\\|(?<= )[`^])[ ]?{_NEWLINE}(?:[+>] )?"
    r"""|(?<=["']),\s{0,40}(?=\\?["']))"""
    # A marker, a placeholder or a substitution is one piece, even if it has spaces.
    rf"|(?P<opaque>{_MARKER}|<[A-Za-z][\w -]{{0,40}}>|\$\([^()\n]{{0,200}}\)"
    r"|\$?\{\{[^{}\n]{0,200}\}\})"
    r"|(?P<here><<<)"
    r"""|(?P<redirection>[<>]{1,2}&? ?[^\s"'`;&|<>]{0,200})"""
    # Anywhere but at the start of a word or a value, a quote closes a string around the command.
    r"""|(?:(?<=[\s,<])|(?<=\\n)|(?:(?<=[=:%/$'])|(?<=-[A-Za-z]))(?!\\?["'][\s,}\]]))"""
    r"""(?P<quote>\\?["'])(?P<quoted>(?s:.){0,2000}?)(?:(?<!\\)|(?<=\\\\))(?P=quote)"""
    r"""|(?!(?<=["'])[\]},])(?P<bare>[^\s"'`;&|<>)\\\[$]++|[\[$]|\\[^\s"nr]|[;&)](?=[\w!@#%*]))"""
)
_BLANKS = str.maketrans(" \t\n", _INNER_SPACE * 3)
_MARKERS = re.compile(_MARKER)


def outline(text: str, start: int) -> str:
    """Return the outline of the arguments that begin at `start`, up to the end of the command."""
    pieces = []
    position = start
    for _ in range(_MAX_PIECES):
        piece = _PIECE.match(text, position)
        if not piece:
            break
        pieces.append(_outlined(piece))
        position = piece.end()
    return "".join(pieces)


def _outlined(piece: re.Match[str]) -> str:
    if piece["gap"] or piece["redirection"]:
        return " " * len(piece[0])
    if piece["opaque"]:
        return _opaque(piece)
    if piece["quote"]:
        quote = QUOTE * len(piece["quote"])
        inside = _MARKERS.sub(_opaque, piece["quoted"]).translate(_BLANKS)
        return quote + inside + quote
    return piece[0]


def _opaque(match: re.Match[str]) -> str:
    return _OPAQUE * len(match[0])
