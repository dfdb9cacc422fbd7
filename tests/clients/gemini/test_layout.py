import pytest

from chronicler.archive.records import Place
from chronicler.clients.gemini import layout
from chronicler.clients.gemini.projects import project_hash
from chronicler.clients.homes import Discovery
from chronicler.projects.exclusion import Exclusions
from chronicler.settings import Settings


@pytest.mark.parametrize(
    ("position", "wanted"),
    [
        ("tmp/shop/chats/session-1.jsonl", True),
        ("tmp/shop/chats/parent/abihp0.json", True),
        ("tmp/shop/chats/session-1.jsonl.unreadable-17", True),
        ("tmp/shop/checkpoint-wip.json", True),
        ("tmp/history/chats/session-1.json", True),
        ("tmp/logs/checkpoint.json", True),
        ("session_notes.json", True),
        ("tmp/chats/chats/other.json", False),
        ("tmp/shop/chats/session-1.jsonl.tmp-42", False),
        ("tmp/shop/logs/session-1.jsonl", False),
        ("tmp/shop/checkpoints/checkpoint-1.json", False),
        ("tmp/shop/tool-outputs/session-1/session.json", False),
        ("tmp/shop/logs.json", False),
        ("extensions/kit/chats/session-1.json", False),
        ("worktrees/fix/tests/session-1.json", False),
        ("history/shop/session.json", False),
        ("antigravity-cli/session.jsonl", False),
        ("oauth_creds.json", False),
    ],
)
def test_sources_are_told_by_name_and_position(position, wanted):
    assert layout.is_source(position.split("/")) == wanted


def test_discovery_enters_hidden_folders_prunes_and_follows_only_a_gemini_link(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    found = [".gemini", ".cache/.gemini", ".hidden/deep/.gemini"]
    for name in [
        *found,
        "node_modules/x/.gemini",
        ".cache/x/.gemini",
        "env/x/.gemini",
        "chats/.gemini",
    ]:
        (root / name).mkdir(parents=True)
    (root / "env/pyvenv.cfg").touch()
    (outside / "x/.gemini").mkdir(parents=True)
    (root / "link").symlink_to(outside)
    (root / ".hidden/.gemini").symlink_to(outside)
    settings = Settings(roots=(str(root), "/no/such"), archive=str(root / "chats"))
    discovered = Discovery(settings).search([])
    assert set(discovered) == {str(root / name) for name in [*found, ".hidden/.gemini"]}


@pytest.mark.parametrize(
    ("project", "pattern", "wanted"),
    [
        ("/p/shop", "/p/shop", True),
        ("/p/shop/api", "/p/shop", True),
        ("/p/shopping", "/p/shop", False),
        ("/p/clients/acme/x", "/p/clients/*", True),
        ("/p/[a]", "/p/[a]", True),
    ],
)
def test_an_exclusion_covers_a_folder_and_all_below_it(project, pattern, wanted):
    exclusions = Exclusions(Settings(exclude_projects=(pattern,)))
    assert exclusions.covers(Place(project)) == wanted


def test_an_exclusion_matches_a_project_known_only_by_its_hash():
    exclusions = Exclusions(Settings(exclude_projects=("/p/shop",)))
    assert exclusions.names_hash(project_hash("/p/shop"))
