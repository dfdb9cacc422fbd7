"""Test `forget` with several IDs, and with the selectors that choose many conversations."""

import fcntl
import itertools
import json
import os
import pty
import shutil
import subprocess
import termios
import tomllib
from contextlib import closing

import pytest

from chronicler import ChroniclerError
from chronicler.search.index_writer import Index
from tests.cli.test_under import write_in
from tests.support import antigravity
from tests.support.antigravity import put
from tests.support.killing import dying_at
from tests.support.sessions import (
    SESSION,
    checkpoint,
    document,
    header,
    log,
    session,
    talk,
    user,
)
from tests.support.world import CHRONICLER, UNPRIVILEGED, require

SECRET = 'zz"hunter\\é/zz'


def write_many(world, *words):
    for word in words:
        world.write(session(word, session=word), f"session-{word}.jsonl")
    world.sync()


def sessions(world):
    return sorted(each.session or each.name for each in world.chronicle.list(all=True))


def forget_secret(world, text=SECRET, **options):
    """Erase what holds the text, check that it was not printed, and return what was printed."""
    result = world.run("forget", "--containing", text, "--yes", **options)
    assert "hunter" not in result.stdout + result.stderr
    return result.stdout + result.stderr


def test_several_ids_are_erased_after_one_question(world):
    write_many(world, "one", "two", "kept")
    result = world.run("forget", "one", "two", "session-one", input="y\n")
    assert result.stderr.count("[y/N]") == 1 and "Asking two" in result.stderr
    assert "2 conversations" in result.stdout and "freed" in result.stdout
    world.sync()
    assert sessions(world) == ["kept"]


@pytest.mark.parametrize(
    ("args", "status"),
    [
        (["one", "unknown", "--yes"], 1),
        (["one", "--dry-run", "--yes"], 0),
        (["--under", "/projects", "--dry-run", "--yes"], 0),
        (["--under", "/projects"], 1),
        (["--containing", "-"], 1),
        (["--under", "/projects", "--until", "2020-01", "--yes"], 1),
        (["--containing", "absent", "--dry-run"], 1),
        (["--yes"], 2),
        (["one", "--under", "/projects", "--yes"], 2),
        (["--containing", "one", "--containing", "two", "--yes"], 2),
        (["--under", "", "--until", "today", "--yes"], 2),
        (["--under", "/projects", "--until", "", "--yes"], 2),
        (["--under", " ", "--yes"], 2),
        (["--containing", " \n", "--yes"], 2),
    ],
)
def test_nothing_is_erased_without_a_valid_selection_and_consent(world, args, status):
    write_many(world, "one", "two")
    world.run("forget", *args, status=status, input="Asking\n")
    assert sessions(world) == ["one", "two"]


def test_a_long_list_is_cut_short_and_the_index_is_scrubbed_once(world, monkeypatch):
    write_many(world, *(f"w{number}" for number in range(25)))
    listed = world.run("forget", "--until", "2026-03", "--dry-run").stdout
    assert listed.count("Asking") == 20 and "25 conversations" in listed and "5 more" in listed
    scrubs, scrub = [], Index.scrub
    monkeypatch.setattr(Index, "scrub", lambda index: scrubs.append(scrub(index)))
    assert world.chronicle.forget([], lambda *_: True, until="2026-03").freed > 0
    assert len(scrubs) == 1 and not sessions(world)


def test_forget_under_erases_a_project_and_says_how_to_keep_it_out(world):
    for word, project in ("top", "a[1]"), ("api", "a[1]/api"), ("rival", "a[1]-rival"):
        write_in(world, f"/work/{project}", word)
    write_in(world, "/work/old", "hashed", by_hash=True)
    world.sync()
    printed = world.run("forget", "--under", "/work/a[1]/", "--yes").stdout
    assert "1 conversation whose project's path is not known" in printed
    (setting,) = (line for line in printed.splitlines() if "exclude_projects =" in line)
    world.configure(**tomllib.loads(setting))
    write_in(world, "/work/a[1]/new", "new"), write_in(world, "/work/a1", "other")
    world.sync()
    assert sessions(world) == ["hashed", "other", "rival"]


