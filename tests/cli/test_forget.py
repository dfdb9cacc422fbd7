"""Test that `forget` erases all of one conversation and nothing of any other."""

import itertools
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from chronicler import Chronicle
from tests.support.killing import dying_at
from tests.support.sessions import NAME, SESSION, checkpoint, document, header, log, session, talk
from tests.support.world import CHRONICLER, UNPRIVILEGED, events_in, require, until

WORD = "xylophonic"


def files_with_word(world, word=WORD):
    found = []
    for path in world.archive.rglob("*"):
        with suppress(IsADirectoryError, FileNotFoundError):  # A daemon's WAL comes and goes.
            if word[2:].encode() in path.read_bytes().lower():
                found.append(path.name)
    return found


@pytest.mark.parametrize("beside_daemon", [False, True])
def test_forget_leaves_no_byte_of_a_conversation_and_it_is_not_archived_again(world, beside_daemon):
    (world.archive / "md").mkdir(parents=True)
    (world.archive / f"md/{NAME}.md").write_text(f"# Older Markdown: {WORD}")
    world.write(session("kept", session="2"), "session-2.jsonl")
    world.write(log(header("sub"), *talk(f"{WORD}3")), f"{SESSION}/sub.jsonl")
    world.write(session(), "session-twin-0c85ff30.jsonl")
    for words in ([WORD, f"{WORD}1"], [WORD, f"{WORD}2"]):
        world.write(document(*talk(*words)), f"{NAME}.json")
        world.sync()
    source = world.write(session(WORD))
    daemon = world.watch()
    world.append(log(*talk(f"{WORD}4")))
    daemon.wait_for("file.archived", copy="updated")
    if not beside_daemon:
        daemon.stop()
    assert str(source) in world.run("forget", "0c85", "--yes").stdout
    assert not files_with_word(world)
    world.append(log(*talk(f"{WORD}5")))
    if beside_daemon:
        daemon.wait_for("file.skipped", source=str(source), reason="forgotten")
        daemon.stop()
    (world.archive / ".chronicler/index.db").unlink()
    shutil.copytree(world.gemini / "tmp/shop", world.gemini / "tmp/shop-1")
    world.write(log(header("late"), *talk(WORD)), f"{SESSION}/late.jsonl")
    world.write(log(*talk(f"{WORD}6")))
    assert {e["reason"] for e in events_in(world.run("sync").stderr, "file.skipped")} == {
        "forgotten"
    }
    assert not files_with_word(world)
    assert list(world.copies()) == ["session-2.jsonl"] and world.json("search", "kept")
    assert not world.faults()


def test_forget_asks_before_it_erases(world):
    world.write(session(WORD))
    world.sync()
    world.path().unlink()
    for answer in ("", "n\n"):
        assert "--yes" in world.run("forget", "0c85", input=answer, status=1).stderr
    assert files_with_word(world)
    assert "no longer has it" in world.run("forget", "0c85", input="y\n").stdout
    assert not files_with_word(world)


def test_forget_names_another_conversation_that_holds_the_same_prompts(world):
    world.write(session(WORD))
    world.write(checkpoint(WORD), "checkpoint-wip.json")
    world.write(checkpoint("unrelated"), "checkpoint-other.json")
    world.sync()
    printed = world.run("forget", "0c85", "--yes").stdout
    assert "checkpoint-wip" in printed and "checkpoint-other" not in printed


def test_forget_names_a_conversation_that_quotes_a_prompt(world):
    world.write(session(WORD, f"{WORD} again", "zebra"))
    for name, word in ("quoting", f"about 'Asking {WORD} twice'"), ("alike", "xylophones"):
        world.write(session(word, session=name), f"session-{name}.jsonl")
    world.sync()
    assert world.forget(NAME).same_prompts == ["session-quoting"]


def test_a_forgotten_tag_is_archived_when_it_is_saved_anew(world):
    world.write(checkpoint(WORD), "checkpoint-wip.json")
    world.sync()
    world.run("forget", "checkpoint-wip", "--yes")
    world.sync()
    assert not files_with_word(world)
    world.write(checkpoint("anew"), "checkpoint-wip.json")
    world.sync()
    assert world.copies() == {"checkpoint-wip.json": checkpoint("anew")}


