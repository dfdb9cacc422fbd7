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


def dated(day, words, **fields):
    time = f"2026-05-{day:02}T12:00:00.000Z"
    return log(header(time=time, **fields), *(m | {"timestamp": time} for m in talk(*words)))


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("filled"))
    world.write(dated(3, ["parent"]))
    world.write(dated(1, []), "session-twin-0c85ff30.jsonl")
    world.write(dated(9, ["helper"], session="sub"), f"{SESSION}/sub.jsonl")
    gone = world.write(dated(5, ["gone"], session="0c99"), "session-gone.jsonl", "garden")
    world.write(dated(4, ["CHIEF ARCHIVIST"], session="meta"), "session-meta.jsonl")
    world.write(
        dated(2, ["hashed"], session="hashed", project=world.home / "old"),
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


def test_list_is_newest_first_with_subagents_under_their_parent(filled):
    assert filled.run("list", "--limit", 3).stdout.splitlines() == [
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
def test_list_and_search_share_their_filters(filled, flags, wanted):
    assert ids(filled, "list", *flags) == wanted
    assert set(ids(filled, "search", "asking", *flags)) == set(wanted)


def test_a_dot_is_the_current_project(filled):
    (filled.home / "old").mkdir()
    assert [
        each["id"] for each in filled.json("list", "--project", ".", cwd=filled.home / "old")
    ] == ["hashed"]


def test_all_adds_those_without_a_transcript_and_show_full_reads_them(filled):
    assert "\tmeta_session\t" in filled.run("list", "--all").stdout
    assert "--all" in filled.run("search", "archivist", status=1).stderr
    assert ids(filled, "search", "archivist", "--all") == ["meta"]
    assert "--full" in filled.run("show", "meta", status=1).stderr
    assert "CHIEF ARCHIVIST" in filled.run("show", "meta", "--full").stdout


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
def test_whatever_is_typed_is_a_query(filled, query, wanted):
    (hit,) = filled.json("search", query)
    assert (hit["id"], hit["snippet"]) == (wanted, PHRASES[wanted])
    assert hit["transcript"] == str(filled.archive / f"md/session-{wanted}.md")


@pytest.mark.parametrize(
    "query", ['"', "", "*", "NOT OR", "text:x^", "';--", os.fsdecode(b"\xff")], ids=range(7)
)
def test_a_query_that_finds_nothing_says_so(filled, query):
    assert "no conversation matches" in filled.run("search", query, status=1).stderr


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
def test_show_takes_an_id_a_prefix_or_a_name(filled, identifier):
    assert filled.run("show", identifier).stdout == filled.transcripts()[f"{NAME}.md"]


@pytest.mark.parametrize("command", ["show", "restore", "forget"])
def test_an_unknown_or_ambiguous_id_gets_a_helpful_line(filled, command):
    assert "chronicler list" in filled.run(command, "zzz", status=1).stderr
    error = filled.run(command, "0c", status=1).stderr
    assert NAME in error and "session-gone" in error


@pytest.mark.parametrize("command", [["list"], ["search", "x"], ["show", "x"]])
def test_an_empty_archive_gets_a_helpful_line(world, command):
    assert "chronicler sync" in world.run(*command, status=1).stderr
    assert not world.archive.exists()
    world.sync()
    assert "is empty" in world.run(*command, status=1).stderr


@pytest.mark.parametrize("command", [["list"], ["search", "cafe"], ["show", "0c85"], ["status"]])
def test_colour_is_for_a_terminal_and_obeys_no_color(filled, command):
    assert "\x1b[" in on_a_terminal(filled, *command)
    assert "\x1b[" not in on_a_terminal(filled, *command, NO_COLOR="1")
    assert "\x1b[" not in filled.run(*command, status=None).stdout


def test_columns_line_up_on_a_terminal(filled):
    lines = on_a_terminal(filled, "list", NO_COLOR="1").splitlines()
    assert {line.index("2026") for line in lines[1:]} == {lines[0].index("UPDATED")}


@pytest.mark.parametrize("command", [["list"], ["search", "asking"], ["show", "0c85"], ["config"]])
def test_a_closed_pipe_ends_a_command_quietly(filled, command):
    read, write = os.pipe()
    os.close(read)
    result = subprocess.run(
        [*CHRONICLER, *command], env=filled.env, stdout=write, stderr=subprocess.PIPE
    )
    os.close(write)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("line", "wanted"),
    [("chronicler sea", ["search"]), ("chronicler show 0c", ["0c99", "0c85ff30"])],
)
def test_the_shell_completes_commands_and_ids(filled, line, wanted):
    asked = {
        "_CHRONICLER_COMPLETE": "complete_bash",
        "COMP_WORDS": line,
        "COMP_CWORD": str(line.count(" ")),
    }
    assert filled.run(env=filled.env | asked).stdout.split() == wanted


def test_a_checkpoint_goes_by_its_name(world):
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


def test_a_log_without_a_header_goes_by_the_id_in_its_name(world):
    world.write(log(*talk("a")))
    world.sync()
    assert world.run("show", SESSION).stdout == world.text()


def test_list_is_paged_when_it_is_longer_than_the_terminal(filled):
    for lines, is_paged in (("5", True), ("50", False)):
        shown = on_a_terminal(filled, "list", PAGER="sed s/^/paged:/", LINES=lines)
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
def test_a_hash_gets_its_path_when_the_search_passes_that_folder(world, place, is_there_first):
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