def test_only_what_was_listed_is_erased(world):
    write_many(world, "one")
    world.write(checkpoint("old"), "checkpoint-wip.json")
    world.sync()

    def confirm(*_):
        world.forget("wip")
        world.write(checkpoint("new"), "checkpoint-wip.json")
        write_many(world, "late")
        return True

    assert world.chronicle.forget([], confirm, containing="Asking").conversations == 1
    assert sessions(world) == ["checkpoint-wip", "late"]


def test_a_conversation_that_was_erased_meanwhile_leaves_no_erasure_unfinished(world):
    write_many(world, "one")
    assert world.chronicle.forget("one", lambda *_: world.forget("one")).conversations == 0
    assert not (world.archive / ".chronicler/erasing.json").exists()


def test_a_text_is_found_wherever_the_archive_holds_it(world):
    world.configure(max_document_mb=0.003, meta_markers=["META"])
    for name, said in ("short", [user("s", SECRET)]), ("meta", talk(f"META {SECRET}")):
        world.write(log(header(name), *said), f"session-{name}.jsonl")
    world.write(document(*talk(SECRET), session="torn")[:-9], "session-torn.json")
    world.write(document(*talk(*"abcdefghij", SECRET), session="big"), "session-big.json")
    world.write(session(json.dumps(SECRET), session="nested"), "session-nested.jsonl")
    world.write(session("parent")), world.write(session(SECRET, session="s"), f"{SESSION}/s.jsonl")
    put(world.gemini / "tmp/shop/planned/plans/cart.md", SECRET)
    for word in (SECRET, "later"):
        world.write(checkpoint(word), "checkpoint-wip.json")
        world.write(document(*talk("r", f"r{word}"), session="rewound"), "session-rewound.json")
        write_many(world, "planned", "edited")
    (world.archive / "md/session-edited.md").write_text(SECRET)
    world.sync()
    assert "still in" not in forget_secret(world)
    world.sync()
    assert not world.holders("hunter") and not world.faults()
    assert sessions(world) == [SESSION, "checkpoint-wip"]


def test_a_text_that_only_the_index_has_in_one_piece_is_found(world):
    world.write(log(header(), user("1", "Hello"), user("2", "zzhun\x1b[0mterzz")))
    world.sync()
    assert world.holders("zzhunterzz") == [".chronicler/index.db"]
    forget_secret(world, "zzhunterzz")
    assert not world.holders("zzhunterzz")


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_text_is_found_across_the_pages_of_a_database(world, is_deleted):
    text = "".join(f"hunter{number}" for number in range(400))
    chat = antigravity.Conversation(world.gemini).append(*antigravity.talk("a"))
    with closing(
        chat.open(steps=[b"kept", b"\xff" * 14000 + text.encode() + b"\xff" * 7000])
    ) as db:
        if is_deleted:
            db.executescript("PRAGMA secure_delete = OFF; DELETE FROM steps WHERE idx = 2")
    world.sync()
    assert world.holders("hunter") and not world.holders(text)
    forget_secret(world, text)
    assert not world.holders("hunter")


def test_the_places_where_a_text_remains_are_named_without_the_text(world):
    write_in(world, "/work/hunter2", "one")
    world.write(session("hunter2", session="two"), "session-two.jsonl")
    world.write(checkpoint("hunter2"), "checkpoint-hunter2.json", "one")
    world.sync()
    put(world.archive / "md/notes.md", "hunter2"), put(world.archive / "hunter2.txt", "")
    result = world.run("forget", "--containing", "hunter2", "--under", "/work/hunter2", "--yes")
    assert "hunter" not in result.stdout + result.stderr and sessions(world) == ["two"]
    for place in ("md/notes.md", "[hidden].txt", "session-two.jsonl", "ledger.jsonl"):
        assert place in result.stdout.partition("still in")[2]
    forget_secret(world, "hunter2")
    assert "md/notes.md" in forget_secret(world, "hunter2", status=1)


