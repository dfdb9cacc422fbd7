"""Prompts and tokens, in blocks: a year's messages are too many to add up one at a time."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from chronicler import codec
from chronicler.conversation import Conversation, Role, Usage, moment

FIGURES = ("prompts", "input", "cached", "output", "thoughts", "tool", "total")
_Message = tuple[str, str, Sequence[int]]
"""Its id, its time and its FIGURES."""
_Chunk = tuple[list[str], list[Usage], list[tuple[str, str, str]]]
_CHUNK_SIZE = 256  # requests, and as many prompts
_ONE_PROMPT = (1, 0, 0, 0, 0, 0, 0)


class Block(NamedTuple):
    """Messages of one conversation, hour and model."""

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
    """Packs one conversation again as it grows, redoing only the stretches that changed."""

    def __init__(self, safe: Callable[[str], str]) -> None:
        self._redact = safe
        self._packed: dict[int, tuple[_Chunk, list[Block]]] = {}

    def pack(self, conversation: Conversation, model: str) -> list[Block]:
        """`model` is for the messages that name none."""
        ids, usage = [*conversation.usage], [*conversation.usage.values()]
        prompts, blocks = [*_prompts(conversation)][::-1], []
        for start in range(0, max(len(usage), len(prompts)), _CHUNK_SIZE):
            part = slice(start, start + _CHUNK_SIZE)
            chunk = ids[part], usage[part], prompts[part]
            if start not in self._packed or self._packed[start][0] != chunk:
                self._packed[start] = chunk, _blocks(*chunk)
            blocks += self._packed[start][1]
        return [block._replace(model=self._redact(block.model or model)) for block in blocks]


def _blocks(ids: list[str], usage: list[Usage], prompts: list[tuple[str, str, str]]) -> list[Block]:
    groups: defaultdict[tuple[str, str], list[_Message]] = defaultdict(list)
    for identifier, request in zip(ids, usage, strict=True):
        figures = (
            0,
            request.input,
            request.cached,
            request.output,
            request.thoughts,
            request.tool,
            request.total,
        )
        groups[request.time[:13], request.model].append((identifier, request.time, figures))
    for identifier, time, model in prompts:
        groups[time[:13], model].append((identifier, time, _ONE_PROMPT))
    return [_block(model, messages) for (_, model), messages in groups.items()]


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
