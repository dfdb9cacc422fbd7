"""Test how `list`, `search` and `show` select and print conversations."""

import os
import shutil
import subprocess

import pytest

from chronicler.clients.gemini.projects import project_hash
from tests.support.sessions import (
    FILLER,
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
from tests.support.world import CHRONICLER, World, on_a_terminal

PHRASES = {
    "dash": "use foo-bar here",
    "call": "then a.b() fails",
    "phrase": "an exact phrase indeed",
    "apart": "a phrase that is not exact, in C",
    "plus": "written in C++ mostly",
    "accent": "meet at the café",
    "chinese": "请解释购物车的总价",
    "japanese": "合計を計算します",
    "arrow": "git push --force -> origin",
}


def session_on_day(day, words, **fields):
    time = f"2026-05-{day:02}T12:00:00.000Z"
    return log(header(time=time, **fields), *(m | {"timestamp": time} for m in talk(*words)))


@pytest.fixture(scope="module")
def sample_world(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("sample_world"))
    world.write(session_on_day(3, ["parent"]))
    world.write(session_on_day(1, []), "session-twin-0c85ff30.jsonl")
    world.write(session_on_day(9, ["helper"], session="sub"), f"{SESSION}/sub.jsonl")
    gone = world.write(session_on_day(5, ["gone"], session="0c99"), "session-gone.jsonl", "garden")
    world.write(session_on_day(4, ["CHIEF ARCHIVIST"], session="meta"), "session-meta.jsonl")
    world.write(
        session_on_day(2, ["hashed"], session="hashed", project=world.home / "old"),
        "session-h.jsonl",
        project_hash(str(world.home / "old")),
    )
    for name, phrase in PHRASES.items():
        world.write(
            log(header(name), user("1", phrase), gemini("2", FILLER)),
            f"session-{name}.jsonl",
            "words",
        )
    world.sync()
    gone.unlink()
    return world


def ids(world, *args):
    return [each["id"] for each in world.json(*args, status=None)]


def test_list_is_newest_first_with_subagents_under_their_parent(sample_world):
    assert sample_world.run("list", "--limit", 3).stdout.splitlines() == [
        "0c99\t2026-05-05 12:00\tgarden\t2\tdeleted\tAsking gone",
        "0c85ff30\t2026-05-03 12:00\tshop\t2\t\tAsking parent",
        "sub\t2026-05-09 12:00\tshop\t2\t\t└ Asking helper",
    ]


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (["--project", "garden"], ["0c99"]),
        (["--project", "/projects/garden/"], ["0c99"]),
        (["--project", "old"], ["hashed"]),
        (["--since", "2026-05-03", "--until", "2026-05-05"], ["0c99", "0c85ff30"]),
        (["--since", "2026-05-05 12:01"], ["sub"]),
        (["--since", "1h"], []),
        (["--since", "2026-05", "--until", "2026-05", "--project", "garden"], ["0c99"]),
        (["--since", "2026-06"], []),
        (["--until", "2026-02"], []),
    ],
)
def test_list_and_search_share_their_filters(sample_world, flags, wanted):
    assert ids(sample_world, "list", *flags) == wanted
    assert set(ids(sample_world, "search", "asking", *flags)) == set(wanted)


def test_a_dot_as_the_project_means_the_current_folder(sample_world):
    (sample_world.home / "old").mkdir()
    assert [
        each["id"]
        for each in sample_world.json("list", "--project", ".", cwd=sample_world.home / "old")
    ] == ["hashed"]


def test_all_adds_conversations_without_a_transcript_and_show_full_reads_them(sample_world):
    assert "\tmeta_session\t" in sample_world.run("list", "--all").stdout
    assert "--all" in sample_world.run("search", "archivist", status=1).stderr
    assert ids(sample_world, "search", "archivist", "--all") == ["meta"]
    assert "--full" in sample_world.run("show", "meta", status=1).stderr
    assert "CHIEF ARCHIVIST" in sample_world.run("show", "meta", "--full").stdout


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("foo-bar", "dash"),
        ("a.b()", "call"),
        ('"exact phrase"', "phrase"),
        ("c++", "plus"),
        ("CAFE", "accent"),
        ("购物车", "chinese"),
        ("計算", "japanese"),
        ("--force", "arrow"),
        ("most*", "plus"),
        ("->", "arrow"),
        ('origin" (', "arrow"),
    ],
)
def test_whatever_is_typed_is_a_query(sample_world, query, wanted):
    (hit,) = sample_world.json("search", query)
    assert (hit["id"], hit["snippet"]) == (wanted, PHRASES[wanted])
    assert hit["transcript"] == str(sample_world.archive / f"md/session-{wanted}.md")


