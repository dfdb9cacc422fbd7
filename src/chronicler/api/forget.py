"""Erase the conversations that the user has chosen, and say where their text can still be found."""

import os
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from chronicler import clients
from chronicler.api import client_files
from chronicler.api.client_files import ClientFiles
from chronicler.api.containing import TextFinder
from chronicler.api.filters import select
from chronicler.api.forget_choice import Selectors, _check, _containing, _has_gone_on, _named
from chronicler.api.list import Listing, listing
from chronicler.api.view import ArchiveView
from chronicler.archive.contents import Archive
from chronicler.archive.ledger import Ledger
from chronicler.errors import ChroniclerError
from chronicler.reader.dependants import all_with_dependants
from chronicler.reader.remains import Linked, linked
from chronicler.search import index, shared_prompts
from chronicler.search.summary import Summary

Confirm = Callable[[Sequence[Listing], Sequence[str]], bool]
"""This function gets the conversations and the paths of their files, and says whether to erase."""


class Forgot(NamedTuple):
    """What `forget` has erased, and what it has left. A dry run fills in the first two fields."""

    linked: Linked
    """What symbolic links and hard links keep of the conversations' files."""
    client_files: ClientFiles
    """The clients' own files that have the text that `containing` gave."""
    conversations: int = 0
    """The number of conversations that were erased, including subagents."""
    raw_files: int = 0
    """The number of raw files that were erased."""
    freed: int = 0
    """The bytes of disk space that were freed."""
    name: str = ""
    """The name of the first conversation."""
    product: str = ""
    """The name of the first conversation's client, for messages."""
    sources: Sequence[str] = ()
    """The files of the conversations that the clients still have."""
    same_prompts: Sequence[str] = ()
    """The names of the conversations that hold some of the erased prompts."""
    same_tag: Sequence[str] = ()
    """The names of the conversations that were saved under an erased checkpoint's tag."""
    shared: Sequence[str] = ()
    """The names of the subagents that were kept, as another session may have run them."""
    holders: Sequence[str] = ()
    """The files in the archive that still have the text that `containing` gave."""
    unreadable: Sequence[str] = ()
    """The files and folders in the archive that could not be searched for that text."""
    unknown_projects: int = 0
    """The number of conversations that `under` could not judge, as their project is not known."""


def forget(
    view: ArchiveView,
    identifiers: Sequence[str],
    selectors: Selectors,
    confirm: Confirm,
    *,
    is_dry_run: bool,
) -> Forgot | None:
    """Erase conversations with all that belongs to them. Return None if `confirm` declines.

    A dry run shows the conversations to `confirm`, ignores its answer, and erases nothing.
    """
    _check(identifiers, selectors)
    under, until, text = selectors
    selection = select({"under": under, "until": until, "all": True}, view.settings.local_zone)
    finder = TextFinder(view.root, text) if text else None
    view.require_archive()
    writer = view.catch_up()  # A file that the ledger does not know would be left behind.
    summaries, selected = view.query_index(
        lambda db: (index.summaries(db), [] if identifiers else index.summaries(db, selection))
    )
    archive = Archive(view.root)
    archive.refresh()  # The ledger is read after the index, so that it has all that the index has.
    if identifiers:
        selected = _named(archive, identifiers, summaries, view.settings.local_zone)
    elif finder:
        selected = _containing(view, writer, archive.ledger, finder, selected)
    if until:
        ledger = archive.ledger
        selected = [each for each in selected if not _has_gone_on(ledger, each, selection.until)]
    if not selected:
        if finder and not is_dry_run and finder.holders():
            writer.scrub()  # The text may be in a title that has been changed since.
        raise _no_match(finder, _in_client_files(view, archive, finder))

    chosen = all_with_dependants(selected, summaries, shared=False)
    names = {each.name for each in chosen}
    files = writer.files_of([each.name for each in chosen])
    paths = [path for own_paths in files.values() for path in own_paths]
    present = [path for path in paths if os.path.lexists(f"{view.root}/{path}")]
    listed = _checksums(archive.ledger, selected) if until else {}
    is_confirmed = confirm([listing(each, view.root) for each in chosen], present)
    if is_dry_run:
        return Forgot(linked(view.root, paths), _in_client_files(view, archive, finder))
    if not is_confirmed:
        return None

    sharing = view.query_index(lambda db: shared_prompts.conversations_repeating(db, names))
    sources = _sources(archive.ledger, chosen)
    same_tag = _with_same_tag(archive.ledger, names)
    erased = writer.forget(chosen, {each.name for each in summaries}, if_unchanged=listed)
    archive.refresh()
    shared = {each.name for each in all_with_dependants(selected, summaries, shared=True)}
    unknown = [each for each in summaries if not each.project and each.name not in names]
    return Forgot(
        linked=erased.linked,
        client_files=_in_client_files(view, archive, finder),
        conversations=len({raw.conversation for raw in erased.raws}),
        raw_files=len(erased.raws),
        freed=erased.freed,
        name=chosen[0].name,
        product=clients.named(chosen[0].client).product,
        sources=sources,
        same_prompts=sorted(sharing - erased.names),
        same_tag=sorted(same_tag - sharing - names),
        shared=sorted(shared - names),
        holders=finder.holders() if finder else [],
        unreadable=sorted(finder.unreadable) if finder else [],
        unknown_projects=len(unknown) if under else 0,
    )


def _checksums(ledger: Ledger, summaries: Sequence[Summary]) -> dict[str, set[str]]:
    """Return the checksums of each conversation's raw files, by its name."""
    names = [each.name for each in summaries]
    return {name: {raw.sha256 for raw in ledger.conversations[name]} for name in names}


def _in_client_files(view: ArchiveView, archive: Archive, finder: TextFinder | None) -> ClientFiles:
    if not finder:
        return ClientFiles()
    return client_files.search(view.settings, archive.ledger, finder.text)


def _no_match(finder: TextFinder | None, outside: ClientFiles) -> ChroniclerError:
    """Return the error for selectors that match nothing. It names any file that has the text."""
    error = ChroniclerError(
        "no conversation matches, so nothing was erased",
        "Check the selectors. If the daemon is not running, run `chronicler sync` first.",
    )
    if not finder:
        return error
    holders = [*finder.holders(), *outside.holders]
    unsearched = [*sorted(finder.unreadable), *outside.unsearched]
    error.details = [*holders, *(f"{path} (could not be searched)" for path in unsearched)]
    if holders:
        error.remedy = "Check these files of the archive or the clients, which have the text:"
    return error


def _sources(ledger: Ledger, chosen: Sequence[Summary]) -> list[str]:
    """Return the files of these conversations that their clients still have."""
    logs = [path for each in chosen for path in each.sources]
    names = sorted(each.name for each in chosen)
    sides = [side.origin for name in names for side in ledger.sides_by_conversation[name]]
    return list(filter(os.path.exists, dict.fromkeys([*logs, *sides])))


def _with_same_tag(ledger: Ledger, names: Collection[str]) -> set[str]:
    """Return the names of all conversations whose raw files share an entry with these."""
    entries = {raw.entry for name in names for raw in ledger.conversations[name]}
    return {raw.conversation for entry in entries for raw in ledger.entries[entry]}
