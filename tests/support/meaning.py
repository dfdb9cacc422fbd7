"""Give a test the embedding model, and ways to write conversations and to look at their vectors."""

import os
from importlib.util import find_spec
from pathlib import Path

from chronicler.meaning import choice, pieces, vectors
from tests.support.sessions import FILLER, gemini, header, log, user
from tests.support.world import require

SOURDOUGH = "My sourdough loaf barely rises.", "Feed the starter twice a day until it doubles."
PUPPY = "Our puppy destroys shoes.", "He is teething. Offer him frozen toys."
BREAD = "homemade bread baking"
DOG = "dog chewing footwear"
"""Each query has none of the words of the conversation that it describes."""


def model_folder():
    """Return the folder of the real model, or skip the test."""
    require(find_spec("onnxruntime"), "needs the extra `meaning`")
    folder = os.environ.get("CHRONICLER_TEST_MODEL", "")
    require(folder, f"needs CHRONICLER_TEST_MODEL, naming a folder that has {choice.DEFAULT_MODEL}")
    return Path(folder).absolute()


def messages(name, texts):
    """Return prompts and replies in turn. The last reply is made long enough for a transcript."""
    texts = [*texts[:-1], texts[-1].ljust(len(FILLER), ".")]
    return [(gemini if n % 2 else user)(f"{name}{n}", text) for n, text in enumerate(texts)]


def write_chat(world, name, *texts, project="shop"):
    records = header(name, f"/projects/{project}"), *messages(name, texts)
    return world.write(log(*records), f"session-{name}.jsonl", project)


def append_chat(world, name, *texts):
    world.append(log(*messages(f"{name}-more", texts)), f"session-{name}.jsonl")


def enable(world, progress=lambda *_: None, folder=None):
    """Archive the sources and embed them, in this process."""
    world.sync()
    world.chronicle.enable_meaning(str(folder or model_folder()), lambda _: None, progress)


def found(world, query, **options):
    return [hit.session for hit in world.chronicle.search(query, any=True, **options)]


def vector_files(world):
    return sorted(world.archive.glob(".chronicler/vectors/*"))


def vector_of(world, text):
    """Return the stored vector of a short text, or None if there is none."""
    root = str(world.archive)
    chosen = choice.read(root)
    for path in vector_files(world):
        known = vectors.reusable(root, path.name, chosen)
        if pieces.digest(text) in known:
            return known[pieces.digest(text)]
    return None


def holds(world, data):
    """Return True if any file of the archive has these bytes."""
    return any(path.is_file() and data in path.read_bytes() for path in world.archive.rglob("*"))
