"""The systemd user service: its unit, and what the daemon tells systemd."""
