"""Link the folders of conversations to their repositories, while the disk still shows that."""

from functools import cached_property

from msgspec.structs import replace

from chronicler.archive.ledger import Ledger
from chronicler.archive.records import Place, RawRecord
from chronicler.projects import is_within, mounts, repositories
from chronicler.projects.exclusion import Exclusions


class Locator:
    """Finds the places of one job's conversations. It looks up each folder once."""

    def __init__(self, ledger: Ledger, exclusions: Exclusions | None = None) -> None:
        self.hung: set[str] = set()
        """The folders whose file systems have not answered."""
        self._ledger = ledger
        self._exclusions = exclusions
        self._places: dict[str, Place] = {}

    def place(self, folder: str, *recorded: Place | None) -> Place:
        """Return a folder's place. A link that was `recorded` for the same conversation stays."""
        for place in recorded:
            if place and place.folder == folder and repositories.is_settled(place):
                return place
        if folder not in self._places:
            self._places[folder] = self._look_up(folder)
        return self._places[folder]

    def linked(self, raw: RawRecord, *recorded: Place | None) -> RawRecord:
        """Return a record with the link of its folder."""
        if not raw.project:
            return raw
        return raw.with_place(self.place(raw.project, raw.link, *recorded))

    def link_conversation(self, name: str) -> None:
        """Write the links to the ledger, for a conversation whose folder has just become known."""
        for raw in self._ledger.conversations[name]:
            self._ledger.put(self.linked(raw))

    def is_unknown(self, folder: str) -> bool:
        """Return True if neither the disk nor the archive can say what a folder belongs to."""
        return folder in self.hung and folder not in self._recorded

    def _look_up(self, folder: str) -> Place:
        try:
            place, exists = repositories.find(folder)
        except mounts.Hung:
            self.hung.add(folder)
            place = repositories.from_path(folder)
            exists = False
        is_garbled = place.checkout and not place.root
        if not exists or is_garbled:
            place = self._as_last_seen(place)
        if repositories.name_in_worktrees(place.root):
            root = repositories.owner_of_worktrees(place.root, self._recorded.values())
            return replace(place, root=root)
        return place

    def _as_last_seen(self, shown: Place) -> Place:
        """Return the place of an unreadable folder, as the ledger or a repository has it."""
        same = self._recorded.get(shown.folder)
        if same and same.root:
            return same
        path = shown.real or shown.folder
        listed = [each for each in self._listed_worktrees if is_within(path, each.checkout)]
        if same and not shown.root and not listed:
            return same
        around = [each for each in self._recorded.values() if is_within(path, each.checkout)]
        innermost = max([*listed, shown, *around], key=lambda each: len(each.checkout))
        return replace(shown, checkout=innermost.checkout, root=innermost.root)

    @cached_property
    def _listed_worktrees(self) -> list[Place]:
        """The worktrees that git lists for the archived and the excluded repositories."""
        excluded = self._exclusions.working_trees if self._exclusions else []
        roots = {place.root for place in (*self._recorded.values(), *excluded)}
        return [place for root in roots for place in repositories.worktrees_of(root)]

    @cached_property
    def _recorded(self) -> dict[str, Place]:
        """The latest place that the ledger has for each folder. One with a root is preferred."""
        raws = sorted(self._ledger.raws.values(), key=lambda raw: raw.serial)
        places = [place for raw in raws for place in raw.places]
        places += [source.place for source in self._ledger.sources.values() if source.place]
        return {place.folder: place for place in sorted(places, key=lambda each: bool(each.root))}


def link_archived(ledger: Ledger, looked_up: set[str]) -> None:
    """Link the raw files that have no repository yet, as after `git init` or an upgrade.

    The folders in `looked_up` are passed over, and the others are added to it. So a daemon looks at
    each folder once, and not at every scan.
    """
    locator = Locator(ledger)
    due = [
        raw
        for raw in ledger.raws.values()
        if raw.project and raw.project not in looked_up and not repositories.is_settled(raw.place)
    ]
    for raw in list(map(locator.linked, due)):
        ledger.put(raw)
    looked_up.update({raw.project for raw in due} - locator.hung)
