"""Record in the config file that other folders are part of a project."""

from collections.abc import Sequence
from typing import NamedTuple

from chronicler.api.projects import has_gone
from chronicler.api.view import ArchiveView
from chronicler.archive import folder
from chronicler.archive.records import Place
from chronicler.errors import UsageError
from chronicler.projects import names, repositories
from chronicler.projects.catalog import Catalog, is_written_as_path
from chronicler.search import index
from chronicler.settings import Join, toml_file
from chronicler.settings.config import Options, project_path

_NAME_REMEDY = "Give a folder's path, or a name that `chronicler projects` prints."


class Joined(NamedTuple):
    """This result says what became of one of the folders that were to be joined."""

    folder: str
    """The folder's path, or a hash."""
    project: str
    is_new: bool
    """False if the folder was part of the project already, so that nothing was written."""
    has_conversations: bool


def join(view: ArchiveView, options: Options, project: str, others: Sequence[str]) -> list[Joined]:
    """Join the `others` to a project. If one is refused with UsageError, none is joined."""
    joins = list(view.settings.joined_projects)
    catalog = view.query_index(index.catalog) if folder.exists(view.root) else Catalog({}, joins)
    target = _target(catalog, project)
    results = []
    for given in others:
        other = _moved_out(catalog, given, target) or _resolve(catalog, given)
        if other == target:
            raise UsageError(
                f"{given} and {project} both mean {target}, which cannot be joined to itself",
                "Name a folder of another project.",
            )
        is_new = _needs_join(catalog.with_joins(joins), other, target)
        if is_new:
            joins.append(Join(project=target, folder=other))
        results.append(Joined(other, target, is_new, _has_conversations(catalog, other)))
    added = joins[len(view.settings.joined_projects) :]
    if added:
        toml_file.add_joins(options.path, added)
    return results


def _target(catalog: Catalog, given: str) -> str:
    """Return the path of the project that the others are joined to."""
    project = _resolve(catalog, given)
    if names.is_hash(project):
        raise UsageError(
            f"{given} is only a hash, so nothing can be joined to it",
            "Give the project's folder first, and the hash after it.",
        )
    if has_gone(project) and not catalog.keys_in_project(project):
        raise UsageError(f"{project} is not a folder, and no conversation ran there", _NAME_REMEDY)
    return project


def _moved_out(catalog: Catalog, given: str, target: str) -> str:
    """Return the path of a subfolder that has gone from another repository, or else "".

    That repository is still there, and only the subfolder is to be joined.
    """
    path = project_path(given)
    if not is_written_as_path(given) or not has_gone(path):
        return ""
    around = repositories.place_of(path)
    is_subfolder = around.checkout not in ("", path) and around.root != target
    return path if is_subfolder and _resolve(catalog, given) == around.root else ""


def _resolve(catalog: Catalog, given: str) -> str:
    """Return the path or hash that a user means, before any join is applied to it."""
    if not given.strip() or given == names.UNKNOWN:
        raise UsageError(f"{given!r} names no project", _NAME_REMEDY)
    found = (
        catalog.with_joins([]).find(given) if is_written_as_path(given) else _called(catalog, given)
    )
    if names.is_hash(given) and not found:
        return given
    paths = {each for each in found if not names.is_hash(each)}
    candidates = paths or found
    if len(candidates) == 1:
        return candidates.pop()
    if not candidates:
        raise UsageError(f"there is no project called {given!r}", _NAME_REMEDY)
    if project_path(given) in candidates:
        return project_path(given)
    raise UsageError(
        f"{given} has been part of {len(candidates)} projects",
        f"Give one of these paths: {', '.join(sorted(candidates))}.",
    )


def _called(catalog: Catalog, name: str) -> set[str]:
    """Return the project that `list` prints under a name, or else printed before it was joined."""
    return catalog.printed_as(name) or catalog.with_joins([]).find(name)


def _needs_join(catalog: Catalog, other: str, target: str) -> bool:
    """Return False if the two are one project already. Refuse a folder that is part of a third."""
    current = catalog.project_of(_place(other))
    if current == catalog.project_of(_place(target)):
        return False
    if current != other:
        raise UsageError(
            f"{other} is already joined to {current}",
            f"Join {current} instead, or first remove that line from `joined_projects`.",
        )
    return True


def _place(project: str) -> Place:
    if names.is_hash(project):
        return Place(hash=project)
    return Place(project, checkout=project, root=project)


def _has_conversations(catalog: Catalog, project: str) -> bool:
    return bool(catalog.with_joins([]).keys_in_project(project))
