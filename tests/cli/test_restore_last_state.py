"""`restore` returns the state that a source last had, even after the clock was set back."""

import pytest

from tests.support.sessions import NAME, checkpoint, document, session, talk

FORMS = {
    "json": (f"{NAME}.json", lambda words: document(*talk(*words))),
    "log": (f"{NAME}.jsonl", lambda words: session(*words)),
    "checkpoint": ("checkpoint-wip.json", lambda words: checkpoint(*words)),
}
SET_BACK = 7200


def archive(world, form, states, project="shop", first_back=0):
    """Archive each state of a source in turn. The clock is set back after the first."""
    name, content = FORMS[form]
    for number, state in enumerate(states):
        source = world.write(content(state), name, project, back=SET_BACK if number else first_back)
        world.sync()
    return source


def restored(world, form):
    """Restore the conversation, and return its prompts and the command's notes."""
    name = FORMS[form][0]
    for source in world.gemini.rglob(name):
        source.unlink()
    notes = world.run("restore", "0c85", "--project", world.home).stderr
    (target,) = world.gemini.rglob(name)
    return "".join(word for word in "abcde" if f"Asking {word}" in target.read_text()), notes


@pytest.mark.parametrize("form", ["json", "log"])
@pytest.mark.parametrize(
    ("states", "expected"),
    [
        (["ab", "ac", "acd"], "acd"),
        (["ab", "ac", "ad", "ac"], "ac"),
        (["ab", "acd", "ae", "ac"], "acd"),
        (["ab", "ac", "ab"], "ab"),
        (["abd", "ac", "ab"], "abd"),
        (["ab", "ac", "abd"], "abd"),
    ],
    ids=["goes on", "returns", "in a version", "to the copy", "in the copy", "beyond the copy"],
)
def test_the_last_state_or_a_file_that_contains_it_comes_back(world, form, states, expected):
    archive(world, form, states)
    assert restored(world, form)[0] == expected


def test_an_old_file_from_another_source_is_not_the_last_state(world):
    archive(world, "json", ["ab"])
    archive(world, "json", ["ac"], "backup", first_back=SET_BACK)
    assert len(world.versions()) == 1 and restored(world, "json")[0] == "ab"


def test_a_second_source_that_had_the_same_state_and_went_on_has_the_last(world):
    archive(world, "json", ["ab"])
    archive(world, "json", ["ab", "ac", "ad"], "moved", first_back=SET_BACK)
    assert restored(world, "json")[0] == "ad"


def test_after_a_lost_ledger_the_source_tells_the_last_state_again(world):
    archive(world, "json", ["ab", "ac"])
    world.ledger.unlink()
    world.sync()
    assert restored(world, "json")[0] == "ac"


def test_without_the_ledger_and_the_source_the_other_state_is_named(world):
    archive(world, "json", ["ab", "ac"]).unlink()
    world.ledger.unlink()
    world.sync()
    (version,) = (world.archive / "versions").glob("*.json")
    assert f"may be later: {version}" in restored(world, "json")[1]


def test_a_checkpoint_comes_back_as_it_was_last_saved(world):
    source = archive(world, "checkpoint", ["ab", "ac"])
    source.unlink()
    world.run("restore", "wip")
    assert source.read_bytes() == checkpoint("a", "c")
