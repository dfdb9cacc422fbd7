"""Words the browser's single lines: list rows, headings, outline entries and errors.

The styles use only the terminal's own palette, and none relies on colour alone.
"""

from collections.abc import Iterator
from datetime import tzinfo
from typing import TYPE_CHECKING

from rich.cells import set_cell_size
from rich.text import Text

from chronicler.api.chronicle import Hit, Listing
from chronicler.api.filters import Filters
from chronicler.conversation import parse_time
from chronicler.errors import ChroniclerError
from chronicler.text import count, printable

if TYPE_CHECKING:
    from chronicler.api.outline import Prompt

MATCH = "bold underline magenta"
NOTE = "italic"


def line(*pieces: str | tuple[str, str]) -> Text:
    """Join strings, or pairs of string and style, into a line that has no control characters."""
    joined = Text(no_wrap=True, overflow="ellipsis", end="")
    for piece in pieces:
        words, style = (piece, "") if isinstance(piece, str) else piece
        joined.append(printable(words), style)
    return joined


def when(time: str | None, zone: tzinfo | None) -> str:
    """Format an ISO time to the minute, or return "" if there is none."""
    parsed = parse_time(time or "")
    return parsed.astimezone(zone).isoformat(" ")[:16] if parsed else ""


def row(listing: Listing, zone: tzinfo | None, project_width: int, width: int) -> Text:
    """Return a conversation's row in the list. A `project_width` of 0 leaves the project out."""
    result = line((f"{when(listing.updated, zone):16}  ", "dim"))
    if project_width:
        project = line((listing.project_key, "cyan"))
        project.truncate(project_width, overflow="ellipsis", pad=True)
        result += project + "  "
    if listing.depth:
        result += line(("  " * (listing.depth - 1) + "└ ", "dim"))
    result += line(listing.title)
    notes = line(*((f"  {note}", NOTE) for note in _notes(listing)))
    result.truncate(max(1, width - notes.cell_len), overflow="ellipsis", pad=True)
    return result + notes


def _notes(listing: Listing) -> Iterator[str]:
    if isinstance(listing, Hit) and listing.similar:
        yield "similar"
    if listing.kind != "session" and not listing.depth:
        yield listing.kind
    if listing.skipped:
        yield "no transcript"
    if listing.deleted:
        yield "archive only"


def scope(filters: Filters, *, in_project: bool) -> Text:
    """Return the list's heading, which names its projects and each filter that narrows it."""
    named = filters.get("project")
    if not in_project:
        heading = line(("All projects", "bold"))
    elif named:
        heading = line((f"Project {named}", "bold"))
    else:
        heading = line(("This project", "bold"))
    for name, value in filters.items():
        if value and name not in ("project", "all"):
            heading += line(f" · {name} {value}")
    return heading


def facts(listing: Listing) -> Text:
    """Return the heading of a conversation's preview."""
    pieces = [listing.project_key, listing.client, count(listing.turns, "turn")]
    return line((listing.id, "bold"), *(f" · {piece}" for piece in pieces))


def outline_entry(prompt: "Prompt", zone: tzinfo | None) -> Text:
    time = set_cell_size(when(prompt.time, zone), 16) + "  " if prompt.time else ""
    rewound = "(rewound) " if prompt.rewound else ""
    return line((f"{prompt.turn:4}  {time}{rewound}", "dim"), prompt.words)


def snippet(hit: Hit) -> Text:
    """Return the excerpt that a search found, with its matches marked."""
    pieces = [(piece, MATCH if n % 2 else "") for n, piece in enumerate(hit.pieces)]
    return paragraph(line((f"{hit.speaker}: ", "bold"), *pieces))


def paragraph(*lines: str | Text) -> Text:
    """Join lines into a text that wraps."""
    parts = [line(each) if isinstance(each, str) else each for each in lines]
    return Text("\n", overflow="fold", no_wrap=False).join(parts)


def problem(error: ChroniclerError) -> Text:
    """Return an error's cause, remedy and details."""
    cause = line(("Error: ", "bold red"), f"{error}.")
    return paragraph(cause, *filter(None, [error.remedy, *error.details]))
