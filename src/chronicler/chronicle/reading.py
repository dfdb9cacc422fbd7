"""The transcript of a conversation."""

import os
from pathlib import Path

from msgspec.structs import replace

from chronicler import codec, files
from chronicler.archive import folder
from chronicler.chronicle.catalog import Catalog
from chronicler.clients.base import Reader, has_oversized
from chronicler.errors import REPAIR, ChroniclerError
from chronicler.logs import log
from chronicler.pipeline import side_files
from chronicler.pipeline.draft import Draft
from chronicler.transcript.render import Transcript


def read(catalog: Catalog, identifier: str, *, full: bool, brief: bool) -> str:
    summary, _ = catalog.find(identifier)
    (plan,) = catalog.plans([summary.name])
    path = folder.transcript(catalog.root, summary.name)
    is_current = (plan.fingerprint, files.stamp_of(path)) == (summary.fingerprint, summary.stamp)
    if is_current and not (full or brief or summary.skipped):
        return _stored(path)
    settings = catalog.settings.unfiltered() if full else catalog.settings
    if brief:  # which must not make it too short to show
        settings = replace(settings, tool_calls="brief", min_characters=0)
    if full:
        side_files.sound(catalog.root, plan.sides)  # what is left of one is shown all the same
    draft = Draft(catalog.root, settings)
    try:
        reading = draft.render(plan, with_sides=full)
    except ChroniclerError:
        if os.path.isfile(path):  # it is all that is left
            return _stored(path)
        raise
    if reading.fault:
        log.warning("file.damaged", source=summary.name, error=reading.fault, remedy=REPAIR)
        if not (full or brief) and plan.published.inputs == plan.inputs and os.path.isfile(path):
            return _stored(path)
    return as_markdown(reading.transcript, draft.reader, summary.name)


def _stored(path: str) -> str:
    return codec.text(Path(path).read_bytes(), "replace")


def as_markdown(transcript: Transcript, reader: Reader, name: str) -> str:
    if not transcript.turns and has_oversized(reader.damage):
        raise ChroniclerError(
            f"{name} has no transcript (too_large)", "Raise max_document_mb in the config file."
        )
    if transcript.skipped:
        raise ChroniclerError(
            f"{name} has no transcript ({transcript.skipped})", "Add --full to see it all the same."
        )
    return b"".join(transcript.parts).decode()
