"""Embed the text that has no vectors yet. This module is also the embedding process's program.

The vectors are computed without the archive's lock, and with the index closed.
"""

import json
import os
import pickle
import sqlite3
import sys
from collections.abc import Callable
from functools import partial

from chronicler import logs
from chronicler.daemon.embedding_process import Request, find_work
from chronicler.daemon.live_settings import LiveSettings
from chronicler.daemon.once import Progress
from chronicler.errors import ChroniclerError, as_problem
from chronicler.meaning import choice, model, pieces, vectors
from chronicler.meaning.choice import Choice
from chronicler.reader import index_access
from chronicler.writer import Scope, Writer

_PIECES_PER_SAVE = 500
"""An interruption loses the work on at most this many pieces, which is about ten seconds."""
_LOWEST_PRIORITY = 19


class _ModelChangedError(Exception):
    """Another command has disabled search by meaning, or has chosen another model."""


def embed(writer: Writer, chosen: Choice, progress: Progress, *, mend: bool) -> None:
    """Bring the vectors up to date. With `mend`, also look for damaged ones, and replace them.

    The caller must be the writer's `sole_embedder`.
    """
    try:
        work = find_work(writer.settings, chosen, mend=mend)
        old_files = vectors.by_stem(writer.root)
        total = sum(each.passages for each in work)
        done = 0

        def report(passages: int, share: float) -> None:
            progress(done + int(passages * share), total)

        for each in work:
            known = vectors.reusable(writer.root, old_files.get(each.stem), chosen)
            _embed_conversation(writer, chosen, each.name, known, partial(report, each.passages))
            done += each.passages
            progress(done, total)
    except _ModelChangedError:
        return
    except sqlite3.Error as error:
        raise ChroniclerError(f"the index cannot be read ({error})", choice.ENABLE) from None
    finally:
        writer.close_idle()


def _embed_conversation(
    writer: Writer,
    chosen: Choice,
    name: str,
    known: dict[bytes, bytes],
    report: Callable[[float], None],
) -> None:
    """Add the vectors of a conversation's new pieces to `known`, and have them all stored."""
    new = {}
    with index_access.connect(writer.settings) as db:
        for conversation in vectors.embeddable(db, name):
            for piece in pieces.of_conversation(db, conversation.number):
                if piece.digest not in known:
                    new[piece.digest] = piece.text

    def save() -> None:
        if not writer.store_vectors(name, chosen, known):
            raise _ModelChangedError

    for number, (digest, text) in enumerate(new.items(), 1):
        known[digest] = model.load(chosen).stored_vector(text)
        report(number / len(new))
        if number % _PIECES_PER_SAVE == 0:
            save()
    save()


def _serve(request: Request) -> None:
    """Embed, unless another process is doing so. Exit as soon as the parent process has gone."""
    settings = request.settings

    def progress(done: int, total: int) -> None:
        if os.getppid() != request.parent:
            sys.exit()
        if request.reports_progress:
            print(json.dumps({"done": done, "total": total}), flush=True)

    in_force = LiveSettings(request.options, settings).current
    writer = Writer(in_force(), Scope.COPY, in_force)
    with writer.sole_embedder(before_waiting=sys.exit):
        chosen = choice.read(settings.archive)
        if chosen:
            embed(writer, chosen, progress, mend=request.mend)


def _main() -> None:
    """Read a pickled `Request` from standard input. Print progress and errors as lines of JSON."""
    os.nice(_LOWEST_PRIORITY)
    try:
        _serve(pickle.load(sys.stdin.buffer))
    except (ChroniclerError, OSError) as error:
        problem = as_problem(error)
        print(json.dumps({"error": str(problem), "remedy": problem.remedy}))
    except Exception as error:
        print(json.dumps({"error": logs.trace(error), "remedy": choice.ENABLE}))


if __name__ == "__main__":
    _main()
