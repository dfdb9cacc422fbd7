"""Everything that knows Gemini CLI: where it keeps things, and how to read them."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from chronicler.archive.records import Metadata
from chronicler.clients.base import HOME, ArchivedConversation, File, Identity, Restored
from chronicler.clients.gemini import layout, walk
from chronicler.clients.gemini.projects import Projects, known_projects, project_hash
from chronicler.settings import Settings

if TYPE_CHECKING:
    from chronicler.clients.gemini.reader import Reader


class GeminiCli:
    """What parses files is imported at its first use: it would add a fifth to a `search`."""

    name = "gemini"
    product = "Gemini CLI"
    speaker = "Gemini"
    homes: Sequence[str] = (HOME, layout.SEATBELT)
    sandbox_prefix = layout.SANDBOX

    places = staticmethod(walk.trees)
    sources = staticmethod(walk.sources)
    classify = staticmethod(layout.classify)
    parse = staticmethod(layout.parse)
    lookup = Projects
    known_projects = staticmethod(known_projects)
    hash_project = staticmethod(project_hash)

    def folders(self, path: str) -> Sequence[str]:
        return ()

    def is_spare(self, source: str) -> bool:
        return False

    def has_log(self, side_file: str) -> bool:
        return True

    def name_to_read_by(self, name: str) -> str:
        return name if layout.parse(name).extension else f"{name}.jsonl"

    def notes(self, home: str) -> Mapping[str, Metadata]:
        return {}

    def reader(self, settings: Settings, condense: Callable[[str], str]) -> "Reader":
        from chronicler.clients.gemini.reader import Reader

        return Reader(settings, condense)

    def probe(self, file: File, settings: Settings) -> Identity | None:
        return self.reader(settings, _nothing).probe(*file)

    def message_ids(self, file: File, settings: Settings) -> list[str]:
        return self.reader(settings, _nothing).message_ids(*file)

    def contains(self, holder: File, other: File, settings: Settings) -> bool:
        from chronicler.clients.gemini.compare import contains

        return contains(holder, other, settings)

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


def _nothing(result: str) -> str:
    return ""
