"""This program stands in for `launchctl`, and really starts and stops the agent's process.

It keeps its state in the folder `$LAUNCHD`. A file there named `fail-VERB` holds an exit status
with which that verb fails.
"""

import os
import plistlib
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

STATE = Path(os.environ["LAUNCHD"])
PID, EXITING, DISABLED = STATE / "pid", STATE / "exiting", STATE / "disabled"
DOMAIN = f"gui/{os.getuid()}"


def is_loaded():
    """Return True from `bootstrap` until the process has ended after `bootout`."""
    if EXITING.exists():
        with suppress(OSError):
            if Path(f"/proc/{PID.read_text()}/cmdline").read_bytes():
                return True
        PID.unlink()
        EXITING.unlink()
    return PID.exists()


def bootstrap(path):
    if DISABLED.exists() or is_loaded() or Path(path).stat().st_mode & 0o022:
        return 5
    job = plistlib.loads(Path(path).read_bytes())
    env = {
        name: os.environ[name] for name in ("HOME", "TMPDIR", "PYTHONPATH") if name in os.environ
    }
    with open(job["StandardErrorPath"], "ab") as errors:
        process = subprocess.Popen(
            ["false"] if (STATE / "broken").exists() else job["ProgramArguments"],
            env=env | job.get("EnvironmentVariables", {}),
            cwd="/",
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
    PID.write_text(str(process.pid))
    return 0


def main(verb, target, *rest):
    if (failure := STATE / f"fail-{verb}").exists():
        return int(failure.read_text())
    if verb == "bootstrap" and target == DOMAIN:
        return bootstrap(*rest)
    if verb == "print" and target == DOMAIN:
        return 0
    assert target == f"{DOMAIN}/chronicler" and not rest
    if verb == "print":
        return 0 if is_loaded() else 113
    if verb == "enable":
        DISABLED.unlink(missing_ok=True)
        return 0
    assert verb == "bootout"
    if not is_loaded():
        return 3
    EXITING.touch()
    with suppress(ProcessLookupError):
        os.kill(int(PID.read_text()), signal.SIGTERM)
    return 36


if __name__ == "__main__":
    with (STATE / "calls").open("a") as calls:
        print(sys.argv[1], file=calls)
    if status := main(*sys.argv[1:]):
        print(f"The stand-in failed: {status}", file=sys.stderr)
    sys.exit(status)
