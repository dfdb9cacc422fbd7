"""The `browse` command runs the browser, and then the client that the user chose to resume in."""

import os
import signal
import sys
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from chronicler import cli
from chronicler.api.filters import Filters
from chronicler.api.view import empty
from chronicler.cli import output
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import command
from chronicler.cli.filters import with_filters
from chronicler.errors import ChroniclerError, UsageError, explain
from chronicler.settings.config import Options

if TYPE_CHECKING:
    from chronicler.api.resume import Launch


@command
@with_filters(limit="List at most this many conversations.")
def browse_command(
    options: Options,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[QUERY]", help="Start with these words in the search field."),
    ] = None,
    *,
    filters: Filters,
) -> NoReturn:
    """Find, read and resume conversations on one screen.

    It starts with the current project's conversations, or with all if that has none. Type to
    search. The last line of the screen shows the keys.

    \b
    Examples:
      chronicler browse
      chronicler browse cart rounding --since 30d
    """
    _require_terminal()
    chronicle = open_chronicle(options)
    if chronicle.is_empty():
        raise empty(chronicle.settings.archive)
    from chronicler.browse.app import Browser  # `--help` loads this module, and not Textual.

    inherited = dict(os.environ)  # A search by meaning sets variables for its libraries.
    browser = Browser(chronicle, " ".join(words or []), filters)
    # The mouse stays with the terminal, so that it selects text as it does everywhere else.
    launch = browser.run(mouse=False)
    if launch:
        _become_client(launch, inherited)
    # A search may still be running. Python aborts if it shuts down while a thread is in C++ code.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(browser.return_code or 0)


def _require_terminal() -> None:
    streams = sys.stdin, sys.stdout, sys.stderr
    if os.environ.get("TERM") == "dumb" or not all(each and each.isatty() for each in streams):
        raise UsageError(
            "`browse` needs a terminal", "Use `chronicler list` or `chronicler search` instead."
        )


def _become_client(launch: "Launch", inherited: dict[str, str]) -> NoReturn:
    """Replace this process with the client, in the state in which a shell would start it."""
    for note in launch.notes:
        output.note(note)
    os.chdir(launch.folder)
    os.umask(cli.inherited_umask)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    environment = {**inherited, **launch.environment, "PWD": launch.folder}
    try:
        os.execve(launch.program, list(launch.command), environment)
    except OSError as error:
        raise ChroniclerError(
            f"the client could not be started: {explain(error)}",
            "The conversation is in place. Check the client's installation.",
        ) from None
