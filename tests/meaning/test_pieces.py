"""Tests the parts of search by meaning that need no model."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chronicler.meaning import fusion, pieces
from chronicler.search.ranking import Ranked
from tests.support.meaning import SOURDOUGH, write_chat

words = st.builds(str.__mul__, st.sampled_from("aé购"), st.integers(1, 900))
texts = st.lists(words | st.sampled_from([" ", "\n\n", "\t"]), max_size=12).map("".join)


@given(texts, texts)
def test_pieces_are_short_lose_nothing_and_stay_when_the_text_grows(text, more):
    before = pieces.split(text)
    assert all(0 < len(piece) <= 600 for piece in before)
    assert "".join(before).replace(" ", "") == "".join(text.split())
    assert pieces.split(f"{text} {more}")[: len(before[:-1])] == before[:-1]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("that thing with the keys", 2),
        ("KeyError in the loader", 1),
        ("gpg: no such key", 1),
        ("where is load_keys used", 1),
        ("keyring", 1),
    ],
)
def test_meaning_does_not_displace_the_best_hit_for_something_pasted(query, first):
    by_words = [Ranked(1, False, 2.0, 0.5), Ranked(2, False, 1.9, 0.5)]
    without_tool_results = SimpleNamespace(has_quoted_result=lambda _: False)
    sure_hits = fusion.count_sure_hits(query, without_tool_results, by_words)
    order = fusion.fuse(by_words, sure_hits, {1: 0.0, 2: 0.6, 3: 0.5, 4: 0.1})
    assert order[0] == first and set(order) == {1, 2, 3}


def test_a_conversation_that_is_not_embedded_yet_keeps_its_place():
    by_words = [Ranked(number, False, 1 / number, 0.1) for number in (1, 2, 3)]
    assert fusion.fuse(by_words, 0, {1: 0.1, 3: 0.3, 4: 0.9, 5: 0.0}) == [4, 2, 3, 1]


def test_until_it_is_enabled_nothing_heavy_is_imported_and_nothing_is_stored(world):
    write_chat(world, "bread", *SOURDOUGH)
    script = """if True:
        import sys, chronicler, chronicler.daemon.main
        archive = chronicler.Chronicle()
        archive.sync(lambda *_: None)
        archive.embed_new_text(print)
        (hit,) = archive.search("sourdough dog", any=True)
        print(hit.similar, archive.meaning_problem, archive.status()["meaning"])
        print({"numpy", "onnxruntime", "tokenizers", "huggingface_hub"} & sys.modules.keys())
    """
    printed = subprocess.check_output([sys.executable, "-c", script], env=world.env, text=True)
    assert printed == "False None None\nset()\n"
    assert world.run("meaning", "disable").stdout == "Search by meaning is not enabled.\n"
    assert "vectors" not in world.run("status", status=1).stdout
    assert not [*world.archive.glob(".chronicler/[vm]e*"), *world.archive.glob(".chronicler/emb*")]
