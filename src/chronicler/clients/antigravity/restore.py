"""Hand a conversation back to Antigravity, which resumes from its database alone."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from chronicler import files
from chronicler.archive.records import RawRecord, SideRecord, latest
from chronicler.clients import database
from chronicler.clients.antigravity import layout, notes
from chronicler.clients.antigravity.layout import Place
from chronicler.clients.antigravity.steps import Kind, Step
from chronicler.clients.base import HOME, ArchivedConversation, Restored
from chronicler.errors import ChroniclerError

_DEFAULT_PROGRAM = "antigravity-cli"


def restore(
    conversation: ArchivedConversation,
    subagents: Sequence[ArchivedConversation],
    archive: str,
    project: str,
) -> Restored:
    """Into this machine's own folder of the program that held it."""
    origins = [side.origin for side in conversation.sides if side.origin.endswith(".db")]
    origin = layout.locate(origins[0] if origins else latest(conversation.raws, "origin"))
    program = os.path.basename(origin.folder) or _DEFAULT_PROGRAM
    place = Place(str(Path.home() / HOME / program), latest(conversation.raws, "session"))
    snapshot = next(
        (
            file
            for file, target in _files_with_targets(conversation, place)
            if target == place.database
        ),
        None,
    )
    was_there = os.path.lexists(place.database)
    if snapshot:
        _refuse_conflicting_database(place.database, f"{archive}/{snapshot.path}")
    elif not was_there:
        raise ChroniclerError(
            f"the archive has no snapshot of the database of {conversation.name}, and "
            "Antigravity cannot resume from a log",
            "`chronicler show` still has the conversation. A database is kept only if it was there "
            "to be copied, whole and within max_side_file_mb; a damaged copy is not used.",
        )
    for each in (*subagents, conversation):
        own_place = place._replace(id=latest(each.raws, "session"))
        Path(own_place.brain).mkdir(parents=True, exist_ok=True)  # without which some versions hang
        for file, target in _files_with_targets(each, own_place):
            if not any(os.path.lexists(target + suffix) for suffix in ("", database.WAL)):
                with files.opened(f"{archive}/{file.path}") as copy:
                    files.create(Path(target), files.chunks(copy, 0, file.size))
    command = "agy", "--conversation", place.id
    project = project or latest(conversation.raws, "project")
    caveats = [*_caveats(conversation, f"{archive}/{snapshot.path}", archive)] if snapshot else []
    return Restored(
        place.database, project, command, {}, was_there=was_there, caveats=caveats * (not was_there)
    )


def _caveats(conversation: ArchivedConversation, snapshot: str, archive: str) -> Iterator[str]:
    steps = map(Step.of, notes.records(f"{archive}/{conversation.raws[-1].path}"))
    prompts = [step.number for step in steps if step and step.kind is Kind.PROMPT]
    step_count = database.count(snapshot, layout.STEPS) or 0
    if prompts and prompts[-1] >= step_count:
        yield (
            "The snapshot ends before the log does, so the model will not know the last turns. "
            "The transcript keeps them, marked as rewound once you go on."
        )
    if (database.count(fuller := snapshot + database.FULLER, layout.STEPS) or 0) > step_count:
        yield f"An earlier snapshot has more steps, as after a rewind: {fuller}"


def _files_with_targets(
    conversation: ArchivedConversation, place: Place
) -> Iterator[tuple[RawRecord | SideRecord, str]]:
    """Each, with where it goes. The database is last, as that is what the client lists."""
    for raw in conversation.raws:
        if raw.is_copy and raw.size:
            yield raw, place.short_log if layout.is_short(raw.entry) else place.full_log
    for side in sorted(conversation.sides, key=lambda side: side.relative):
        if layout.classify(target := f"{place.folder}/{side.relative}"):
            yield side, target


def _refuse_conflicting_database(live: str, snapshot: str) -> None:
    remedy = f"Close Antigravity, move {live}* away, and run this again."
    query = f"SELECT count(*) FROM {layout.STEPS}"
    if not os.path.lexists(live):
        if os.path.lexists(live + database.WAL):
            raise ChroniclerError(f"{live}{database.WAL} is left, and would corrupt it", remedy)
    elif database.latest_rows(live, query) < database.rows(snapshot, query):
        raise ChroniclerError(f"{live} exists, and has fewer steps than the archive's", remedy)
