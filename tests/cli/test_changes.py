"""Test revisions, the change feed, its state file, and the manual's script and timer."""

import hashlib
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from chronicler import Chronicle, ChroniclerError
from tests.support.sessions import NAME, checkpoint, document, header, log, session, talk, user
from tests.support.world import CHRONICLER, UNPRIVILEGED, require, rot, until

ID = "0c85ff30"
MANUAL = (Path(__file__).parents[2] / "docs/feed-a-knowledge-base.md").read_text()


class Consumer:
    """A consumer follows an archive through the Python API."""

    def __init__(self, world):
        self.world, self.known = world, {}

    def poll(self, **options):
        """Take in the changes, and return the kind and the ID of each."""
        changes = self.world.chronicle.changes(self.known, **options)
        for change in changes:
            self.known[change.id] = change.revision
            if change.change == "removed":
                del self.known[change.id]
        return [(change.change, change.id) for change in changes]


@pytest.fixture
def consumer(world):
    """Return a consumer that knows the archive's only conversation."""
    world.write(session("rounding"))
    world.sync()
    consumer = Consumer(world)
    assert consumer.poll() == [("added", ID)]
    return consumer


@pytest.fixture
def state(world, consumer):
    return world.root / "notes.state"


def feed(world, state, *flags, **options):
    printed = world.run("changes", "--state", state, *flags, **options).stdout
    return [json.loads(line) for line in printed.splitlines()]


def add(world, name, *words, **options):
    world.write(session(*words or [name], session=name), f"session-{name}.jsonl", **options)
    world.sync()


def transcript(world):
    return world.archive / f"md/{NAME}.md"


def revision_of(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]


def change_index(world, statement):
    with closing(sqlite3.connect(world.archive / ".chronicler/index.db")) as db, db:
        return db.execute(statement).fetchall()


def test_the_command_prints_each_change_once(world, state):
    assert feed(world, state, "--dry-run") and not state.exists()
    (listed,) = world.json("list")
    assert feed(world, state) == [{"change": "added"} | listed]
    assert json.loads(state.read_text())["revisions"] == {ID: revision_of(transcript(world))}
    assert world.run("changes", "--state", state).stdout == ""
    world.append(log(*talk("tax")))
    world.sync()
    assert feed(world, state, "--dry-run") == [{"change": "updated"} | world.json("list")[0]]
    assert feed(world, state)[0]["change"] == "updated"
    assert feed(world, world.root / "another.state")[0]["change"] == "added"
    world.forget(ID)
    assert feed(world, state) == [{"change": "removed", "id": ID}]
    assert feed(world, state) == []


def test_only_other_content_is_a_change(world, consumer):
    world.append(log({"$set": {"lastUpdated": "2026-04-01T00:00:00.000Z"}}))
    for step in (
        world.sync,
        world.path().unlink,
        world.sync,
        world.lose_index,
        transcript(world).unlink,
        world.sync,
        lambda: world.configure(noise=["absent"]),
        world.sync,
    ):
        step()
        assert consumer.poll() == []
    shutil.copytree(world.archive, restored := world.root / "restored", copy_function=shutil.copy)
    assert Chronicle(restored, config=world.config).changes(consumer.known) == []


def test_an_edit_and_its_undoing_are_changes(world, consumer):
    before = dict(consumer.known)
    transcript(world).write_text(transcript(world).read_text() + "My own note.\n")
    assert consumer.poll() == [("updated", ID)]
    world.lose_index()
    assert consumer.poll() == []
    world.sync()
    assert consumer.poll() == [("updated", ID)] and consumer.known == before


def test_a_postponed_replacement_is_reported_when_it_happens(world, consumer):
    world.append(log(*talk("tax")))
    world.gather()
    assert consumer.poll() == []
    world.sync()
    assert consumer.poll() == [("updated", ID)]


@pytest.mark.parametrize("damage", [lambda path: rot(path, "Re rounding"), Path.unlink])
def test_a_transcript_that_outlives_its_raw_copy_keeps_its_revision(world, consumer, damage):
    world.path().unlink()
    damage(world.archive / f"{NAME}.jsonl")
    world.lose_index()
    world.sync()
    assert consumer.poll() == []
    assert world.chronicle.list()[0].revision == revision_of(transcript(world))
    with pytest.raises(ChroniclerError, match=r"is (damaged|missing)") as caught:
        world.chronicle.messages(ID)
    assert "verify --repair" in caught.value.remedy


