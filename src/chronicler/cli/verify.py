import time
from typing import Annotated

import typer
from msgspec.structs import replace

from chronicler import logs
from chronicler.archive.store import Archive
from chronicler.cli import catalog, output
from chronicler.cli.common import command, load
from chronicler.config import Options
from chronicler.daemon.once import run_once
from chronicler.daemon.presence import daemon_report
from chronicler.gemini import layout
from chronicler.pipeline.run import Pipeline
from chronicler.pipeline.verify import Fault, prepare_repair, verify
from chronicler.settings import Settings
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

    Each raw copy is held against its checksum, and each transcript against its raw copy.

    \b
    Examples:
      chronicler verify
      chronicler verify --repair
    """
    settings = load(options)
    logs.configure(replace(settings, log_level="error"))
    catalog.require_archive(settings)
    archive = Archive(settings.archive)
    faults = _check(archive, settings)
    if repair:
        sources = prepare_repair(archive, faults)
        pipeline = Pipeline(archive, settings)
        survey = pipeline.survey({layout.locate(source)[0] for source in sources})
        run_once(pipeline, survey, time.monotonic())
        found, faults = faults, _check(archive, settings) if faults else []
        for fault in found:
            if fault.path not in {left.path for left in faults}:
                print(output.paint("repaired", output.GREEN), output.paint(fault.path))
    for fault in faults:
        print(output.paint(fault.path, output.RED), output.paint(fault.problem))
    raws = archive.ledger.raws
    verdict = count(len(faults), "fault") if faults else "all is well"
    output.say(f"Checked {count(len(raws), 'raw file')} and their transcripts: {verdict}.")
    if faults and repair:
        output.say("No source has these any more. Copy them from a backup, or `forget` them.")
    elif faults:
        output.say("`chronicler verify --repair` mends what it can.")
    elif not raws:
        output.say(f"The archive is empty. {catalog.EMPTY_REMEDY}")
    return 1 if faults else 0


def _check(archive: Archive, settings: Settings) -> list[Fault]:
    try:
        return list(
            verify(archive, settings, beside_daemon=daemon_report(archive.root) is not None)
        )
    finally:
        archive.rest()
