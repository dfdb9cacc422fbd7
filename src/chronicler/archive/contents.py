"""Read what an archive holds, without taking its lock."""

from pathlib import Path

from chronicler.archive import folder
from chronicler.archive.ledger import Ledger
from chronicler.archive.records import RawRecord, SideRecord
from chronicler.archive.tombstones import Tombstones


class Archive:
    """An archive's ledger and tombstones, as they were at the last call of `refresh`."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.format = folder.FORMAT
        self.private = Path(root, folder.PRIVATE)
        self.ledger = Ledger(self.private / "ledger.jsonl")
        self.tombstones = Tombstones(root)

    def path(self, record: RawRecord | SideRecord) -> str:
        """Return the absolute path of the file that a record describes."""
        return f"{self.root}/{record.path}"

    def refresh(self) -> None:
        """Read what other processes have recorded. Raise UsageError if the format is too new."""
        self.format = folder.stored_format(self.root)
        self.ledger.refresh()
        self.tombstones.refresh()