def test_a_merge_is_a_removal(world, consumer):
    world.write(document(*talk("tax")), "session-2026-03-02T09-00-0c85ff30.json")
    world.sync()
    ((_, other),) = consumer.poll()
    world.write(session("rounding", "tax"), "session-2026-03-02T09-00-0c85ff30.jsonl")
    world.sync()
    assert len(world.chronicle.list()) == 1
    assert consumer.poll() == [("removed", other), ("updated", ID)]


def test_a_tag_that_is_saved_over_removes_nothing(world, consumer):
    world.write(checkpoint("first"), "checkpoint-wip.json")
    world.sync()
    ((_, first),) = consumer.poll()
    world.write(checkpoint("second"), "checkpoint-wip.json")
    world.sync()
    changes = dict(consumer.poll())
    assert changes.keys() == {"added", "updated"} and changes["updated"] == first


def test_a_row_that_only_the_index_lacks_is_no_removal(world, consumer):
    change_index(world, "DELETE FROM conversations")
    assert consumer.poll() == []


def test_conversations_without_a_transcript_need_all(world, consumer):
    world.write(log(header("empty")), "session-empty.jsonl")
    world.configure(min_characters=10_000)
    world.sync()
    assert consumer.poll() == []
    changes = dict(consumer.poll(all=True))
    assert consumer.known == {ID: None, changes["added"]: None} and changes["updated"] == ID
    assert consumer.poll(all=True) == consumer.poll() == []
    world.append(log(*talk("tax")), "session-empty.jsonl")
    world.sync()
    assert consumer.poll(all=True) == [("removed", changes["added"]), ("added", "empty")]


@pytest.mark.parametrize(
    "options",
    [
        *({"project": "other"}, {"client": "antigravity"}, {"file": "a.py"}, {"limit": 0}),
        *({"since": "2999-01"}, {"until": "2001-01"}, {"quiet_for": "30m"}),
        {"quiet_for": timedelta(minutes=30)},
    ],
)
def test_a_filter_only_holds_a_change_back(world, consumer, options):
    said = (datetime.now(UTC) - timedelta(minutes=10)).isoformat()
    world.append(log(user("late", "One more thing.", timestamp=said)))
    world.sync()
    assert consumer.poll(**options) == []
    assert consumer.poll(quiet_for="5m") == [("updated", ID)]


def test_a_transcript_that_is_newer_than_its_row_is_not_quiet(world, consumer):
    shutil.copy(index := world.archive / ".chronicler/index.db", world.root / "index.db")
    world.append(log(user("late", "One more thing.", timestamp=datetime.now(UTC).isoformat())))
    world.sync()
    shutil.copy(world.root / "index.db", index)
    assert consumer.poll(quiet_for="30m") == []


def test_a_time_in_the_future_gives_way_to_the_time_of_the_file(world, consumer):
    world.append(log(user("late", "One more thing.", timestamp="2999-01-01T00:00:00.000Z")))
    world.sync()
    assert consumer.poll(quiet_for="30m") == []
    until(lambda: consumer.poll(quiet_for="1s") == [("updated", ID)])


def test_a_limit_pages_through_the_changes(world, state):
    add(world, "second")
    assert [len(feed(world, state, "--limit", 1)) for _ in range(3)] == [1, 1, 0]


@pytest.mark.parametrize("length", ["30", "", "-5m", "1.5h", "soon", "999999999999w", "9999999d"])
def test_a_wrong_quiet_time_is_refused(world, consumer, length):
    with pytest.raises(ChroniclerError, match="--quiet-for") as caught:
        consumer.poll(quiet_for=length)
    assert "30m" in caught.value.remedy and caught.value.exit_status == 2


