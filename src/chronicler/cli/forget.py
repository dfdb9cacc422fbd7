"""The `forget` command lists conversations, asks once, and erases them from the archive."""

import getpass
import glob
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Annotated
from urllib.parse import quote

import typer
from rich.filesize import decimal

from chronicler.api.chronicle import Listing
from chronicler.api.forget import Forgot
from chronicler.api.times import TIME_FORMATS
from chronicler.cli import output
from chronicler.cli.chronicle import Identifiers, open_chronicle
from chronicler.cli.common import command
from chronicler.errors import RELOAD, ChroniclerError, UsageError, as_problem
from chronicler.settings.config import Options, absolute
from chronicler.text import count

_MOST_LISTED = 20
_HIDDEN = "[hidden]"
_UNSEARCHED = "These could not be searched, because they are links or cannot be read:"


@command
def forget_command(
    options: Options,
    identifiers: Identifiers = None,
    under: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="Select the projects in this folder or below it."),
    ] = None,
    until: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHEN",
            help=f"Select conversations last updated at or before this time: {TIME_FORMATS}.",
        ),
    ] = None,
    containing: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="Select conversations that hold exactly this text. Give `-` to read the text "
            "from standard input, which keeps it out of the shell's history.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would be erased, and erase nothing.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Erase without asking for confirmation.")
    ] = False,
) -> None:
    """Erase conversations from the archive permanently.

    Name the conversations by ID, or select those that pass all of --under, --until and
    --containing. This erases their raw copies, versions, side files, subagents and transcripts, and
    their indexed text and vectors. They will not be archived again. The clients keep their own
    files, and --containing names each of those that has the text.

    \b
    Examples:
      chronicler forget 0c85ff30 checkpoint-wip
      chronicler forget --containing -
      chronicler forget --under ~/clients/acme --until 2026-06 --dry-run
    """
    folder = _single("--under", under)
    time = _single("--until", until)
    text = _single("--containing", containing)
    chronicle = open_chronicle(options)
    is_input_used_up = text == "-" and not _is_input_a_terminal()
    if text == "-":
        text = _read_text()
    is_single = len(identifiers or ()) == 1
    report = _Report(output.zone(chronicle.settings), text or "", is_single)

    def confirm(chosen: Sequence[Listing], paths: Sequence[str]) -> bool:
        if dry_run:
            for line in report.proposal(chosen, paths, "would"):
                output.say(line)
            return False
        if yes and is_single:
            return True
        for line in report.proposal(chosen, paths, "will"):
            output.note(line)
        subject = "this conversation" if is_single else count(len(chosen), "conversation")
        return yes or _ask(f"Erase {subject}?", on_terminal=is_input_used_up)

    try:
        forgot = chronicle.forget(
            identifiers or (),
            confirm,
            under=folder,
            until=time,
            containing=text,
            is_dry_run=dry_run,
        )
    except BrokenPipeError:
        if not dry_run:  # A closed pipe would otherwise count as success.
            raise ChroniclerError(
                "nothing was erased, because the output was closed", "Run this without the pipe."
            ) from None
        raise
    except (ChroniclerError, OSError) as error:
        raise report.problem(as_problem(error)) from None
    if not forgot:
        subject = "conversation" if is_single else "conversations"
        remedy = f"To erase the {subject}, answer y or add --yes."
        raise ChroniclerError("nothing was erased", remedy)
    if dry_run:
        report.outside(forgot)
        return
    report.result(forgot)
    if folder:
        excluded = chronicle.settings.exclude_projects
        report.how_to_exclude(absolute(folder), options, excluded, forgot.unknown_projects)


def _single(flag: str, values: Sequence[str] | None) -> str | None:
    """Return a selector's value. A repeated one is refused, so that no value is ignored."""
    if values and len(values) > 1:
        raise UsageError(f"{flag} was given more than once", "Run `forget` once for each value.")
    return values[0] if values else None


def _is_input_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _read_text() -> str:
    """Read one line from a terminal without echo, or all of a pipe without its last line breaks."""
    if not sys.stdin:
        return ""
    if not sys.stdin.isatty():
        return os.fsdecode(sys.stdin.buffer.read()).rstrip("\r\n")
    try:
        return getpass.getpass("Type or paste the text, which is not shown: ")
    except EOFError:
        return ""


def _ask(question: str, *, on_terminal: bool) -> bool:
    """Return True if the user answers yes on standard input, or else on the terminal."""
    try:
        answers = open("/dev/tty", errors="replace") if on_terminal else sys.stdin  # noqa: SIM115
    except OSError:
        raise ChroniclerError(
            "nothing was erased, because there is no terminal to ask on",
            "Check the list with --dry-run, and then add --yes.",
        ) from None
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = answers.readline() if answers else ""
    if on_terminal:
        answers.close()
    if not answer:
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")


def _first_few(lines: Sequence[str]) -> list[str]:
    """Replace the end of a long list with a line that counts it."""
    more = len(lines) - _MOST_LISTED
    return [*lines[:_MOST_LISTED], f"… and {more:,} more."] if more > 0 else [*lines]


def _folders(listing: Listing) -> str:
    """Say where a conversation ran, which may be outside the folder that the user has named."""
    return ", ".join(map(output.home_relative, listing.folders)) or listing.project_key


