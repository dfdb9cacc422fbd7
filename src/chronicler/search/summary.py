"""Define the summary, which is all that the index knows about one conversation."""

import os
from enum import StrEnum

import msgspec

from chronicler.archive.records import Place, Stay
from chronicler.conversation import kind


class Skip(StrEnum):
    """Each value is a reason why a conversation has no transcript."""

    NONE = ""
    META_SESSION = "meta_session"
    TOO_SHORT = "too_short"
    TOO_LARGE = "too_large"
    NO_LOG = "no_log"
    """The client left only side files, and no database among them gives a prompt or a reply."""
    BROKEN = "broken"
    """None of the conversation's raw files is valid JSON."""
    FAILED = "failed"
    """The conversation's raw files are missing or cannot be read."""


class Summary(msgspec.Struct, omit_defaults=True, kw_only=True):
    """One conversation as `list` needs it. `RawRecord` explains the fields that the two share."""

    name: str
    """The conversation's name, which is its transcript's name without `.md`."""
    fingerprint: str
    """The `RenderInputs.fingerprint` of the raw files and settings that this was made from."""
    stamp: str = ""
    """The transcript's stamp, or "" if there is no transcript or it is outdated."""
    revision: str = ""
    """A hash of the transcript that has this stamp."""
    ids: tuple[str, ...] = ()
    """The ID that `list` prints, followed by the IDs of conversations that merged into this one."""
    client: str = ""
    """The name of the client that held the conversation."""
    title: str = ""
    session: str = ""
    parent: str = ""
    project: str = ""
    project_hash: str = ""
    places: tuple[Place, ...] = (Place(),)
    """Each place in which the conversation ran, with the latest last."""
    moves: dict[str, tuple[Place, tuple[Stay, ...]]] = {}
    """The `place` and `earlier` of each raw file, if there are several places. This is kept only to
    rebuild a lost ledger."""
    project_root: str = ""
    """The path of the project, or "" if it is not known. This and `project_label` depend on the
    other conversations, so they are filled in when a summary is read from the index."""
    project_label: str = ""
    """The short name of the project that `list` prints."""
    checkpoint: bool = False
    is_subagent: bool = False
    """True if the log shows that a subagent wrote it. The `parent` may be unknown all the same."""
    started: str = ""
    """The time of the first message, in ISO 8601 and UTC. Without one, it is the file's mtime."""
    opened: str = ""
    """The time of the first message to the millisecond. It puts an original before its forks."""
    updated: str = ""
    """The time at which something was last said, in the same form as `started`."""
    turns: int = 0
    """The number of turns by the user and by the model."""
    tokens: int | None = None
    """The total tokens of all requests to the model, or None if no request has a count."""
    changed: tuple[str, ...] = ()
    """The paths of the files that the conversation's tool calls wrote or edited."""
    unfinished_turns: tuple[int, ...] = msgspec.field(default=(), name="in_hand")
    """The numbers of the last prompt and the last turn, if the last answer is unfinished."""
    files: tuple[str, ...] = ()
    """The paths of the raw files within the archive, with the latest last."""
    sources: tuple[str, ...] = ()
    """The paths of the sources that the raw copies were made from."""
    skipped: Skip = Skip.NONE
    marker: str = ""
    """The phrase from `meta_markers` that makes the conversation a meta-session, if it is one."""
    marker_turn: int = 0
    """The number of the turn that contains the marker, starting at 1."""
    error: str = ""
    """A sentence about a raw file that is missing, damaged or unreadable, or "" if none is."""
    damage: tuple[tuple[str, str], ...] = ()
    """Each raw copy's name and kind of damage for which a warning has been logged."""

    @property
    def id(self) -> str:
        return self.ids[0]

    @property
    def kind(self) -> str:
        is_subagent = self.is_subagent or bool(self.parent)
        return kind(is_checkpoint=self.checkpoint, is_subagent=is_subagent)

    @property
    def is_deleted(self) -> bool:
        """True if the client has deleted the conversation, so only the archive has it."""
        return not any(map(os.path.exists, self.sources))
