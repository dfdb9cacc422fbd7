"""The transcript of a conversation, or of one file."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from chronicler import clients, codec, files
from chronicler.archive import folder
from chronicler.archive.records import Raw, Side
from chronicler.archive.store import Archive
from chronicler.chronicle.catalog import Catalog
from chronicler.clients.base import File, Reader, has_oversized
from chronicler.errors import ChroniclerError, UsageError
from chronicler.logs import log
from chronicler.pipeline import side_files
from chronicler.pipeline.draft import REPAIR, Draft
from chronicler.settings import Settings
from chronicler.settings.config import absolute
from chronicler.transcript.render import Origin, Renderer, Transcript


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
    return _markdown(reading.transcript, draft.reader, summary.name)


def render(settings: Settings, given: str, *, full: bool) -> str:
    settings, path = settings.unfiltered() if full else settings, absolute(given)
    if not os.path.isfile(path):
        raise UsageError(
            f"{given} is not a file", "For a conversation in the archive, use `show ID`."
        )
    name, size = _name_to_read_by(path, settings), os.path.getsize(path)
    client = clients.of(name)
    renderer = Renderer(settings, client.speaker)
    reader = client.reader(settings, renderer.condense)
    reader.begin(name)
    with open(path, "rb") as file:
        reader.read_from(file, size)
    reader.note_if_unfinished(size)
    for (_, kind), line in reader.damage.items():
        log.warning("file.damaged", source=path, error=kind, line=line)
    member, folders = clients.member(path), []
    project = client.projects({}).of(path, reader.conversation.project_hash)
    origin = Origin(os.path.basename(path), project, member.parent)
    for root, raw in _archived(path, settings if full else None):
        folders.append(f"{root}/{Side.path_of(raw.conversation, '')}")
        if path == f"{root}/{raw.path}":
            origin = Origin(origin.source, raw.project, raw.parent, (raw.base_name,))
    if full:
        reader.complete([*folders, *filter(None, [member.folder])])
    return _markdown(renderer.render(reader.conversation, origin), reader, given)


def _stored(path: str) -> str:
    return codec.text(Path(path).read_bytes(), "replace")


def _name_to_read_by(path: str, settings: Settings) -> str:
    """The file's own name, unless it is a log that someone has saved under another extension."""
    name = os.path.basename(path)
    facts = clients.of(name).probe(File(path, name), settings)
    if facts and facts.error and not clients.parse(name).extension:
        facts = clients.of(name := f"{name}.jsonl").probe(File(path, name), settings)
    if not facts or not os.path.getsize(path):
        raise ChroniclerError(f"{path} is not a conversation", "Name a session or a checkpoint.")
    if facts.error:
        raise ChroniclerError(f"{path}: {facts.error}", "Repair the JSON, or try an earlier copy.")
    return name


def _archived(path: str, settings: Settings | None) -> Iterator[tuple[str, Raw]]:
    """The archive that a file is in, or with `settings` was copied to; and its record there."""
    directory = os.path.dirname(path)
    roots = {
        directory,
        directory.removesuffix("/versions"),
        *([settings.archive] if settings else []),
    }
    for root in filter(folder.exists, roots):
        archive = Archive(root)
        archive.refresh()
        source = archive.ledger.sources.get(path)
        if raw := archive.ledger.raws.get(source.entry if source else os.path.relpath(path, root)):
            yield root, raw


def _markdown(transcript: Transcript, reader: Reader, name: str) -> str:
    if not transcript.turns and has_oversized(reader.damage):
        raise ChroniclerError(
            f"{name} has no transcript (too_large)", "Raise max_document_mb in the config file."
        )
    if transcript.skipped:
        raise ChroniclerError(
            f"{name} has no transcript ({transcript.skipped})", "Add --full to see it all the same."
        )
    return b"".join(transcript.parts).decode()