@pytest.mark.parametrize(
    "query", ['"', "", "*", "NOT OR", "text:x^", "';--", os.fsdecode(b"\xff")], ids=range(7)
)
def test_a_query_that_finds_nothing_says_so(sample_world, query):
    assert "no conversation matches" in sample_world.run("search", query, status=1).stderr


def test_search_covers_what_was_superseded_rewound_or_cut_and_ranks_it(world):
    long = gemini(
        "long",
        "pad " * 1000 + "amidst " + "pad " * 1000,
        toolCalls=[call("c", "printed", args={"file_path": "src/basket.py"})],
    )
    for messages in (talk("erased"), [long]):
        world.write(document(*messages), f"{NAME}.json")
        world.sync()
    world.write(
        log(header("2"), *talk("undone"), user("x", "amidst amidst"), {"$rewindTo": "u-undone"}),
        "session-2.jsonl",
    )
    world.sync()
    assert ids(world, "search", "erased") == ids(world, "search", "basket.py") == ["0c85ff30"]
    assert world.json("search", "undone")[0]["rewound"]
    assert ids(world, "search", "amidst") == ["2", "0c85ff30"]


def test_a_turn_is_found_as_soon_as_the_daemon_has_logged_it(world):
    world.write(session("a"))
    daemon = world.watch()
    world.append(log(*talk("fresh")))
    daemon.wait_for("file.archived", copy="updated")
    assert ids(world, "search", "fresh") == ["0c85ff30"]


@pytest.mark.parametrize("identifier", [SESSION, "0c8", NAME, f"{NAME}.jsonl", f"md/{NAME}.md"])
def test_show_takes_an_id_a_prefix_or_a_name(sample_world, identifier):
    assert sample_world.run("show", identifier).stdout == sample_world.transcripts()[f"{NAME}.md"]


@pytest.mark.parametrize("command", ["show", "restore", "forget"])
def test_an_unknown_or_ambiguous_id_gets_a_helpful_line(sample_world, command):
    assert "chronicler list" in sample_world.run(command, "zzz", status=1).stderr
    error = sample_world.run(command, "0c", status=1).stderr
    assert NAME in error and "session-gone" in error


@pytest.mark.parametrize("command", [["list"], ["search", "x"], ["show", "x"]])
def test_an_empty_archive_gets_a_helpful_line(world, command):
    assert "chronicler sync" in world.run(*command, status=1).stderr
    assert not world.archive.exists()
    world.sync()
    assert "is empty" in world.run(*command, status=1).stderr


@pytest.mark.parametrize("command", [["list"], ["search", "cafe"], ["show", "0c85"], ["status"]])
def test_colour_is_for_a_terminal_and_obeys_no_color(sample_world, command):
    assert "\x1b[" in on_a_terminal(sample_world, *command)
    assert "\x1b[" not in on_a_terminal(sample_world, *command, NO_COLOR="1")
    assert "\x1b[" not in sample_world.run(*command, status=None).stdout


def test_columns_line_up_on_a_terminal(sample_world):
    lines = on_a_terminal(sample_world, "list", NO_COLOR="1").splitlines()
    assert {line.index("2026") for line in lines[1:]} == {lines[0].index("UPDATED")}


@pytest.mark.parametrize("command", [["list"], ["search", "asking"], ["show", "0c85"], ["config"]])
def test_a_closed_pipe_ends_a_command_quietly(sample_world, command):
    read, write = os.pipe()
    os.close(read)
    result = subprocess.run(
        [*CHRONICLER, *command], env=sample_world.env, stdout=write, stderr=subprocess.PIPE
    )
    os.close(write)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("line", "wanted"),
    [("chronicler sea", ["search"]), ("chronicler show 0c", ["0c99", "0c85ff30"])],
)
def test_the_shell_completes_commands_and_ids(sample_world, line, wanted):
    asked = {
        "_CHRONICLER_COMPLETE": "complete_bash",
        "COMP_WORDS": line,
        "COMP_CWORD": str(line.count(" ")),
    }
    assert sample_world.run(env=sample_world.env | asked).stdout.split() == wanted


