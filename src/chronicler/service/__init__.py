"""This package runs the daemon as a systemd user service, or on macOS as a launchd user agent.

`manager.py` has the interface, which `unit.py` implements for systemd and `agent.py` for launchd.
`notify.py` is the daemon's side of both. This package never touches the archive.
"""