@dataclass(frozen=True)
class _Report:
    """A report says what `forget` will do and has done, and never repeats the text to find."""

    zone: tzinfo | None
    secret: str
    """This is the text of --containing, or "" if that flag was not given."""
    is_single: bool
    """True if one ID was given."""

    def proposal(self, chosen: Sequence[Listing], paths: Sequence[str], verb: str) -> Iterator[str]:
        """Yield the lines that say what "will" or "would" be erased."""
        if self.is_single:
            first = chosen[0]
            yield f'This {verb} permanently erase "{first.title}" from the archive.'
            yield f"Project: {', '.join(first.folders) or first.project_key}"
            yield f"Updated: {output.when(first.updated, self.zone)}"
            yield f"Files that {verb} be erased:"
            yield from (f"  {path}" for path in paths)
            return
        number = count(len(chosen), "conversation")
        size = decimal(sum(each.bytes for each in chosen))
        yield f"This {verb} permanently erase {number} ({size}) from the archive:"
        rows = []
        for each in chosen:
            # A title may end in the middle of the text, where hiding the whole text would miss it.
            label = each.name if self.secret else each.title
            fields = each.id, output.when(each.updated, self.zone), _folders(each), label
            rows.append(self._hide("  ".join(fields)))
        yield from (f"  {row}" for row in _first_few(rows))
        if len(rows) > _MOST_LISTED:
            yield "They ran in these folders:"
            for folders, conversations in sorted(Counter(map(_folders, chosen)).items()):
                yield f"  {self._hide(folders)} ({conversations:,})"

    def result(self, forgot: Forgot) -> None:
        """Print what was erased, and where any of it remains."""
        freed = f"That freed {decimal(forgot.freed)}."
        if self.is_single:
            output.say(f"Erased {forgot.name} from the archive.")
            output.note(freed)
            if not forgot.sources:
                output.say(f"{forgot.product} no longer has it.")
            kept = f"{forgot.product} still has it. It will not be archived again from:"
        else:
            erased = count(forgot.conversations, "conversation")
            output.say(f"Erased {erased} from the archive. {freed}")
            kept = "The clients still have these sources, which will not be archived again:"
        # The user has to delete each source that holds a secret, so those are all listed.
        lists_all = self.is_single or self.secret
        for heading, lines in (
            (kept, forgot.sources),
            ("Still in the archive, with some of the same prompts:", forgot.same_prompts),
            ("Still in the archive, saved under the same tag:", forgot.same_tag),
            ("Still in the archive, as another session may have run them:", forgot.shared),
            ("The text is still in the contents or the names of these files:", forgot.holders),
            (_UNSEARCHED, forgot.unreadable),
        ):
            self._list(heading, lines if lists_all else _first_few(lines))
        may_remain = forgot.holders or forgot.unreadable or any(forgot.linked)
        if self.secret and not may_remain:
            output.say("No file in the archive has the text now.")
        self.outside(forgot)

    def outside(self, forgot: Forgot) -> None:
        """Print the places outside the archive that keep the conversations or the text."""
        self._list(
            "Links in the archive lead to these, which `forget` leaves. Delete them yourself:",
            forgot.linked.targets,
        )
        self._list(
            "Hard links keep these files under other names. `find DIR -inum NUMBER` finds those:",
            [f"{path} (inode {inode})" for path, inode in forgot.linked.hard_links],
        )
        self._list(
            "These files of the clients have the text. Quit the client, then edit or delete them:",
            forgot.client_files.holders,
        )
        self._list(_UNSEARCHED, forgot.client_files.unsearched)

    def _list(self, heading: str, lines: Sequence[str]) -> None:
        if lines:
            output.say(heading)
        for line in lines:
            output.say(f"  {output.home_relative(self._hide(line))}")

    def how_to_exclude(
        self, folder: str, options: Options, excluded: Sequence[str], unknown_projects: int
    ) -> None:
        """Print what --under may have missed, and how to keep a folder's projects out."""
        if unknown_projects:
            kept = count(unknown_projects, "conversation")
            output.say(f"The archive keeps {kept} whose project's path is not known.")
            output.say("`chronicler list --all` shows a hash or `-` as the project of each.")
        if folder in excluded or glob.escape(folder) in excluded:
            output.say("The folder is in `exclude_projects`, so new conversations stay out too.")
            return
        config = output.home_relative(self._hide(str(options.path)))
        patterns = [*map(self._hide, excluded), glob.escape(self._hide(folder))]
        output.say(
            f"To keep new conversations out too, add the folder to this setting in {config}:"
        )
        output.say(f"  exclude_projects = {json.dumps(patterns, ensure_ascii=False)}")
        output.say(RELOAD)

    def problem(self, error: ChroniclerError) -> ChroniclerError:
        """Return an error with the text hidden in its message and in the paths that it lists."""
        hidden = ChroniclerError(self._hide(str(error)), self._hide(error.remedy))
        hidden.exit_status = error.exit_status
        hidden.details = [self._hide(line) for line in error.details]
        return hidden

    def _hide(self, line: str) -> str:
        if not self.secret.strip():
            return line
        # The name of a checkpoint's file has its tag percent-encoded.
        for spelling in dict.fromkeys([self.secret, quote(os.fsencode(self.secret), "!*'()")]):
            line = line.replace(spelling, _HIDDEN)
        return line
