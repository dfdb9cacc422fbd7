"""Prepares to resume a conversation in its client, in two steps.

The first step writes nothing, so that the user can be asked and a missing client restores nothing.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from chronicler import clients
from chronicler.api.restore import restore
from chronicler.api.view import ArchiveView
from chronicler.errors import ChroniclerError
from chronicler.projects import project_hash
from chronicler.search.summary import Summary


class ResumePlan(NamedTuple):
    """Says which conversation would be resumed, by which program, and where."""

    id: str
    title: str
    product: str
    program: str
    """The absolute path of the client's executable."""
    folder: str
    is_deleted: bool
    is_parent: bool
    """True if a subagent was asked for, and this is the session that started it."""
    is_folder_recorded: bool
    """False if the archive has only a hash of the folder, which the working folder matched."""


class Launch(NamedTuple):
    """Says how to start a client on a conversation that is in place."""

    program: str
    command: Sequence[str]
    folder: str
    environment: Mapping[str, str]
    """The variables to add to the environment."""
    notes: Sequence[str]
    """Sentences that the user should read first."""


def plan(view: ArchiveView, identifier: str) -> ResumePlan:
    """Raise ChroniclerError if the client is not installed, or the project's folder is missing."""
    asked, summaries = view.find(identifier)
    summary = _top_session(asked, summaries)
    client = clients.named(summary.client)
    program = shutil.which(client.program)
    if not program:
        raise ChroniclerError(
            f"{client.product} cannot be started, because `{client.program}` is not on the PATH",
            f"Install {client.product}, or add its folder to the PATH. Nothing was restored.",
        )
    return ResumePlan(
        id=summary.id,
        title=summary.title,
        product=client.product,
        program=os.path.abspath(program),
        folder=_folder(summary),
        is_deleted=summary.is_deleted,
        is_parent=summary is not asked,
        is_folder_recorded=bool(summary.project),
    )


def prepare(view: ArchiveView, plan: ResumePlan) -> Launch:
    """Restore the conversation unless its client still has it."""
    project = "" if plan.is_folder_recorded else plan.folder
    _, restored = restore(view, plan.id, project=project, tag="")
    notes = [
        f"A file was renamed, so that {plan.product} does not delete it. It is now {path}"
        for path in restored.moved
    ]
    notes += restored.caveats
    if restored.then_type:
        notes.append(f"Once {plan.product} has started, type: {restored.then_type}")
    return Launch(plan.program, restored.command, plan.folder, restored.environment, notes)


def _top_session(summary: Summary, summaries: Sequence[Summary]) -> Summary:
    """Follow a subagent's parents up to the session that the user started."""
    by_session = {each.session: each for each in reversed(summaries) if each.turns}
    while summary.parent:
        parent = by_session.pop(summary.parent, None)  # Taking it out ends a cycle of parents.
        if not parent:
            raise ChroniclerError(
                f"{summary.id} is a subagent's log, which cannot be resumed",
                "The session that started it is not in the archive.",
            )
        summary = parent
    return summary


def _folder(summary: Summary) -> str:
    """Return the folder in which the client ran."""
    remedy = f"Run `chronicler restore {summary.id} --project DIR` to resume it in a folder."
    if not summary.project:
        if summary.project_hash == project_hash(os.getcwd()):
            return os.getcwd()
        raise ChroniclerError("the archive does not record this conversation's folder", remedy)
    if not os.path.isdir(summary.project):
        raise ChroniclerError(f"the project folder {summary.project} does not exist", remedy)
    return summary.project
