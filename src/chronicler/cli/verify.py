"""The `verify` command checks the archive, and prints the faults that it finds or repairs."""

from typing import Annotated

import typer
from msgspec.structs import replace

from chronicler import logs
from chronicler.api.view import EMPTY_REMEDY
from chronicler.cli import output
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import command
from chronicler.settings.config import Options
from chronicler.text import count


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
    """Check the archive for missing and damaged files, and for links in their place.

    Each raw copy, version and side file is compared with the checksum in the ledger, which is the
    archive's record of its files. Each transcript is compared with its raw copy.

    \b
    Examples:
      chronicler verify
      chronicler verify --repair
    """
    chronicle = open_chronicle(options)
    logs.configure(replace(chronicle.settings, log_level="warning"))
    raw_files, faults, repaired, is_partial = chronicle.verify(repair=repair)
    if is_partial:
        output.note(
            "The transcripts were not checked, because an earlier release wrote this archive. "
            "Run `chronicler sync` to bring the archive up to date."
        )
    for path in repaired:
        print(output.paint("repaired", output.GREEN), output.paint(path))
    for fault in faults:
        print(output.paint(fault.path, output.RED), output.paint(fault.problem))
    checked = output.wording(
        terminal=f"Checked the raw copies and versions ({count(raw_files, 'file')})",
        pipe=f"Checked {count(raw_files, 'raw file')}",
    )
    verdict = count(len(faults), "fault") if faults else "all is well"
    output.say(f"{checked} and their transcripts: {verdict}.")
    if any(fault.is_link for fault in faults):
        output.say("Move each link's target back into its place, or remove the link.")
    has_other_faults = not all(fault.is_link for fault in faults)
    if has_other_faults and repair:
        advice = output.wording(
            terminal="These files cannot be repaired, because their sources are gone. Copy them "
            "from a backup, or erase their conversations with `chronicler forget`.",
            pipe="No source has these any more. Copy them from a backup, or `forget` them.",
        )
        output.say(advice)
    elif has_other_faults:
        advice = output.wording(
            terminal="Run `chronicler verify --repair` to repair as much as possible.",
            pipe="`chronicler verify --repair` mends what it can.",
        )
        output.say(advice)
    elif not faults and not raw_files:
        output.say(f"The archive is empty. {EMPTY_REMEDY}")
    return 1 if faults else 0
