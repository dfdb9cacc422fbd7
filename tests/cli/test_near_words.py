"""Tests how `search --any` treats a misspelled word and the parts of an identifier."""

import base64
import random
import sqlite3
from contextlib import closing

import pytest

from chronicler.search import index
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


def in_index(world, statement):
    with closing(sqlite3.connect(index.location(world.archive))) as db, db:
        return db.execute(statement).fetchall()


def found(world, query):
    return sorted(hit.id for hit in world.chronicle.search(query, any=True))


@pytest.mark.parametrize(
    ("identifier", "parts"),
    [
        ("applyCoupon", ["apply", "coupon"]),
        ("XMLHttpRequest", ["http", "request", "xml"]),
        ("getUserByID", ["get", "user"]),
        ("toJSON", ["json"]),
        ("oauth2Token", ["oauth2", "token"]),
        ("crèmeMenu", ["creme", "menu"]),
    ],
)
def test_the_parts_of_an_identifier_are_stored(world, identifier, parts):
    write_chat(world, "a", f"Look at “{identifier}” in the README")
    world.sync()
    assert [part for (part,) in in_index(world, "SELECT part FROM parts")] == parts
    assert all(found(world, part) == ["a"] for part in parts)


def test_encoded_data_and_minified_code_add_few_parts(world):
    data = random.Random(0).randbytes(30_000)
    encoded = base64.encodebytes(data).decode()
    write_chat(world, "a", encoded, data.hex(" ", 16).upper(), "function(aB,cD){aB.xYz=cD.qR}")
    world.sync()
    ((size,),) = in_index(world, "SELECT total(length(part || word)) FROM parts")
    assert size < len(encoded) / 20


def test_a_stored_part_counts_only_if_a_text_has_its_identifier(world):
    write_chat(world, "a", "Print the coupon")
    world.sync()
    in_index(world, "INSERT INTO parts VALUES ('coupan', 'applycoupan')")
    (hit,) = world.chronicle.search("coupan", any=True)
    assert hit.corrections == {"coupan": ["coupon"]}


@pytest.mark.parametrize("removal", ["forget", "redaction"])
def test_no_part_of_a_removed_text_is_left(world, removal):
    write_chat(world, "gone", "Why does applySwordfish fail?")
    write_chat(world, "kept", "Why does applyCoupon fail?")
    world.sync()
    assert in_index(world, "SELECT word FROM parts WHERE part = 'swordfish'")
    if removal == "forget":
        world.forget("gone")
    else:
        world.configure(redact_patterns=["applySwordfish"])
        world.sync()
    assert world.holders("swordfish") == []
    assert found(world, "coupon") == ["kept"]
