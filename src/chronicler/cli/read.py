"""The `show` and `render` commands print one conversation."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chronicler import logs
from chronicler.api.chronicle import Chronicle
from chronicler.api.resolve_id import LATEST, latest
from chronicler.cli import output, pager
from chronicler.cli.chronicle import Identifier, open_chronicle
from chronicler.cli.common import Full, command
from chronicler.errors import ChroniclerError, UsageError
from chronicler.settings import Settings
from chronicler.settings.config import Options

if TYPE_CHECKING:
    from chronicler.api.outline import Prompt


@command
def show_command(
    options: Options,
    identifier: Identifier,
    full: Full = False,
    brief: Annotated[
        bool, typer.Option("--brief", help="Show each tool call as one line.")
    ] = False,
    outline: Annotated[
        bool,
        typer.Option("--outline", help="Print each prompt's turn number, time and first words."),
    ] = False,
    exchanges: Annotated[
        bool,
        typer.Option("--exchanges", help="Print each prompt and its answer as JSON, with a note."),
    ] = False,
    turns: Annotated[
        str | None,
        typer.Option(metavar="N[-M]", help="Show only these turns, as `search` numbers them."),
    ] = None,
    project: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Take `latest` from this project, named as for `list`."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the conversation and its messages as JSON.")
    ] = False,
    as_html: Annotated[
        bool, typer.Option("--html", help="Print a self-contained web page that you can send.")
    ] = False,
) -> None:
    """Read a conversation.

    The transcript is rendered, numbered and paged on a terminal, and is plain Markdown in a pipe.

    \b
    Examples:
      chronicler show latest --project . --brief
      chronicler show 0c85ff30 --outline
      chronicler show 0c85ff30 --turns 7-12
      chronicler show checkpoint-wip --full > wip.md
      chronicler show latest --html > conversation.html
      chronicler show latest --json | jq -r '.messages[].text'
    """
    _require_one_format(
        {"--json": as_json, "--html": as_html, "--outline": outline, "--exchanges": exchanges}
    )
    _require_one_format({"--exchanges": exchanges, "--brief": brief})
    chronicle = open_chronicle(options)
    logs.configure_for_warnings(chronicle.settings, options)
    if project is not None:
        identifier = _latest_in(chronicle, project, identifier)
    if outline:
        _print_outline(chronicle.outline(identifier, full=full, turns=turns), chronicle.settings)
        return
    if exchanges:
        found = chronicle.exchanges(identifier, full=full, turns=turns)
        output.as_json([each.as_dict() for each in found])
        return
    if as_json:
        listing, messages = chronicle.listing_and_messages(
            identifier, full=full, brief=brief, turns=turns
        )
        output.as_json(listing.as_dict() | {"messages": [each.as_dict() for each in messages]})
        return
    if sys.stdout.isatty() and not as_html:
        from chronicler.cli.reading import draw  # A pipe does not wait for Rich to load.

        reading = chronicle.reading(identifier, full=full, brief=brief, turns=turns)
        pager.page(draw(reading, chronicle.settings))
        return
    read = chronicle.html if as_html else chronicle.read
    sys.stdout.buffer.write(read(identifier, full=full, brief=brief, turns=turns).encode())


def _latest_in(chronicle: Chronicle, project: str, identifier: str) -> str:
    """Return the ID that `latest` stands for in one project. Refuse any other identifier."""
    if identifier != LATEST:
        raise UsageError(
            f"--project goes only with `{LATEST}`, and not with the ID {identifier!r}",
            "Leave out --project. An ID names the same conversation in every project.",
        )
    if not project:
        raise UsageError("--project is empty", "Name a project, or leave the flag out.")
    found = latest(chronicle.list(project=project))
    if not found:
        raise ChroniclerError(
            f"no conversation of the project {project!r} has a transcript",
            "Run `chronicler list --all` to see the conversations and their projects.",
        )
    return found[0].id


def _require_one_format(flags: Mapping[str, bool]) -> None:
    given = [flag for flag, is_given in flags.items() if is_given]
    if len(given) > 1:
        raise UsageError(
            f"{given[0]} and {given[1]} cannot be combined", "Give only one of the two flags."
        )


def _print_outline(prompts: "Sequence[Prompt]", settings: Settings) -> None:
    if not prompts:
        raise ChroniclerError("there is no prompt to list", "Leave out --outline to read the rest.")
    zone = output.zone(settings)
    rows = [
        [
            str(prompt.turn),
            output.when(prompt.time or "", zone, with_zone=sys.stdout.isatty()),
            f"(rewound) {prompt.words}" if prompt.rewound else prompt.words,
        ]
        for prompt in prompts
    ]
    table = output.table(["TURN", "TIME", "PROMPT"], [output.CYAN, "", ""], rows, numbers=[0])
    pager.page_if_long(table)


@command
def render_command(
    options: Options,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Give the path of a session or a checkpoint.")
    ],
    full: Full = False,
) -> None:
    """Print the transcript of one file.

    \b
    Examples:
      chronicler render ~/.gemini/tmp/shop/checkpoint-wip.json
      chronicler render session.jsonl --full | less
    """
    chronicle = open_chronicle(options)
    logs.configure(chronicle.settings)
    sys.stdout.buffer.write(chronicle.render(file, full=full).encode())
