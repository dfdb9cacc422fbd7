"""The only code that changes an archive. Other packages use only the names that are exported here.

`Writer` does each job whole, under the archive's one lock, and `store` makes each change
crash-safe. A source passes through `sources`, then `identity`, and then `transcripts`.
`maintenance` has the jobs that a user or an upgrade asks for.

This package only reads a client's files, and it starts no thread or process.
"""

from chronicler.writer.jobs import DiskFull, Job, OpenFile, Outcome, RenderJob, Status
from chronicler.writer.maintenance.forget import Erased
from chronicler.writer.run import Scope, Writer
from chronicler.writer.sources.plan import Plan
from chronicler.writer.store import create_archive

__all__ = [
    "DiskFull",
    "Erased",
    "Job",
    "OpenFile",
    "Outcome",
    "Plan",
    "RenderJob",
    "Scope",
    "Status",
    "Writer",
    "create_archive",
]
