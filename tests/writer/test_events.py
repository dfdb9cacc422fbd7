"""Test that the events about a file name its conversation and project."""

from chronicler.log_lines import for_terminal
from tests.support.sessions import SESSION, header, log, session
from tests.support.world import events_in


def identities(world, event, *command):
    logged = world.run(*command, "--log-format=json", "--log-level=info").stderr
    assert "Asking" not in logged
    return [(each["id"], each["project"]) for each in events_in(logged, event)]


def test_a_log_a_side_file_and_a_deletion_name_their_conversation(world):
    known = [("0c85ff30", "/projects/shop")]
    source = world.write(session("carts"))
    assert identities(world, "file.archived", "sync") == known
    side = source.parents[1] / f"tool-outputs/session-{SESSION}/shell_1.txt"
    side.parent.mkdir(parents=True)
    side.write_text("A long output")
    assert identities(world, "file.archived", "sync") == known
    source.unlink()
    assert identities(world, "source.deleted", "sync") == known


def test_what_is_not_known_yet_is_null(world):
    world.write(log(header()), project="a" * 64)
    assert identities(world, "file.archived", "sync") == [(None, None)]


def test_gather_has_an_id_only_for_a_conversation_that_has_been_rendered(world):
    world.write(session("carts"))
    assert identities(world, "file.archived", "gather", world.home) == [(None, "/projects/shop")]
    world.sync()
    world.write(session("carts", "tides"))
    known = [("0c85ff30", "/projects/shop")]
    assert identities(world, "file.archived", "gather", world.home) == known


def test_the_terminal_line_shows_what_is_known():
    def line(**fields):
        event = {"event": "file.archived", "copy": "new", "name": "a.json", **fields}
        return for_terminal(event, False, None).strip()

    assert line(id="0c85ff30", project="/shop") == "Archived a.json. (0c85ff30 in /shop)"
    assert line(id=None, project="/shop") == "Archived a.json. (in /shop)"
    assert line(id=None, project=None) == "Archived a.json."
    assert "\x1b" not in line(id="0c85ff30", project="/\x1b[2J")