def test_an_earlier_save_of_a_tag_is_a_conversation_of_its_own(world):
    for word in ("earlier", WORD):
        world.write(checkpoint(word), "checkpoint-wip.json")
        world.sync()
    earlier = world.run("forget", "checkpoint-wip", "--yes").stdout.split()[-1]
    assert not files_with_word(world)
    assert "Asking earlier" in world.run("show", earlier).stdout
    assert "/chat resume wip-" in world.run("restore", earlier).stdout


def test_the_question_shows_the_title_the_project_and_the_date(world):
    world.write(session(WORD))
    world.sync()
    asked = world.run("forget", "0c85", status=1).stderr
    assert all(
        fact in asked for fact in (f"Asking {WORD}", "/projects/shop", "2026-03-01 09:00 UTC")
    )


def test_forget_erases_the_confirmed_checkpoint_even_if_its_tag_is_reused_meanwhile(world):
    world.write(checkpoint(WORD), "checkpoint-wip.json")
    world.sync()
    streams = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen([*CHRONICLER, "forget", "wip"], env=world.env, **streams) as asking:
        until(lambda: b"Files" in asking.stderr.readline())
        world.write(checkpoint("newer"), "checkpoint-wip.json")
        world.sync()
        asking.communicate(b"y\n")
    assert not files_with_word(world) and world.copies() == {
        "checkpoint-wip.json": checkpoint("newer")
    }


def write_nightly(world, project, day, run="run"):
    """Write a session with the user-chosen ID "nightly", and one subagent of that session."""
    fields = {"project": f"/projects/{project}", "time": f"2026-03-{day:02}T09:00:00.000Z"}
    for name, identifier, word in (
        (f"session-2026-03-{day:02}T09-00-nightly.jsonl", "nightly", f"main{project}{day}"),
        (f"nightly/{run}{project}{day}.jsonl", f"{run}{project}{day}", f"{run}{project}{day}"),
    ):
        said = [message | {"timestamp": fields["time"]} for message in talk(word)]
        world.write(log(header(identifier, **fields), *said), name, project)


@pytest.mark.parametrize(("project", "day"), [("kitchen", 1), ("kitchen", 2), ("shop", 2)])
def test_another_session_with_the_same_id_keeps_its_subagents_and_is_still_archived(
    world, project, day
):
    write_nightly(world, "shop", 1), write_nightly(world, project, day)
    world.sync()
    world.run("forget", world.json("search", "mainshop1")[0]["id"], "--yes")
    write_nightly(world, project, day, "later"), write_nightly(world, "garden", 1)
    world.append(log(*talk("more")), f"session-2026-03-{day:02}T09-00-nightly.jsonl", project)
    world.sync()
    assert not world.holders("mainshop1") and not world.holders("Re runshop1")
    for word in (f"run{project}{day}", f"later{project}{day}", "more", "maingarden1", "rungarden1"):
        assert f"Re {word}." in world.text()


@pytest.mark.parametrize("lost", ["ledger.jsonl", "*"])
def test_forget_finds_the_files_that_the_ledger_has_lost(world, lost):
    world.write(log(header("sub"), *talk(f"{WORD}3")), f"{SESSION}/sub.jsonl")
    for words in ([WORD, f"{WORD}1"], [WORD, f"{WORD}2"]):
        world.write(document(*talk(*words)), f"{NAME}.json")
        world.sync()
    shutil.rmtree(world.gemini)
    for path in filter(Path.is_file, world.archive.glob(f".chronicler/{lost}")):
        path.unlink()
    world.run("forget", SESSION, "--yes")
    assert not files_with_word(world)


def test_forgetting_a_checkpoint_keeps_the_edited_transcripts_of_others_with_its_tag(world):
    for word in (WORD, "newer"):
        world.write(checkpoint(word), "checkpoint-wip.json")
        world.sync()
        (world.archive / "md/checkpoint-wip.md").write_text(f"A note on {word}")
        world.sync()
    world.run("forget", world.json("search", WORD)[0]["id"], "--yes")
    assert not files_with_word(world) and list(world.asides().values()) == ["A note on newer"]


