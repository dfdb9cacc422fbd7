"""Recognise different wordings of the same text in a Gemini CLI session.

The client first records a reply without its HTML comments and invisible characters, and may later
record it again with them. A text may also be recorded in part first, and in full later.
"""

from chronicler.conversation import Role, Turn

_INVISIBLE = "\u200b\u200c\u200d\u200e\u200f\ufeff"
_COMMENT_PASSES = 3
"""Comments are removed several times, as removing one can join the halves of another."""
_RECENT_TEXTS = 8
"""A new text is compared with at most this many of a turn's latest texts."""


def normalise(text: str, role: Role) -> str:
    """Return a text in a form that is equal for all of its wordings.

    Surrounding whitespace is removed. A reply also loses its HTML comments and invisible
    characters.
    """
    if role is Role.MODEL:
        for character in _INVISIBLE:
            text = text.replace(character, "")
        for _ in range(_COMMENT_PASSES):
            text = _without_comments(text)
    return text.strip()


def merge_wording(turn: Turn, text: str) -> bool:
    """Return True if the turn already has a wording of `text`, and keep the longer of the two.

    If the turn has no such wording, it is left unchanged and False is returned.
    """
    for position in reversed(range(len(turn.texts))[-_RECENT_TEXTS:]):
        known = turn.texts[position]
        if text in known:
            return True
        if text.startswith(known) or normalise(text, turn.role) == normalise(known, turn.role):
            if len(text.strip()) > len(known.strip()):
                turn.texts[position] = text
                turn.revision += 1
            return True
    return False


def _without_comments(text: str) -> str:
    kept = []
    position = 0
    while (start := text.find("<!--", position)) >= 0:
        end = text.find("-->", start + len("<!--"))
        if end < 0:
            break
        kept.append(text[position:start])
        position = end + len("-->")
    return "".join([*kept, text[position:]])
