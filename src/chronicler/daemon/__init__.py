"""Decides when the writer runs. All of chronicler's threads, processes and timers are here.

In `watch`, the `watcher` keeps the watches, `events` has each changed file opened and put in the
`queue`, the `scanner` finds what no event reported, and the one `worker` hands the jobs to the
writer. `main` starts and stops them. `once` runs the same writer for `sync` and `gather`.

This package changes the archive only through `writer`, apart from the lock file in `instance`.
"""
