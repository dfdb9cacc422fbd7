"""The Python API of docs/python.md."""

import hashlib
import re
import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path
from typing import get_type_hints

import pytest

from chronicler import Chronicle, ChroniclerError
from chronicler.api.filters import Filters
from tests.support.sessions import checkpoint, session


@pytest.fixture
def chronicle(world):
    (
        world.write(session("rounding") + b"torn\n"),
        world.write(checkpoint("b"), "checkpoint-wip.json"),
    )
    world.sync()
    return Chronicle(config=world.config)


def test_it_gives_what_the_commands_give(world, chronicle):
    assert [each.as_dict() for each in chronicle.list()] == world.json("list")
    (hit,) = chronicle.search("rounding")
    assert [hit.as_dict()] == world.json("search", "rounding")
    assert [row.as_dict() for row in chronicle.stats("model")] == world.json("stats", "--by=model")
    assert chronicle.search("rounds", any=True, within=hit.id)[0].turn == 1
    assert "Re rounding" not in chronicle.read(hit.id, turns=1)
    assert Chronicle(world.archive).read(hit.id) == world.run("show", hit.id).stdout


def test_each_public_name_is_the_type_that_a_call_returns(chronicle):
    from chronicler import Change, Listing, Message, ToolCall

    change = chronicle.changes({})[0]
    assert isinstance(change, Change) and isinstance(change.conversation, Listing)
    assert isinstance(chronicle.messages(change.id)[0], Message)
    assert get_type_hints(Message)["tool_calls"] == list[ToolCall]


def test_a_project_key_is_printed_by_list_and_accepted_as_a_filter(world, chronicle):
    old = session("hashed", session="old", project="/gone")
    world.write(old, "session-old.jsonl", hashlib.sha256(b"/gone").hexdigest())
    world.sync()
    printed = [line.split("\t")[2] for line in world.run("list").stdout.splitlines()]
    assert [each.project_key for each in chronicle.list()] == printed
    (found,) = [each for each in chronicle.list() if each.project is None]
    assert chronicle.list(project=found.project_key) == [found]


def test_a_search_imports_nothing_that_only_the_feed_or_the_page_needs(world, chronicle):
    imports = world.run("search", "rounding", env=world.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert not re.search(
        r"markdown_it|pygments|api\.changes|transcript\.(page|messages)", imports.stderr
    )


def test_filters_take_paths_and_dates(chronicle):
    day = {"since": date(2026, 3, 1), "until": datetime(2026, 3, 1, 9, tzinfo=UTC)}
    assert [each.id for each in chronicle.list(project=Path("/projects/shop"), **day)] == [
        "0c85ff30"
    ]
    assert chronicle.list(until=date(2026, 2, 28)) == chronicle.search("nowhere") == []


def test_a_negative_limit_is_refused(chronicle):
    with pytest.raises(ChroniclerError, match="limit"):
        chronicle.search("rounding", limit=-1)


def test_an_error_has_a_remedy(world, chronicle):
    for mistake in (lambda: chronicle.read("zzz"), Chronicle(world.root / "nowhere").list):
        with pytest.raises(ChroniclerError) as caught:
            mistake()
        assert "chronicler" in caught.value.remedy


def test_even_a_rebuild_prints_nothing_and_configures_nothing(world, chronicle):
    world.lose_index()
    script = """
import logging, os, structlog
from chronicler import Chronicle
os.umask(0o022)
assert Chronicle().read(Chronicle().list()[0].id, full=True)
assert not logging.root.handlers and not structlog.is_configured() and os.umask(0) == 0o022
"""
    result = subprocess.run([sys.executable, "-c", script], env=world.env, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    assert (world.archive / ".chronicler/index.db").stat().st_mode & 0o777 == 0o600


def test_the_example_in_the_manual_runs(world, chronicle):
    manual = (Path(__file__).parents[1] / "docs/python.md").read_text()
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    printed = subprocess.check_output([sys.executable, "-c", example], env=world.env, text=True)
    assert "Asking rounding" in printed


def test_every_question_takes_every_filter_and_names_an_unknown_one(world, chronicle):
    questions = {"list": (), "search": ("rounding",), "changes": ({},), "stats": ()}
    for name, arguments in questions.items():
        ask = getattr(chronicle, name)
        assert ask(*arguments, **dict.fromkeys(Filters.__annotations__))
        with pytest.raises(TypeError, match=r"'projcet'\. The filters are project, under"):
            ask(*arguments, projcet=".")
        flags = re.findall(r"^  --(\w+)", world.run(name, "--help").stdout, re.MULTILINE)
        assert set(Filters.__annotations__) <= set(flags)
