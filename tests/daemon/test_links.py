import pytest

from tests.support.sessions import NAME, SESSION, header, log, session, talk
from tests.support.world import events_in


@pytest.mark.parametrize("when", ["before the start", "later"])
@pytest.mark.parametrize("name", ["tmp/shop", "tmp/shop/chats"])
def test_a_linked_project_or_chats_folder_is_followed_and_watched(world, name, when):
    world.configure(scan_interval=3600)
    world.write(session("a"))
    link, target = world.gemini / name, world.root / "elsewhere"
    link.rename(target)
    if when == "later":
        world.watch()
    link.symlink_to(target)
    if when != "later":
        world.watch()
    world.wait_for_text("Asking a")
    world.append(log(*talk("b")))
    world.write(log(header("sub"), *talk("c")), f"{SESSION}/sub.jsonl")
    world.wait_for_text("Asking b")
    world.wait_for_text("Asking c")
    assert 'project: "/projects/shop"' in world.text() and not world.json("status")["skipped"]


def test_links_in_a_loop_or_to_what_is_met_anyway_bring_nothing_twice(world):
    world.write(session("a"))
    world.sync()
    (world.home / "session-outside.jsonl").write_bytes(session("outside", session="2"))
    targets = [
        "shop",
        "shop/chats",
        ".",
        "..",
        world.home,
        world.archive,
        world.archive / "md",
        "7",
    ]
    for number, target in enumerate(targets):
        (world.gemini / f"tmp/{number}").symlink_to(target)
    assert "Result    1 file was unchanged and" in world.run("sync").stdout
    assert list(world.copies()) == [f"{NAME}.jsonl"]


@pytest.mark.parametrize("name", ["tmp/shop/chats/parent", "tmp/unmounted", "old"])
def test_a_link_that_is_passed_over_is_logged_once_and_shown(world, name):
    world.write(session("a"))
    (target := world.root / "elsewhere").mkdir()
    (target / "session-2.jsonl").write_bytes(session("b", session="2"))
    (link := world.gemini / name).symlink_to(target / "no" if "unmounted" in name else target)
    (world.root / "commands").mkdir()
    (world.gemini / "commands").symlink_to(world.root / "commands")
    logged = [events_in(world.run("sync").stderr, "file.skipped") for _ in range(2)]
    assert [[event["source"] for event in events] for events in logged] == [[str(link)], []]
    assert f"{link} is not archived, because it is a link" in world.run("status", status=1).stdout
    if "unmounted" in name:
        (target / "no").mkdir()
        world.sync()
        assert not world.json("status", status=1)["skipped"]
