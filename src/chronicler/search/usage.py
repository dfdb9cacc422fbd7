"""Packs a conversation's counts of prompts and tokens into blocks for the index.

Each block stores its sums, because a year's messages are too many for `stats` to add up one by one.
"""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chronicler import codec
from chronicler.conversation import Conversation, Role, Usage, parse_time

FIGURES = ("prompts", "input", "cached", "output", "thoughts", "tool", "total")
"""These are the names of a message's counts, in stored order. All but the first count tokens."""
_Message = tuple[str, str, Sequence[int]]
"""A message is its ID, its time, and the counts named in `FIGURES`."""
_Chunk = tuple[list[str], list[Usage], list[tuple[str, str, str]]]
"""A chunk is a run of request IDs, the usage of those requests, and a run of prompts."""
_CHUNK_SIZE = 256
"""A chunk has at most this many requests to the model, and at most this many prompts."""
_ONE_PROMPT = (1, 0, 0, 0, 0, 0, 0)


class Block(NamedTuple):
    """A block has the usage of messages with the same conversation, hour and model."""

    model: str
    first: int | None
    """`first` and `last` bound the messages' times, in seconds since 1970. None means unknown."""
    last: int | None
    sums: bytes
    """These are the totals of the counts named in `FIGURES`, as 64-bit integers."""
    keys: bytes
    """These are 8-byte hashes of the messages' IDs, by which a repeated message is recognized."""
    messages: bytes
    """This JSON array has the time and the counts of each message, in the order of `keys`."""


class Packer:
    """Packs the usage of one growing conversation, and reuses the chunks that have not changed."""

    def __init__(self, safe: Callable[[str], str]) -> None:
        """`safe` removes secrets from a model's name before the name is stored."""
        self._redact = safe
        self._packed: dict[int, tuple[_Chunk, list[Block]]] = {}

    def pack(self, conversation: Conversation, model: str) -> list[Block]:
        """Return the conversation's blocks. `model` is used for messages that name no model."""
        ids = list(conversation.usage)
        usage = list(conversation.usage.values())
        prompts = _prompts(conversation)
        blocks = []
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


def _prompts(conversation: Conversation) -> list[tuple[str, str, str]]:
    """Return the ID and time of each prompt, and the model that replied next."""
    prompts = []
    model = ""
    for turn in reversed(conversation.turns):
        model = turn.model or model
        if turn.role is Role.USER and turn.id:
            prompts.append((turn.id, turn.time, model))
    prompts.reverse()
    return prompts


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
    """Convert an ISO 8601 time to seconds since 1970, or return None if it is not a valid time."""
    parsed = parse_time(time)
    return int(parsed.timestamp()) if parsed else None
