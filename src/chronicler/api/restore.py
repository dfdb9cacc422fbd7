"""Hand a conversation back to its client."""

import os

from chronicler import clients
from chronicler.api.dependants import with_dependants
from chronicler.api.view import ArchiveView
from chronicler.clients.base import ArchivedConversation, Restored
from chronicler.errors import ChroniclerError, UsageError
from chronicler.writer import side_files
from chronicler.writer.draft import RenderInputs


def restore(view: ArchiveView, identifier: str, *, project: str, tag: str) -> tuple[str, Restored]:
    summary, summaries = view.find(identifier)
    client = clients.named(summary.client)
    if summary.parent:
        raise ChroniclerError(
            f"{identifier} is a subagent's log, which {client.product} cannot resume",
            f"Restore its parent, {summary.parent}, and it comes along.",
        )
    if tag and not summary.checkpoint:
        raise UsageError(f"{identifier} is a session, and only a checkpoint has a --tag")
    subagents = [each for each in with_dependants(summary, summaries, shared=True) if each.parent]
    plans = view.plans([each.name for each in (summary, *subagents)])
    held, *others = (_held(plan, view.root) for plan in plans)
    if not held.raws:
        raise ChroniclerError(
            f"the archive has no readable copy of {held.name}", "Run `chronicler verify`."
        )
    return client.product, client.restore(held, others, view.settings, project=project, tag=tag)


def _held(plan: RenderInputs, root: str) -> ArchivedConversation:
    raws = [raw for raw in plan.readable if os.path.isfile(f"{root}/{raw.path}")]
    return ArchivedConversation(plan.name, raws, plan.sources, side_files.sound(root, plan.sides))
