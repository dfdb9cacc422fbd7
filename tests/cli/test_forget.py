import shutil
from contextlib import suppress

import pytest

from tests.support.sessions import NAME, SESSION, checkpoint, document, header, log, session, talk
from tests.support.world import events_in

WORD = "xylophonic"


def holders(world, word=WORD):
    found = []
    for path in world.archive.rglob("*"):
        with suppress(IsADirectoryError, FileNotFoundError):  # a daemon's WAL comes and goes
            if word[2:].encode() in path.read_bytes().lower():
                found.append(path.name)
    return found


@pytest.mark.parametrize("beside_daemon", [False, True])
def test_no_byte_of_it_is_left_and_it_is_not_archived_again(world, beside_daemon):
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
    assert not holders(world)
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
    assert not holders(world)
    assert list(world.copies()) == ["session-2.jsonl"] and world.json("search", "kept")
    assert not world.faults()


def test_it_asks_first(world):
    world.write(session(WORD))
    world.sync()
    world.path().unlink()
    for answer in ("", "n\n"):
        assert "--yes" in world.run("forget", "0c85", input=answer, status=1).stderr
    assert holders(world)
    assert "no longer has it" in world.run("forget", "0c85", input="y\n").stdout
    assert not holders(world)


def test_it_names_another_entry_that_holds_the_same_prompts(world):
    world.write(session(WORD))
    world.write(checkpoint(WORD), "checkpoint-wip.json")
    world.write(checkpoint("unrelated"), "checkpoint-other.json")
    world.sync()
    printed = world.run("forget", "0c85", "--yes").stdout
    assert "checkpoint-wip" in printed and "checkpoint-other" not in printed


def test_a_forgotten_tag_is_archived_when_it_is_saved_anew(world):
    world.write(checkpoint(WORD), "checkpoint-wip.json")
    world.sync()
    world.run("forget", "checkpoint-wip", "--yes")
    world.sync()
    assert not holders(world)
    world.write(checkpoint("anew"), "checkpoint-wip.json")
    world.sync()
    assert world.copies() == {"checkpoint-wip.json": checkpoint("anew")}


def test_an_earlier_save_of_a_tag_is_a_conversation_of_its_own(world):
    for word in ("earlier", WORD):
        world.write(checkpoint(word), "checkpoint-wip.json")
        world.sync()
    earlier = world.run("forget", "checkpoint-wip", "--yes").stdout.split()[-1]
    assert not holders(world)
    assert "Asking earlier" in world.run("show", earlier).stdout
    assert "/chat resume wip-" in world.run("restore", earlier).stdout
