"""Enable and disable search by meaning, and report on it.

The writer is imported only where it is needed, so that `status` does not load it.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chronicler.api.view import ArchiveView
from chronicler.errors import ChroniclerError, UsageError, as_problem
from chronicler.meaning import choice, model, vectors
from chronicler.meaning.choice import Choice
from chronicler.search import index
from chronicler.settings.config import absolute

if TYPE_CHECKING:
    from chronicler.daemon.once import Progress


def enable(
    view: ArchiveView, name: str | None, say: Callable[[str], None], progress: "Progress"
) -> None:
    """Get a model, and embed all that has no vectors from it yet.

    Without a `name`, the archive keeps its model, or gets the default one. `say` is told of each
    step that takes time and has no progress.
    """
    from chronicler.daemon.embed import embed
    from chronicler.daemon.once import open_writer
    from chronicler.writer import Scope

    model.require_packages()
    view.query_index(index.is_empty, needs_texts=True)  # This brings the index up to date.
    writer = open_writer(view.settings, Scope.COPY, view.options)
    chosen = _get_model(view.root, name, say)
    writer.choose_model(chosen)

    def announce_wait() -> None:
        say("Another process is embedding this archive. Waiting for it to finish…")

    with writer.sole_embedder(announce_wait):
        embed(writer, chosen, progress, mend=True)


def disable(view: ArchiveView) -> bool:
    """Delete the vectors and the record of their model. Return False if there were none."""
    from chronicler.daemon.once import open_writer
    from chronicler.writer import Scope

    view.require_archive()
    if not choice.location(view.root).exists() and not vectors.file_names(view.root):
        return False
    open_writer(view.settings, Scope.COPY, view.options).choose_model(None)
    return True


def report(view: ArchiveView) -> dict[str, Any] | None:
    """Return the field `meaning` of `status --json`, which is None unless that is enabled."""
    if not choice.location(view.root).exists():
        return None
    conversations = view.query_index(lambda db: list(vectors.embeddable(db)))
    fields: dict[str, Any] = {"model": None, "conversations": len(conversations), "embedded": 0}
    try:
        chosen = choice.read(view.root)
        if chosen is None:
            return None
        due = vectors.due(conversations, view.settings, chosen, mend=True)
        fields |= {"model": chosen.name, "embedded": len(conversations) - len(due)}
        model.check(chosen)
    except (ChroniclerError, OSError) as error:
        problem = as_problem(error)
        return fields | {"problem": {"error": str(problem), "remedy": problem.remedy}}
    return fields | {"problem": None}


def _get_model(root: str, name: str | None, say: Callable[[str], None]) -> Choice:
    """Return the model with this name or in this folder. Download it only if that is needed."""
    earlier = None
    with suppress(ChroniclerError):  # A damaged record is replaced.
        earlier = choice.read(root)
    if name is None:
        name = earlier.name if earlier else choice.DEFAULT_MODEL
    if _names_a_folder(name):
        return model.examine(absolute(name), Path(absolute(name)))
    is_same = False
    if earlier and earlier.name == name:
        is_same = True
        with suppress(ChroniclerError):
            model.check(earlier)
            return earlier
    from chronicler.meaning import download

    say(f"Downloading {name} from Hugging Face…")
    return download.fetch(name, afresh=is_same)


def _names_a_folder(name: str) -> bool:
    """Return False for a name on Hugging Face. A mistyped path is not sent there."""
    if name and os.path.isdir(absolute(name)):
        return True
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        return False
    raise UsageError(
        f"{name or repr(name)} is not a folder",
        f"Give --model a folder, or a name on Hugging Face such as {choice.DEFAULT_MODEL}.",
    )
