"""The client for Antigravity: where it keeps conversations, and how to read and restore them.

Only `restore.py` writes to the client's folders. The rest only reads them.
"""

from collections.abc import Callable, Sequence

from chronicler.clients.antigravity import layout, places, walk
from chronicler.clients.base import (
    HOME,
    ArchivedConversation,
    File,
    HomeMetadata,
    Identity,
    Reader,
    Restored,
)
from chronicler.settings import Settings


class Antigravity:
    """Implements `Client` for Antigravity.

    The parsers are imported at their first use, so that a `search` starts quickly.
    """

    name = layout.CLIENT
    product = speaker = "Antigravity"
    program = "agy"
    homes: Sequence[str] = (HOME,)
    sandbox_prefix = ""
    error_reports: Sequence[str] = ()

    watch_folders = staticmethod(walk.watch_folders)
    scan = staticmethod(walk.sources)
    classify = staticmethod(layout.classify)
    parse_name = staticmethod(layout.parse)
    files_with_text = staticmethod(places.files_with_text)
    parent_logs = staticmethod(places.parent_logs)

    def is_import(self, name: str) -> bool:
        return False

    def identify(
        self, file: File, settings: Settings, *, with_message_ids: bool = False
    ) -> Identity | None:
        from chronicler.clients.antigravity import reader

        return reader.identify(file, settings)

    def metadata(self, home: str) -> HomeMetadata:
        from chronicler.clients.antigravity.metadata import AntigravityMetadata

        return AntigravityMetadata(home)

    def contains(self, holder: File, other: File, settings: Settings) -> bool:
        from chronicler.clients.antigravity import reader

        return reader.contains(holder, other, settings)

    def reader(self, settings: Settings, condense: Callable[[str], str]) -> Reader:
        from chronicler.clients.antigravity import reader

        return reader.Reader(settings, condense)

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
