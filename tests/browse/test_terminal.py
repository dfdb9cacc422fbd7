"""Find and read conversations with the browser, in a real terminal."""

import os
import re
import shlex
import shutil
import signal

import pytest

from tests.support import meaning
from tests.support.sessions import FILLER, call, gemini, header, log, session, talk, user
from tests.support.tmux import EXITED
from tests.support.world import CHRONICLER, until

COLOUR = re.compile(r"\x1b\[(?:\d+;)*(3[0-8]|4[0-8]|9[0-7]|10[0-7])[;m]")


def write(world, id, *records, project="shop", day=1):
    """Write a session whose project is a real folder in the home directory."""
    folder = world.home / project
    folder.mkdir(exist_ok=True)
    time = f"2026-03-{day:02}T09:00:00.000Z"
    dated = [record | {"timestamp": time} for record in records]
    data = log(header(id, folder, time), *dated)
    path = world.write(data, f"session-2026-03-01T09-00-{id}.jsonl", project)
    (path.parent.parent / ".project_root").write_text(str(folder))
    return path


@pytest.fixture
def shop(world):
    filler = [f"filler{n}" for n in range(20)]
    reply = gemini("g", "\n\n".join([*filler, "The **yubikey** needs a rule.", *filler]))
    tool = gemini("t", "Looked.", toolCalls=[call("c", "quaypoint at noon")])
    ending = [user("u1", "And the key?"), reply, user("u2", "Look it up"), tool]
    write(world, "aaaa0001", *talk("carts", *filler), *ending, day=3)
    deleted = write(world, "bbbb0002", *talk("vouchers"), day=2)
    write(world, "cccc0003", *talk("harbours"), project="tides")
    world.sync()
    deleted.unlink()
    return world.home / "shop"


def test_list_search_preview_read_and_copy(world, terminal, shop):
    terminal.browse(cwd=shop, TZ="Asia/Tokyo")
    screen = terminal.wait_for("This project", "1 of 2", "3  2026-03-03 18:00  Asking filler0")
    assert re.search(r"Asking vouchers +archive only", screen) and "harbours" not in screen
    assert screen.count("archive only") == 1
    terminal.wait_for("enter Read", "tab This project/all", "^r Resume", "^y Copy ID", "Clear/quit")

    terminal.type("harbours")
    terminal.wait_for("No conversation matches. Press Tab")
    terminal.press("Tab")
    terminal.wait_for("All projects", "tides  Asking harbours", "1 of 1")
    world.lose_index()
    terminal.press("Escape")
    terminal.wait_for("1 of 3")
    terminal.press("Down")
    terminal.wait_for("2 of 3", "bbbb0002 · shop", "1  2026-03-02 18:00  Asking vouchers")
    terminal.press("C-y")
    terminal.wait_for("Copied bbbb0002 to tmux's paste buffer.")
    assert terminal.tmux("show-buffer") == "bbbb0002"

    terminal.type("yubi")  # An unfinished word is completed.
    terminal.wait_for("match in turn 44", " The yubikey needs a rule.", "filler19", without=["…"])
    assert "\x1b[1;4m\x1b[35myubikey" in terminal.screen(with_styles=True)
    terminal.type("kay")
    terminal.wait_for("“yubikay” read as yubikey")
    terminal.press("Enter")
    terminal.wait_for("turn 44 of 46", "The yubikey needs a rule.", "n Next prompt", "esc Back")
    terminal.press("p", "p")
    terminal.wait_for("turn 41 of 46", "Asking filler19")
    terminal.press("n", "n")
    terminal.wait_for("turn 45 of 46", "read_file · cart.py", without=["quaypoint"])
    terminal.press("t")
    terminal.wait_for("turn 45 of 46", "quaypoint at noon")
    terminal.tmux("resize-window", "-x", "20", "-y", "5")
    terminal.wait_for("Look it up", without=["quaypoint"])
    terminal.tmux("resize-window", "-x", "120", "-y", "30")
    terminal.wait_for("turn 45 of 46", "quaypoint at noon")
    terminal.press("Home")
    terminal.wait_for("turn 1 of 46", "Asking carts")
    terminal.press("End")
    terminal.wait_for("quaypoint at noon", "filler19")
    # The palette's eight colours suit any background. A fixed colour or a background would not.
    assert set(COLOUR.findall(terminal.screen(with_styles=True))) <= {"32", "34", "35", "36"}

    terminal.press("q")
    terminal.wait_for("Search: yubikay", "filler19")
    terminal.press("Escape")
    terminal.wait_for("1 of 3")
    terminal.press(*"quaypoint", "Enter")  # Enter waits for the search.
    terminal.wait_for("turn 46 of 46", "quaypoint at noon")
    terminal.press("C-c")
    terminal.wait_for(f"{EXITED} 0", without=["quaypoint"])


