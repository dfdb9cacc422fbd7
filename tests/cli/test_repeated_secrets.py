"""A value that is redacted in one place of a conversation is redacted throughout it."""

from datetime import UTC, datetime

import pytest

from chronicler.api.recall import Recall
from chronicler.api.view import ArchiveView
from chronicler.search import scrub
from tests.support.sessions import (
    NAME,
    SESSION,
    call,
    gemini,
    log,
    session,
    shell_report,
    talk,
    user,
)
from tests.support.world import until

SECRET = "Tr0ub4dorQx"
REVEAL = f"DB_PASSWORD='{SECRET}'"
COPY = f"{NAME}.jsonl"


def mentions():
    """Return records that have the secret only where no rule recognises it."""
    cut_by_truncation = "a" * 493 + f" {SECRET} " + "b " * 1000
    wrote = call(
        "w", cut_by_truncation, "write_file", {"file_path": f"{SECRET}.txt", "content": ""}
    )
    cut_by_title = f"Log in to the router {'now ' * 18}{SECRET} please"
    return user("u", cut_by_title), gemini("g", f"Type `{SECRET}`.", toolCalls=[wrote])


def assert_hidden(text):
    assert "redacted" in text and SECRET[:5] not in text


@pytest.fixture(autouse=True)
def short_blocks(world):
    world.configure(max_block_characters=1000)


def test_no_output_has_it(world):
    source = world.write(session() + log(*mentions(), *talk("a"), user("r", REVEAL)))
    world.sync()
    assert world.holders(SECRET[:5]) == [COPY]
    for flags in ["--json"], ["--html"], ["--full"], ["--brief"], ["--turns", "2"]:
        assert_hidden(world.run("show", NAME, *flags).stdout)
    assert_hidden(world.run("render", source).stdout)
    assert not world.chronicle.search(SECRET, any=True)


@pytest.mark.parametrize(
    "record",
    [
        gemini("r", "Done.", thoughts=[{"subject": "Login", "description": REVEAL}]),
        gemini("r", toolCalls=[call("c", "x\n" * 900 + REVEAL + "\ny" * 900)]),
        gemini("r", toolCalls=[call("c", "", "write_file", {"file_path": "e", "content": REVEAL})]),
        user("r", shell_report("cat .env", REVEAL)),
    ],
)
def test_a_part_that_is_not_shown_reveals_it(world, record):
    world.configure(max_block_characters=1000, tool_calls="brief")
    world.write(session() + log(*mentions(), record))
    world.sync()
    assert_hidden(world.text())


def test_a_common_word_and_other_conversations_are_left_alone(world):
    world.write(session("a") + log(user("p", f"DB_PASSWORD='postgres' for postgres, {REVEAL}")))
    world.write(session(session="other") + log(*mentions(), *talk("b")), "session-other.jsonl")
    world.sync()
    assert "for postgres" in world.text() and f"Type `{SECRET}`" in world.text()


def test_a_later_turn_hides_it_in_earlier_turns_and_in_the_index(world):
    world.configure(max_block_characters=1000, scan_interval=1)
    world.write(session() + log(*mentions(), *talk("a")))
    daemon = world.watch()
    world.append(log(*talk("warm")))
    world.wait_for_text("warm")
    assert SECRET in world.text()
    world.append(log(user("r", REVEAL)))
    until(lambda: world.holders(SECRET[:5]) == world.holders(SECRET) == [COPY])
    assert world.holders(SECRET.lower()) in ([], [COPY])
    daemon.stop()
    world.assert_rebuilds_the_same()


def test_a_new_pattern_spreads_before_the_index_is_rebuilt(world):
    world.write(session() + log(*mentions(), user("r", f"door: {SECRET}"), *talk("a")))
    world.sync()
    world.configure(max_block_characters=1000, redact_patterns=[r"(?<=door: )\w+"])
    for command in ["search", "Type", "--json"], ["list", "--json"], ["show", NAME]:
        assert_hidden(world.run(*command).stdout)
    assert not world.chronicle.search(SECRET) and not world.chronicle.search("Tr0ub4", any=True)


def test_a_side_file_and_its_conversation_hide_each_others_secrets(world):
    output = f"tool-outputs/session-{SESSION}/read_file_c1.txt"
    shortened = call("c1", f"For full output see: /tmp/shop/{output}\nline 0\n...\nthe end")
    told = user("p", "API_PASSWORD='hunter2!'")
    source = world.write(session() + log(*mentions(), told, gemini("t", toolCalls=[shortened])))
    side_file = source.parents[1] / output
    side_file.parent.mkdir(parents=True)
    side_file.write_text(f"line 0\n{REVEAL}\ntyped hunter2! there\nthe end")
    world.sync()
    shown = world.run("show", NAME, "--full").stdout
    assert_hidden(shown)
    assert "typed [redacted: password] there" in shown


def test_an_agent_does_not_get_it(world):
    world.write(session() + log(*mentions(), user("r", REVEAL), *talk("a")))
    world.sync()
    recall = Recall(ArchiveView(world.chronicle.settings), None, datetime.now(UTC))
    assert_hidden(str(recall.turns(NAME, brief=False)))
    assert_hidden(str(recall.hits("Type", 5, within="", since="", until="", during="", file="")))


def test_a_secret_that_no_earlier_row_had_costs_no_scrub_of_the_index(world, monkeypatch):
    scrubs = []
    monkeypatch.setattr(scrub, "scrub", scrubs.append)
    world.write(session() + log(*mentions(), *talk("a")))
    quick = call("quick", "a.txt")
    slow = call("slow", "API_PASSWORD=hunter2a")
    for record in (
        gemini("r", "Reading.", toolCalls=[call("slow", status="scheduled"), quick]),
        gemini("r", "Reading.", toolCalls=[slow, quick]),
        gemini("r", "It has API_PASSWORD=hunter2b\nReading.", toolCalls=[slow, quick]),
    ):
        world.sync()
        world.append(log(record))
    world.sync()
    assert not scrubs
    world.append(log(user("v", REVEAL)))
    world.sync()
    assert len(scrubs) == 1
