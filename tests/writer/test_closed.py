"""Commands that wait for the lock get all of the writer's checks, and it overlooks no store."""

import fcntl
import json
import shutil
import subprocess

import pytest

from chronicler import clients, errors
from chronicler.archive import folder
from chronicler.clients.scan import scan
from chronicler.daemon.once import run_once
from chronicler.daemon.worker import Worker
from chronicler.projects import project_hash
from chronicler.writer import Writer
from chronicler.writer.maintenance import derived
from tests.support import antigravity
from tests.support.releases import release
from tests.support.sessions import NAME, log, session, user
from tests.support.world import CHRONICLER, until, waits_for_a_lock


@pytest.fixture
def source(world):
    """Archive a session, and return the path at which the client has deleted it."""
    path = world.write(session("a"))
    world.sync()
    path.unlink()
    return path


def test_restore_refuses_beside_a_daemon_of_another_release(world, source):
    with open(world.archive / ".chronicler/watch.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(json.dumps({"pid": 1, "writes": [0, 0, 0]}), file=lock, flush=True)
        assert errors.RESTART in world.run("restore", NAME, status=1).stderr
    assert not source.exists()


def test_restore_migrates_the_archive_first(world, source):
    (world.archive / ".chronicler/format").write_text("1\n")
    world.run("restore", NAME)
    assert folder.stored_format(str(world.archive)) == folder.FORMAT


def test_restore_does_not_bring_back_what_a_killed_forget_was_to_erase(world, source):
    private = world.archive / ".chronicler"
    paths = [f"md/{NAME}.md", f"{NAME}.jsonl"]
    intent = {"names": [NAME], "paths": paths, "sources": [], "hashes": []}
    with open(private / "write.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        restore = subprocess.Popen([*CHRONICLER, "restore", NAME], env=world.env)
        until(lambda: waits_for_a_lock(restore))
        (private / folder.ERASING).write_text(json.dumps(intent))
    assert restore.wait() == 1
    assert not list(source.parent.iterdir())
    assert not world.holders("Asking a")


def test_a_store_in_the_list_is_erased_and_redacted(world, source, monkeypatch):
    shared = world.archive / ".chronicler/shared"
    own = world.archive / ".chronicler/own"

    class Notes(derived.DerivedStore):
        def files_of(self, names):
            return {NAME: [".chronicler/own"]}

        def erase(self, names):
            if NAME in names:
                shared.write_text("")

        def make_room(self, names):
            shared.unlink()

        def has_old_redaction(self):
            return any(each in shared.read_text() for each in self._settings.redact_patterns)

        def redact(self):
            shared.write_text(shared.read_text().replace(self._settings.redact_patterns[0], ""))

    usual = derived.all_stores
    monkeypatch.setattr(derived, "all_stores", lambda *args: [*usual(*args), Notes(*args[:2])])
    shared.write_text(f"{NAME}quaypoint")
    own.touch()
    world.configure(redact_patterns=["quaypoint"])
    world.sync()
    assert shared.read_text() == NAME
    world.forget(NAME)
    assert shared.read_text() == ""
    assert not own.exists()


@pytest.mark.parametrize("version", ["0.2.0", "0.3.0"])
def test_verify_finds_only_real_damage_before_the_first_sync_of_an_upgrade(world, version):
    world.write(session("a") + log(user("u", "The wifi password is Tr0ub4dor&3x, try it")))
    command = release(version, world.root / "release")
    subprocess.run([*command, "sync"], env=world.env, capture_output=True, check=True)
    world.configure(timezone="Asia/Tokyo")  # Now either release's transcript is outdated.
    for _ in ("with the old index", "with a new one"):
        assert "chronicler sync" in world.run("verify").stderr
        world.run("list")
    transcript = world.archive / f"md/{NAME}.md"
    transcript.write_text(transcript.read_text().replace("wifi", "wife"))
    assert "does not match" in world.run("verify", status=1).stdout
    world.sync()
    assert not world.run("verify").stderr


def test_the_other_threads_of_the_daemon_do_without_the_ledger(world, monkeypatch):
    chat = antigravity.Conversation(world.gemini).append(*antigravity.talk("a"))
    writer = Writer(world.chronicle.settings)
    writer.read_ledger()
    worker = Worker(writer, lambda: None)
    monkeypatch.delattr(writer._store, "ledger")  # A job may be changing it at any time.
    assert writer.search_roots() == [str(world.gemini)]
    worker.notice(clients.classify(str(chat.short)))
    assert worker.backlog() == 1


def test_a_search_of_the_roots_names_a_project_that_was_archived_after_the_start(world):
    project = world.home / "ferry"
    writer = Writer(world.chronicle.settings)
    writer.read_ledger()
    world.write(session("a", project=project), project=project_hash(str(project)))
    world.sync()
    shutil.rmtree(world.gemini / "tmp")
    project.mkdir()
    for _ in ("learns of the hash", "finds its folder"):
        run_once(writer, scan(writer.search_roots(), writer.settings), 0)
    assert [each.project for each in world.chronicle.list()] == [str(project)]