@pytest.mark.parametrize("next_writer", ["sync", "gather", "list"])
def test_a_killed_forget_has_either_changed_nothing_or_is_finished_by_the_next_command(
    world, next_writer
):
    world.write(session("kept", session="2"), "session-2.jsonl")
    world.write(session(WORD)), world.write(log(header("sub"), *talk(WORD)), f"{SESSION}/sub.jsonl")
    world.sync()
    shutil.rmtree(world.gemini)
    shutil.copytree(world.archive, start := world.root / "start")
    whole = world.copies()
    run_next = {"sync": world.sync, "gather": world.gather, "list": world.chronicle.list}[
        next_writer
    ]
    for step in itertools.count():
        shutil.rmtree(world.archive)
        shutil.copytree(start, world.archive)
        was_killed = dying_at(step, lambda: world.forget(NAME))
        run_next()
        if world.copies() != whole or not was_killed:
            assert not files_with_word(world) and list(world.copies()) == ["session-2.jsonl"]
        assert not world.faults()
        if not was_killed:
            break
    assert step > 10


def test_a_running_daemon_finishes_a_killed_forget(world):
    world.configure(scan_interval=3600)
    world.write(session(WORD))
    daemon = world.watch()
    assert dying_at(4, lambda: world.forget(NAME)) and files_with_word(world)
    world.write(session("kept", session="2"), "session-2.jsonl")
    until(lambda: not files_with_word(world), daemon.log)


def test_a_subagent_that_arrives_during_the_prompt_is_erased_too(world):
    world.write(session(WORD))
    world.sync()

    def confirm(*_):
        world.write(log(header("sub"), *talk(WORD)), f"{SESSION}/sub.jsonl")
        return world.sync()

    assert Chronicle(config=world.config).forget(NAME, confirm).raw_files == 2
    assert not files_with_word(world)


@pytest.mark.parametrize("cut", [None, -30], ids=["too large", "torn"])
def test_an_unparsed_file_of_the_same_session_is_erased_too(world, cut):
    world.configure(max_document_mb=0.002)
    world.write(document(*talk(WORD, *("" if cut else "abcdefgh")))[:cut], f"{NAME}.json")
    world.write(session(WORD))
    world.sync()
    world.run("forget", "0c85ff30", "--yes")
    assert not files_with_word(world)


def test_a_truncated_checkpoint_is_erased_with_its_complete_version(world):
    for data in (checkpoint("earlier"), checkpoint(WORD)[:-30], checkpoint(WORD)):
        world.write(data, "checkpoint-wip.json")
        world.sync()
    world.run("forget", "wip", "--yes")
    assert not files_with_word(world) and "Asking earlier" in world.text()


def test_a_transcript_under_a_name_that_the_ledger_has_lost_is_erased_too(world):
    for words in ([WORD, "b"], [WORD], [WORD, "b", "c"], ["newer"]):
        world.write(checkpoint(*words), "checkpoint-wip.json")
        world.sync()
    world.ledger.unlink()
    world.sync()
    assert len(world.transcripts()) == 2
    world.run("forget", world.json("search", WORD)[0]["id"], "--yes")
    assert not files_with_word(world)


def test_a_file_that_cannot_be_removed_is_reported_blocks_no_copy_and_is_erased_later(world):
    require(not UNPRIVILEGED or shutil.which("setpriv"), "needs setpriv when run as root")
    world.prefix = UNPRIVILEGED
    world.write(session(WORD))
    world.sync()
    (world.archive / "md").chmod(0o500)
    assert f"md/{NAME}.md" in world.run("forget", NAME, "--yes", status=1).stderr
    world.write(session("new", session="2"), "session-2.jsonl")
    world.run("sync", status=1)
    assert list(world.copies()) == ["session-2.jsonl"]
    (world.archive / "md").chmod(0o700)
    world.run("list")
    assert not files_with_word(world)