def test_a_checkpoint_is_identified_by_its_name_or_tag(world):
    world.write(checkpoint("a"), "checkpoint-wip.json")
    world.sync()
    (listed,) = world.json("list")
    assert listed["kind"] == "checkpoint" and listed["id"].startswith("checkpoint-wip@")
    for identifier in ("wip", "checkpoint-wip", listed["id"]):
        assert world.run("show", identifier).stdout == world.text()


def test_a_long_name_gets_a_short_id_and_a_tag_of_two_projects_is_ambiguous(world):
    for project in ("garden", "kitchen-and-pantry"):
        world.write(checkpoint(project), "checkpoint-wip.json", project)
    world.sync()
    (short,) = ids(world, "search", "pantry")
    assert len(short) == 8 and short in ids(world, "list")
    assert "Asking kitchen" in world.run("show", short).stdout
    assert "matches 2" in world.run("show", "wip", status=1).stderr


def test_a_log_without_a_header_is_identified_by_the_id_in_its_name(world):
    world.write(log(*talk("a")))
    world.sync()
    assert world.run("show", SESSION).stdout == world.text()


def test_list_is_paged_when_it_is_longer_than_the_terminal(sample_world):
    for lines, is_paged in (("5", True), ("50", False)):
        shown = on_a_terminal(sample_world, "list", PAGER="sed s/^/paged:/", LINES=lines)
        assert ("paged:" in shown) == is_paged and "Asking gone" in shown


def test_each_project_that_list_prints_is_accepted(world):
    world.write(session("a", session="1", project="/old"), "session-1.jsonl", project_hash("/old"))
    world.write(session("b", session="2"), "session-2.jsonl", "odd\tname")
    (world.gemini / "checkpoint-loose.json").write_bytes(checkpoint("c"))
    world.sync()
    rows = [line.split("\t") for line in world.run("list").stdout.splitlines()]
    assert [ids(world, "list", "--project", row[2]) for row in rows] == [[row[0]] for row in rows]
    assert len(rows) == 3


@pytest.mark.parametrize("place", [".gemini", "deep/down/.gemini"])
@pytest.mark.parametrize("is_there_first", [True, False])
def test_a_project_hash_is_resolved_when_the_search_of_the_roots_passes_its_folder(
    world, place, is_there_first
):
    project, world.gemini = world.home / "code/old", world.home / place
    world.write(checkpoint("a"), "checkpoint-wip.json", project_hash(str(project)))
    if not is_there_first:
        world.sync()
        shutil.rmtree(world.gemini)
    project.mkdir(parents=True)
    world.sync()
    assert [each["project"] for each in world.json("list")] == [str(project)]


def test_show_brief_gives_each_call_one_line(world):
    world.write(log(header(), user("1", "Why?"), gemini("2", "So.", toolCalls=[call("c", FILLER)])))
    world.sync()
    shown = world.run("show", "0c85", "--brief").stdout
    assert FILLER in world.text() and FILLER not in shown and "cart.py" in shown and "So." in shown


def test_a_subagent_is_listed_under_the_session_that_forget_would_erase_it_with(world):
    def write(name, session_id, project, day):
        when = f"2026-05-{day}T12:00:00.000Z"
        prompt = user(f"{project} {day}", f"{project} {day}. {FILLER}", timestamp=when)
        world.write(log(header(session_id, f"/projects/{project}", when), prompt), name, project)

    write("session-a.jsonl", "nightly", "shop", "01")
    write("nightly/sub.jsonl", "sub", "shop", "02")
    write("session-b.jsonl", "nightly", "garden", "03")
    world.sync()
    rows = [(each.title.split(".")[0], each.depth) for each in world.chronicle.list()]
    assert rows == [("garden 03", 0), ("shop 01", 0), ("shop 02", 1)]
