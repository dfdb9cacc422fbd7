"""Make repositories with real git, and conversations that ran in their folders."""

import os
import shutil
import subprocess
import uuid

from tests.support import antigravity
from tests.support.sessions import call, gemini, header, log, talk
from tests.support.world import require


def git(folder, *args):
    require(shutil.which("git"), "needs git")
    options = ["user.name=Dev", "user.email=dev@example.com", "protocol.file.allow=always"]
    command = ["git", "-C", folder, *(word for each in options for word in ("-c", each)), *args]
    subprocess.run(command, check=True, capture_output=True)


def repository(folder):
    """Make a repository that has one commit, with the file `api/cart.py`."""
    (folder / "api").mkdir(parents=True)
    (folder / "api/cart.py").write_text("total = 0\n")
    git(folder, "init")
    git(folder, "add", "api")
    git(folder, "commit", "-m", "Add the cart")
    return folder


def worktree(main, folder):
    git(main, "worktree", "add", "--detach", folder)
    return folder


def edit(word, path):
    """Return a reply that has written a file."""
    written = call(f"c-{word}", "Done.", "write_file", {"file_path": str(path), "content": word})
    return gemini(f"e-{word}", toolCalls=[written])


def ran_in(world, folder, word, *more):
    """Write a Gemini CLI session that ran in a folder. The word is its session ID and its topic."""
    # The client names the folder before it writes a session, and a running daemon relies on that.
    (world.path(project=word).parents[1] / ".project_root").write_bytes(os.fsencode(folder))
    data = log(header(word, folder), *talk(word), *more)
    return world.write(data, f"session-2026-03-01T09-00-{word}.jsonl", word)


def antigravity_ran_in(world, folder, word):
    """Write an Antigravity conversation whose workspace is a folder."""
    conversation = antigravity.Conversation(world.gemini, str(uuid.uuid5(uuid.NAMESPACE_URL, word)))
    return conversation.append(*antigravity.talk(word)).save(str(folder))


def topics(world, **filters):
    """Return the words that the selected conversations are about."""
    return {each.title.split()[-1] for each in world.chronicle.list(**filters)}


def by_topic(world):
    return {each.title.split()[-1]: each for each in world.chronicle.list()}
