"""Draw a conversation for a terminal: a short heading, and then its numbered turns."""

import sys

from rich.console import Console
from rich.rule import Rule
from rich.text import Text

from chronicler.api.list import Listing
from chronicler.api.reading import Reading
from chronicler.cli import output
from chronicler.conversation import parse_time
from chronicler.log_lines import has_colour, with_tilde
from chronicler.settings import Settings
from chronicler.text import count, printable
from chronicler.transcript.headings import Headed
from chronicler.transcript.terminal import TerminalMarkdown


def draw(reading: Reading, settings: Settings) -> str:
    """Return the text for the pager."""
    console = Console(color_system="auto" if has_colour(sys.stdout) else None)
    conversation = reading.conversation
    with console.capture() as drawn:
        console.print(Text(printable(conversation.title), "bold"))
        for line in (_identity(conversation), _extent(conversation, settings)):
            console.print(Text(printable(line), "dim"))
        _print_markdown(console, reading.preface)
        for number, section in reading.sections:
            console.print()
            console.print(Rule(_heading(number, section, settings), align="left", style="dim"))
            _print_markdown(console, section.markdown)
    return drawn.get()


def _identity(conversation: Listing) -> str:
    facts = [conversation.id]
    if conversation.project:
        facts.append(with_tilde(conversation.project))
    facts.append(f"{conversation.client} {conversation.kind}")
    return " · ".join(facts)


def _extent(conversation: Listing, settings: Settings) -> str:
    """Say when a conversation began and ended, and how many turns it has."""
    started = output.when(conversation.started, settings.local_zone)
    updated = output.when(conversation.updated, settings.local_zone)
    time = started if started == updated else f"{started} to {updated}"
    return f"{time} · {count(conversation.turns, 'turn')}" if conversation.turns else time


def _heading(number: int | None, section: Headed, settings: Settings) -> Text:
    name = f"{number}  {section.speaker}" if number else section.speaker
    heading = Text.assemble((name, "bold cyan" if section.speaker == "User" else "bold"))
    if section.time:
        heading.append(f" · {_local(section.time, settings)}", "dim")
    if section.rewound:
        heading.append(" (rewound)", "yellow")
    return heading


def _local(time: str, settings: Settings) -> str:
    """Return a heading's time in the terminal's zone. It is UTC unless the settings name one."""
    parsed = parse_time(time)
    if settings.timezone or not parsed:
        return time
    return f"{parsed.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _print_markdown(console: Console, markdown: str) -> None:
    if markdown:
        console.print()
        console.print(TerminalMarkdown(markdown))
