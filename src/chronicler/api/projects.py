"""List the projects in the archive."""

import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from chronicler.api.view import ArchiveView
from chronicler.projects import is_local, mounts, names
from chronicler.projects.catalog import Catalog
from chronicler.reader.disk import conversation_size
from chronicler.search import index
from chronicler.search.selection import Selection
from chronicler.search.summary import Summary


@dataclass(frozen=True, kw_only=True)
class Folder:
    """A project's root, or a folder in which one of its conversations ran."""

    path: str
    conversations: int
    gone: bool | None
    """True if this machine has no such folder, and None if its disk does not answer."""


@dataclass(frozen=True, kw_only=True)
class Project:
    """One project, with the fields of `projects --json`. docs/projects.md explains them."""

    project_key: str
    """The project's name as `list` prints it."""
    project_root: str | None
    conversations: int
    updated: str
    bytes: int
    folders: list[Folder]

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as `--json` prints them."""
        return asdict(self)


def projects(view: ArchiveView, selection: Selection, limit: int | None) -> list[Project]:
    """Return the projects of the selected conversations, with the last used first.

    A conversation that ran in several projects counts in each.
    """

    def read(db: sqlite3.Connection) -> tuple[Catalog, list[Summary]]:
        return index.catalog(db), index.summaries(db, selection)

    catalog, summaries = view.query_index(read)
    members = defaultdict(list)
    for summary in sorted(summaries, key=lambda each: each.updated, reverse=True):
        for project in dict.fromkeys(map(catalog.project_of, reversed(summary.places))):
            members[project].append(summary)
    return [_project(each, members[each], catalog, view.root) for each in list(members)[:limit]]


def _project(project: str, members: Sequence[Summary], catalog: Catalog, archive: str) -> Project:
    root = "" if names.is_hash(project) else project
    counts: Counter[str] = Counter()
    for summary in members:
        counts.update(
            {each.folder for each in summary.places if catalog.project_of(each) == project}
        )
    paths = [path for path in dict.fromkeys([root, *sorted(counts)]) if path]
    return Project(
        project_key=catalog.name_of(project),
        project_root=root or None,
        conversations=len(members),
        updated=members[0].updated,
        bytes=sum(conversation_size(archive, each) for each in members),
        folders=[Folder(path=p, conversations=counts[p], gone=has_gone(p)) for p in paths],
    )


def has_gone(folder: str) -> bool | None:
    """Return whether a folder is missing from this machine, or None if its disk does not answer."""
    try:
        return not is_local(folder) or not mounts.ask(os.path.isdir, folder)
    except mounts.Hung:
        return None
