"""What the index knows about one conversation."""

import os

import msgspec


class Summary(msgspec.Struct, omit_defaults=True, kw_only=True):
    name: str
    fingerprint: str
    """Of the raw files and the settings that it was made from."""
    stamp: str = ""
    """Of its transcript; "" if it has none, or if that is yet to be brought up to date."""
    ids: tuple[str, ...] = ()
    """As the ledger has them; none in a row that was written for format 1."""
    title: str = ""
    session: str = ""
    parent: str = ""
    project: str = ""
    project_hash: str = ""
    checkpoint: bool = False
    started: str = ""
    updated: str = ""
    turns: int = 0
    files: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    skipped: str = ""
    """Why it has no transcript: a filter's reason, "broken" or "failed"."""
    marker: str = ""
    marker_turn: int = 0
    error: str = ""
    damage: tuple[tuple[str, str], ...] = ()
    """Each entry and kind of damage that has been logged."""

    @property
    def id(self) -> str:
        return self.ids[0]

    @property
    def project_label(self) -> str:
        return os.path.basename(self.project) or self.project or self.project_hash[:8] or "-"

    @property
    def is_deleted(self) -> bool:
        """Whether it now exists only in the archive."""
        return not any(map(os.path.exists, self.sources))
