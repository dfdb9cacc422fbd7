"""Projects that Gemini CLI recorded only as a hash are named by the paths in their tool calls."""

import json
import os

import pytest

from chronicler import files
from chronicler.projects import hashes, project_hash
from tests.support.repositories import repository, worktree
from tests.support.sessions import call, document, gemini, header, log, talk
from tests.support.world import until

FERRY = "/gone/work/ferry"
INSIDE = {"file_path": f"{FERRY}/src/times.py"}


def tool(args):
    return gemini("tool", toolCalls=[call("c", "done", args=args)])


def name(number, extension="json"):
    return f"session-2025-10-0{number}T09-00-0000000{number}.{extension}"


def write(world, number, args=None, project=FERRY):
    """Write a session as releases before 0.29 did, with a tool call if there are `args`."""
    messages = talk(f"word{number}") + ([tool(args)] if args else [])
    data = document(*messages, session=f"0000000{number}-aaaa", project=project)
    return world.write(data, name(number), project_hash(project))


def projects(world, **filters):
    return [each.project for each in world.chronicle.list(**filters)]


def found(tmp_path, data, project, start=0):
    (tmp_path / "file").write_bytes(data)
    with files.opened(tmp_path / "file") as descriptor:
        return hashes.find_in_file(descriptor, project_hash(project), start, len(data))


@pytest.fixture
def searches(monkeypatch):
    """Collect the number of bytes that each search of a file is given."""
    sizes = []
    find = hashes.find_in_file

    def counted(descriptor, hashed, start, end):
        sizes.append(end - start)
        return find(descriptor, hashed, start, end)

    monkeypatch.setattr(hashes, "find_in_file", counted)
    return sizes


@pytest.mark.parametrize(
    ("project", "args"),
    [
        (FERRY, INSIDE),
        (FERRY, {"path": FERRY}),
        (FERRY, {"dir_path": f"{FERRY}/"}),
        (FERRY, {"paths": ["README.md", f"{FERRY}/**/*.py"]}),
        (FERRY, {"absolute_path": "/gone//work/other/../ferry/a.py"}),
        (FERRY, {"command": f"cd {FERRY}; make"}),
        (FERRY, {"command": f'bash -c "make --directory={FERRY}/src && ls"'}),
        (FERRY, {"text": f"I'm currently working in the directory: {FERRY}\nIt has:"}),
        (r"C:\new", {"text": "I'm currently working in the directory: C:\\new\nIt has:"}),
        ("/", INSIDE),
        ("/home/zoë/渡船 2", {"file_path": "/home/zoë/渡船 2/a.py"}),
        ("/my work/ferry", {"command": "ls -l '/my work/ferry'"}),
        ("/my work/ferry", {"command": r"true && cat /my\ work/ferry/a.py"}),
        (r"C:\work\ferry", {"file_path": r"C:\work\ferry\new\times.py"}),
        (r"C:\work\ferry", {"file_path": "c:/work/ferry/times.py"}),
        (r"c:\work\ferry", {"file_path": r"C:\\work\\ferry/src\times.py"}),
        (r"D:\my work", {"command": r'type "d:\my work\a.txt"'}),
        (r"D:\work", {"command": r"cd D:\work; dir"}),
        ("D:\\", {"file_path": r"d:\a.txt"}),
        (r"\\nas\share\ferry", {"file_path": r"\\nas\share\ferry\a.txt"}),
    ],
)
def test_a_path_in_or_below_the_folder_names_it(tmp_path, project, args):
    assert found(tmp_path, log(tool(args)), project) == project
    assert found(tmp_path, json.dumps(args, ensure_ascii=False).encode(), project) == project


@pytest.mark.parametrize(
    "path", [f"{FERRY}2/a.py", "/gone/work", "work/ferry/a.py", f"/mnt{FERRY}", FERRY.upper()]
)
def test_a_similar_path_names_nothing(tmp_path, path):
    assert found(tmp_path, log(tool({"file_path": path, "command": f"ls {path}"})), FERRY) == ""


def test_a_path_is_found_wherever_a_read_or_an_append_cuts_it(tmp_path):
    line = log(INSIDE)
    for cut in range(len(line)):
        data = b" " * (files.CHUNK - cut) + line
        assert found(tmp_path, data, FERRY) == FERRY
        assert found(tmp_path, data, FERRY, start=files.CHUNK) == FERRY


