"""Run the real Gemini CLI 0.72.0 with `--worktree`, offline."""

import json

from tests.live.test_client import client  # noqa: F401
from tests.support.repositories import git, repository
from tests.support.sessions import FILLER
from tests.support.world import until


def test_a_worktree_of_the_client_belongs_to_its_repository(world, client):  # noqa: F811
    shop = repository(client.project)
    client.run("-p", "When is the springtide?", replies=[f"At noon. {FILLER}"])
    path = world.gemini / "settings.json"
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"experimental": {"worktrees": True}})
    )
    world.watch()
    arguments = {"file_path": "api/cart.py", "content": "total = 1\n"}
    write = {"functionCall": {"name": "write_file", "args": arguments}}
    prompt = "-p", "Fix the neaptide."
    client.run("--worktree", "fix/tide", "--yolo", *prompt, replies=[write, f"Fixed. {FILLER}"])
    worktree = shop / ".gemini/worktrees/fix/tide"
    (fix,) = until(lambda: world.chronicle.list(file=shop / "api/cart.py"))
    git(shop, "worktree", "remove", "--force", worktree)
    world.lose_index()
    assert (fix.project, fix.project_root) == (str(worktree), str(shop))
    assert len(world.json("list", "--project", ".", cwd=shop / "api")) == 2
    assert world.json("search", "neaptide", "--project", shop)[0]["id"] == fix.id
