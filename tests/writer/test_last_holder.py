"""A transcript may be all that is left of something."""

import os
import shutil

import pytest

from tests.support.sessions import NAME, checkpoint, document, log, session, talk
from tests.support.world import events_in, rot

JSON, JSONL, MARKDOWN = f"{NAME}.json", f"{NAME}.jsonl", f"{NAME}.md"


def play(world, *contents, name=JSON):
    for data in contents:
        source = world.write(data, name)
        world.sync()
    return source


def markdown(world):
    return world.text() + "".join(world.asides().values())


@pytest.mark.parametrize("lost", [None, "index", "ledger", "both"])
@pytest.mark.parametrize("settings", [{"timezone": "Asia/Tokyo"}, {"min_characters": 99_999}])
@pytest.mark.parametrize(
    "harm", [lambda path: rot(path, "Asking b"), os.unlink], ids=["rot", "gone"]
)
def test_damage_to_a_version_never_costs_its_text(world, harm, settings, lost):
    play(world, document(*talk("a", "b")), document(*talk("a", "c"))).unlink()
    harm(next(world.archive.glob("versions/*")))
    world.configure(**settings)
    if lost in ("index", "both"):
        world.lose_index()
    if lost in ("ledger", "both"):
        world.ledger.unlink()
    world.sync()
    assert "Asking b" in (markdown(world) if lost in ("ledger", "both") else world.text())


def test_a_damaged_conversation_is_still_listed_shown_and_reported(world):
    play(world, session("a", "b"), name=JSONL).unlink()
    rot(world.archive / JSONL, "Asking b")
    world.lose_index()
    assert world.json("search", '"asking b"')[0]["transcript"]
    assert "Asking b" in world.run("show", "0c85").stdout
    assert "is damaged" in world.json("status", status=1)["failed"][0]["error"]


def test_a_conversation_that_goes_on_after_damage_sets_its_transcript_aside_once(world):
    play(world, document(*talk("a", "b")), document(*talk("a", "c")))
    before = world.text()
    next(world.archive.glob("versions/*")).unlink()
    world.write(document(*talk("a", "c", "d")), JSON)
    (event,) = events_in(world.run("sync", status=1).stderr, "transcript.set_aside")
    assert (event["markdown"], event["kept"], event["reason"]) == (
        str(world.archive / "md" / MARKDOWN),
        str(world.archive / "versions/md" / MARKDOWN),
        "raw_damaged",
    )
    play(world, document(*talk("a", "c", "d", "e")))
    assert world.asides() == {MARKDOWN: before} and "Asking e" in world.text()


def test_a_rotten_save_keeps_its_text_when_the_tag_is_saved_over(world):
    play(world, checkpoint("a", "b"), name="checkpoint-wip.json")
    rot(world.archive / "checkpoint-wip.json", "Asking b")
    play(world, checkpoint("z"), name="checkpoint-wip.json")
    assert "Asking b" in markdown(world) and "Asking z" in world.text()


def test_a_copy_that_rots_as_soon_as_it_is_made_again_costs_no_transcript(world):
    play(world, session("a"), name=JSONL)
    (world.archive / JSONL).unlink()
    world.write(session("a", "b"))
    world.gather()
    world.path().unlink()
    rot(world.archive / JSONL, "Asking a")
    world.sync()
    assert "Asking a" in markdown(world)


def test_a_first_transcript_of_an_earlier_copy_is_checked_too(world):
    source = world.write(session("a"))
    world.run("gather", "--root", world.gemini.parent)
    source.unlink()
    rot(world.archive / JSONL, "Asking a")
    (event,) = events_in(world.run("sync", status=1).stderr, "file.failed")
    assert event["error"] == f"{JSONL} is damaged"


def test_a_merge_removes_the_spare_transcript_only_if_its_file_is_sound(world):
    for name, word in (("session-1.jsonl", "b"), ("session-2.jsonl", "c")):
        play(world, session(word), name=name)
    rot(world.archive / "session-2.jsonl", "Re c")
    world.path("session-2.jsonl").unlink()
    play(world, session("b") + log(talk("c")[0]), name="session-3.jsonl")
    assert len(world.transcripts()) == 1 and "Re c" in markdown(world)


@pytest.mark.parametrize("then", ["sync", "append", "filter", "lose the index"])
@pytest.mark.parametrize("keeps_its_stamp", [False, True])
def test_an_edited_transcript_is_set_aside(world, then, keeps_its_stamp):
    play(world, session("a"), name=JSONL)
    path = world.archive / "md" / MARKDOWN
    rot(path, "voucher") if keeps_its_stamp else path.write_text(world.text() + "Mine.\n")
    edited = world.text()
    if then == "append":
        world.append(log(*talk("b")))
    elif then == "filter":
        world.configure(min_characters=99_999)
    elif then == "lose the index":
        world.lose_index()
    world.sync()
    assert world.asides() == {MARKDOWN: edited}


def test_nothing_is_set_aside_in_a_sound_archive_even_if_it_has_been_copied(world):
    play(world, document(*talk("a", "b")), document(*talk("a", "c")))
    shutil.copytree(world.archive, world.root / "copy", copy_function=shutil.copyfile)
    world.archive = world.root / "copy"
    world.lose_index()
    world.configure(timezone="Asia/Tokyo")
    play(world, document(*talk("a", "c", "d"), summary="A new title"))
    assert "18:00:00" in world.text() and not world.asides()


@pytest.mark.parametrize("settings", [{"timezone": "Asia/Tokyo"}, {"min_characters": 99_999}])
@pytest.mark.parametrize("command", [["list"], ["search", "a"], ["show", "0c"], ["status"]])
def test_a_command_that_reads_only_adds_transcripts(world, command, settings):
    play(world, session("a"), name=JSONL)
    before = world.transcripts()
    world.configure(**settings)
    world.lose_index()
    world.run(*command, status=None)
    assert world.transcripts() == before and not world.asides()
    world.sync()
    assert world.transcripts() != before and not world.asides()
