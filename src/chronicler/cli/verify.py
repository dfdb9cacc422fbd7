import time
from typing import Annotated

import typer
from msgspec.structs import replace

from chronicler import logs
from chronicler.archive.store import Archive
from chronicler.cli import catalog, output
from chronicler.cli.common import command, load
from chronicler.config import Options
from chronicler.daemon.instance import RESTART, daemon_report, is_of_another_release
from chronicler.daemon.once import open_pipeline, run_once
from chronicler.gemini import layout
from chronicler.pipeline.run import Scope
from chronicler.pipeline.verify import Fault, check_derived, check_raws, prepare_repair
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

    The folder is held against the ledger, each raw copy against its checksum, and each transcript
    against its raw copy.

    \b
    Examples:
      chronicler verify
      chronicler verify --repair
    """
    settings = load(options)
    logs.configure(replace(settings, log_level="error"))
    catalog.require_archive(settings)
    pipeline = open_pipeline(settings, Scope.EVERYTHING) if repair else None
    archive = pipeline.archive if pipeline else Archive(settings.archive)
    faults = _check(archive, settings)
    if pipeline:
        sources = prepare_repair(archive, settings, faults)
        survey = pipeline.surveyor.sources({layout.locate(source)[0] for source in sources})
        run_once(pipeline, survey, time.monotonic())
        found, faults = faults, _check(archive, settings) if faults else []
        for fault in found:
            if fault.path not in {left.path for left in faults}:
                print(output.paint("repaired", output.GREEN), output.paint(fault.path))
    for fault in faults:
        print(output.paint(fault.path, output.RED), output.paint(fault.problem))
    raws = {*archive.ledger.raws, *(fault.path for fault in faults if fault.is_raw)}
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
    faults, daemon = list(check_raws(archive, settings)), daemon_report(archive.root)
    if is_of_another_release(daemon):
        output.note(f"The daemon is of another release, so only raw files are checked. {RESTART}")
        return faults
    faulty = {fault.conversation for fault in faults}
    try:
        return [*faults, *check_derived(archive, settings, faulty, beside_daemon=bool(daemon))]
    finally:
        archive.index.rest()
