"""`projects join` and the setting `joined_projects`."""

import shutil
import signal
import tomllib
from contextlib import closing

import pytest

from chronicler.api.stand_in import StandIn
from chronicler.projects import project_hash
from chronicler.search import index
from tests.support.repositories import repository
from tests.support.sessions import session
from tests.support.world import until

WINDOWS = r"C:\work\ferry"


def ran_in(world, word, folder, *, only_hash=False):
    """Write a session about a word, which ran in a folder."""
    slug = project_hash(str(folder)) if only_hash else word
    identifier = project_hash(word)[:8]
    data = session(word, session=f"{identifier}-aaaa", project=folder)
    name = f"session-2026-03-01T09-00-{identifier}.jsonl"
    if not only_hash:
        (world.gemini / "tmp" / slug).mkdir(parents=True)
        (world.gemini / "tmp" / slug / ".project_root").write_text(str(folder))
    return world.write(data, name, slug)


def words(world, **filters):
    return sorted(each.title.split()[-1] for each in world.chronicle.list(**filters))


def roots(world):
    return {each.project_root for each in world.chronicle.list()}


def joins(world):
    items = tomllib.loads(world.config.read_text()).get("joined_projects", [])
    return [(item["project"], item["folder"]) for item in items]


def add_by_hand(world, *pairs):
    items = ", ".join(f"{{project = '{a}', folder = '{b}'}}" for a, b in pairs)
    world.config.write_text(f"{world.config.read_text()}joined_projects = [{items}]\n")


def test_a_renamed_repository_is_joined_and_deleting_the_line_undoes_it(world):
    old = repository(world.home / "old")
    ran_in(world, "before", old)
    ran_in(world, "below", old / "api")
    world.sync()
    ran_in(world, "late", old / "web")
    new = old.rename(world.home / "ferry")
    ran_in(world, "after", new)
    ran_in(world, "apart", world.home / "older")
    world.sync()
    before = world.json("list")

    assert f"Joined {old} to {new}." in world.run("projects", "join", ".", "old", cwd=new).stdout
    joined = ["after", "before", "below", "late"]
    for name in (new, new / "api", old, "ferry", "old"):
        assert words(world, project=name) == joined
    assert words(world, under=new) == joined
    assert words(world, under=old) == ["before", "below", "late"]
    assert len(world.json("stats", "--by", "project")) == 2
    assert {each["project"] for each in world.json("list")} == {each["project"] for each in before}

    world.lose_index()
    assert words(world, project=new) == joined
    lines = world.config.read_text().splitlines(keepends=True)
    world.config.write_text("".join(line for line in lines if str(old) not in line))
    assert world.json("list") == before


def test_a_clone_other_machines_and_hashes_are_joined_and_forgotten_with_the_project(world):
    ferry = repository(world.home / "ferry")
    clone = repository(world.home / "second/ferry")
    ran_in(world, "here", ferry)
    ran_in(world, "clone", clone)
    ran_in(world, "mac", "/Users/ada/boat/api")
    ran_in(world, "windows", WINDOWS)
    ran_in(world, "short", "/lost/one", only_hash=True)
    ran_in(world, "whole", "/lost/two", only_hash=True)
    ran_in(world, "path", "/lost/three", only_hash=True)
    ran_in(world, "apart", "/lost/four", only_hash=True)
    world.sync()
    hashes = [project_hash("/lost/one")[:8], project_hash("/lost/two"), "/lost/three"]
    world.run("projects", "join", ferry, clone / "api", "/Users/ada/boat", "c:/work/ferry", *hashes)
    assert roots(world) == {str(ferry), None}
    assert len(words(world, project="ferry")) == 7
    world.run("forget", "--under", ferry, "--yes")
    assert words(world) == ["apart"]


def test_a_joined_hash_stays_joined_when_a_tool_call_names_it(world):
    ran_in(world, "hash", "/lost/one", only_hash=True)
    world.sync()
    world.run("projects", "join", world.root, project_hash("/lost/one")[:8])
    ran_in(world, "named", "/lost/one")
    world.sync()
    assert [each.project for each in world.chronicle.list(project=world.root)] == ["/lost/one"] * 2


def test_a_join_applies_to_an_index_in_memory(world):
    ran_in(world, "old", "/p/old")
    add_by_hand(world, ("/p/new", "/p/old"))
    world.sync()
    with closing(StandIn(world.chronicle.settings).db) as db:
        assert [each.project_root for each in index.summaries(db)] == ["/p/new"]


def test_joining_a_home_does_not_join_the_projects_below_it(world):
    ran_in(world, "home", "/Users/ada")
    ran_in(world, "apart", "/Users/ada/taxes")
    ran_in(world, "ferry", "/work/ferry")
    ran_in(world, "above", "/work")
    ran_in(world, "beside", "/work/shop")
    world.sync()
    world.run("projects", "join", "ferry", "/Users/ada", "/work")
    assert words(world, under="/work/ferry") == ["above", "ferry", "home"]


