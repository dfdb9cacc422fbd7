"""The only code that changes an archive. `run.Writer` does each job whole, under the one lock.

A source passes through `copy`, which uses `raw_copies` or `side_files`, then through
`conversations` and `compare`, and then through `transcripts`. `scan` finds the work, and `adopt`,
`forget`, `verify` and `migrate` are jobs of their own. `store` makes every change crash-safe.

This package only reads a client's files, and it starts no thread or process.
"""
