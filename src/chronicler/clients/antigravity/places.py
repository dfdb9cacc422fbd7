"""List the places in which Antigravity keeps the text of conversations, archived or not."""

from collections.abc import Iterator

from chronicler.clients.antigravity import layout, walk
from chronicler.clients.base import OnError
from chronicler.clients.places import matching

_IN_PROGRAM = (
    "history.jsonl*",
    "conversation_summaries.db*",  # The pattern takes the WAL and the journal too.
    "annotations",
)
_DATABASES = ("*.db", "*.db-wal", "*.db-journal", "*.pb")
_IN_CONVERSATION = (
    "[!.]*",  # These are the artifacts, which may have any name, and the working files.
    ".user_uploaded",
    f"{layout.GENERATED}/logs",
    f"{layout.GENERATED}/messages",
    f"{layout.GENERATED}/steps",
    f"{layout.GENERATED}/subagents",
    f"{layout.GENERATED}/tasks",
)


def files_with_text(home: str, archive: str, on_error: OnError) -> Iterator[str]:
    """Yield the files besides the sources. Only the links that a scan follows are followed."""
    for program in walk.programs(home):
        yield from matching(program, _IN_PROGRAM, on_error)
        yield from matching(f"{program}/conversations", _DATABASES, on_error)
        for place in walk.conversations(program, on_error):
            yield from matching(place.brain, _IN_CONVERSATION, on_error)


def parent_logs(subagent_log: str, parent: str) -> list[str]:
    """Return the log of the conversation with the ID `parent`, in a list that may be empty."""
    log = walk.log_of(layout.locate(subagent_log)._replace(id=parent))
    return [log] if log else []