def test_a_query_filters_and_no_color_outside_any_project(world, terminal, shop):
    terminal.browse("asking", "--until", "2026-03-02", NO_COLOR=1, TMUX="")
    terminal.wait_for("Search: asking", "All projects", "1 of 2", "▌Gemini", without=["carts"])
    styled = terminal.screen(with_styles=True)
    assert not COLOUR.search(styled) and "\x1b[1;4mAsking" in styled and "7m" in styled

    terminal.tmux("set-option", "-g", "set-clipboard", "on")
    terminal.press("C-y")
    screen = terminal.wait_for("Asked the terminal to copy")
    assert f"{terminal.tmux('show-buffer')} · " in screen

    world.forget("bbbb0002")
    world.forget("cccc0003")
    terminal.press("Down")
    terminal.wait_for("2 of 2")
    terminal.press("Enter")
    terminal.wait_for("has been forgotten", "esc Back")
    terminal.press("n", "End", "Up", "Space", "t", "Escape")
    terminal.wait_for("Search: asking")
    terminal.press("Escape")
    terminal.wait_for("No conversation matches.")
    terminal.press("Enter", "Down", "C-r", "C-y", "Escape")
    terminal.wait_for(f"{EXITED} 0")


def test_text_is_never_markup_or_a_terminal_code(world, terminal):
    title = "[/b] [@click=app.quit]x[/] :smile: 潮見表 \x1b]2;owned\x07 " + "潮" * 40
    reply = f"[/red] a&#27;[31mb&#13;c {FILLER}"
    write(world, "aaaa0001", user("u", title), gemini("g", reply), project="[b]\x1b[31m", day=2)
    write(world, "bbbb0002", user("u", "tiny"))
    world.sync()
    terminal.browse("--all", "[/b]\x1b]2;owned\x07")
    terminal.wait_for("Search: [/b]", r"[b]\x1b[31m", "[/b] [@click=app.quit]x[/] :smile: 潮見表")
    terminal.press("Enter")
    terminal.wait_for("aaaa0001  [/b] [@click", "[/red] a\ufffd[31mb", " c The total")
    terminal.press("q")
    terminal.wait_for("Search: [/b]")
    terminal.press("Escape")
    terminal.wait_for("1 of 2", "no transcript", "潮")
    terminal.press("Down")
    terminal.wait_for("1  2026-03-01 09:00  tiny")
    terminal.tmux("set-buffer", "ti\x0eny\x9b2J")
    terminal.tmux("paste-buffer", "-p")
    terminal.wait_for("Search: tiny", "1 of 1")
    assert "owned" not in terminal.tmux("display-message", "-p", "#{pane_title}")


def test_the_list_grows_as_it_is_scrolled_up_to_the_limit(world, terminal):
    for number in range(60):
        write(world, f"{number:08}", *talk(f"topic{number}"))
    world.sync()
    terminal.browse("--limit", 58)
    terminal.wait_for("1 of 50+")
    terminal.press(*["PageDown"] * 4)
    terminal.wait_for("41 of 58")
    terminal.press(*["PageDown"] * 4)
    terminal.wait_for("58 of 58", "00000002 · shop")


