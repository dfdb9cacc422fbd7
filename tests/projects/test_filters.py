"""Ask about a project from any of its folders, also after some of them have gone."""

import shutil
from datetime import UTC, datetime

import pytest

from chronicler.clients.scan import scan
from chronicler.errors import ChroniclerError, UsageError
from chronicler.projects import repositories
from chronicler.writer import Writer
from tests.support.repositories import (
    antigravity_ran_in,
    by_topic,
    edit,
    git,
    ran_in,
    repository,
    topics,
    worktree,
)
from tests.support.sessions import log, talk

IN_SHOP = {"top", "sub", "fix", "agy"}


@pytest.fixture
def shop(world):
    """A repository with a conversation at its top, in a subfolder and in two worktrees."""
    shop = repository(world.home / "shop")
    hotfix = worktree(shop, world.home / "hotfix")
    ran_in(world, shop, "top", edit("top", "README.md"))
    ran_in(world, shop / "api", "sub", edit("sub", "cart.py"))
    ran_in(world, hotfix, "fix", edit("fix", "api/cart.py"))
    antigravity_ran_in(world, worktree(shop, world.gemini / "antigravity/worktrees/Web/a"), "agy")
    ran_in(world, repository(world.home / "shop-rival"), "rival", edit("rival", "api/cart.py"))
    world.sync()
    return shop


def test_a_project_is_found_from_any_of_its_folders(world, shop, monkeypatch):
    unused = worktree(shop, world.home / "unused")
    (world.home / "link").symlink_to(shop)
    for given in (shop, shop / "api", unused / "api", world.home / "link", "shop", "hotfix"):
        assert topics(world, project=given) == IN_SHOP, given
    monkeypatch.chdir(unused)
    assert topics(world, project=".") == topics(world, project="api") == IN_SHOP
    assert topics(world, project="misspelt") == set()
    assert {hit.session for hit in world.chronicle.search("fix", project=".")} == {"fix"}

    (fix,) = [each for each in world.json("list") if each["session"] == "fix"]
    assert fix["project"] == f"{world.home}/hotfix"
    assert (fix["project_root"], fix["project_key"]) == (str(shop), "shop")
    rows = {row["key"]: row["conversations"] for row in world.json("stats", "--by", "project")}
    assert rows == {str(shop): 4, f"{shop}-rival": 1}
    assert f"cd {fix['project']} &&" in world.run("restore", fix["id"]).stdout


def test_under_covers_a_folder_or_a_root_and_forget_shows_the_folders(world, shop):
    assert topics(world, under=shop) == IN_SHOP
    assert topics(world, under=shop / "api") == {"sub"}
    assert topics(world, under=world.home / "hotfix") == {"fix"}
    shown = world.run("forget", "--under", shop, "--dry-run").stdout
    assert "/hotfix " in shown and "/shop/api " in shown
    world.run("forget", "--under", shop, "--yes")
    assert topics(world) == {"rival"}


def test_forget_shows_every_folder_however_many_conversations_there_are(world, shop):
    for number in range(25):
        ran_in(world, shop / f"part{number}x", f"topic{number}")
    world.sync()
    shown = world.run("forget", "--under", shop, "--dry-run").stdout
    assert all(f"part{number}x" in shown for number in range(25)) and "/hotfix" in shown


def test_a_file_is_found_in_every_worktree(world, shop):
    unused = worktree(shop, world.home / "unused")
    git(shop, "worktree", "remove", world.home / "hotfix")
    for top in (shop, unused, world.home / "hotfix"):
        assert topics(world, file=top / "api/cart.py") == {"sub", "fix"}
        assert topics(world, file=top / "api") == {"sub", "fix"}
    assert topics(world, file=unused / "README.md") == {"top"}


@pytest.mark.parametrize("lost", ["nothing", "index", "ledger"])
def test_the_link_outlives_the_worktree(world, shop, lost):
    before = world.transcripts()
    git(shop, "worktree", "remove", world.home / "hotfix")
    if lost == "index":
        world.lose_index()
    if lost == "ledger":
        world.ledger.unlink()
    world.sync()
    assert topics(world, project=shop) == topics(world, project=world.home / "hotfix") == IN_SHOP
    assert world.transcripts() == before
    ran_in(world, world.home / "hotfix/api", "late")
    world.sync()
    assert "late" in topics(world, project=shop)


def test_a_path_that_another_repository_takes_over_keeps_its_old_conversations(world, shop):
    git(shop, "worktree", "remove", world.home / "hotfix")
    ran_in(world, worktree(world.home / "shop-rival", world.home / "hotfix"), "new")
    world.append(log(*talk("more")), "session-2026-03-01T09-00-fix.jsonl", "fix")
    world.sync()
    assert topics(world, project=shop) == IN_SHOP
    assert topics(world, project="shop-rival") == {"rival", "new"}
    assert topics(world, project=world.home / "hotfix") == {"rival", "new", "fix"}


def test_a_later_git_init_joins_the_folders_and_changes_no_transcript(world):
    notes = world.home / "notes"
    (notes / "drafts").mkdir(parents=True)
    ran_in(world, notes / "drafts", "early")
    world.sync()
    before = by_topic(world)["early"]
    git(notes, "init")
    assert topics(world, project=notes / "drafts") == topics(world, project=notes) == {"early"}
    world.sync()
    after = by_topic(world)["early"]
    assert (before.project_root, after.project_root) == (f"{notes}/drafts", str(notes))
    assert before.revision == after.revision


