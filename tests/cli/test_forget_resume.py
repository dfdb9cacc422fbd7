"""Test that a forgotten session stays out when its client resumes it, and that namesakes do not."""

import shutil

import pytest

from chronicler.writer.sources import forgotten
from tests.support import antigravity
from tests.support.antigravity import put
from tests.support.sessions import CONTEXT, NAME, SESSION, header, log, notice, session, talk, user

WORD = "xylophonic"
TWIN = "session-2026-03-02T09-00-0c85ff30.jsonl"
EMPTY = log(header(), {"$set": {"messages": [user("context", CONTEXT)]}})


def forget_session(world):
    world.write(session(WORD))
    world.sync()
    world.forget(NAME)


def run_subagents(world, parent=SESSION, word=WORD):
    """Write a subagent, a nested one whose path sorts first, and a side file for each session."""
    world.write(session(f"{word}1", session="00"), f"{parent}/00.jsonl")
    world.write(session(f"{word}2", session="nested"), "00/nested.jsonl")
    for each in (parent, "00", "nested"):
        put(world.gemini / f"tmp/shop/tool-outputs/session-{each}/call.txt", word)


@pytest.mark.parametrize("twin_comes", ["before", "meanwhile", "after", "with the subagents"])
def test_a_resume_brings_nothing_back(world, twin_comes):
    def resume(moment):
        if moment == twin_comes:
            world.write(EMPTY, TWIN)
        return world.sync()

    world.write(session(WORD))
    resume("before")
    world.chronicle.forget(NAME, lambda *_: resume("meanwhile"))
    resume("after")
    world.write(session(WORD, "later"))
    run_subagents(world)
    resume("with the subagents")
    assert not world.holders(WORD) and not world.copies()


def test_a_resume_beside_the_daemon_brings_nothing_back(world):
    forget_session(world)
    daemon = world.watch()
    daemon.wait_for("file.skipped", source=str(world.write(EMPTY, TWIN)), reason="forgotten")
    run_subagents(world)
    daemon.wait_for("file.skipped", source=str(world.path("00/nested.jsonl")), reason="forgotten")
    world.append(log(*talk("namesake")), TWIN)
    world.wait_for_text("Re namesake.")
    assert not world.holders(f"Re {WORD}")


def test_an_empty_file_that_an_earlier_release_let_in_opens_no_door(world, monkeypatch):
    forget_session(world)
    with monkeypatch.context() as patch:
        patch.setattr(forgotten, "is_empty", lambda _: False)
        world.write(EMPTY, TWIN)
        world.sync()
    assert list(world.copies()) == [TWIN]
    run_subagents(world)
    world.sync()
    world.append(log(*talk(WORD)), TWIN)
    world.sync()
    assert not world.holders(WORD)


def test_a_nested_subagent_stays_out_after_the_client_has_deleted_its_parents(world):
    forget_session(world)
    world.write(session(WORD, session="00"), f"{SESSION}/00.jsonl")
    world.sync()
    shutil.rmtree(world.path().parent)
    world.write(session(WORD, session="nested"), "00/nested.jsonl")
    world.sync()
    assert not world.holders(WORD)


def test_a_session_file_that_is_imported_under_a_new_id_stays_out(world):
    forget_session(world)
    for name, word in ("fork", WORD), ("other", "other"):
        records = header(name), notice("import-1", "Imported session"), *talk(word)
        world.write(log(*records), f"session-1798188255674-{name}.jsonl")
    run_subagents(world, "fork")
    world.sync()
    assert not world.holders(WORD) and "Re other." in world.text()


def test_a_namesake_is_archived_with_the_subagents_that_come_in_the_same_sync(world):
    forget_session(world)
    world.write(EMPTY, TWIN)
    world.sync()
    world.append(log(*talk("namesake")), TWIN)
    run_subagents(world, word="kept")
    world.sync()
    assert all(f"Re {word}." in world.text() for word in ("namesake", "kept1", "kept2"))


def test_a_namesake_does_not_let_in_the_subagents_of_the_resumed_session(world):
    world.write(session("namesake"), TWIN)
    forget_session(world)
    world.write(session(WORD, "later"))
    run_subagents(world)
    world.sync()
    assert not world.holders(WORD) and "Re namesake." in world.text()


def test_forgetting_only_the_empty_file_keeps_the_sessions_subagents_and_side_files_coming(world):
    world.write(session("kept")), world.write(EMPTY, TWIN)
    world.sync()
    world.forget(TWIN)
    world.sync()
    run_subagents(world, word="kept")
    world.sync()
    assert "Re kept2." in world.text()
    assert len(list(world.archive.glob("files/**/call.txt"))) == 3


def test_the_nested_subagents_of_a_resumed_antigravity_conversation_stay_out(world):
    main = antigravity.Conversation(world.gemini).append(*antigravity.talk(WORD))
    world.sync()
    world.forget(main.id)
    for name, parent in ("b", main.id), ("a", "b"):
        child = antigravity.Conversation(world.gemini, name).append(*antigravity.talk(WORD))
        child.save(parent=parent, steps=[WORD.encode()])
        put(child.brain / "task.md", WORD)
    world.sync()
    assert not world.holders(WORD) and not world.copies()
