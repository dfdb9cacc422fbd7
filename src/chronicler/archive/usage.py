"""Prompts and tokens, in blocks: a year's messages are too many to add up one at a time."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chronicler import codec
from chronicler.conversation import Conversation, Role, moment

FIGURES = ("prompts", "input", "cached", "output", "thoughts", "tool", "total")
_Message = tuple[str, str, Sequence[int]]
"""Its id, its time and its FIGURES."""
_PROMPT = (1, 0, 0, 0, 0, 0, 0)


class Block(NamedTuple):
    """The messages of one conversation, hour and model."""

    model: str
    first: int | None
    """In seconds since 1970, like `last`; None if it is not known."""
    last: int | None
    sums: bytes
    keys: bytes
    """A hash of each one's id."""
    messages: bytes
    """Each one's time and figures, as JSON."""


class Packer:
    """Packs one conversation again as it grows, redoing only the blocks that changed."""

    def __init__(self) -> None:
        self._packed: dict[tuple[str, str], tuple[list[_Message], Block]] = {}

    def pack(self, conversation: Conversation) -> list[Block]:
        groups: defaultdict[tuple[str, str], list[_Message]] = defaultdict(list)
        for identifier, usage in conversation.usage.items():
            groups[usage.time[:13], usage.model].append((identifier, usage.time, (0, *usage[2:])))
        for identifier, time, model in _prompts(conversation):
            groups[time[:13], model].append((identifier, time, _PROMPT))
        before, self._packed = self._packed, {}
        for key, messages in sorted(groups.items()):
            is_same = key in before and before[key][0] == messages
            self._packed[key] = before[key] if is_same else (messages, _block(key[1], messages))
        return [block for _, block in self._packed.values()]


def _prompts(conversation: Conversation) -> Iterator[tuple[str, str, str]]:
    """The id and time of each, and the model that replied next."""
    model, user = "", Role.USER
    for turn in reversed(conversation.turns):
        model = turn.model or model
        if turn.role is user and turn.id:
            yield turn.id, turn.time, model


def _block(model: str, messages: Sequence[_Message]) -> Block:
    ids, times, figures = zip(*messages, strict=True)
    hashes = (hashlib.blake2b(each.encode("utf-8", "replace"), digest_size=8) for each in ids)
    return Block(
        model,
        seconds(min(times)),
        seconds(max(times)),
        array("q", map(sum, zip(*figures, strict=True))).tobytes(),
        b"".join(each.digest() for each in hashes),
        codec.dumps([*zip(times, figures, strict=True)]),
    )


def seconds(time: str) -> int | None:
    return int(parsed.timestamp()) if (parsed := moment(time)) else None
