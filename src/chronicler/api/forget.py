"""Erase a conversation, and say where its text can still be found."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chronicler import clients
from chronicler.api.dependants import with_dependants
from chronicler.api.list import Listing, listing
from chronicler.api.view import ArchiveView
from chronicler.search import matching
from chronicler.writer import forget as erasing
from chronicler.writer import markdown_files


class Forgot(NamedTuple):
    """What `forget` has erased, and what it has left."""

    name: str
    product: str
    """The name of the conversation's client, for messages."""
    raw_files: int
    """The number of raw files that were erased."""
    sources: list[str]
    """The conversation's files that the client still has."""
    same_prompts: list[str]
    """The names of the other conversations that hold some of its prompts."""
    same_tag: list[str]
    """The names of the other conversations that were saved under its tag."""
    shared: list[str]
    """The names of the subagents that were kept, as another session may have run them."""


def forget(
    view: ArchiveView, identifier: str, confirm: Callable[[Listing, Sequence[str]], bool]
) -> Forgot | None:
    """Erase a conversation with all that belongs to it. Return None if `confirm` declines."""
    view.require_archive()
    writer = view.catch_up()  # A file that the ledger does not know would be left behind.
    summary, summaries = view.find(identifier, strict=True)
    chosen = with_dependants(summary, summaries, shared=False)
    names, ledger = {each.name for each in chosen}, writer.store.ledger
    sharing = view.query_index(lambda db: matching.sharing_prompts(db, names))
    paths = [path for each in chosen for path in (*each.files, f"md/{each.name}.md")]
    paths += markdown_files.set_aside_paths(view.root, names)
    paths += erasing.side_paths(view.root, sorted(names))
    paths = [path for path in paths if os.path.lexists(f"{view.root}/{path}")]
    if not confirm(listing(summary, view.root), paths):
        return None
    entries = {raw.entry for name in names for raw in ledger.conversations[name]}
    same_tag = {raw.conversation for entry in entries for raw in ledger.entries[entry]}
    sides = [side.origin for name in sorted(names) for side in ledger.sides_by_conversation[name]]
    sources = dict.fromkeys([*(path for each in chosen for path in each.sources), *sides])
    with writer.job() as store:
        raw_files = erasing.forget(store, chosen, {each.name for each in summaries})
    return Forgot(
        summary.name,
        clients.named(summary.client).product,
        raw_files,
        list(filter(os.path.exists, sources)),
        sorted(sharing - names),
        sorted(same_tag - sharing - names),
        sorted({each.name for each in with_dependants(summary, summaries, shared=True)} - names),
    )
