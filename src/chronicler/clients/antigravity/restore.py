"""Restore an archived conversation to Antigravity's folders.

Antigravity resumes a conversation from its SQLite database alone, and cannot resume from a log.
The archive keeps a snapshot of that database as a side file.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from chronicler import files
from chronicler.archive.records import RawRecord, SideRecord, latest
from chronicler.clients import database
from chronicler.clients.antigravity import layout, notes
from chronicler.clients.antigravity.layout import Place
from chronicler.clients.antigravity.steps import Step, StepKind
from chronicler.clients.base import HOME, ArchivedConversation, Restored
from chronicler.errors import ChroniclerError

_DEFAULT_PROGRAM = "antigravity-cli"


def restore(
    conversation: ArchivedConversation,
    subagents: Sequence[ArchivedConversation],
    archive: str,
    project: str,
) -> Restored:
    """Write back the database, logs and side files of a conversation and of its subagents.

    The files go to this machine's folder for the Antigravity program (such as the CLI or the IDE)
    that wrote them, even if they were archived from another machine. No file is overwritten.
    `archive` is the archive's path. `project`, unless it is empty, is the folder to resume in.
    """
    place = _local_place(conversation)
    snapshot = _snapshot(conversation, place, archive)
    was_there = os.path.lexists(place.database)
    if snapshot:
        _refuse_conflicting_database(place.database, snapshot)
    elif not was_there:
        raise ChroniclerError(
            f"the archive has no copy of the database of {conversation.name}, and "
            "Antigravity cannot resume from a log",
            "You can still read the conversation with `chronicler show`. A database is archived "
            "as a side file only if it exists, is intact and is no larger than max_side_file_mb. "
            "A damaged side file is not restored.",
        )
    for each in (*subagents, conversation):
        _write_missing_files(each, place._replace(id=latest(each.raws, "session")), archive)
    command = "agy", "--conversation", place.id
    project = project or latest(conversation.raws, "project")
    caveats = [] if was_there else list(_caveats(conversation, snapshot, archive))
    return Restored(place.database, project, command, {}, was_there=was_there, caveats=caveats)


def _local_place(conversation: ArchivedConversation) -> Place:
    """Return a conversation's place in this machine's folder for the program that wrote it."""
    origins = [side.origin for side in conversation.sides if side.origin.endswith(".db")]
    origin = layout.locate(origins[0] if origins else latest(conversation.raws, "origin"))
    program = os.path.basename(origin.folder) or _DEFAULT_PROGRAM
    return Place(str(Path.home() / HOME / program), latest(conversation.raws, "session"))


def _snapshot(conversation: ArchivedConversation, place: Place, archive: str) -> str:
    """Return the path of the archived copy of a conversation's database, or "" if there is none."""
    for file, target in _files_with_targets(conversation, place):
        if target == place.database:
            return f"{archive}/{file.path}"
    return ""


def _write_missing_files(conversation: ArchivedConversation, place: Place, archive: str) -> None:
    # Some releases of Antigravity hang if the conversation's folder under brain/ is missing.
    Path(place.brain).mkdir(parents=True, exist_ok=True)
    for file, target in _files_with_targets(conversation, place):
        if os.path.lexists(target) or os.path.lexists(target + database.WAL):
            continue
        with files.opened(f"{archive}/{file.path}") as copy:
            files.create(Path(target), files.chunks(copy, 0, file.size))


def _caveats(conversation: ArchivedConversation, snapshot: str, archive: str) -> Iterator[str]:
    """Yield a warning if the log, or an earlier snapshot, has steps that `snapshot` lacks."""
    steps = map(Step.of, notes.records(f"{archive}/{conversation.raws[-1].path}"))
    prompts = [step.number for step in steps if step and step.kind is StepKind.PROMPT]
    step_count = database.count(snapshot, layout.STEPS) or 0
    if prompts and prompts[-1] >= step_count:
        yield (
            "The restored database ends before the log does, so the model will not know the last "
            "turns. The transcript keeps those turns, and marks them as rewound once you continue "
            "the conversation."
        )
    fuller = snapshot + database.FULLER
    if (database.count(fuller, layout.STEPS) or 0) > step_count:
        yield (
            "The archive also has an earlier database with more steps than the restored one, "
            f"which happens after a rewind. That side file is {fuller}"
        )


def _files_with_targets(
    conversation: ArchivedConversation, place: Place
) -> Iterator[tuple[RawRecord | SideRecord, str]]:
    """Yield the record of each file to restore, with the path that the file is restored to.

    The database comes last, because Antigravity lists a conversation once its database exists.
    """
    for raw in conversation.raws:
        if raw.is_copy and raw.size:
            yield raw, place.log(layout.kind_of(raw.entry))
    for side in sorted(conversation.sides, key=lambda side: side.relative):
        target = f"{place.folder}/{side.relative}"
        if layout.classify(target):
            yield side, target


def _refuse_conflicting_database(live: str, snapshot: str) -> None:
    """Raise ChroniclerError if Antigravity's files at `live` are in the way of the snapshot.

    They are in the way if the database has fewer steps than the snapshot, or if the database is
    gone but its write-ahead log is left. SQLite would apply that log to the restored database.
    """
    remedy = f"Close Antigravity, move {live}* away, and run this command again."
    query = f"SELECT count(*) FROM {layout.STEPS}"
    if not os.path.lexists(live):
        if os.path.lexists(live + database.WAL):
            raise ChroniclerError(
                f"{live}{database.WAL} is left over from a deleted database, and would corrupt "
                "the restored one",
                remedy,
            )
    elif database.latest_rows(live, query) < database.rows(snapshot, query):
        raise ChroniclerError(
            f"{live} exists, and has fewer steps than the archived database", remedy
        )
