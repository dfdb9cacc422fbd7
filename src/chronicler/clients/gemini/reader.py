"""Read the session and checkpoint files of one Gemini CLI conversation."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import BinaryIO

from chronicler.archive.records import State
from chronicler.clients.base import TOO_LARGE, Identity, Unparsable
from chronicler.clients.gemini import layout, outputs
from chronicler.clients.gemini.records import LineReader, parse_document, parsed, skim_document
from chronicler.clients.gemini.replay import Replay
from chronicler.conversation import Turn
from chronicler.files import short_hash
from chronicler.settings import Settings

_BUFFER = 1 << 18
_KINDS_OF_DAMAGE = 20  # No more are reported, so that no input can flood the log.


class Reader:
    """Replays files, oldest first, into one conversation.

    Tool results pass through `condense` as they arrive, so that what is held in memory can follow
    the transcript and not the file.
    """

    def __init__(self, settings: Settings, condense: Callable[[str], str] = str) -> None:
        # The weak reference avoids a cycle, so a large conversation is freed as soon as it is
        # dropped. An idle daemon would not run the garbage collector for a long time.
        self._on_damage = partial(Reader._report, weakref.proxy(self))
        self.replay = Replay(condense, self._on_damage, keeps_thoughts=settings.thoughts)
        self.conversation = self.replay.conversation
        self.damage: dict[tuple[str, str], int | None] = {}
        self._max_document = max(1, int(settings.max_document_mb * 1e6))
        self._max_log = int(settings.max_jsonl_mb * 1e6)
        self._condense = condense
        self._name = ""
        self._lines: LineReader | None = None

    def read(self, path: str, name: str, size: int | None = None) -> None:
        """Replay a file of this name, up to byte `size`. Raises Unparsable for a bad document."""
        self.begin(name)
        self.read_on(path, size)

    def begin(self, name: str) -> None:
        self.replay.begin_file()
        self._name = name
        self._lines = (
            LineReader(self._max_document, self._on_damage) if layout.is_log(name) else None
        )

    def read_on(self, path: str, size: int | None = None) -> None:
        """Replay what the current file, if it is a log, has gained since it was last read."""
        with open(path, "rb", _BUFFER) as file:
            self.read_from(file, size)

    def read_from(self, file: BinaryIO, size: int | None) -> None:
        for _ in self._steps(file, size):
            pass
        self.conversation.is_subagent = self.replay.is_subagent()

    def recover(self, snapshots: Callable[[], Sequence[str]]) -> None:
        """Do nothing, because Gemini CLI has no database."""

    def note_if_unfinished(self, size: int) -> None:
        is_unfinished = self._lines and self._lines.offset + 2 < size <= self._max_log
        if is_unfinished and (self._name, TOO_LARGE) not in self.damage:
            self._report("an unfinished last line")

    def complete(self, folders: Sequence[str]) -> None:
        outputs.complete(self.conversation, folders, self._condense)

    def _steps(self, file: BinaryIO, size: int | None, *, skim: bool = False) -> Iterator[None]:
        """Return an iterator that replays one record of the current file at each step.

        With `skim`, a document's messages are parsed only as they are reached, which suits a caller
        that stops after the first few.
        """
        if size is None:
            size = os.fstat(file.fileno()).st_size
        if self._lines:
            if size > self._max_log:
                self._report(TOO_LARGE)
            return map(self.replay.record, self._lines.read(file, min(size, self._max_log)))
        if size > self._max_document:
            self._report(TOO_LARGE)
            return iter(())
        parse = skim_document if skim else parse_document
        messages = self.replay.document(parse(file.read(size)))
        return map(self.replay.message, map(parsed, messages) if skim else messages)

    def _report(self, kind: str) -> None:
        if len(self.damage) < _KINDS_OF_DAMAGE or kind == TOO_LARGE:
            self.damage.setdefault((self._name, kind), self._lines.line if self._lines else None)

    def identify(self, path: str, name: str, *, with_message_ids: bool = False) -> Identity | None:
        """Read just enough of a file to identify it, or all of it to collect its message IDs.

        Return None if the file is valid JSON but no conversation.
        """
        self.begin(name)
        is_checkpoint = name.startswith("checkpoint")
        records = 0
        with open(path, "rb") as file:
            try:
                for _ in self._steps(file, None, skim=not with_message_ids):
                    records += 1
                    if self.replay.history.first_id and not with_message_ids:
                        break
            except Unparsable as error:
                return Identity(State.BROKEN, is_checkpoint, error=str(error))
            if self.replay.shape.is_conversation:
                return self._identity(with_message_ids=with_message_ids)
            if (name, TOO_LARGE) in self.damage:
                if self._lines or _ends_like_json(file):
                    return Identity(State.OVERSIZED, is_checkpoint)
                problem = "too large to parse, and cut short"
                return Identity(State.BROKEN, is_checkpoint, error=problem)
        if self._lines and not records:
            return Identity(State.BROKEN, is_checkpoint, error="no line holds a whole JSON record")
        return None

    def _identity(self, *, with_message_ids: bool) -> Identity:
        """Return the identity of the conversation, as far as it has been replayed."""
        history = self.replay.history
        message_ids: tuple[str, ...] = ()
        if with_message_ids:
            messages = history.messages.items()
            message_ids = tuple(key for key, message in messages if message.has_identity(key))
        return Identity(
            State.PARSED,
            self.replay.shape.is_checkpoint and not self._lines,
            self.conversation.session,
            history.first_id,
            self.conversation.project_hash,
            _turn_hashes(self.conversation.turns),
            tuple(history.messages) if history.first_id else (),
            message_ids=message_ids,
        )


def _ends_like_json(file: BinaryIO) -> bool:
    """Return True if a file ends with the bracket that closes a JSON object or array."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 4096))
    return file.read().rstrip().endswith((b"}", b"]"))


def _turn_hashes(turns: Iterable[Turn]) -> str:
    """Return a short hash of each text and tool name in these turns, joined into one string."""
    return "".join(
        short_hash(f"{turn.role} {said}")
        for turn in turns
        for said in (*turn.texts, *(call.name for call in turn.calls))
    )
