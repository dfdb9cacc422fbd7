"""The client for Gemini CLI: where it keeps conversations, and how to read and restore them.

Only `restore.py` and `resume.py` write to the client's folders. The rest only reads them.
"""

from collections.abc import Callable, Sequence

from chronicler.clients.base import (
    HOME,
    ArchivedConversation,
    File,
    Folder,
    Identity,
    Reader,
    Restored,
)
from chronicler.clients.gemini import layout, places, walk
from chronicler.clients.gemini.projects import GeminiMetadata
from chronicler.settings import Settings


class GeminiCli:
    """Implements `Client` for Gemini CLI.

    The parsers are imported at their first use, because they would add a fifth to a `search`.
    """

    name = layout.CLIENT
    product = "Gemini CLI"
    program = "gemini"
    speaker = "Gemini"
    homes: Sequence[str] = (HOME, layout.SEATBELT)
    sandbox_prefix = layout.SANDBOX
    error_reports: Sequence[str] = places.ERROR_REPORTS

    scan = staticmethod(walk.sources)
    classify = staticmethod(layout.classify)
    parse_name = staticmethod(layout.parse)
    files_with_text = staticmethod(places.files_with_text)
    parent_logs = staticmethod(places.parent_logs)
    is_import = staticmethod(places.is_import)
    metadata = GeminiMetadata

    def watch_folders(self, home: str, archive: str, active: str = "") -> Sequence[Folder]:
        return [] if active else [Folder(path, True) for path in walk.trees(home, archive)]

    def identify(
        self, file: File, settings: Settings, *, with_message_ids: bool = False
    ) -> Identity | None:
        from chronicler.clients.gemini.reader import Reader

        reader = Reader(settings, lambda result: "")
        return reader.identify(*file, with_message_ids=with_message_ids)

    def contains(self, holder: File, other: File, settings: Settings) -> bool:
        from chronicler.clients.gemini.compare import contains

        return contains(holder, other, settings)

    def reader(self, settings: Settings, condense: Callable[[str], str]) -> Reader:
        from chronicler.clients.gemini.reader import Reader

        return Reader(settings, condense)

    def restore(
        self,
        held: ArchivedConversation,
        subagents: Sequence[ArchivedConversation],
        settings: Settings,
        *,
        project: str,
        tag: str,
    ) -> Restored:
        from chronicler.clients.gemini.restore import Restorer

        return Restorer(held, settings, project).restore(tag, subagents)
