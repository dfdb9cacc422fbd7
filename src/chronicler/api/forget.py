"""Erase the conversations that the user has chosen, and say where their text can still be found."""

import os
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from chronicler import clients
from chronicler.api import client_files
from chronicler.api.client_files import ClientFiles
from chronicler.api.containing import TextFinder
from chronicler.api.forget_choice import Choice, choose
from chronicler.api.forget_choice import Selectors as Selectors
from chronicler.api.list import Listing, listing
from chronicler.api.view import ArchiveView
from chronicler.archive.ledger import Ledger
from chronicler.errors import ChroniclerError
from chronicler.reader.dependants import Families
from chronicler.reader.remains import Linked, linked
from chronicler.search import shared_prompts
from chronicler.search.summary import Summary
from chronicler.writer import Writer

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
    choice = choose(view, identifiers, selectors)
    if not choice.selected:
        if choice.finder and not is_dry_run and choice.finder.holders():
            choice.writer.scrub()  # The text may be in a title that has been changed since.
        raise _no_match(choice.finder, _in_client_files(view, choice))

    chosen = Families(choice.summaries).with_dependants(choice.selected, shared=False)
    paths = _paths(choice.writer, chosen)
    present = [path for path in paths if os.path.lexists(f"{view.root}/{path}")]
    is_confirmed = confirm([listing(each, view.root) for each in chosen], present)
    if is_dry_run:
        return Forgot(linked(view.root, paths), _in_client_files(view, choice))
    if not is_confirmed:
        return None
    return _erase(view, choice, chosen, selectors)


def _erase(
    view: ArchiveView, choice: Choice, chosen: Sequence[Summary], selectors: Selectors
) -> Forgot:
    """Erase `chosen`, which is the choice with its dependants, and report what remains of them."""
    ledger = choice.archive.ledger  # It is still as it was when the user was asked.
    finder = choice.finder
    names = {each.name for each in chosen}
    sharing = view.query_index(lambda db: shared_prompts.conversations_repeating(db, names))
    sources = _sources(ledger, chosen)
    same_tag = _with_same_tag(ledger, names)
    listed = _checksums(ledger, choice.selected) if selectors.until else {}
    considered = {each.name for each in choice.summaries}

    erased = choice.writer.forget(chosen, considered, if_unchanged=listed)

    choice.archive.refresh()
    return Forgot(
        linked=erased.linked,
        client_files=_in_client_files(view, choice),
        conversations=len({raw.conversation for raw in erased.raws}),
        raw_files=len(erased.raws),
        freed=erased.freed,
        name=chosen[0].name,
        product=clients.named(chosen[0].client).product,
        sources=sources,
        same_prompts=sorted(sharing - erased.names),
        same_tag=sorted(same_tag - sharing - names),
        shared=sorted(_with_shared_dependants(choice) - names),
        holders=finder.holders() if finder else [],
        unreadable=sorted(finder.unreadable) if finder else [],
        unknown_projects=len(_without_project(choice) - names) if selectors.under else 0,
    )


def _paths(writer: Writer, chosen: Sequence[Summary]) -> list[str]:
    files = writer.files_of([each.name for each in chosen])
    return [path for own_paths in files.values() for path in own_paths]


def _with_shared_dependants(choice: Choice) -> set[str]:
    """Return the names of the selected conversations, and of all that may belong to them."""
    family = Families(choice.summaries).with_dependants(choice.selected, shared=True)
    return {each.name for each in family}


def _without_project(choice: Choice) -> set[str]:
    return {each.name for each in choice.summaries if not each.project}


def _checksums(ledger: Ledger, summaries: Sequence[Summary]) -> dict[str, set[str]]:
    """Return the checksums of each conversation's raw files, by its name."""
    names = [each.name for each in summaries]
    return {name: {raw.sha256 for raw in ledger.conversations[name]} for name in names}


def _in_client_files(view: ArchiveView, choice: Choice) -> ClientFiles:
    if not choice.finder:
        return ClientFiles()
    return client_files.search(view.settings, choice.archive.ledger, choice.finder.text)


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
