"""The transcript of one file, in an archive or not."""

import os
from collections.abc import Iterator

from chronicler import clients
from chronicler.api.read import as_markdown
from chronicler.archive import folder
from chronicler.archive.records import RawRecord, SideRecord
from chronicler.clients.base import File, Identity
from chronicler.errors import ChroniclerError, UsageError
from chronicler.logs import log
from chronicler.settings import Settings
from chronicler.settings.config import absolute
from chronicler.transcript.render import Origin, Renderer
from chronicler.writer.draft import origin_of
from chronicler.writer.store import Archive


def render(settings: Settings, given: str, *, full: bool) -> str:
    settings, path = settings.unfiltered() if full else settings, absolute(given)
    if not os.path.isfile(path):
        raise UsageError(
            f"{given} is not a file", "For a conversation in the archive, use `show ID`."
        )
    (name, facts), size = _name_to_read_by(path, settings), os.path.getsize(path)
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
    lookup = client.lookup({})
    about = lookup.about(path)
    project = about.project or lookup.project(path, reader.conversation.project_hash)
    origin = Origin(
        source=os.path.basename(path),
        client=client.name,
        is_checkpoint=facts.checkpoint,
        project=project,
        parent=about.parent or member.parent,
        title=about.title,
        model=about.model,
    )
    for root, raw in _archived(path, settings if full else None):
        folders.append(f"{root}/{SideRecord.path_of(raw.conversation, '')}")
        if path == f"{root}/{raw.path}":
            origin = origin_of([raw], [raw])
    if full:
        reader.complete([*folders, *filter(None, [member.folder])])
    return as_markdown(renderer.render(reader.conversation, origin), reader, given)


def _name_to_read_by(path: str, settings: Settings) -> tuple[str, Identity]:
    """The name that its copy would have, unless it is a log that someone has saved elsewhere."""
    own = clients.entry_for(path)
    *particular, last = (client.name_to_read_by(own) for client in clients.ALL)
    for name in dict.fromkeys((*particular, own, last)):
        if (facts := clients.of(name).probe(File(path, name), settings)) and not facts.error:
            break
    if not facts or not os.path.getsize(path):
        raise ChroniclerError(f"{path} is not a conversation", "Name a session or a checkpoint.")
    if facts.error:
        raise ChroniclerError(f"{path}: {facts.error}", "Repair the JSON, or try an earlier copy.")
    return name, facts


def _archived(path: str, settings: Settings | None) -> Iterator[tuple[str, RawRecord]]:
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