@pytest.mark.parametrize("seed", range(3))
def test_a_consumer_ends_up_with_what_list_shows(world, consumer, seed):
    chance = random.Random(seed)
    for step in range(25):
        name, listed = f"s{chance.randrange(4)}", world.chronicle.list()
        action = chance.choice(["talk", "talk", "save", "forget", "index", "transcript"])
        if action == "talk":
            start = [] if world.path(f"session-{name}.jsonl").exists() else [header(name)]
            world.append(log(*start, *talk(f"w{step}")), f"session-{name}.jsonl")
        elif action == "save":
            world.write(checkpoint(f"w{step}"), "checkpoint-wip.json")
        elif action == "index":
            world.lose_index()
        elif listed and action == "forget":
            world.forget(chance.choice(listed).id)
        elif listed:
            Path(chance.choice(listed).transcript).unlink(missing_ok=True)
        chance.choice([world.sync, world.sync, world.gather])()
        changes = consumer.poll(**chance.choice([{}, {"limit": 1}, {"project": "other"}]))
        present = {each.id for each in world.chronicle.list(all=True)}
        assert not {identifier for kind, identifier in changes if kind == "removed"} & present
    world.sync()
    consumer.poll()
    listed = world.chronicle.list()
    assert consumer.known == {each.id: revision_of(each.transcript) for each in listed}


def test_output_that_cannot_be_written_leaves_the_state_file_alone(world, state):
    feed(world, state)
    before = state.read_bytes()
    add(world, "second")
    command = [*CHRONICLER, "changes", "--state", state]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe, open(os.devnull, "rb") as read_only:
        for output, status in (pipe, 1), (read_only, 1):
            done = subprocess.run(command, env=world.env, stdout=output, stderr=subprocess.PIPE)
            assert done.returncode == status and b"Traceback" not in done.stderr
            assert state.read_bytes() == before
    assert [each["id"] for each in feed(world, state)] == ["second"]


@pytest.mark.parametrize(
    "contents",
    [
        *(b"", b"{}", b"[" * 100_000, b"\xff\xfe\0", b'{"name": "shop"}', b"My notes."),
        b'{"format": "chronicler-changes-1", "revisions": {"0c85',
        b'{"format": "chronicler-changes-1", "revisions": {"a": 1}}',
    ],
    ids=range(8),
)
def test_a_damaged_or_foreign_state_file_is_refused_and_kept(world, state, contents):
    state.write_bytes(contents)
    refused = world.run("changes", "--state", state, status=2)
    assert str(state) in refused.stderr and "If you delete the file" in refused.stderr
    assert (refused.stdout, state.read_bytes()) == ("", contents)


def test_an_unusable_path_is_refused_before_anything_is_printed(world, state):
    os.mkfifo(world.root / "fifo")
    (world.root / "locked").mkdir(0o500)
    (world.root / "loop").symlink_to("loop")
    for path, problem in {
        "": "does not name a file",
        "new/": "does not name a file",
        "home": "not a regular file",
        "fifo": "not a regular file",
        "loop": "cannot read",
        "missing/state": "does not exist",
        "locked/state": "not writable",
    }.items():
        options = {"status": 2, "cwd": world.root, "prefix": UNPRIVILEGED}
        refused = world.run("changes", "--state", path, **options)
        assert problem in refused.stderr and not refused.stdout


def test_the_state_file_keeps_its_link_and_its_permissions(world, state):
    (folder := world.root / "kept").mkdir()
    state.symlink_to(target := folder / os.fsdecode(b"\xff \n" + b"x" * 250))
    feed(world, state)
    assert target.stat().st_mode & 0o777 == 0o600
    target.chmod(0o640)
    add(world, "second")
    feed(world, state)
    assert state.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    assert list(folder.iterdir()) == [target] and feed(world, target) == []


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def test_the_script_in_the_manual_repeats_a_failed_import(world, consumer):
    def run(importer):
        (world.root / "import").write_text(f"#!/bin/sh\n{importer}\n")
        (world.root / "import").chmod(0o700)
        script = f'chronicler() {{ "{sys.executable}" -m chronicler "$@"; }}\n{examples("sh")[0]}'
        done = subprocess.run(["sh", "-c", script], env=world.env, cwd=world.root, stdout=-1)
        return done.returncode, done.stdout.count(b"\n")

    assert [run("cat; exit 1"), run("cat"), run("cat")] == [(1, 1), (0, 1), (0, 0)]


def test_systemd_accepts_the_timer_in_the_manual(world):
    require(shutil.which("systemd-analyze"), "needs systemd")
    service, timer = examples("ini")
    units = [world.root / f"notes-import.{kind}" for kind in ("service", "timer")]
    units[0].write_text(service.replace("/path/to/python", sys.executable))
    units[1].write_text(timer)
    checked = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert checked.returncode == 0 and "notes-import" not in checked.stderr, checked.stderr
