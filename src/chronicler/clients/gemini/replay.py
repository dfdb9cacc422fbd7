"""Replay the records of a Gemini CLI session, keeping everything that the client would drop."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from chronicler.clients.gemini.content import Json, field_names, items, string
from chronicler.clients.gemini.history import History
from chronicler.clients.gemini.openings import SUBAGENT_TASKS
from chronicler.conversation import Conversation
from chronicler.text import printable


class FileShape(Struct):
    """Records what kind of file the current one is, judging by its records so far."""

    is_conversation: bool = False
    is_checkpoint: bool = False
    has_header: bool = False


class Replay:
    """Builds one conversation from the records of its files, which are given oldest first.

    This class interprets each record and keeps the header fields. `History` keeps the turns. Tool
    results pass through `condense`, and `report` is called for records of an unknown kind.
    """

    def __init__(
        self, condense: Callable[[str], str], report: Callable[[str], None], *, keeps_thoughts: bool
    ) -> None:
        self.history = History(condense, report, keeps_thoughts=keeps_thoughts)
        self.shape = FileShape()
        self.conversation = Conversation(turns=self.history.turns, usage=self.history.usage)
        self._report = report
        self._kind = ""  # This is the first `kind` that a header has given.

    def is_subagent(self) -> bool:
        """Return True if the header says so, or has no `kind` and a subagent's task comes first."""
        if self._kind:
            return self._kind == "subagent"
        return any(turn.text.startswith(SUBAGENT_TASKS) for turn in self.conversation.turns[:1])

    def begin_file(self) -> None:
        """Prepare for the records of the conversation's next file."""
        self.shape = FileShape()
        self.history.begin_file()

    def document(self, value: Any) -> list[Any]:
        """Apply the header of a whole JSON document, and return its messages without applying them.

        Returns an empty list if the document is not a conversation.
        """
        messages: Any
        if isinstance(value, list):
            if value and not any(map(_is_history_entry, value)):
                return []
            messages = value
            is_checkpoint = True
        elif isinstance(value, dict):
            self._merge_header(value)
            is_checkpoint = not isinstance(value.get("messages"), list)
            messages = value.get("history") if is_checkpoint else value["messages"]
            if not isinstance(messages, list):
                return [value] if _is_message(value) else []
        else:
            return []
        self.shape.is_conversation = True
        self.shape.is_checkpoint = is_checkpoint and not self.shape.has_header
        return list(messages)

    def message(self, record: Any) -> None:
        """Apply one message to the history, or report the value if it is not a JSON object."""
        if isinstance(record, dict):
            if not self.shape.is_conversation:
                self.shape.is_conversation = _is_message(record)
            self.history.apply_message(record)
        else:
            self._report_unknown(record)

    def record(self, record: Any) -> None:
        """Apply one line of a `.jsonl` log, testing for its kind in the client's own order."""
        if not isinstance(record, dict):
            self._report_unknown(record)
        elif "$rewindTo" in record:
            self.history.rewind(string(record["$rewindTo"]))
        elif "$patch" in record and isinstance(record["$patch"], dict):
            self._apply_patch(record["$patch"])
        elif "$set" in record and isinstance(record["$set"], dict):
            changes = record["$set"]
            # Half of all records only set this field, so they get a fast path.
            if len(changes) == 1 and "lastUpdated" in changes:
                self.conversation.updated = string(changes["lastUpdated"])
            else:
                self._apply_set(changes)
        elif "id" in record or _is_message(record):
            self.message(record)
        elif "sessionId" in record or "messages" in record or "history" in record:
            for message in self.document(record):
                self.message(message)
        else:
            self._report_unknown(record)

    def _apply_set(self, changes: Json) -> None:
        """Apply a `$set` record, which changes header fields and may replace all messages."""
        self._merge_header(changes)
        messages = changes.get("messages")
        if isinstance(messages, list):
            self.shape.is_conversation = True
            with self.history.snapshot():
                for message in messages:
                    self.message(message)

    def _apply_patch(self, patch: Json) -> None:
        """Apply a `$patch` record, which updates, removes and reorders messages."""
        known = {"id", "content", "toolCalls", "updates", "removeIds", "orderIds"}
        unknown = {key: value for key, value in patch.items() if key not in known}
        if unknown:
            self._report_unknown(unknown, "$patch")
        for update in [patch, *items(patch.get("updates"), dict)]:
            self.history.apply_update(update)
        removed = items(patch.get("removeIds"), str)
        if removed:
            self.history.remove(removed)
        self.history.reorder(items(patch.get("orderIds"), str))

    def _merge_header(self, record: Json) -> None:
        """Copy a record's header fields to the conversation, keeping the earliest start time."""
        header = self.conversation
        session = string(record.get("sessionId"))
        started = string(record.get("startTime"))
        if session and (started or "projectHash" in record):
            if not self.shape.has_header:
                self.history.drop_earlier_files()
            self.shape.is_conversation = True
            self.shape.has_header = True
        header.session = printable(session) or header.session
        header.project_hash = string(record.get("projectHash")) or header.project_hash
        self._kind = self._kind or string(record.get("kind"))
        header.updated = string(record.get("lastUpdated")) or header.updated
        header.started = min(filter(None, (header.started, started)), default="")
        summary = string(record.get("summary"))
        # A subagent's summary is its result as JSON, which is of no use as a title.
        if summary and not summary.startswith("{"):
            header.summary = summary

    def _report_unknown(self, record: object, kind: str = "record") -> None:
        names = f" ({field_names(record)})" if isinstance(record, dict) else ""
        self._report(f"an unknown {kind}{names}")


def _is_message(record: Json) -> bool:
    return ("type" in record or "role" in record) and ("content" in record or "parts" in record)


def _is_history_entry(value: object) -> bool:
    """Return True if a value is a message in the form that a checkpoint stores."""
    return isinstance(value, dict) and "role" in value and "parts" in value
