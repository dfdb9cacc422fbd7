"""Tell whether a transcript that was made from a database can be replaced without loss.

A snapshot has no lineage, because the client deletes and clears rows. So the transcript's basis
records a hash of the text up to the last turn from a snapshot, and a later rendering must start
with that text.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from chronicler.conversation import Conversation, Role, Turn

_PREFIX = "text:"


def basis(turns: Sequence[Turn]) -> list[str]:
    """Return the item of the basis for the turns up to the last from a snapshot, if any is."""
    return [_item(turns, sum(map(len, _texts(turns))))] if turns else []


def still_held(old_basis: Sequence[str], conversation: Conversation) -> list[str]:
    """Return the items of an earlier basis whose text the conversation still starts with."""
    sizes = (item.split(":")[1] for item in old_basis if item.startswith(_PREFIX))
    items = (_item(conversation.turns, int(size)) for size in sizes if size.isdecimal())
    return [item for item in items if item in old_basis]


def is_lost(old_basis: Sequence[str], conversation: Conversation) -> bool:
    """Return True if the conversation lacks text that an earlier one took from a snapshot."""
    took_text = any(item.startswith(_PREFIX) for item in old_basis)
    return took_text and not still_held(old_basis, conversation)


def _item(turns: Iterable[Turn], size: int) -> str:
    """Hash the first `size` bytes that were said. Counting bytes lets the last reply grow."""
    sha = hashlib.sha256()
    left = size
    for text in _texts(turns):
        sha.update(text[:left])
        left -= len(text)
        if left <= 0:
            break
    return f"{_PREFIX}{size}:{sha.hexdigest()[:16]}"


def _texts(turns: Iterable[Turn]) -> Iterator[bytes]:
    for turn in turns:
        text = turn.text.strip()
        if text and turn.role in (Role.USER, Role.MODEL):
            yield f"\0{text}".encode(errors="surrogatepass")
