"""Calls `Chronicle` on another thread, so that the screen never waits for the archive."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from textual.message_pump import MessagePump

from chronicler.api.chronicle import Chronicle
from chronicler.errors import ChroniclerError, as_problem, explain

_T = TypeVar("_T")


class Background:
    """Runs one request at a time for a screen. A new request cancels the one before it.

    Textual's own workers do not serve, because a program cannot exit until they have finished.
    """

    def __init__(self, screen: MessagePump, chronicle: Chronicle) -> None:
        self._screen = screen
        self._chronicle = chronicle
        self._running = threading.Lock()
        self._cancelled = threading.Event()
        self.is_busy = False

    def cancel(self) -> None:
        """Drop the current request, so that neither of its callbacks is called."""
        self._cancelled.set()
        self.is_busy = False

    def start(
        self,
        work: Callable[[Chronicle], _T],
        on_result: Callable[[_T], object],
        on_error: Callable[[ChroniclerError], object],
    ) -> None:
        """Run `work`, and then call one of the two callbacks on the screen's thread."""
        self.cancel()
        cancelled = threading.Event()
        self._cancelled = cancelled
        self.is_busy = True
        loop = asyncio.get_running_loop()

        def deliver(outcome: _T | ChroniclerError) -> None:
            if cancelled.is_set():
                return
            self.is_busy = False
            if isinstance(outcome, ChroniclerError):
                on_error(outcome)
            else:
                on_result(outcome)

        def run() -> None:
            with self._running:
                if cancelled.is_set():
                    return
                outcome = _attempt(work, self._chronicle.cancellable(cancelled.is_set))
            with suppress(RuntimeError):  # The user has quit, and the loop is closed.
                loop.call_soon_threadsafe(self._screen.call_later, deliver, outcome)

        threading.Thread(target=run, daemon=True).start()


def _attempt(work: Callable[[Chronicle], _T], chronicle: Chronicle) -> _T | ChroniclerError:
    try:
        return work(chronicle)
    except (ChroniclerError, OSError) as error:
        return as_problem(error)
    except Exception as error:  # One conversation that cannot be read must not end the browser.
        return ChroniclerError(f"something unexpected went wrong: {explain(error)}")
