"""Restore an archived conversation, so that the client that wrote it can resume it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from chronicler import clients
from chronicler.api.view import ArchiveView
from chronicler.archive import last_state
from chronicler.archive.contents import Archive
from chronicler.archive.ledger import Ledger
from chronicler.archive.records import RawRecord
from chronicler.clients.base import ArchivedConversation, Restored, Unparsable
from chronicler.clients.database import copies_within
from chronicler.errors import REPAIR, ChroniclerError, UsageError
from chronicler.reader import raw_files
from chronicler.reader.dependants import Families
from chronicler.reader.render import RenderInputs
from chronicler.search.summary import Summary


def restore(view: ArchiveView, identifier: str, *, project: str, tag: str) -> tuple[str, Restored]:
    """Write a conversation back to its client's folders, with its subagents' logs and side files.

    `project` and `tag` replace the conversation's own project folder and checkpoint tag, unless
    they are empty. Returns the client's product name and a description of what was restored.
    A damaged raw copy is refused while a source can repair it. Otherwise it is restored with a
    warning in the result's `caveats`.
    """
    summary, summaries = view.find(identifier)
    archive = Archive(view.root)
    archive.refresh()
    if summary.checkpoint and identifier not in summary.ids:
        summary = _last_save(summary, summaries, archive.ledger)
    client = clients.named(summary.client)
    _require_resumable(summary, identifier, client.product, tag)
    all_inputs = _family_inputs(view, summary, summaries)
    damage = [problem for inputs in all_inputs for problem in _check_damage(inputs, view.root)]
    archive.refresh()
    conversation, *archived_subagents = (
        _archived_conversation(inputs, archive) for inputs in all_inputs
    )
    if not conversation.raws:
        raise ChroniclerError(
            f"the archive has no readable raw copy of {conversation.name}",
            "Run `chronicler verify` to see what is wrong.",
        )
    warnings = [
        f"{problem}, so text may be wrong or lost. Run `chronicler verify`." for problem in damage
    ]
    try:
        with copies_within(view.root):
            restored = client.restore(
                conversation, archived_subagents, view.settings, project=project, tag=tag
            )
    except ChroniclerError as error:
        if damage and isinstance(error, Unparsable):
            problem = f"{'; '.join(damage)}, and the conversation was not restored: {error}"
            raise ChroniclerError(problem, REPAIR) from error
        error.details = [*error.details, *warnings]
        raise
    return client.product, restored._replace(caveats=[*restored.caveats, *warnings])


def _require_resumable(summary: Summary, identifier: str, product: str, tag: str) -> None:
    if summary.parent:
        raise ChroniclerError(
            f"{identifier} is a subagent's log, which {product} cannot resume",
            f"Restore its parent session, {summary.parent}. That restores this log too.",
        )
    if tag and not summary.checkpoint:
        raise UsageError(f"{identifier} is a session, and --tag applies only to a checkpoint")


def _family_inputs(
    view: ArchiveView, summary: Summary, summaries: Sequence[Summary]
) -> list[RenderInputs]:
    """Return the files of a conversation, and then those of each subagent that it may have run."""
    family = Families(summaries).with_dependants([summary], shared=True)
    subagents = [each.name for each in family if each.parent]
    return view.render_inputs([summary.name, *subagents], wait=True)


def _last_save(checkpoint: Summary, summaries: Sequence[Summary], ledger: Ledger) -> Summary:
    """Return the conversation that was last saved under the tag that a checkpoint's file has."""
    copy = ledger.raws.get(checkpoint.files[-1])
    if not copy or not copy.is_copy:
        return checkpoint
    name = last_state.holder(ledger, copy).conversation
    return next((each for each in summaries if each.name == name), checkpoint)


def _check_damage(inputs: RenderInputs, root: str) -> Iterator[str]:
    """Describe each raw copy or version of a conversation that is missing or fails its checksum.

    Raises ChroniclerError if a source can still repair the file. Once a damaged file has been
    restored and archived again, the damage would pass for what was said.
    """
    for raw in inputs.readable:
        path = f"{root}/{raw.path}"
        if not os.path.isfile(path):
            problem = f"{path} is missing"
        elif _is_damaged(raw, path):
            problem = f"{path} is damaged"
        else:
            continue
        source = _source_that_repairs(raw, inputs.sources)
        if source:
            raise ChroniclerError(f"{problem}, and can be repaired from {source}", REPAIR)
        yield problem


def _is_damaged(raw: RawRecord, path: str) -> bool:
    with suppress(OSError):
        return not raw.is_start_of(path)
    return False


def _source_that_repairs(raw: RawRecord, sources: Iterable[str]) -> str:
    """Return a source that `verify --repair` would copy the file's bytes from, or "" if none is."""
    name = os.path.basename(raw.origin)
    for source in sources:
        # Another log of the conversation may start with the same bytes, but a repair ignores it.
        if name in ("", os.path.basename(source)) and os.path.isfile(source):
            with suppress(OSError):
                if raw.is_start_of(source):
                    return source
    return ""


def _with_last_state_last(raws: list[RawRecord], ledger: Ledger) -> list[RawRecord]:
    """Move the file with the source's last state to the end, which is what a client restores."""
    copy = ledger.raws.get(raws[-1].entry) if raws else None
    if not copy:
        return raws
    last = last_state.holder(ledger, copy)
    others = [raw for raw in raws if raw.path != last.path]
    if last.is_copy or len(others) == len(raws):
        return raws
    return [*others, replace(last, later_than=copy.sha256)]


def _archived_conversation(inputs: RenderInputs, archive: Archive) -> ArchivedConversation:
    """Collect what a client restores from: the raw files that exist, and undamaged side files."""
    existing = [raw for raw in inputs.readable if os.path.isfile(archive.path(raw))]
    raws = _with_last_state_last(existing, archive.ledger)
    sides = raw_files.sound(archive.root, inputs.sides)
    return ArchivedConversation(inputs.name, raws, inputs.sources, sides)
