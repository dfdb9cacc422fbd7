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
        typer.Option("--repair", help="Rebuild what is derived; copy again from a live source."),
    ] = False,
) -> int:
    """Check the archive.

    The folder is held against the ledger, each raw copy against its checksum, and each transcript
    against its raw copy.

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
            "Only the raw files are checked, because an earlier release wrote the rest. "
            "`chronicler sync` brings the archive up to date."
        )
    for path in repaired:
        print(output.paint("repaired", output.GREEN), output.paint(path))
    for fault in faults:
        print(output.paint(fault.path, output.RED), output.paint(fault.problem))
    verdict = count(len(faults), "fault") if faults else "all is well"
    output.say(f"Checked {count(raw_files, 'raw file')} and their transcripts: {verdict}.")
    if faults and repair:
        output.say("No source has these any more. Copy them from a backup, or `forget` them.")
    elif faults:
        output.say("`chronicler verify --repair` mends what it can.")
    elif not raw_files:
        output.say(f"The archive is empty. {EMPTY_REMEDY}")
    return 1 if faults else 0
