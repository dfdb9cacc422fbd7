"""Tests what a search finds with the real model. The conversations are made up by a model."""

import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import meaning
from tests.support.meaning import BREAD, DOG, PUPPY, SOURDOUGH, found, write_chat
from tests.support.sessions import FILLER, call, gemini, header, log, user
from tests.support.world import World, on_a_terminal
from tests.test_mcp import Server

DATA = tomllib.loads(Path(__file__).with_name("conversations.toml").read_text())
ERRORS = {
    "gpg": "gpg: keydb_search_first failed: Invalid argument",
    "heap": "FATAL ERROR: Reached heap limit Allocation failed at line 17",
    "space": "OSError: ENOSPC while writing mergeLedger.cache",
}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    meaning.model_folder()
    world = World(tmp_path_factory.mktemp("filled"))
    for name, _, prompt, reply in DATA["rows"]:
        write_chat(world, name, prompt, reply, project="home" if name == "puppy" else "shop")
    for name, error in ERRORS.items():
        reply = gemini(f"g{name}", "That did not work. " * 5, toolCalls=[call(name, error)])
        world.write(log(header(name), user(name, "Run it"), reply), f"session-{name}.jsonl")
    write_chat(world, "long", "Tune a violin", FILLER, "Which telescope shows Jupiter?", "Any.")
    meaning.enable(world)
    return world


def test_half_remembered_questions_find_more_than_words_do(filled):
    def recall(first, **options):
        rows = DATA["rows"]
        return sum(name in found(filled, asked, **options)[:first] for name, asked, *_ in rows)

    assert recall(5, meaning=False) < 10
    assert recall(1) >= 22 and recall(5) >= 33


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("keydb_search_first failed", "gpg"),
        ("FATAL ERROR: Reached heap limit Allocation failed at line 99", "heap"),
        ("ENOSPC", "space"),
        ("mergeLedger", "space"),
        ("pam_u2f", "yubikey"),
        ("ModuleNotFoundError: No module named yaml", "venv"),
    ],
)
def test_pasted_errors_and_identifiers_come_first_as_with_words(filled, query, wanted):
    assert found(filled, query)[0] == found(filled, query, meaning=False)[0] == wanted


def test_a_hit_without_the_words_is_marked_and_shows_its_turn(filled):
    query = "stargazing planets optics"
    (hit,) = filled.json("search", "--any", query)
    assert (hit["id"], hit["similar"], hit["exact"], hit["turn"]) == ("long", True, False, 3)
    assert hit["snippet"] == "Which telescope shows Jupiter?"
    shown = filled.run("search", "--any", query)
    assert "User (similar), turn 3: Which telescope" in shown.stdout
    assert "none of the words" in shown.stderr
    assert not filled.chronicle.search("telescope", any=True)[0].similar
    turns = filled.chronicle.search("violin stargazing planets", any=True, within="long")
    assert [(hit.turn, hit.similar) for hit in turns][:2] == [(1, False), (3, True)]


def test_a_query_without_an_answer_finds_nothing_or_says_so(filled):
    for query in DATA["unanswerable"]:
        assert all(hit.doubtful for hit in filled.chronicle.search(query, any=True)), query
    assert found(filled, '"homemade bread"') == found(filled, "bakin*") == []
    assert "may be unrelated" in filled.run("search", "--any", "chess opening gambits").stderr
    assert filled.run("search", "--any", "sourdough troubles in the kitchen").stderr == ""
    assert filled.json("search", "--any", "octopus camouflage", status=1) == []


def test_a_program_sees_the_doubt_too(filled):
    def doubts(*query):
        return {hit["doubtful"] for hit in filled.json("search", *query)}

    assert doubts("--any", "chess opening gambits") == {True}
    assert doubts("--any", BREAD) == doubts("sourdough") == {False}


def test_a_word_that_the_model_knows_is_not_taken_for_a_typo(world):
    write_chat(world, "bread", *SOURDOUGH)
    write_chat(world, "log", "Can you read the log?", FILLER)
    meaning.enable(world)
    for query in ("bread", "homemade bread"):
        assert found(world, query) == ["bread"]
        assert found(world, query, meaning=False) == ["log"]
    for path in meaning.vector_files(world):
        path.unlink()
    assert found(world, "bread") == ["log"]