def test_worktrees_that_were_removed_before_the_first_sync_are_known_by_their_paths(world):
    shop = repository(world.home / "shop")
    worktrees = world.gemini / "antigravity-cli/worktrees"
    antigravity_ran_in(world, worktrees / "shop/fix", "agy")
    antigravity_ran_in(world, worktrees / "Unheard Of/one", "one")
    antigravity_ran_in(world, worktrees / "Unheard Of/two", "two")
    ran_in(world, shop / ".gemini/worktrees/fix/login", "fix")
    world.sync()
    assert topics(world, project=shop) == topics(world, under=shop) == {"agy", "fix"}
    assert topics(world, project="Unheard Of") == {"one", "two"}


def test_a_writer_looks_up_each_folder_once_and_not_at_every_scan(world, monkeypatch):
    for word in ("one", "two"):
        ran_in(world, world.home / "notes", word)
    asked = []
    find = repositories.find
    monkeypatch.setattr(repositories, "find", lambda folder: asked.append(folder) or find(folder))
    world.sync()
    assert len(asked) == 1
    settings = world.chronicle.settings
    writer = Writer(settings)
    for _ in range(3):
        writer.plan(scan(writer.homes(), settings), sweep=False)
    writer.close_idle()
    assert len(asked) == 2


def test_two_projects_never_have_one_name(world):
    for folder in ("work/api", "play/api", "play/site"):
        ran_in(world, world.home / folder, folder.replace("/", ""))
    world.sync()
    names = {topic: each.project_key for topic, each in by_topic(world).items()}
    assert names == {"workapi": "work/api", "playapi": "play/api", "playsite": "site"}
    for topic, name in names.items():
        assert topics(world, project=name) == {topic}
        assert [row.label for row in world.chronicle.stats(by="project", project=name)] == [name]
    with pytest.raises(UsageError, match="2 projects") as raised:
        world.chronicle.list(project="api")
    assert "play/api, work/api" in raised.value.remedy


def test_an_agent_in_a_worktree_recalls_the_project_unless_that_is_excluded(world, shop):
    def recall(folder):
        return world.chronicle.recall(folder and str(folder), datetime.now(UTC))

    def recalled(folder):
        return {each.title.split()[-1] for each in recall(folder).listings(**no_filters)}

    no_filters = {"since": "", "until": "", "during": "", "file": ""}
    assert recalled(worktree(shop, world.home / "unused")) == IN_SHOP
    shutil.rmtree(world.home / "hotfix")
    world.configure(exclude_projects=[shop])
    assert recalled(None) == {"rival"} and recall(world.home / "unused").is_empty()
    assert not recall(None).hits("fix", 5, within="", **no_filters)
    with pytest.raises(ChroniclerError):
        recall(None).turns("fix", brief=False)


def test_a_link_that_now_leads_elsewhere_takes_no_conversation_there(world, shop):
    current = world.home / "current"
    current.symlink_to(shop)
    ran_in(world, current, "linked")
    world.sync()
    current.unlink()
    current.symlink_to(repository(world.home / "next"))
    assert topics(world, under=world.home / "next") == set()
    assert "linked" in topics(world, under=shop)


def test_a_plain_folder_where_a_worktree_was_does_not_reach_the_repository(world, shop):
    scratch = worktree(shop, world.home / "scratch")
    ran_in(world, scratch, "tried")
    world.sync()
    git(shop, "worktree", "remove", scratch)
    scratch.mkdir()
    assert topics(world, project=scratch) == {"tried"}


def test_a_deleted_worktree_is_linked_while_its_repository_lists_it(world, shop):
    world.sync()
    ran_in(world, worktree(shop, world.home / "brief") / "api", "brief")
    shutil.rmtree(world.home / "brief")
    world.sync()
    assert "brief" in topics(world, under=shop)


def test_a_checkout_with_a_separate_git_directory_is_one_project_with_its_worktrees(world):
    notes = repository(world.home / "notes")
    git(notes, "init", "--separate-git-dir", world.home / "notes.git")
    draft = worktree(notes, world.home / "draft")
    ran_in(world, draft, "draft")
    world.sync()
    ran_in(world, notes / "api", "top")
    world.sync()
    assert topics(world, project=draft) == {"draft", "top"}
    assert by_topic(world)["draft"].project_root == str(notes)


def test_joining_a_folder_that_was_moved_out_of_a_repository_leaves_the_rest(world):
    mono = repository(world.home / "mono")
    for folder, word in (mono, "mono"), (mono / "api", "api"), (mono / "api/tests", "tests"):
        ran_in(world, folder, word)
    world.sync()
    moved = (mono / "api").rename(world.home / "api")
    world.chronicle.join_projects(str(moved), [f"{mono}/api"])
    assert topics(world, under=moved) == topics(world, project=moved) == {"api", "tests"}
    assert by_topic(world)["mono"].project_root == str(mono)


def test_git_tells_which_of_two_namesakes_had_a_deleted_antigravity_worktree(world, shop):
    namesake = repository(world.home / "play/shop")
    ran_in(world, namesake, "play")
    world.sync()
    folder = worktree(namesake, world.gemini / "antigravity-ide/worktrees/shop/idea")
    antigravity_ran_in(world, folder, "idea")
    shutil.rmtree(folder)
    world.sync()
    assert topics(world, under=namesake) == {"play", "idea"}
