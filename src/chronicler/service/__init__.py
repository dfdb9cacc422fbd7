"""Runs the daemon as a systemd user service.

`unit.py` installs and removes the unit file, and calls `systemctl` and `loginctl`. `notify.py`
sends the daemon's state to systemd's notification socket. This package never touches the archive.
"""