def test_typos_and_other_forms_are_still_replaced(filled):
    hit = filled.chronicle.search("sourdogh rising", any=True)[0]
    assert hit.session == "sourdough"
    assert hit.corrections == {"sourdogh": ["sourdough"], "rising": ["rises"]}


def test_a_word_in_letters_that_the_model_lacks_is_still_corrected(world):
    write_chat(world, "hello", "გამარჯობა", FILLER)
    meaning.enable(world)
    assert world.chronicle.search("გამარჯბა", any=True)[0].corrections == {
        "გამარჯბა": ["გამარჯობა"]
    }


def test_the_model_is_not_loaded_if_enough_hits_have_all_the_words(filled):
    def loads_the_model(*args):
        env = filled.env | {"PYTHONPROFILEIMPORTTIME": "1"}
        return "onnxruntime" in filled.run("search", "--any", *args, fresh=True, env=env).stderr

    assert not loads_the_model("--limit", "1", "sourdough", "loaf")
    assert loads_the_model("--limit", "2", "sourdough", "loaf")


def test_a_plain_search_does_not_change(filled):
    assert found(filled, BREAD)[0] == "sourdough"
    assert filled.json("search", BREAD, status=1) == []
    assert "sourdough" not in on_a_terminal(filled, "search", BREAD)


def test_filters_apply_before_the_ranking(filled):
    query = "bread baking, or a pet"
    assert found(filled, query, limit=1) == ["sourdough"]
    assert found(filled, DOG, project="home", limit=1) == ["puppy"]
    assert found(filled, query, project="home", limit=1) != ["sourdough"]
    assert "puppy" not in found(filled, DOG, project="shop")


def test_threads_can_search_at_once(filled):
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda query: found(filled, query)[0], [BREAD, DOG] * 2)
    assert list(results) == ["sourdough", "puppy"] * 2


def test_the_mcp_server_keeps_to_its_scope_and_hides_the_question_in_hand(world):
    write_chat(world, "bread", *SOURDOUGH)
    write_chat(world, "puppy", *PUPPY, project="home")
    meaning.model_folder()
    asking = header("now", time="2026-03-02T09:00:00.000Z"), *meaning.messages("n", ["Hi", "Yes"])
    question = user("q", "How did I bake that baguette?", timestamp="2026-03-02T09:00:00.000Z")
    world.write(log(*asking, question), "session-now.jsonl").touch()
    meaning.enable(world)
    assert set(found(world, BREAD)) == {"bread", "now"}
    with Server(world, world.home, "--project", "/projects/shop") as server:
        answer = server("search", query="homemade bread")
        assert "id=bread, turn=1, similar, " in answer and "id=now" not in answer
        assert "marked similar has none of the words" in answer
        assert "Nothing matches" in server("search", query=DOG)
        for path in meaning.vector_files(world):
            path.write_bytes(b"")
        assert "vectors are damaged" in server("search", query="sourdough")
        assert "damaged" not in server("search", query="sourdough")


def test_a_stray_word_does_not_hide_the_turn_that_has_the_meaning(filled):
    hit = filled.chronicle.search("tune stargazing planets optics astronomy", any=True)[0]
    assert (hit.id, hit.turn, hit.similar) == ("long", 3, True)
    hit = filled.chronicle.search("Jupiter stargazing planets optics astronomy", any=True)[0]
    assert (hit.id, hit.turn, hit.similar) == ("long", 3, False)


@pytest.mark.parametrize(
    ("query", "is_doubtful"),
    [
        ("question: weak chess opening gambits", True),
        ("OctopusError: camouflage_gambit is weak", True),
        ("octopus_driver", True),
        ("ENOSPC", False),
        ("mergeLedger", False),
        ("ENOSPC mergeLedger", False),
    ],
)
def test_an_identifier_or_error_is_doubted_unless_it_is_found_whole(filled, query, is_doubtful):
    assert filled.chronicle.search(query, any=True)[0].doubtful == is_doubtful
