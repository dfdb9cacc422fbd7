"""Check cancelling and lazy rendering, which cannot be seen on the screen."""

import asyncio
import subprocess
import sys
import threading

import pytest
from rich.text import Text
from textual.app import App

from chronicler import ChroniclerError
from chronicler.browse import blocks, pager
from chronicler.browse.background import Background
from chronicler.browse.blocks import Block
from chronicler.conversation import Role
from chronicler.transcript import elements
from tests.support.sessions import session
from tests.support.world import PATIENCE


def test_only_the_newest_request_is_answered_and_the_loop_never_waits(world):
    started, may_finish, outcomes = threading.Event(), threading.Event(), []

    def slow(_):
        started.set()
        assert may_finish.wait(PATIENCE)
        return "stale"

    async def scenario():
        app, answered = App(), asyncio.Queue()
        async with app.run_test():
            background = Background(app, world.chronicle)
            background.start(slow, outcomes.append, outcomes.append)
            await asyncio.to_thread(started.wait, PATIENCE)
            background.start(lambda _: outcomes.append("ran"), outcomes.append, outcomes.append)
            background.start(lambda _: "newest", answered.put_nowait, outcomes.append)
            may_finish.set()
            assert await asyncio.wait_for(answered.get(), PATIENCE) == "newest"
            background.start(lambda _: 1 / 0, outcomes.append, answered.put_nowait)
            assert "division by zero" in str(await asyncio.wait_for(answered.get(), PATIENCE))

    asyncio.run(scenario())
    assert not outcomes


def test_quitting_does_not_wait_for_a_search(world):
    script = """
import threading
from textual.app import App
from chronicler import Chronicle
from chronicler.browse.background import Background

class Quitter(App):
    def on_mount(self):
        def endless(_):
            self.call_from_thread(self.exit)
            threading.Event().wait()
        Background(self, Chronicle()).start(endless, print, print)

Quitter().run(headless=True)
"""
    subprocess.run([sys.executable, "-c", script], env=world.env, timeout=PATIENCE, check=True)


def test_a_cancelled_search_stops_inside_sqlite_and_is_not_taken_for_a_broken_index(
    world, monkeypatch
):
    world.write(session("carts"))
    world.sync()
    with pytest.raises(ChroniclerError, match="was cancelled"):
        world.chronicle.cancellable(lambda: True).outline("latest")
    monkeypatch.setattr("chronicler.api.cancellable._STEPS_BETWEEN_CHECKS", 1)
    with pytest.raises(ChroniclerError, match="was cancelled"):
        world.chronicle.cancellable(lambda: True).search("carts", any=True)
    assert world.chronicle.cancellable(lambda: False).search("carts", any=True)


def test_the_pager_renders_only_what_it_shows_and_stops_at_both_ends(monkeypatch):
    rendered = []

    def render(block, *args):
        rendered.append(block.turn)
        return blocks.render(block, *args)

    async def scenario():
        app, widget = App(), pager.Pager()
        async with app.run_test(size=(40, 4)) as pilot:
            widget.styles.height = 4
            await app.mount(widget)
            await pilot.pause()
            widget.show([Block(Text(f"{n}a\n{n}b"), n) for n in range(1, 1001)])
            for move, expected in [
                (lambda: widget.move(-5), "1a 1b 2a 2b"),
                (lambda: widget.move(3), "2b 3a 3b 4a"),
                (lambda: widget.go_to_turn(500), "500a 500b 501a 501b"),
                (lambda: widget.move(-3), "498b 499a 499b 500a"),
                (widget.go_to_end, "999a 999b 1000a 1000b"),
                (lambda: widget.move(9), "999a 999b 1000a 1000b"),
            ]:
                move()
                assert widget.render().plain.split() == expected.split()

    monkeypatch.setattr(pager, "render", render)
    asyncio.run(scenario())
    assert len(rendered) < 20


@pytest.mark.parametrize("text", ["[" * 50_000, "word\n\n" * 9_000], ids=["one line", "lines"])
def test_a_long_text_is_shown_whole_in_small_pieces(text):
    section = elements.Section(1, Role.MODEL, "Gemini", None, False, [elements.Text(text, text)])
    _, *pieces = [block.source for block in blocks.of_sections([section], None)]
    assert max(map(len, pieces)) <= 4000
    assert "".join(pieces).replace("\n", "") == text.replace("\n", "")
