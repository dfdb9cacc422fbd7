"""A conversation that has gone on in another folder belongs to both."""

import shutil

import pytest

from tests.support.repositories import antigravity_ran_in, edit, ran_in, topics
from tests.support.sessions import NAME, checkpoint, document, header, log, talk
from tests.support.world import until

LATER = [*talk("later"), edit("two", "both.py"), edit("three", "new.py")]


@pytest.fixture
def source(world):
    """A session that has changed two files in `ferry`, and is archived."""
    (world.home / "boats").mkdir()
    changes = edit("zero", "old.py"), edit("one", "both.py")
    source = ran_in(world, world.home / "ferry", "trip", *changes)
    world.sync()
    return source


def go_on(source, records=LATER):
    with source.open("ab") as file:
        file.write(log(*records))


def restored(world, source):
    source.unlink()
    world.run("restore", "trip", "--project", world.home / "boats")
    (source,) = world.gemini.glob("tmp/*/chats/*.jsonl")
    return source


def restored_and_synced(world, source):
    source = restored(world, source)
    world.sync()
    return source


def edited_by_hand(world, source):
    (source.parents[1] / ".project_root").write_text(f"{world.home}/boats")
    return source


def copied(world, source):
    target = world.path(source.name, "boats")
    shutil.copy(source, target)
    return edited_by_hand(world, target)


def renamed_with_the_clients_folder(world, source):
    folder = source.parents[1].rename(world.gemini / "tmp/boats")
    source = edited_by_hand(world, folder / "chats" / source.name)
    world.sync()
    return source


def assert_belongs_to_both(world):
    (listing,) = world.chronicle.list()
    assert listing.project == listing.project_root == f"{world.home}/boats"
    wanted = ["ferry/old.py", "ferry/both.py", "boats/both.py", "boats/new.py"]
    assert listing.changed == [f"{world.home}/{path}" for path in wanted]
    for folder in (world.home / "ferry", world.home / "boats"):
        assert topics(world, project=folder) == topics(world, under=folder) == {"trip"}


every_move = pytest.mark.parametrize(
    "move", [restored, restored_and_synced, edited_by_hand, copied, renamed_with_the_clients_folder]
)


@every_move
def test_it_belongs_to_both_folders_with_the_right_paths(world, source, move):
    go_on(move(world, source))
    world.sync()
    assert_belongs_to_both(world)
    world.assert_rebuilds_the_same()
    world.ledger.unlink()
    world.sync()
    assert_belongs_to_both(world)
    world.run("forget", "--under", world.home / "ferry", "--yes")
    assert not world.holders("Asking")


@every_move
@pytest.mark.parametrize("excluded", ["ferry", "boats"])
def test_an_exclusion_of_either_folder_stops_it(world, source, move, excluded):
    world.configure(exclude_projects=[world.home / excluded])
    go_on(move(world, source))
    world.sync()
    assert not world.holders("Asking later")


def test_an_excluded_session_stays_out_when_its_path_is_edited(world):
    world.configure(exclude_projects=[world.home / "clients"])
    source = ran_in(world, world.home / "clients/ferry", "trip")
    world.sync()
    go_on(edited_by_hand(world, source))
    world.sync()
    assert not world.holders("Asking")


def test_both_states_may_be_found_at_once(world, source):
    go_on(copied(world, source))
    shutil.rmtree(world.archive)
    world.sync()
    assert_belongs_to_both(world)


@pytest.mark.parametrize("folder", ["a", "z"])
def test_a_duplicate_that_never_went_on_changes_no_path(world, source, folder):
    duplicate = world.path(source.name, folder)
    shutil.copy(source, duplicate)
    go_on(source)
    shutil.rmtree(world.archive)
    world.sync()
    (listing,) = world.chronicle.list(under=f"/projects/{folder}")
    assert listing.changed == [f"{world.home}/ferry/{name}.py" for name in ("old", "both", "new")]


def test_a_workspace_that_is_edited_in_antigravitys_database_is_a_move(world):
    conversation = antigravity_ran_in(world, world.home / "ferry", "trip")
    world.sync()
    conversation.database.unlink()
    conversation.save(f"{world.home}/boats")
    world.sync()
    assert world.chronicle.list()[0].project == f"{world.home}/boats"
    assert topics(world, under=world.home / "ferry") == {"trip"}


def test_a_running_daemon_sees_an_edited_path(world, source):
    world.watch()
    go_on(source, talk("still"))
    world.wait_for_text("Asking still")
    go_on(edited_by_hand(world, source))
    until(lambda: topics(world, project=world.home / "boats"))
    assert_belongs_to_both(world)


@pytest.mark.parametrize("as_log", [False, True])
def test_a_session_of_an_old_client_moves_too(world, as_log):
    first = [*talk("trip"), edit("zero", "old.py"), edit("one", "both.py")]
    source = world.write(document(*first), f"{NAME}.json")
    (source.parents[1] / ".project_root").write_text(f"{world.home}/ferry")
    world.sync()
    edited_by_hand(world, source)
    if as_log:
        world.write(log(header(), *first, *LATER))
    else:
        world.write(document(*first, *LATER), f"{NAME}.json")
    world.sync()
    assert_belongs_to_both(world)


def test_another_conversation_under_the_same_tag_has_not_moved(world):
    source = world.write(checkpoint("first"), "checkpoint-wip.json")
    world.sync()
    (source.parent / ".project_root").write_text("/projects/boats")
    world.write(checkpoint("second"), "checkpoint-wip.json")
    world.sync()
    assert topics(world, under="/projects/shop") == {"first"}
