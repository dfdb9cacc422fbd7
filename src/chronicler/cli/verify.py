"""The `verify` command checks the archive, and prints the faults that it finds or repairs."""

from typing import Annotated

import typer

from chronicler import logs
from chronicler.api.view import EMPTY_REMEDY
from chronicler.cli import output
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import command
from chronicler.settings.config import Options
from chronicler.text import count

_BEFORE_REPAIR = "Run `chronicler verify --repair` to repair as much as possible."
_AFTER_REPAIR = (
    "These files cannot be repaired, because their sources are gone. Copy them from a backup, or "
    "erase their conversations with `chronicler forget`."
)


@command
def verify_command(
    options: Options,
    repair: Annotated[
        bool,
        typer.Option(
            "--repair",
            help="Rebuild transcripts and the index, and copy damaged files again if their sources "
            "still exist.",
        ),
    ] = False,
) -> int:
    """Check the archive for missing and damaged files.

    Each raw copy, version and side file is compared with the checksum in the ledger, which is the
    archive's record of its files. Each transcript is compared with its raw copy. A link in the
    place of a file is reported too.

    \b
    Examples:
      chronicler verify
      chronicler verify --repair
    """
    chronicle = open_chronicle(options)
    logs.configure_for_warnings(chronicle.settings, options)
    raw_files, faults, repaired, is_partial = chronicle.verify(repair=repair)
    if is_partial:
        output.note(
            "Some transcripts were not checked, because they are out of date. "
            "Run `chronicler sync` first."
        )
    for path in repaired:
        print(output.paint("repaired", output.GREEN), output.paint(path))
    for fault in faults:
        print(output.paint(fault.path, output.RED), output.paint(fault.problem))
    checked = f"the raw copies and versions ({count(raw_files, 'file')}) and their transcripts"
    verdict = count(len(faults), "fault") if faults else "all is well"
    output.say(f"Checked {checked}: {verdict}.")
    if not faults and not raw_files:
        output.say(f"The archive is empty. {EMPTY_REMEDY}")
    if any(fault.is_link for fault in faults):
        output.say("Move each link's target back into its place, or remove the link.")
    if not all(fault.is_link for fault in faults):
        output.say(_AFTER_REPAIR if repair else _BEFORE_REPAIR)
    return 1 if faults else 0
