"""What the index knows about one conversation."""

import os
from enum import StrEnum

import msgspec

from chronicler.conversation import kind


class Skip(StrEnum):
    """Why a conversation has no transcript."""

    NONE = ""
    META_SESSION = "meta_session"
    TOO_SHORT = "too_short"
    TOO_LARGE = "too_large"
    NO_LOG = "no_log"
    """It has only side files, such as a database."""
    BROKEN = "broken"
    """None of its files parses."""
    FAILED = "failed"
    """They cannot be read."""


class Summary(msgspec.Struct, omit_defaults=True, kw_only=True):
    """`RawRecord` explains the fields that the two share."""

    name: str
    """Of its transcript, without `.md`."""
    fingerprint: str
    """Of the raw files and the settings that it was made from."""
    stamp: str = ""
    """Of its transcript; "" if it has none, or if that is yet to be brought up to date."""
    ids: tuple[str, ...] = ()
    """As the ledger has them; none in a row that was written for format 1."""
    client: str = ""
    """The name of the client that held it; "" in such a row."""
    title: str = ""
    session: str = ""
    parent: str = ""
    project: str = ""
    project_hash: str = ""
    checkpoint: bool = False
    started: str = ""
    """ISO 8601 in UTC, like `updated`. The file's mtime stands in where it has no times."""
    opened: str = ""
    """The same to the millisecond, by which an original comes before a copy of its messages."""
    updated: str = ""
    """When something was last said."""
    turns: int = 0
    """The headings of the user and the model."""
    tokens: int | None = None
    """The total of its requests; None if none has a count."""
    changed: tuple[str, ...] = ()
    """The paths that its tool calls wrote or edited."""
    in_hand: tuple[int, ...] = ()
    """If its last answer is unfinished: the last prompt's turn, and the last of all."""
    files: tuple[str, ...] = ()
    """Its raw files, within the archive, the latest last."""
    sources: tuple[str, ...] = ()
    """That its copies were made from."""
    skipped: Skip = Skip.NONE
    marker: str = ""
    """That makes it a meta-session."""
    marker_turn: int = 0
    """In which that is, counted from 1."""
    error: str = ""
    """What is wrong with its raw files."""
    damage: tuple[tuple[str, str], ...] = ()
    """Each entry and kind of damage that has been logged."""

    @property
    def id(self) -> str:
        return self.ids[0]

    @property
    def kind(self) -> str:
        return kind(is_checkpoint=self.checkpoint, parent=self.parent)

    @property
    def project_label(self) -> str:
        return os.path.basename(self.project) or self.project or self.project_hash[:8] or "-"

    @property
    def is_deleted(self) -> bool:
        """Whether it now exists only in the archive."""
        return not any(map(os.path.exists, self.sources))
