"""Erase a conversation, and say what that leaves."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chronicler import clients
from chronicler.api.dependants import with_dependants
from chronicler.api.list import Listing, listing
from chronicler.api.view import ArchiveView
from chronicler.archive import markdown
from chronicler.search import matching
from chronicler.writer import forget as erasing


class Forgot(NamedTuple):
    name: str
    product: str
    """What its client is called."""
    raw_files: int
    sources: list[str]
    """That the client still has."""
    same_prompts: list[str]
    """The conversations that hold some of its prompts."""
    same_tag: list[str]
    """The others that were saved under its tag."""
    shared: list[str]
    """The subagents that another session with its id may have run."""


def forget(
    view: ArchiveView, identifier: str, confirm: Callable[[Listing, Sequence[str]], bool]
) -> Forgot | None:
    view.require_archive()
    archive = view.catch_up()  # so that no file of it is unknown, and so left behind
    summary, summaries = view.find(identifier, strict=True)
    family = with_dependants(summary, summaries, shared=False)
    names, ledger = {member.name for member in family}, archive.ledger
    sharing = view.consult(lambda db: matching.sharing_prompts(db, names))
    paths = [path for each in family for path in (*each.files, f"md/{each.name}.md")]
    paths += [
        *markdown.asides(view.root, names),
        *erasing.side_paths(view.root, sorted(names)),
    ]
    paths = [path for path in paths if os.path.lexists(f"{view.root}/{path}")]
    if not confirm(listing(summary, view.root), paths):
        return None
    entries = {raw.entry for name in names for raw in ledger.conversations[name]}
    same_tag = {raw.conversation for entry in entries for raw in ledger.entries[entry]}
    sides = [side.origin for name in sorted(names) for side in ledger.side_groups[name]]
    sources = dict.fromkeys([*(path for member in family for path in member.sources), *sides])
    return Forgot(
        summary.name,
        clients.named(summary.client).product,
        erasing.forget(archive, family, {each.name for each in summaries}),
        list(filter(os.path.exists, sources)),
        sorted(sharing - names),
        sorted(same_tag - sharing - names),
        sorted({each.name for each in with_dependants(summary, summaries, shared=True)} - names),
    )
