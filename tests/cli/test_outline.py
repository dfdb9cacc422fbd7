"""Test `show --outline`."""

import pytest

from tests.support.sessions import FILLER, SESSION, checkpoint, gemini, header, log, talk, user
from tests.support.world import on_a_terminal

TOKEN = "ghp_" + "a" * 36


@pytest.fixture
def chat(world):
    pasted = user("u", f"Use\t{TOKEN}\n\nand \x1b[31mthen " + "go on " * 50)
    rewound = [user("r", "Never mind"), gemini("gr", "Fine."), {"$rewindTo": "r"}]
    world.write(log(header(), *talk("carts"), pasted, gemini("g", FILLER), *rewound))
    world.write(checkpoint("tides"), "checkpoint-wip.json")
    world.sync()


def test_a_pipe_gets_three_fields_for_each_prompt_in_utc(world, chat):
    printed = world.run("show", SESSION, "--outline", env=world.env | {"TZ": "Asia/Tokyo"}).stdout
    first, second, third = [line.split("\t") for line in printed.splitlines()]
    assert first == ["1", "2026-03-01 09:00", "Asking carts"]
    assert second[0] == "3" and second[2].startswith("Use [redacted") and TOKEN not in printed
    assert "] and then go on" in second[2] and second[2].endswith("…") and len(second[2]) == 120
    assert third == ["5", "2026-03-01 09:00", "(rewound) Never mind"]
    assert world.run("show", "wip", "--outline").stdout == "1\t\tAsking tides\n"


def test_a_terminal_gets_a_table_in_the_local_zone(world, chat):
    shown = on_a_terminal(world, "show", SESSION, "--outline", TZ="Asia/Tokyo", NO_COLOR="1")
    heading, first, second, _ = shown.splitlines()
    assert heading.split() == ["TURN", "TIME", "PROMPT"]
    assert first == "   1  2026-03-01 18:00 JST  Asking carts" and len(second) == 100


def test_it_takes_turns_and_refuses_other_formats(world, chat):
    def outline(*flags, status=0):
        return world.run("show", SESSION, "--outline", *flags, status=status)

    assert [line[0] for line in outline("--turns", "2-").stdout.splitlines()] == ["3", "5"]
    assert "no prompt" in outline("--turns", "2", status=1).stderr
    assert "no turn 9" in outline("--turns", "9", status=1).stderr
    for flag in ("--json", "--html"):
        assert f"{flag} and --outline cannot be combined" in outline(flag, status=2).stderr
