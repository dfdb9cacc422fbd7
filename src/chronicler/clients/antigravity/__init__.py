"""Everything that knows Antigravity: where it keeps things, and how to read them."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from chronicler.archive.records import Metadata
from chronicler.clients.antigravity import layout, walk
from chronicler.clients.base import (
    HOME,
    ArchivedConversation,
    File,
    Identity,
    Lookup,
    Reader,
    Restored,
)
from chronicler.files import short_hash
from chronicler.settings import Settings


class Antigravity:
    """What parses files is imported at its first use, so that a `search` starts quickly."""

    name = "antigravity"
    product = speaker = "Antigravity"
    homes: Sequence[str] = (HOME,)
    sandbox_prefix = ""

    folders = staticmethod(walk.folders)
    sources = staticmethod(walk.sources)
    is_spare = staticmethod(walk.is_spare)
    has_log = staticmethod(walk.has_log)
    classify = staticmethod(layout.classify)
    parse = staticmethod(layout.parse)

    def places(self, home: str, archive: str) -> Iterable[str]:
        return ()

    def name_to_read_by(self, name: str) -> str:
        is_copy = layout.parse(name).extension
        return name if is_copy else layout.entry("", is_short=name == layout.SHORT)

    def known_projects(self, home: str) -> dict[str, str]:
        return {}

    def hash_project(self, path: str) -> str:
        return short_hash(path, 64)

    def message_ids(self, file: File, settings: Settings) -> list[str]:
        return []

    def reader(self, settings: Settings, condense: Callable[[str], str]) -> Reader:
        from chronicler.clients.antigravity import reader

        return reader.Reader(settings, condense)

    def probe(self, file: File, settings: Settings) -> Identity | None:
        from chronicler.clients.antigravity import reader

        return reader.probe(file, settings)

    def contains(self, holder: File, other: File, settings: Settings) -> bool:
        from chronicler.clients.antigravity import reader

        return reader.contains(holder, other, settings)

    def lookup(self, by_hash: Mapping[str, str]) -> Lookup:
        from chronicler.clients.antigravity import lookup

        return lookup.Lookup()

    def notes(self, home: str) -> Mapping[str, Metadata]:
        if not walk.programs(home):
            return {}
        from chronicler.clients.antigravity import notes

        return notes.of_home(home)

    def restore(
        self,
        held: ArchivedConversation,
        subagents: Sequence[ArchivedConversation],
        settings: Settings,
        *,
        project: str,
        tag: str,
    ) -> Restored:
        from chronicler.clients.antigravity import restore

        return restore.restore(held, subagents, settings.archive, project)
