"""A reply is first recorded without its HTML comments and invisible characters, later with."""

from chronicler.conversation import Role, Turn

_INVISIBLE = "\u200b\u200c\u200d\u200e\u200f\ufeff"
_COMMENT_PASSES = 3  # taking out a comment can join the halves of another
_RECENT_TEXTS = 8  # wordings that a new one is compared with


def normalise(text: str, role: Role) -> str:
    """What all wordings of a text have in common."""
    if role is Role.MODEL:
        for character in _INVISIBLE:
            text = text.replace(character, "")
        for _ in range(_COMMENT_PASSES):
            text = _without_comments(text)
    return text.strip()


def merge_wording(turn: Turn, text: str) -> bool:
    """Whether the turn has this text, now that a wording has given way if this one is fuller."""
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
    kept, position = [], 0
    while (start := text.find("<!--", position)) >= 0 and (end := text.find("-->", start + 4)) >= 0:
        kept.append(text[position:start])
        position = end + 3
    return "".join([*kept, text[position:]])
