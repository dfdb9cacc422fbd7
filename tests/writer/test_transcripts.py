import json
import re
import shutil

import pytest

from chronicler.clients.gemini.projects import project_hash
from tests.support.sessions import (
    FILLER,
    NAME,
    checkpoint,
    document,
    gemini,
    log,
    session,
    talk,
    user,
)

MARKDOWN = f"{NAME}.md"


def test_a_missing_or_damaged_transcript_is_rebuilt_without_its_source(world):
    world.write(session("a"))
    world.sync()
    world.path().unlink()
    before, path = world.transcripts(), world.archive / "md" / MARKDOWN
    for harm in (
        path.unlink,
        lambda: path.write_text("scribbles"),
        lambda: shutil.rmtree(path.parent),
    ):
        harm()
        world.sync()
        assert world.transcripts() == before
    assert world.asides() == {MARKDOWN: "scribbles"}


def test_a_long_transcript_is_whole_and_known_by_its_checksum(world):
    words = [f"word{number} {'and so on ' * 300}end" for number in range(500)]
    world.write(session(*words))
    world.sync()
    path = world.archive / "md" / MARKDOWN
    assert path.stat().st_size > 2_500_000
    assert re.findall(r"Asking (word.*?end)", path.read_text()) == words
    path.write_bytes(path.read_bytes())  # as when an archive is moved: only the checksum is left
    world.append(log(*talk("more")))
    world.sync()
    assert "Asking more" in path.read_text() and not world.asides()


def test_a_transcript_is_never_rewritten_with_the_same_bytes(world):
    world.write(session("a"))
    world.sync()
    before = (world.archive / "md" / MARKDOWN).stat()
    world.append(log({"$set": {"memoryScratchpad": {}}}))
    world.configure(thoughts=True)
    (world.archive / ".chronicler/index.db").unlink()
    world.sync()
    assert (world.archive / "md" / MARKDOWN).stat().st_ctime_ns == before.st_ctime_ns


def test_a_filter_removes_a_transcript_and_leaves_other_peoples_files(world):
    world.write(session("a"))
    world.sync()
    (world.archive / "md/notes.md").write_text("mine")
    world.configure(min_characters=10_000)
    world.sync()
    assert world.transcripts() == {"notes.md": "mine"}
    world.configure()
    world.sync()
    assert MARKDOWN in world.transcripts()


def test_an_archive_of_the_older_scripts_is_adopted(world):
    (world.archive / "md").mkdir(parents=True)
    (world.archive / f"{NAME}.json").write_bytes(document(*talk("a")))
    (world.archive / "checkpoint-meta.json").write_bytes(checkpoint("CHIEF ARCHIVIST"))
    (world.archive / "package.json").write_text("{}")
    for name in (MARKDOWN, "checkpoint-meta.md"):
        (world.archive / "md" / name).write_text("# Session: old")
    world.write(document(*talk("a", "b")), f"{NAME}.json")
    world.sync()
    assert world.transcripts().keys() == {MARKDOWN, "checkpoint-meta.md"}
    assert "Asking b" in world.transcripts()[MARKDOWN]
    assert (world.archive / "versions/md" / MARKDOWN).read_text() == "# Session: old"
    assert len(world.copies()) == 3


@pytest.mark.parametrize("harm", ["deleted", "garbage", "half overwritten"])
def test_a_lost_index_is_rebuilt_with_names_and_projects(world, harm):
    for project in ("garden", "kitchen"):
        world.write(checkpoint(project), "checkpoint-wip.json", project)
    world.sync()
    shutil.rmtree(world.gemini)
    before, path = world.json("list"), world.archive / ".chronicler/index.db"
    data = path.read_bytes()
    path.unlink()
    if harm != "deleted":
        path.write_bytes(data[: 0 if harm == "garbage" else 20_000].ljust(len(data), b"x"))
    assert world.json("search", "kitchen")[0]["name"] == "kitchen_checkpoint-wip"
    assert world.json("list") == before
    assert {each["project"] for each in before} == {"/projects/garden", "/projects/kitchen"}


def test_even_without_the_ledger_no_text_is_lost(world):
    for data in (document(*talk("a", "b")), document(*talk("a", "c"))):
        world.write(data, f"{NAME}.json")
        world.sync()
    before = world.transcripts()
    shutil.rmtree(world.archive / ".chronicler")
    world.sync()
    assert world.transcripts() == before


def test_a_torn_line_in_the_ledger_costs_nothing(world):
    world.write(session("a"))
    world.sync()
    with (world.archive / ".chronicler/ledger.jsonl").open("ab") as ledger:
        ledger.write(b'{"type":"raw","pa')
    world.append(log(*talk("b")))
    world.sync()
    world.assert_rebuilds_the_same()
    assert "Asking b" in world.text()


def test_a_project_known_only_by_its_hash_is_named_once_its_path_turns_up(world):
    world.write(session("a", project="/projects/old"), project=project_hash("/projects/old"))
    world.sync()
    assert "project:" not in world.text()
    (world.gemini / "projects.json").write_text(json.dumps({"projects": {"/projects/old": "old"}}))
    world.sync()
    assert 'project: "/projects/old"' in world.text()


def test_an_excluded_project_is_archived_only_once_the_setting_goes(world):
    world.configure(exclude_projects=["/projects/shop"])
    world.write(session("a"))
    world.write(session("b"), "session-2.jsonl", project=project_hash("/projects/shop"))
    assert world.sync()["skipped"] == 2
    assert not world.copies()
    world.configure()
    assert world.sync()["archived"] == 2


def test_a_subagent_has_a_transcript_that_names_its_parent(world):
    world.write(log(user("1", "Look."), gemini("2", FILLER)), "0c85ff30-parent/k3v9qa.jsonl")
    world.sync()
    assert 'parent: "0c85ff30-parent"' in world.transcripts()["k3v9qa.md"]


def test_a_damaged_copy_never_costs_the_transcript(world):
    world.write(session("a", "b"))
    world.sync()
    world.path().unlink()
    (world.archive / f"{NAME}.jsonl").write_bytes(session("a"))
    world.configure(thoughts=True)
    assert world.sync()["failed"] == 1
    assert "Asking b" in world.text()
