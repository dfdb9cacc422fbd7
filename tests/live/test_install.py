"""Installed outside the checkout, and under a real systemd. These fetch the dependencies."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from chronicler.service.unit import unit_text
from tests.support import meaning
from tests.support.sessions import header, log, session
from tests.support.world import can_unshare, require

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]
SYSTEM_PYTHON = "/usr/bin/python3"  # one that the throw-away user can read


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def place():
    """A folder that anyone can read, with a copy of the project as a git repository."""
    require(
        os.environ.get("CHRONICLER_TEST_INSTALL"),
        "needs a package index: set CHRONICLER_TEST_INSTALL=1",
    )
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        project = Path(folder, "project")
        shutil.copytree(
            CHECKOUT, project, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests")
        )
        git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
            run(*git, *step)
        yield Path(folder)


def install(python, environment, requirement):
    run(python, "-m", "venv", environment, umask=0o022)
    run(environment / "bin/python", "-m", "pip", "install", requirement, umask=0o022)
    return environment / "bin/chronicler"


def wheel(place):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", place, place / "project")
    return next(place.glob("*.whl"))


@pytest.mark.parametrize(
    "requirement", [wheel, lambda place: f"git+file://{place}/project"], ids=["wheel", "git"]
)
def test_it_does_its_main_job_when_installed(world, place, requirement):
    chronicler = install(sys.executable, place / "env", requirement(place))
    shutil.rmtree(place / "project")
    daemon = world.watch(program=[chronicler])
    world.write(session("a"))
    world.wait_for_text("Asking a")
    daemon.stop()
    assert list((place / "env").glob("lib/*/site-packages/chronicler/chronicler.service"))


def test_the_service_under_a_real_user_manager(place):
    require(os.path.exists("/lib/systemd/systemd"), "needs systemd")
    require(can_unshare("-mpCnf"), "needs root and namespaces")
    chronicler = install(SYSTEM_PYTHON, place / "an env at 100%h", wheel(place))
    scenario = shutil.copy(HERE / "service_scenario.py", place)
    unit = place / "project/systemd/chronicler.service"
    arguments = [SYSTEM_PYTHON, scenario, chronicler, unit, session("a").decode()]
    assert run("bash", HERE / "with-user-systemd", *arguments, cwd=place) == "all done\n"


def test_the_service_embeds_new_text_under_a_real_user_manager(place):
    require(os.path.exists("/lib/systemd/systemd"), "needs systemd")
    require(can_unshare("-mpCnf"), "needs root and namespaces")
    model = shutil.copytree(meaning.model_folder(), place / "model")
    run("chmod", "-R", "a+rX", model)
    chronicler = install(SYSTEM_PYTHON, place / "env", f"{wheel(place)}[meaning]")
    scenario = shutil.copy(HERE / "meaning_scenario.py", place)
    chats = {"bread": meaning.SOURDOUGH, "puppy": meaning.PUPPY}
    sessions = [log(header(name), *meaning.messages(name, chats[name])).decode() for name in chats]
    arguments = [SYSTEM_PYTHON, scenario, chronicler, model, *sessions, meaning.DOG]
    assert run("bash", HERE / "with-user-systemd", *arguments, cwd=place) == "all done\n"


def test_without_systemd_install_says_so_and_changes_nothing(world):
    before = world.config.read_text()
    error = world.run(
        "service", "install", env=world.env | {"PATH": str(world.root)}, status=1
    ).stderr
    assert "no systemd" in error and "docs/without-systemd.md" in error
    assert world.config.read_text() == before and not world.archive.exists()


def test_paths_stay_text_in_the_unit():
    text = unit_text("/o'x/python", Path('/a b/100%/$X/"\n[Unit].toml'))
    (line,) = [line for line in text.splitlines() if line.startswith("ExecStart")]
    assert line.startswith("ExecStart=/bin/sh -c ") and '"/o\'x/python"' in line
    assert line.endswith(r'"/a b/100%%/$$X/\x22\x0a[Unit].toml"')
