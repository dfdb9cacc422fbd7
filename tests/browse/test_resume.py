"""Resume from the browser, into a program that prints how it was started.

tests/live has the same with the real Gemini CLI.
"""

import os
import shutil
import subprocess

import pytest

from chronicler import ChroniclerError
from tests.support import antigravity
from tests.support.sessions import SESSION, checkpoint, header, session
from tests.support.tmux import EXITED
from tests.support.world import require

REPORT = """#!/bin/sh
echo "started $(basename "$0") $* in $(basename "$(pwd -P)") with umask $(umask)"
sh -c 'kill -PIPE $$; echo SIGPIPE is ignored'
exit 7
"""


@pytest.fixture
def project(world):
    folder = world.home / "my $(shop)"
    (world.path().parent.parent / ".project_root").write_text(str(folder))
    return folder


@pytest.fixture
def programs(world):
    folder = world.root / "bin"
    folder.mkdir()
    for name in ("sh", "basename"):
        (folder / name).symlink_to(shutil.which(name))
    return folder


def install(programs, name):
    (programs / name).write_text(REPORT)
    (programs / name).chmod(0o755)


def test_nothing_is_restored_until_all_is_there_and_the_user_agrees(
    world, terminal, project, programs
):
    source = world.write(session("carts", project=project))
    world.write(session("helping", session="sub"), f"{SESSION}/sub.jsonl")
    world.sync()
    shutil.rmtree(source.parent)
    terminal.browse(PATH=programs)
    terminal.wait_for("└ Asking helping")

    def refuse(*texts):
        terminal.press("C-r")
        terminal.wait_for(*texts)
        terminal.press("Escape")
        terminal.wait_for("Search", without=texts)
        assert not source.parent.exists()

    refuse("Gemini CLI cannot be started, because `gemini` is not on the")
    install(programs, "gemini")
    refuse("the project folder", "--project DIR")
    project.mkdir()
    refuse("Resume this conversation in Gemini CLI?", "in ~/my $(shop)", "will be restored first")

    terminal.press("Down", "C-r")
    terminal.wait_for("the session that started it", "0c85ff30  Asking carts")
    terminal.press("Enter")
    started = f"started gemini --resume {SESSION} in my $(shop) with umask 0027"
    terminal.wait_for(started, f"{EXITED} 7", without=["Search", "SIGPIPE"])
    assert source.exists() and (source.parent / SESSION / "sub.jsonl").exists()


def test_a_checkpoint_is_resumed_from_the_reader_and_says_what_to_type(
    world, terminal, project, programs
):
    project.mkdir()
    install(programs, "gemini")
    source = world.write(checkpoint("carts"), "checkpoint-wip.json")
    world.sync()
    source.unlink()
    terminal.browse(PATH=programs)
    for expected, key in [
        ("checkpoint  archive only", "Enter"),
        ("turn 1 of 2", "C-r"),
        ("Resume this conversation", "y"),
        ("type: /chat resume wip", "Enter"),
    ]:
        terminal.wait_for(expected)
        terminal.press(key)
    terminal.wait_for("type: /chat resume wip", "started gemini  in my $(shop)", EXITED)
    assert source.exists()


def test_antigravity_is_resumed_and_a_client_that_cannot_start_is_reported(
    world, terminal, project, programs
):
    project.mkdir()
    (programs / "agy").write_text("#!/no/such/interpreter\n")
    (programs / "agy").chmod(0o755)
    chat = antigravity.Conversation(world.gemini)
    chat.append(*antigravity.talk("carts")).save(str(project), steps=["one", "two"])
    world.sync()
    shutil.rmtree(chat.folder)

    def resume():
        terminal.browse(PATH=programs)
        terminal.wait_for("1 of 1")
        terminal.press("C-r")
        terminal.wait_for("Resume this conversation in Antigravity?")
        terminal.press("Enter")
        return terminal.wait_for(EXITED)

    assert "error: the client could not be started" in resume()
    install(programs, "agy")
    assert f"started agy --conversation {antigravity.ID} in my $(shop)" in resume()
    assert antigravity.steps_in(chat.database) == ["one", "two"]


def test_a_project_known_only_by_its_hash_is_resumed_from_its_own_folder(
    world, programs, monkeypatch
):
    project = world.root / "elsewhere"
    project.mkdir()
    install(programs, "gemini")
    world.write(session("carts", project=project), project=header(project=project)["projectHash"])
    world.write(session("helping", session="sub"), "lost-parent/sub.jsonl", "tides")
    world.sync()
    monkeypatch.setenv("PATH", os.fspath(programs))
    with pytest.raises(ChroniclerError, match="does not record this conversation's folder"):
        world.chronicle.plan_resume(SESSION)
    with pytest.raises(ChroniclerError, match="a subagent's log, which cannot be resumed"):
        world.chronicle.plan_resume("sub")
    monkeypatch.chdir(project)
    assert world.chronicle.plan_resume(SESSION).folder == str(project)


def test_a_repository_lists_its_subfolders_and_each_resumes_where_the_client_ran(
    world, terminal, programs
):
    require(shutil.which("git"), "needs git")
    repository = world.home / "shop"
    (repository / "api").mkdir(parents=True)
    subprocess.run(["git", "init", "-q", repository], env=world.env, check=True)
    install(programs, "gemini")
    source = world.write(session("carts", project=repository / "api"), project="api")
    (source.parent.parent / ".project_root").write_text(str(repository / "api"))
    world.sync()
    terminal.browse(cwd=repository, PATH=programs)
    terminal.wait_for("This project", "1 of 1")
    terminal.press("C-r")
    terminal.wait_for("in ~/shop/api", without=["restored"])
    terminal.press("Enter")
    terminal.wait_for(f"started gemini --resume {SESSION} in api ")
