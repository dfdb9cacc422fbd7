import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from chronicler import files, logs
from chronicler.archive import folder
from chronicler.archive.store import Archive
from chronicler.cli import catalog, output, pager
from chronicler.cli.common import Full, command, load
from chronicler.config import Options, absolute
from chronicler.errors import ChroniclerError, UsageError
from chronicler.gemini import layout
from chronicler.gemini.projects import Projects
from chronicler.gemini.reader import Reader, has_oversized
from chronicler.pipeline.draft import Draft, Plan
from chronicler.settings import Settings
from chronicler.transcript.render import Origin, Renderer, Transcript


@command
def show_command(
    options: Options,
    identifier: catalog.Identifier,
    full: Full = False,
    brief: Annotated[bool, typer.Option("--brief", help="One line for each tool call.")] = False,
) -> None:
    """Read a conversation.

    It is rendered and paged on a terminal, and plain Markdown in a pipe.

    \b
    Examples:
      chronicler show 0c85ff30 --brief
      chronicler show checkpoint-wip --full > wip.md
    """
    settings = load(options)
    summary, _ = catalog.find(settings, identifier)
    (plan,) = catalog.plans(settings, [summary.name])
    path = folder.transcript(settings.archive, summary.name)
    is_current = (plan.fingerprint, files.stamp_of(path)) == (summary.fingerprint, summary.stamp)
    if not full and not brief and is_current and not summary.skipped:
        markdown = Path(path).read_bytes()
    else:
        settings = settings.unfiltered() if full else settings
        if brief:  # which must not make it too short to show
            settings = replace(settings, tool_calls="brief", min_characters=0)
        markdown = _afresh(plan, settings, full=full or brief)
    if sys.stdout.isatty():
        pager.show_transcript(markdown.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(markdown)


@command
def render_command(
    options: Options,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A session or a checkpoint.")],
    full: Full = False,
) -> None:
    """Print the transcript of one file.

    \b
    Examples:
      chronicler render ~/.gemini/tmp/shop/checkpoint-wip.json
      chronicler render session.jsonl --full | less
    """
    settings = load(options).unfiltered() if full else load(options)
    logs.configure(settings)
    path = absolute(str(file))
    if not os.path.isfile(path):
        raise UsageError(
            f"{file} is not a file", "For a conversation in the archive, use `show ID`."
        )
    name = _name_to_read_by(path, settings)
    renderer = Renderer(settings)
    reader = Reader(settings, renderer.condense)
    reader.read(path, name)
    if reader.is_unfinished(os.path.getsize(path)):
        reader.note_unfinished()
    for (_, kind), line in reader.damage.items():
        logs.log.warning("file.damaged", source=path, error=kind, line=line)
    conversation = reader.replay.conversation
    transcript = renderer.render(conversation, _origin(path, conversation.project_hash))
    sys.stdout.buffer.write(_markdown(transcript, reader, str(file)))


def _afresh(plan: Plan, settings: Settings, *, full: bool) -> bytes:
    """From the raw files; but where those are damaged, the transcript may have more."""
    path, draft = folder.transcript(settings.archive, plan.name), Draft(settings.archive, settings)
    try:
        reading = draft.render(plan)
    except ChroniclerError:
        if not os.path.isfile(path):
            raise
        return Path(path).read_bytes()
    if reading.fault:
        output.note(f"{reading.fault}: `chronicler verify` tells more.")
        if not full and plan.published.inputs == plan.inputs and os.path.isfile(path):
            return Path(path).read_bytes()
    return _markdown(reading.transcript, draft.reader, plan.name)


def _name_to_read_by(path: str, settings: Settings) -> str:
    """The file's own name, unless it is a log that someone has saved under another extension."""
    name = os.path.basename(path)
    facts = Reader(settings).probe(path, name)
    if facts and facts.error and not layout.split_name(name)[1]:
        facts = Reader(settings).probe(path, name := f"{name}.jsonl")
    if not facts or not os.path.getsize(path):
        raise ChroniclerError(f"{path} is not a conversation", "Name a session or a checkpoint.")
    if facts.error:
        raise ChroniclerError(f"{path}: {facts.error}", "Repair the JSON, or try an earlier copy.")
    return name


def _origin(path: str, project_hash: str) -> Origin:
    directory, name = os.path.split(path)
    for root in filter(folder.exists, (directory, directory.removesuffix("/versions"))):
        archive = Archive(root)
        with archive.lock():
            if raw := archive.ledger.raws.get(os.path.relpath(path, root)):
                return Origin(name, raw.project, raw.parent, (raw.base_name,))
    return Origin(name, Projects({}).of(path, project_hash), layout.parent_session(path))


def _markdown(transcript: Transcript, reader: Reader, name: str) -> bytes:
    if not transcript.turns and has_oversized(reader.damage):
        raise ChroniclerError(
            f"{name} has no transcript (too_large)", "Raise max_document_mb in the config file."
        )
    if transcript.skipped:
        raise ChroniclerError(
            f"{name} has no transcript ({transcript.skipped})", "Add --full to see it all the same."
        )
    return b"".join(transcript.parts)
