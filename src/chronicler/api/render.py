"""Render the transcript of one file, which need not be in an archive."""

import os
from collections.abc import Iterator

from chronicler import clients
from chronicler.api.read import as_markdown
from chronicler.archive import folder
from chronicler.archive.contents import Archive
from chronicler.archive.records import RawRecord, SideRecord
from chronicler.clients.base import File, Identity, Reader
from chronicler.clients.database import copies_within_if_writable
from chronicler.clients.sources import ConversationFile
from chronicler.errors import ChroniclerError, UsageError
from chronicler.logs import log
from chronicler.reader.render import origin_of
from chronicler.redaction.known import KnownValues
from chronicler.settings import Settings
from chronicler.settings.config import absolute
from chronicler.transcript.render import Origin, Renderer, Transcript


def render(settings: Settings, given: str, *, full: bool) -> str:
    """Return the Markdown for the conversation file at the path `given`. Nothing is written."""
    if full:
        settings = settings.unfiltered()
    path = absolute(given)
    if not os.path.isfile(path):
        raise UsageError(
            f"{given} is not a file",
            "Check the path. To read an archived conversation, run `chronicler show ID`.",
        )
    known = KnownValues()
    while True:
        revision = known.revision
        transcript, reader = _render_once(settings, path, known, full=full)
        if known.revision == revision:  # Otherwise, earlier text may have the new secrets.
            break
    for (_, kind), line in reader.damage.items():
        log.warning("file.damaged", source=path, error=kind, line=line)
    return as_markdown(transcript, reader, given)


def _render_once(
    settings: Settings, path: str, known: KnownValues, *, full: bool
) -> tuple[Transcript, Reader]:
    source = clients.source_at(path)
    size = os.path.getsize(path)
    own_name = os.path.basename(path)
    parent = ""
    if isinstance(source, ConversationFile):
        own_name = source.name
        parent = source.parent
    name, identity = _identify(path, own_name, settings)
    client = clients.for_file(name)
    renderer = Renderer(settings, client.speaker, known)
    reader = client.reader(settings, renderer.condense)
    reader.begin(name)
    with open(path, "rb") as file:
        reader.read_from(file, size)
    reader.note_if_unfinished(size)
    metadata = client.metadata(source.home)
    with copies_within_if_writable(settings.archive):
        about = metadata.about(path)
        project = about.project or metadata.project(path, reader.conversation.project_hash).project
    origin = Origin(
        source=os.path.basename(path),
        client=client.name,
        is_checkpoint=identity.checkpoint,
        project=project,
        parent=about.parent or parent,
        title=about.title,
        model=about.model,
    )
    side_folders = []
    for root, raw in _archived(path, settings.archive if full else ""):
        side_folders.append(f"{root}/{SideRecord.path_of(raw.conversation, '')}")
        if path == f"{root}/{raw.path}":
            origin = origin_of([raw], [raw])
    if full:
        reader.complete([*side_folders, *filter(None, [source.folder])])
    return renderer.render(reader.conversation, origin), reader


def _identify(path: str, own_name: str, settings: Settings) -> tuple[str, Identity]:
    """Return a name that tells the file's format, and the identity that it has in that format.

    A user may have saved a log under any name, so each client's log format is tried too.
    """
    *particular, general = (client.parse_name(own_name).as_log for client in clients.ALL)
    for name in dict.fromkeys((*particular, own_name, general)):
        identity = clients.for_file(name).identify(File(path, name), settings)
        if identity and not identity.error:
            break
    if not identity or not os.path.getsize(path):
        raise ChroniclerError(
            f"{path} is not a conversation", "Give the path of a session or a checkpoint."
        )
    if identity.error:
        raise ChroniclerError(
            f"{path}: {identity.error}", "Repair the JSON, or try an earlier version of the file."
        )
    return name, identity


def _archived(path: str, configured: str) -> Iterator[tuple[str, RawRecord]]:
    """Yield the archive that a file is in, or the `configured` one if it was copied to that.

    Each comes with the record of the file, or of its raw copy.
    """
    directory = os.path.dirname(path)
    roots = {directory, directory.removesuffix("/versions"), configured} - {""}
    for root in filter(folder.exists, roots):
        archive = Archive(root)
        archive.refresh()
        source = archive.ledger.sources.get(path)
        entry = source.entry if source else os.path.relpath(path, root)
        raw = archive.ledger.raws.get(entry)
        if raw:
            yield root, raw