def test_a_file_that_cannot_be_searched_is_named_and_not_erased(world):
    require(not UNPRIVILEGED or shutil.which("setpriv"), "needs setpriv when run as root")
    world.write(session(SECRET))
    put(world.gemini / "tmp/shop/kept/plans/cart.md", "A plan.")
    write_many(world, "kept")
    next(world.archive.glob("files/**/cart.md")).chmod(0)
    assert "cart.md" in forget_secret(world, prefix=UNPRIVILEGED).partition("could not be")[2]
    assert sessions(world) == ["kept"]


@pytest.mark.parametrize("is_piped", [False, True])
def test_the_text_is_read_without_echo_and_the_question_is_asked_on_the_terminal(world, is_piped):
    world.write(session(SECRET))
    world.sync()
    master, slave = pty.openpty()
    shown = b""

    def answer(prompt, text):
        nonlocal shown
        while prompt not in shown:
            shown += os.read(master, 4096)
        os.write(master, f"{text}\n".encode())

    with subprocess.Popen(
        [*CHRONICLER, "forget", "--containing", "-"],
        env=world.env,
        stdout=subprocess.PIPE,
        stderr=slave,
        stdin=subprocess.PIPE if is_piped else slave,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(slave, termios.TIOCSCTTY, 0),
    ) as process:
        os.close(slave)
        if is_piped:
            process.stdin.write(f"{SECRET}\n".encode())
            process.stdin.close()
        else:
            answer(b"not shown", SECRET)
        answer(b"[y/N]", "y")
    os.close(master)
    assert process.returncode == 0 and b"hunter" not in shown and not world.holders("hunter")


def test_a_killed_batch_has_either_changed_nothing_or_is_finished_by_the_next_command(world):
    write_many(world, "hunter1", "hunter2", "kept")
    shutil.rmtree(world.gemini)
    shutil.copytree(world.archive, start := world.root / "start")
    for step in itertools.count():
        shutil.rmtree(world.archive)
        shutil.copytree(start, world.archive)
        was_killed = dying_at(
            step, lambda: world.chronicle.forget([], lambda *_: True, containing="Re hunter")
        )
        if sessions(world) != ["hunter1", "hunter2", "kept"] or not was_killed:
            assert sessions(world) == ["kept"] and not world.holders("Re hunter")
        if not was_killed:
            break
    assert step > 5


def test_until_spares_a_conversation_that_has_gone_on_but_is_not_archived_yet(world):
    write_many(world, "old", "resumed")
    world.append(log(*talk("today")), "session-resumed.jsonl")
    world.run("forget", "--until", "2026-03", "--yes")
    world.sync()
    assert list(world.copies()) == ["session-resumed.jsonl"] and "Re today." in world.text()


def test_until_erases_nothing_if_a_conversation_goes_on_while_the_user_is_asked(world):
    write_many(world, "old")

    def confirm(*_):
        world.append(log(*talk("today")), "session-old.jsonl")
        return world.sync()

    with pytest.raises(ChroniclerError, match="has changed since it was listed"):
        world.chronicle.forget((), confirm, until="2026-03")
    assert "Re today." in world.text()


def test_the_traces_of_an_earlier_title_are_removed(world):
    chat = antigravity.Conversation(world.gemini).append(*antigravity.talk("a"))
    for title in ("Login with zzhunter", "Login"):
        put(chat.folder / f"annotations/{antigravity.ID}.pbtxt", f'title: "{title}"')
        world.sync()
    world.run("forget", "--containing", "zzhunter", "--dry-run", status=1)
    assert world.holders("zzhunter")
    world.run("forget", "--containing", "zzhunter", "--yes", status=1)
    assert not world.holders("zzhunter") and "Re a." in world.text()


def test_the_advice_after_under_keeps_the_existing_exclusions(world):
    for project in ("shop", "garden"):
        world.write(session(project, session=project), f"session-{project}.jsonl", project)
    world.sync()
    world.configure(exclude_projects=["/projects/shop"])
    assert "stay out" in world.run("forget", "--under", "/projects/shop", "--yes").stdout
    printed = world.run("forget", "--under", "/projects/garden", "--yes").stdout
    assert 'exclude_projects = ["/projects/shop", "/projects/garden"]' in printed