def test_chains_repeats_and_mistakes(world):
    for word in "abcd":
        ran_in(world, word, f"/p/{word}")
    ran_in(world, "hash", "/lost", only_hash=True)
    world.sync()
    world.run("projects", "join", "b", "c", "/p/c")
    world.run("projects", "join", "a", "b")
    for repeat in (["a", "b"], ["a", "/p/c"], ["/p/c", "a"], ["b", "a"]):
        assert "one project already" in world.run("projects", "join", *repeat).stdout
    for arguments, error in [
        (["a", "d", "/p/a/"], "cannot be joined to itself"),
        (["d", "/p/c"], "/p/c is already joined to /p/a"),
        (["a", "d", "typo"], "no project called 'typo'"),
        (["/typo", "d"], "/typo is not a folder"),
        (["a", ""], "names no project"),
        ([project_hash("/lost")[:8], "d"], "only a hash"),
    ]:
        assert error in world.run("projects", "join", *arguments, status=2).stderr
    assert "after `join`" in world.run("projects", "--json", "join", "a", "d", status=2).stderr
    assert joins(world) == [("/p/b", "/p/c"), ("/p/a", "/p/b")]
    assert roots(world) == {"/p/a", "/p/d", None}


def test_a_cycle_that_was_written_by_hand_is_one_project(world):
    for word in "abc":
        ran_in(world, word, f"/p/{word}")
    add_by_hand(world, ("/p/b", "/p/a"), ("/p/c", "/p/b"), ("/p/a/", "/p/c"), ("/p/d", "/p/d"))
    world.sync()
    assert roots(world) == {"/p/b"}


def test_a_folder_in_two_projects_is_refused(world):
    add_by_hand(world, ("/p/a", "/p/c"), ("/p/b", "/p/c"))
    assert "joins /p/c to both /p/a and /p/b" in world.run("list", status=2).stderr


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "end",
    [
        "redact = true # no newline",
        '# Our discount.\n[prices."m"]\ninput = 1\noutput = 2\n',
        "joined_projects = [\n    # Ada's\n    { project = '/p/a', folder = '/p/b' }, # 2025\n]\n",
        "[[joined_projects]]\nproject = '/p/a'\nfolder = '/p/b' # 2025",
    ],
)
def test_the_config_file_keeps_its_text_its_link_and_its_permissions(world, end, newline):
    text = f"# Mine.\n{world.config.read_text()}\n{end}"
    target = world.root / "dotfiles.toml"
    target.write_text(text, newline=newline)
    target.chmod(0o640)
    world.config.unlink()
    world.config.symlink_to(target)
    odd = '/old/"é" \\ #\n\x1b'
    world.run("projects", "join", world.root, odd)
    assert joins(world)[-1] == (str(world.root), odd)
    assert world.config.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o640
    assert target.read_bytes().count(b"\n") == target.read_bytes().count(newline.encode())
    assert text.removesuffix("]\n") in target.read_text()
    assert tomllib.loads(world.run("config").stdout)["joined_projects"][-1]["folder"] == odd


def test_a_missing_config_file_is_made_and_a_broken_one_is_left_alone(world):
    shutil.rmtree(world.config.parent)
    command = ["projects", "join", world.root, "/old", "--archive", world.archive]
    assert "has no conversation" in world.run(*command, "--config", world.config).stdout
    assert joins(world) == [(str(world.root), "/old")]
    world.config.write_text("roots = [")
    assert "not valid TOML" in world.run(*command, status=2).stderr
    assert world.config.read_text() == "roots = ["


def test_a_join_brings_a_running_daemon_to_exclude_the_folder(world):
    world.configure(exclude_projects=[world.root / "clients/*"])
    secret = repository(world.root / "clients/secret")
    before = world.config.read_text()
    daemon = world.watch()
    world.run("projects", "join", secret, "/old/name", WINDOWS, project_hash("/lost"))
    sources = [
        ran_in(world, "renamed", "/old/name"),
        ran_in(world, "below", "/old/name/api"),
        ran_in(world, "windows", WINDOWS.lower() + r"\api"),
        ran_in(world, "hashed", "/lost", only_hash=True),
    ]
    for source in sources:
        daemon.wait_for("file.skipped", source=str(source), reason="excluded")
    assert not world.copies()
    world.config.write_text(before)
    daemon.signal(signal.SIGHUP)
    until(lambda: len(world.transcripts()) == 4, daemon.log)


def test_a_windows_project_can_be_selected_and_excluded(world):
    world.configure(exclude_projects=["d:/clients", r"E:\*\secret"])
    ran_in(world, "ferry", WINDOWS)
    ran_in(world, "client", r"D:\clients\acme")
    ran_in(world, "secret", r"E:\work\secret\api")
    world.sync()
    assert words(world) == words(world, under=r"c:\work") == ["ferry"]
    assert words(world, project="ferry") == words(world, project="c:/work/ferry") == ["ferry"]


def test_a_project_without_conversations_points_to_join(world):
    ran_in(world, "ferry", "/p/ferry")
    world.sync()
    for command in (["list"], ["stats"], ["search", "ferry"]):
        assert "projects join" in world.run(*command, "--project", ".", status=1).stderr
    assert "projects join" not in world.run("search", "zebra", status=1).stderr
