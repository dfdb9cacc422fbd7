"""Tests how `search --any` treats a misspelled word and the parts of an identifier."""

import pytest

from chronicler.search import vocabulary
from tests.cli.test_search import ids, write_chat
from tests.support.sessions import call
from tests.support.world import World, on_a_terminal


@pytest.fixture(scope="module")
def sample_world(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("filled"))
    write_chat(world, "cluster", "Deploy kubernetes behind nginx on port 18080")
    write_chat(world, "russian", "Открой корзину")
    write_chat(world, "camel", "Why does applyCoupon fail?")
    write_chat(world, "snake", "Why does redeem_token fail?")
    write_chat(world, "tool", "Run it", [call("c", "at parseHTTPHeaders (net.js)")])
    write_chat(world, "inside", "Descartes lost his yubikey")
    write_chat(world, "word", "The key is a coupon")
    write_chat(world, "garden", "Prune the wisteria with nginz", project="garden")
    world.sync()
    return world


@pytest.fixture(params=["small", "large"])
def any_index_size(request, monkeypatch):
    """Run a test twice: as it is, and with the index treated as too large to be scanned."""
    if request.param == "large":
        monkeypatch.setattr(vocabulary, "_MAX_SCANNED_BYTES", 0)


@pytest.mark.usefixtures("any_index_size")
@pytest.mark.parametrize(
    ("typed", "used", "wanted"),
    [
        ("kubernets", "kubernetes", "cluster"),
        ("kuberentes", "kubernetes", "cluster"),
        ("cubernetis", "kubernetes", "cluster"),
        ("ubernetes", "kubernetes", "cluster"),
        ("ngnix", "nginx", "cluster"),
        ("gninx", "nginx", "cluster"),
        ("карзину", "корзину", "russian"),
        ("parsehttphedaers", "parsehttpheaders", "tool"),
    ],
)
def test_a_missing_word_is_replaced_by_the_closest_one(sample_world, typed, used, wanted):
    (hit,) = sample_world.chronicle.search(typed, any=True)
    assert (hit.id, hit.exact, hit.corrections) == (wanted, False, {typed: [used]})
    assert hit.pieces[1].lower() == used


def test_the_words_that_were_used_are_named_on_standard_error_and_in_json(sample_world):
    done = sample_world.run("search", "--any", "ngnix")
    assert done.stderr == 'The word "ngnix" was not found, so the search used "nginx".\n'
    assert done.stdout == sample_world.run("search", "--any", "nginx").stdout
    assert sample_world.json("search", "--any", "ngnix")[0]["corrections"] == {"ngnix": ["nginx"]}
    assert 'used "nginx"' in on_a_terminal(sample_world, "search", "ngnix", NO_COLOR="1")


@pytest.mark.parametrize("query", ['"ngnix"', '"behind ngnix"', "ngnix*", "18081", "kez", "scar"])
def test_phrases_prefixes_numbers_and_short_words_are_not_corrected(sample_world, query):
    assert sample_world.chronicle.search(query, any=True) == []


def test_a_word_that_is_there_is_not_corrected(sample_world):
    (hit,) = sample_world.chronicle.search("nginx", any=True)
    assert (hit.id, hit.corrections) == ("cluster", {})


def test_a_plain_search_matches_only_what_was_typed(sample_world):
    for query in ("ngnix", "redeemToken", "apply coupon"):
        assert sample_world.json("search", query, status=1) == []
    assert ids(sample_world, "search", "coupon") == ["word"]


def test_a_word_also_finds_the_identifiers_that_contain_it_after_its_exact_matches(sample_world):
    assert ids(sample_world, "search", "--any", "coupon") == ["word", "camel"]
    for part in ("http", "header"):
        assert ids(sample_world, "search", "--any", part) == ["tool"]


@pytest.mark.usefixtures("any_index_size")
@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("apply", ["camel"]),
        ("apply coupon", ["camel", "word"]),
        ("apply_coupon", ["camel", "word"]),
        ("applyCoupon", ["camel", "word"]),
        ("redeemToken", ["snake"]),
        ("parse header", ["tool"]),
        ("YubiKey", ["inside", "word"]),
        ('"coupon"', ["word"]),
    ],
)
def test_the_parts_of_an_identifier_are_words(sample_world, query, wanted):
    hits = sample_world.chronicle.search(query, any=True)
    assert [hit.id for hit in hits] == wanted and not hits[0].corrections


def test_a_correction_comes_only_from_the_selected_conversations(sample_world):
    search = sample_world.chronicle.search
    (hit,) = search("wistaria nginy", any=True, project="/projects/shop")
    assert hit.corrections == {"nginy": ["nginx"]}


def test_a_correction_does_not_reveal_a_newly_redacted_word(world):
    write_chat(world, "a", "The anchor has the password swordfish")
    world.sync()
    world.configure(redact_patterns=["swordfish"])
    done = world.run("search", "--any", "--json", "ancor swordfash swordfishes")
    assert "swordfish" not in done.stdout + done.stderr and '"ancor"' in done.stderr
