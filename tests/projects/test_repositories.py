"""Find the repositories of folders, in layouts that real git has made."""

import os
import shutil

import pytest

from chronicler.projects import names
from chronicler.projects.repositories import place_of
from tests.support.repositories import git, repository, worktree


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def shop(home):
    return repository(home / "shop")


def assert_project(project, *folders):
    for folder in folders:
        assert place_of(str(folder)).project == str(project), folder


def test_subfolders_worktrees_and_links_to_them_belong_to_the_main_checkout(home, shop):
    hotfix = worktree(shop, home / "hot fix")
    second = worktree(hotfix, home / "second")
    (second / ".git").write_bytes(b"gitdir: ../shop/.git/worktrees/second\r\n")
    git(second, "status")
    (home / "link").symlink_to(hotfix / "api")
    (shop / "api/.git").mkdir()  # Git passes over a `.git` folder that is no repository.
    assert_project(shop, shop, shop / "api", shop / "gone", hotfix, second / "api", home / "link")
    assert place_of(f"{home}/link").checkout == str(hotfix)
    assert_project(home / "shop-rival", home / "shop-rival")


def test_a_worktree_keeps_its_repository_after_that_has_been_moved(home, shop):
    hotfix = worktree(shop, home / "hotfix")
    shop.rename(home / "store")
    assert_project(shop, hotfix)


def test_the_worktrees_of_a_bare_repository_are_one_project(home, shop):
    git(home, "clone", "--bare", shop, "plain.git")
    assert_project(home / "plain.git", worktree(home / "plain.git", home / "one") / "api")
    git(home, "clone", "--bare", shop, "tidy/.bare")
    (home / "tidy/.git").write_text("gitdir: ./.bare\n")
    assert_project(home / "tidy", home / "tidy", worktree(home / "tidy", home / "tidy/main"))


def test_a_submodule_or_a_nested_repository_is_a_project_of_its_own(home, shop):
    git(shop, "submodule", "add", repository(home / "library"), "vendor/lib")
    git(shop, "commit", "-m", "Add a library")
    hotfix = worktree(shop, home / "hotfix")
    git(hotfix, "submodule", "update", "--init")
    module = shop / "vendor/lib"
    own_worktree = worktree(module, home / "lib-fix")
    assert_project(module, module / "api", hotfix / "vendor/lib/api", own_worktree)
    assert_project(shop, hotfix / "vendor")
    nested = repository(hotfix / "scratch")
    assert_project(nested, nested / "api")


@pytest.mark.parametrize("top", ["home", "."])
def test_a_repository_at_or_above_the_home_directory_joins_nothing(tmp_path, home, shop, top):
    repository(tmp_path / top)
    for folder in (home / "notes", home / ".gemini/worktrees/try", tmp_path / top / "api"):
        assert_project(folder, folder)
    assert_project(shop, shop / "api")


@pytest.mark.parametrize("top", ["backup/laptop", "backup"])
def test_nor_does_one_at_or_above_another_machines_home(tmp_path, home, top):
    repository(tmp_path / top)
    laptop = tmp_path / "backup/laptop"
    (laptop / ".gemini/tmp/notes/chats").mkdir(parents=True)
    assert_project(laptop / "notes", laptop / "notes")


def test_a_repository_with_settings_for_gemini_is_no_home(home, shop):
    (shop / ".gemini/tmp").mkdir(parents=True)
    (shop / ".gemini/settings.json").write_text("{}")
    assert_project(shop, shop / "api")


def test_a_removed_worktree_of_a_client_is_known_by_its_path(home, shop):
    assert_project(shop, shop / ".gemini/worktrees/fix/login")
    assert_project("/Users/dev/shop", "/Users/dev/shop/.gemini/worktrees/fix")
    assert_project(r"C:\work\shop", r"C:\work\shop\.gemini\worktrees\fix")
    assert_project("/Users/dev/.gemini/worktrees/fix", "/Users/dev/.gemini/worktrees/fix")
    worktrees = home / ".gemini/antigravity-cli/worktrees/Web Shop"
    assert_project(worktrees, worktrees / "gone/api")
    assert_project(shop, worktree(shop, worktrees / "living"), worktrees / "gone/api")


@pytest.mark.parametrize("garbage", [b"", b"gitdir:", b"gitdir: \0\xff", b"\xff\xfe" * 50_000])
def test_garbled_files_of_git_join_nothing_wrongly(home, shop, garbage):
    hotfix = worktree(shop, home / "hotfix")
    (shop / ".git/worktrees/hotfix/commondir").write_bytes(garbage)
    assert_project(shop, hotfix)
    (hotfix / ".git").write_bytes(garbage)
    assert_project(hotfix, hotfix / "api")


def test_special_files_and_impossible_paths_are_harmless(home, shop):
    hotfix = worktree(shop, home / "hotfix")
    shutil.rmtree(shop / ".git/worktrees/hotfix")
    (shop / ".git/worktrees/hotfix").mkdir()
    os.mkfifo(shop / ".git/worktrees/hotfix/commondir")
    assert_project(shop, hotfix)
    (home / "pipe").mkdir()
    os.mkfifo(home / "pipe/.git")
    (home / "loop").symlink_to("loop")
    for folder in (home / "pipe", home / "loop", "/a\0b", "/a\ud800", "/" + "a" * 5000, "api"):
        assert_project(folder, folder)


def test_names_show_as_much_of_the_path_as_tells_projects_apart():
    wanted = {
        "/w/shop": "shop",
        "/a/api": "/a/api",
        "/x/a/api": "x/a/api",
        r"C:\work\api": r"work\api",
        "/": "/",
        "ab" * 32: "abababab",
        "cd" * 32: "cd" * 32,
        "/w/cdcdcdcd": "w/cdcdcdcd",
        "": "-",
    }
    assert names.distinct(wanted) == wanted