def test_a_hit_by_meaning_alone_is_marked_as_similar(world, terminal):
    meaning.write_chat(world, "loaf", *meaning.SOURDOUGH)
    meaning.write_chat(world, "puppy", *meaning.PUPPY)
    meaning.enable(world)
    terminal.browse(meaning.BREAD)
    screen = terminal.wait_for("match in turn", "▌")
    assert re.search(r"> .* My sourdough loaf barely rises\. +similar", screen)
    terminal.type(" at home" * 30)
    terminal.press("C-c")
    terminal.wait_for(f"{EXITED} 0", without=["terminate"])


def test_a_missing_model_is_mentioned_and_words_are_still_searched(world, terminal):
    model = shutil.copytree(meaning.model_folder(), world.root / "[b]model")
    meaning.write_chat(world, "loaf", *meaning.SOURDOUGH)
    meaning.enable(world, folder=model)
    shutil.rmtree(model)
    terminal.browse("sourdough", "bread")
    terminal.wait_for("Only words were searched", "1 of 1")


def test_without_a_terminal_it_says_to_use_list(world):
    assert "Use `chronicler list`" in world.run("browse", status=2).stderr


@pytest.mark.parametrize("case", ["no archive", "is empty", "there is no client called"])
def test_a_problem_at_the_start_is_printed_in_place_of_the_screen(world, terminal, case):
    if "client" in case:
        world.write(session("carts"))
    if case != "no archive":
        world.sync()
    terminal.browse("--client", "none")
    terminal.wait_for("error:", case, EXITED)


def test_keys_typed_ahead_of_a_search_act_on_its_hits(world, terminal, shop):
    terminal.browse("--client", "gemini")
    terminal.wait_for("1 of 3")
    terminal.press(*"harbours", "C-y")
    terminal.wait_for("Copied ")
    assert terminal.tmux("show-buffer") == "cccc0003"
    terminal.press("Escape")
    terminal.wait_for("1 of 3", "All projects · client gemini")
    terminal.press(*"asking", "Down", "Down", "Up", "Enter", "Enter")
    terminal.wait_for("esc Back")
    terminal.press("q")
    terminal.wait_for("Search: asking", "2 of 3")


def test_ctrl_z_and_sigterm_give_the_terminal_back(world, terminal):
    world.write(session("carts"))
    world.sync()
    browse = shlex.join(["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", *CHRONICLER, "browse"])
    (world.home / "wrapper").write_text(f"{browse}; echo {EXITED} $?")
    terminal.tmux("new-session", "-d", "-c", world.home, "sh", "-i")
    terminal.press("sh wrapper", "Enter")
    terminal.wait_for("1 of 1")
    terminal.press("C-z")
    terminal.wait_for("Stopped", without=["Search"])
    terminal.press("fg", "Enter")
    terminal.wait_for("1 of 1")
    os.kill(int((world.home / "pid").read_text()), signal.SIGTERM)
    terminal.wait_for(f"{EXITED} 143")
    modes = terminal.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}")
    assert modes.split() == ["0", "1", "1"]


def test_in_a_deleted_folder_it_lists_all_projects(world, terminal, shop):
    (world.home / "gone").mkdir()
    script = f"rmdir ../gone; {shlex.join([*CHRONICLER, 'browse'])}; echo {EXITED}; read end"
    terminal.tmux("new-session", "-d", "-c", world.home / "gone", "sh", "-c", script)
    assert "All projects" in until(lambda: re.findall(f"All projects|{EXITED}", terminal.screen()))
    terminal.wait_for("1 of 3")
    terminal.press("Tab")
    terminal.wait_for("the working folder no longer exists")