@pytest.mark.parametrize("telling", [1, 2, 3])
@pytest.mark.parametrize("batch", [1, 200])
def test_one_conversation_names_all_with_its_hash(world, monkeypatch, telling, batch):
    monkeypatch.setattr("chronicler.daemon.once._BATCH_JOBS", batch)
    for number in (1, 2, 3):
        write(world, number, INSIDE if number == telling else None)
    write(world, 4, INSIDE, project="/gone/other")
    world.sync()
    assert world.text().count(f'project: "{FERRY}"') == 3
    assert sorted(projects(world), key=str) == [FERRY, FERRY, FERRY, None]


def test_the_name_reaches_archived_conversations_and_outlives_the_index(world):
    first = write(world, 1)
    world.sync()
    assert projects(world) == [None]
    first.unlink()
    second = write(world, 2, INSIDE)
    world.sync()
    assert projects(world) == [FERRY, FERRY]
    second.unlink()
    world.forget("00000002")
    world.lose_index()
    assert projects(world, project="ferry") == projects(world, under="/gone") == [FERRY]
    assert f"cd {FERRY} && gemini" in world.run("restore", "00000001").stdout
    write(world, 3)
    world.sync()
    assert projects(world) == [FERRY, FERRY]


def test_raw_files_that_were_never_searched_are_named(world):
    world.sync()
    for number, args in enumerate([None, INSIDE], 1):
        os.rename(write(world, number, args), world.archive / name(number))
    world.sync()
    assert projects(world) == [FERRY, FERRY]


def test_only_unnamed_files_are_searched_and_each_only_once(world, searches, monkeypatch):
    monkeypatch.setattr("chronicler.daemon.once._BATCH_JOBS", 1)
    world.write(log(header(), *talk("shop"), tool(INSIDE)))
    size = sum(write(world, number).stat().st_size for number in range(1, 6))
    world.sync()
    world.sync()
    assert sum(searches) == size


def test_an_exclusion_at_most_doubles_the_search(world, searches, monkeypatch):
    monkeypatch.setattr("chronicler.daemon.once._BATCH_JOBS", 1)
    world.configure(exclude_projects=["/secret"])
    size = sum(write(world, number).stat().st_size for number in range(1, 6))
    world.sync()
    world.sync()
    assert sum(searches) == 2 * size


@pytest.mark.parametrize("pattern", ["/gone/work", "*/fer*"])
def test_an_excluded_project_that_only_a_later_file_names_stays_out(world, monkeypatch, pattern):
    monkeypatch.setattr("chronicler.daemon.once._BATCH_JOBS", 1)
    world.configure(exclude_projects=[pattern])
    write(world, 1)
    telling = write(world, 2, INSIDE)
    assert world.run("sync", "--dry-run").stdout.count("excluded")
    world.sync()
    assert not world.copies()
    telling.unlink()
    write(world, 3)
    world.sync()
    world.sync()
    assert not world.holders("Asking")


def test_an_excluded_file_names_those_that_were_archived_before_it(world):
    world.configure(exclude_projects=["/gone"])
    write(world, 1)
    world.sync()
    write(world, 2, INSIDE)
    world.sync()
    assert projects(world) == [FERRY]


def test_an_appended_line_names_all_while_the_daemon_runs(world):
    write(world, 1)
    place = name(2, "jsonl"), project_hash(FERRY)
    world.write(log(header("00000002-aaaa", FERRY), *talk("live")), *place)
    world.watch()
    assert projects(world) == [None, None]
    world.append(log(tool(INSIDE)), *place)
    until(lambda: world.text().count(f'project: "{FERRY}"') == 2, world.text)
    until(lambda: projects(world) == [FERRY, FERRY])


def test_an_appended_line_that_names_an_excluded_project_stays_out(world):
    world.configure(exclude_projects=["/gone"])
    place = name(2, "jsonl"), project_hash(FERRY)
    world.write(log(header("00000002-aaaa", FERRY), *talk("live")), *place)
    world.sync()
    world.append(log(tool(INSIDE), *talk("private")), *place)
    world.sync()
    assert not world.holders("private")


@pytest.mark.parametrize("is_excluded", [False, True])
def test_a_named_worktree_belongs_to_its_repository(world, is_excluded):
    shop = repository(world.root / "shop")
    hotfix = str(worktree(shop, world.root / "hotfix"))
    world.configure(exclude_projects=[shop] if is_excluded else [])
    write(world, 1, project=hotfix)
    write(world, 2, {"path": hotfix}, project=hotfix)
    world.sync()
    roots = [each.project_root for each in world.chronicle.list()]
    assert roots == ([] if is_excluded else [str(shop)] * 2)
