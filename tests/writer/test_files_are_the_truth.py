"""A record never outweighs the file that it describes."""

import json
import shutil

import pytest

from tests.support.sessions import (
    NAME,
    SESSION,
    call,
    checkpoint,
    document,
    gemini,
    header,
    log,
    session,
    talk,
    user,
)
from tests.support.world import rot

JSON, JSONL, TAG = f"{NAME}.json", f"{NAME}.jsonl", "checkpoint-wip.json"


def flip_last_raw_line(ledger, older, field):
    at = ledger.index(field, ledger.rindex(b'{"type":"raw"')) + len(field)
    return ledger[:at] + (b"1" if ledger[at : at + 1] != b"1" else b"2") + ledger[at + 1 :]


HARMS = {
    "older": lambda ledger, older: older,
    "torn": lambda ledger, older: ledger[: len(older) + 20],
    "empty": lambda ledger, older: b"",
    "size": lambda *both: flip_last_raw_line(*both, b'"size":'),
    "checksum": lambda *both: flip_last_raw_line(*both, b'"sha256":"'),
    "path": lambda *both: flip_last_raw_line(*both, b'"path":"'),
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        (JSONL, session("a"), session("a", "b")),
        (JSON, document(*talk("a")), document(*talk("a", "b"))),
        (JSON, document(*talk("a", "c", "d")), document(*talk("a", "b"))),
        (TAG, checkpoint("a"), checkpoint("a", "b")),
    ],
    ids=["log", "document", "rewound", "checkpoint"],
)
def test_a_file_that_the_ledger_is_behind_on_is_adopted(world, harm, name, first, second):
    world.write(first, name)
    world.sync()
    older = world.ledger.read_bytes()
    source = world.write(second, name)
    world.sync()
    source.unlink()
    before = world.copies(), world.versions(), world.transcripts()
    world.ledger.write_bytes(HARMS[harm](world.ledger.read_bytes(), older))
    world.sync()
    assert (world.copies(), world.versions(), world.transcripts()) == before
    assert not world.asides()
    assert not world.faults()


def test_repair_never_cuts_a_copy_back_to_its_record(world):
    world.write(session("a"))
    world.sync()
    older = world.ledger.read_bytes()
    world.write(session("a", "b"))
    world.sync()
    world.write(session("a"))  # the source has just the bytes of the old record
    world.ledger.write_bytes(older)
    assert "is longer than the ledger says" in world.run("verify", status=1).stdout
    world.run("verify", "--repair")
    assert b"Asking b" in world.raw() and "Asking b" in world.text()


def test_repair_keeps_what_someone_wrote_into_a_copy(world):
    world.write(session("a", "b"))
    world.sync()
    edited = session("a", "b").replace(b"Asking b", b"My note!")
    (world.archive / JSONL).write_bytes(edited)
    world.run("verify", "--repair")
    assert world.copies() == {JSONL: session("a", "b")}
    assert list(world.versions().values()) == [edited] and "My note" not in world.text()


def test_verify_looks_at_the_folder(world):
    world.write(session("a")), world.write(session("b", session="2"), "session-2.jsonl")
    world.sync()
    shutil.rmtree(world.gemini)
    world.ledger.unlink()
    (world.archive / "session-2.jsonl").unlink()
    printed = world.run("verify", status=1).stdout
    assert f"{JSONL} is not in the ledger" in printed and "empty" not in printed
    assert "md/session-2.md is all that is left" in printed
    assert f"repaired {JSONL}" in world.run("verify", "--repair", status=1).stdout
    assert "Asking b" in world.text()


def test_without_the_ledger_the_transcripts_tell_the_project_and_the_parent(world):
    world.write(session("a")), world.write(log(header("sub"), *talk("b")), f"{SESSION}/sub.jsonl")
    world.sync()
    shutil.rmtree(world.gemini)
    before = world.json("list")
    shutil.rmtree(world.archive / ".chronicler")
    world.sync()
    assert world.json("list") == before and not world.asides()


WROTE = call("c", "Done.", "write_file", {"file_path": "a.py", "content": "x", "status": "draft"})
REPLY = gemini(
    "t", "Written.", toolCalls=[WROTE], thoughts=[{"description": "Hmm."}], tokens={"a": 1}
)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"content": "x"', '"content": "[omitted]"'),
        ('"status": "draft"', '"status": "final"'),
        ('"status": "success"', '"status": "error"'),
        ('"file_path": "a.py"', '"file_path": "a.pyc"'),
        ("Hmm.", "Hm"),
        ('"a": 1', '"a": 2'),
        ("gemini-2.5-pro", "gemini-3"),
        ("hidden context", "other context"),
        ("scratch", "other"),
    ],
)
@pytest.mark.parametrize("name", [JSON, JSONL])
def test_a_change_to_any_field_leaves_a_version(world, name, old, new):
    messages = [user("c", "<session_context>hidden context</session_context>"), *talk("a"), REPLY]
    fields = {"memoryScratchpad": "scratch"}
    before = document(*messages, **fields) if name == JSON else log(header(**fields), *messages)
    for data in (before, before.replace(old.encode(), new.encode())):
        world.write(data, name)
        world.sync()
    assert list(world.versions().values()) == [before]


def test_another_spelling_of_the_same_records_leaves_no_version(world):
    world.write(document(*talk("a")), JSON)
    world.sync()
    respelt = json.loads(document(*talk("a", "b")))
    respelt["messages"][1]["content"] = [{"text": respelt["messages"][1]["content"]}]
    world.write(json.dumps(respelt, sort_keys=True).encode(), JSON)
    world.sync()
    assert not world.versions()


def test_a_small_file_that_contains_a_large_copy_replaces_it(world):
    padded = document(*talk("a"), summary=" " * 11_000_000)
    for data in (padded, document(*talk("a", "b"))):
        world.write(data, JSON)
        world.sync()
    assert world.copies() == {JSON: document(*talk("a", "b"))}
    assert not world.versions() and not world.asides() and not world.faults()


def test_a_version_is_not_dropped_for_a_holder_that_has_rotted(world):
    for words in ("ab", "ac", "ab"):
        world.write(document(*talk(*words)), JSON)
        world.sync()
    (first,) = [path for path in world.archive.glob("versions/*") if b"king b" in path.read_bytes()]
    rot(first, "Asking b")
    world.write(document(*talk("a", "d")), JSON)
    world.sync()
    assert b"Asking b" in world.raw()


def test_repair_clears_the_record_of_a_version_that_was_dropped_before_the_backup_saw_it(world):
    for words in ("ab", "a", "abc", "a"):
        older = world.ledger.read_bytes() if world.archive.exists() else b""
        source = world.write(document(*talk(*words)), JSON)
        world.sync()
    source.unlink()
    world.ledger.write_bytes(older)
    world.run("verify", "--repair")
    assert "Asking c" in world.text()
