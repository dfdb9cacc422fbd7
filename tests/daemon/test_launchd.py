"""These tests run the `service` commands as on macOS, against a stand-in for `launchctl`."""

import os
import plistlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from chronicler.daemon.instance import InstanceLock, own_report
from tests.support.sessions import session
from tests.support.world import PATIENCE, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The stand-in reads /proc.")

STAND_IN = Path(__file__).parents[1] / "support/launchctl.py"
AS_MACOS = """
import sys, platformdirs, sqlite3, structlog, typer, watchdog.observers
sys.platform = "darwin"
{}
from chronicler.cli import main
main()
"""


class Mac:
    """This class gives a world a stand-in `launchctl`, and runs commands in it as on macOS."""

    def __init__(self, world):
        self.world, self.state = world, world.root / "launchd"
        self.plist = world.home / "Library/LaunchAgents/chronicler.plist"
        self.state.mkdir()
        self.program = self.state / "launchctl"
        command = shlex.join([sys.executable, str(STAND_IN)])
        self.program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.program.chmod(0o755)
        world.env |= {"LAUNCHD": str(self.state), "PATH": f"{self.state}:{os.environ['PATH']}"}

    def run(self, *args, status=0, setup=""):
        places = ["--root", self.world.home, "--archive", self.world.archive]
        command = [sys.executable, "-c", AS_MACOS.format(setup), *args, *places]
        result = subprocess.run(
            command, env=self.world.env, capture_output=True, text=True, timeout=PATIENCE * 3
        )
        assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
        return result.stdout + result.stderr

    def launchctl(self, verb, *args):
        args = args or [f"gui/{os.getuid()}/chronicler"]
        command = [self.program, verb, *args]
        return subprocess.run(command, env=self.world.env, capture_output=True).returncode

    def pid(self):
        return int((self.state / "pid").read_text())


@pytest.fixture
def mac(world):
    yield (mac := Mac(world))
    for failure in mac.state.glob("fail-*"):
        failure.unlink()
    mac.launchctl("bootout")
    until(lambda: mac.launchctl("print"))


def test_the_agent_is_installed_upgraded_and_removed(mac, world):
    world.configure(umask="002")
    config = world.config.rename(world.root / "a <b> & $c 'é'.toml")
    world.env |= {"XDG_STATE_HOME": str(world.root / "state & <more>")}
    (mac.state / "disabled").touch()
    printed = mac.run("service", "install", "--config", config)
    assert "The service is running" in printed and "loginctl" not in printed
    calls = (mac.state / "calls").read_text().split()
    assert calls == ["print", "bootout", "print", "enable", "bootstrap"]
    job = plistlib.loads(mac.plist.read_bytes())
    assert job["ProgramArguments"][-2:] == ["--config", str(config)]
    assert job["KeepAlive"] == {"SuccessfulExit": False}
    status = world.json("status", "--config", config)
    assert (status["pid"], status["watching"]) == (first := mac.pid(), [str(world.gemini)])
    world.write(session("a"))
    until(lambda: "Asking a" in world.text())

    mac.run("service", "install", "--config", config)
    assert world.json("status", "--config", config)["pid"] == mac.pid() != first

    assert "is removed" in mac.run("service", "uninstall")
    assert not world.json("status", "--config", config, status=1)["running"]
    assert not mac.plist.exists() and "Asking a" in world.text()
    assert "is not installed" in mac.run("service", "uninstall")
    assert "daemon.ready" in world.run("logs", "--config", config).stdout
    assert not Path(job["StandardErrorPath"]).read_text()


def test_install_does_not_take_a_killed_daemons_report_for_the_new_ones(world, monkeypatch):
    monkeypatch.setenv("HOME", str(world.home))
    world.watch().kill()
    lock = InstanceLock(str(world.archive))
    assert "watching" not in own_report(str(world.archive))
    lock.report({"watching": []})
    assert "watching" in own_report(str(world.archive))
    lock.release()


def test_a_watch_of_the_users_own_is_not_taken_for_the_agent(mac, world):
    daemon = world.watch()
    assert f"(pid {daemon.process.pid})" in mac.run("service", "install", status=1)
    assert not mac.plist.exists()


@pytest.mark.parametrize("status", ["112", "125"])
def test_without_a_graphical_login_install_points_to_watch_and_uninstall_works(mac, status):
    for verb in ("print", "bootout"):
        (mac.state / f"fail-{verb}").write_text(status)
    printed = mac.run("service", "install", status=1)
    assert "graphical login" in printed and "`chronicler watch`" in printed
    assert not mac.plist.exists()
    mac.plist.parent.mkdir(parents=True)
    mac.plist.touch()
    assert "is removed" in mac.run("service", "uninstall")


@pytest.mark.parametrize("verb", ["bootout", "enable", "bootstrap"])
def test_a_failure_of_launchctl_gives_its_cause_and_a_remedy(mac, verb):
    (mac.state / f"fail-{verb}").write_text("5")
    printed = mac.run("service", "install", status=1)
    assert f"launchctl {verb} failed with status 5: The stand-in failed" in printed
    assert "Login Items" in printed


def test_a_daemon_that_does_not_start_is_reported(mac):
    (mac.state / "broken").touch()
    setup = "from chronicler.service import agent; agent._START_SECONDS = 0"
    printed = mac.run("service", "install", status=1, setup=setup)
    assert "did not start" in printed and "Library/Logs/chronicler.log" in printed


def test_an_agent_that_does_not_stop_is_reported_and_keeps_its_file(mac):
    mac.run("service", "install")
    (mac.state / "fail-bootout").write_text("36")
    setup = "from chronicler.service import agent; agent._STOP_SECONDS = 0"
    assert "has not stopped" in mac.run("service", "uninstall", status=1, setup=setup)
    assert mac.plist.exists()


def test_a_path_that_a_plist_cannot_hold_is_refused(mac, world):
    printed = mac.run("service", "install", "--config", world.root / "a\x01.toml", status=2)
    assert "control character" in printed and not mac.plist.exists()


def test_a_wrong_setting_ends_the_agent_without_a_restart(mac, world):
    world.configure(colour="blue")
    mac.run("watch", status=2)
    world.env |= {"CHRONICLER_LAUNCHD": "1"}
    assert not mac.run("watch", status=0)
    assert (world.home / ".local/state/chronicler/log.jsonl").read_text().count("`colour`") == 2


def test_the_remedies_name_launchctl(mac, world):
    world.write(session("a"))
    daemon = world.watch()
    target = f"gui/{os.getuid()}/chronicler"
    newer = "import chronicler; chronicler.__version__ = '99'"
    assert f"`launchctl kickstart -k {target}`" in mac.run("status", setup=newer)
    daemon.stop()
    printed = mac.run("forget", "--under", "/projects", "--yes")
    assert f"`launchctl kill SIGHUP {target}`" in printed
