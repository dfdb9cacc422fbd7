"""Test that an ID keeps naming the same conversation while the archive changes."""

import re

import pytest

from tests.support.sessions import NAME, SESSION, checkpoint, header, log, session, talk
from tests.support.world import rot

LATER_FILES = {
    "the same session id": (session("later"), "session-0-0c85ff30.jsonl"),
    "the same start": (session("later", session="0c85ff30-ffff"), "session-0-0c85ff30.jsonl"),
    "an empty twin": (session(), "session-0-0c85ff30.jsonl"),
    "a tag like the ID": (checkpoint("later"), "checkpoint-0c85ff30.json"),
}


def printed_id(world, word):
    (hit,) = world.json("search", f"Asking {word}")
    return hit["id"]


@pytest.mark.parametrize("later_file", LATER_FILES)
def test_a_printed_id_names_the_same_conversation_after_a_similar_file_arrives(world, later_file):
    world.write(session("first"))
    world.sync()
    identifier = printed_id(world, "first")
    world.write(*LATER_FILES[later_file])
    world.sync()
    world.lose_index()
    assert identifier == printed_id(world, "first") == "0c85ff30"
    for each in world.json("list"):
        assert each["title"] in world.run("show", each["id"]).stdout


def test_the_id_of_a_checkpoint_stays_with_it_when_its_tag_is_saved_over(world):
    printed = {}
    for word in ("first", "second", "third"):
        world.write(checkpoint(word), "checkpoint-wip.json")
        world.sync()
        printed[word] = printed_id(world, word)
    for word, identifier in (*printed.items(), ("third", "wip"), ("third", "checkpoint-wip")):
        assert f"Asking {word}" in world.run("show", identifier).stdout


def test_both_ids_go_on_working_when_two_conversations_turn_out_to_be_one(world):
    world.write(session("a")), world.write(log(*talk("b")), "session-tail-0c85ff30.jsonl")
    world.sync()
    identifiers = [each["id"] for each in world.json("list")]
    world.write(session("a", "b"), "session-whole-0c85ff30.jsonl")
    world.sync()
    assert len(set(identifiers)) == 2 and len(world.transcripts()) == 1
    assert {world.run("show", each).stdout for each in identifiers} == {world.text()}


@pytest.mark.parametrize(
    ("stored", "typed"),
    [("0c", "0c"), ("fix%20cart", "fix cart"), ("a%2Fb%20%E4%BF%AE", "a/b 修"), ("50%", "50%")],
)
def test_an_exact_tag_takes_precedence_over_an_id_prefix_even_after_it_is_forgotten(
    world, stored, typed
):
    world.write(session("precious")), world.write(checkpoint("tagged"), f"checkpoint-{stored}.json")
    world.sync()
    assert "Asking tagged" in world.run("show", typed).stdout
    world.run("forget", typed, "--yes")
    assert "forgotten" in world.run("forget", typed, "--yes", status=1).stderr
    assert list(world.copies()) == [f"{NAME}.jsonl"]


def test_the_id_of_a_forgotten_session_does_not_pass_to_another_with_its_session_id(world):
    world.write(session("first"))
    world.sync()
    world.write(session("second"), "session-2-0c85ff30.jsonl")
    world.sync()
    world.run("forget", "0c85ff30", "--yes")
    world.run("forget", "0c85ff30", "--yes", status=1)
    assert "Asking second" in world.run("show", SESSION).stdout


@pytest.mark.parametrize("identifier", [SESSION, "0c8", "0c85ff30"])
def test_forget_refuses_what_is_ambiguous_and_lists_ids_that_work(world, identifier):
    world.write(session("first"))
    world.sync()
    world.write(log(header(), *talk("second")), "session-2-0c85ff30.jsonl")
    world.write(checkpoint("third"), "checkpoint-0c85ff30.json")
    world.sync()
    error = world.run("forget", identifier, "--yes", status=1).stderr
    offered = re.findall(r"^  (\S+) .* Asking (\w+)$", error, re.MULTILINE)
    assert len(offered) == 2 and len(world.copies()) == 3
    for other, word in offered:
        world.run("forget", other, "--yes")
        assert not world.holders(f"Asking {word}")
    assert len(world.copies()) == 1


@pytest.mark.parametrize("damage", ["older ledger", "too large", "rot", "missing", "garbage"])
def test_a_new_checkpoint_is_a_separate_conversation_even_if_the_last_under_its_tag_is_damaged(
    world, damage
):
    world.configure(max_document_mb=0.002)
    world.write(checkpoint("alpha", "more"), "checkpoint-wip.json")
    world.sync()
    alpha, older = printed_id(world, "alpha"), world.ledger.read_bytes()
    copy = world.archive / "checkpoint-wip.json"
    if damage == "rot":
        rot(copy, "Asking alpha")
    elif damage == "garbage":
        copy.write_bytes(b"garbage")
    elif damage == "missing":
        copy.unlink()
    words = "bcdefghijk" if damage == "too large" else "bcd"
    world.write(checkpoint("beta", *words), "checkpoint-wip.json")
    world.sync()
    if damage == "older ledger":
        world.ledger.write_bytes(older)
        world.sync()
    assert "Asking alpha" in world.run("show", alpha).stdout
    world.run("forget", "wip", "--yes")
    assert printed_id(world, "alpha") == alpha and not world.holders("beta")
    world.run("forget", alpha, "--yes")
    assert not world.holders("alpha")


def test_a_checkpoint_that_continues_an_earlier_one_joins_its_conversation(world):
    for words in ("a", "b", "ac"):
        world.write(checkpoint(*words), "checkpoint-wip.json")
        world.sync()
    assert sorted(each["title"] for each in world.json("list")) == ["Asking a", "Asking b"]
    assert not world.asides() and not world.faults()
