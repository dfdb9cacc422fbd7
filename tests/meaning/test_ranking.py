"""Tests how words and meaning are weighed, mostly with model-written questions.

With `-s`, these tests print the figures that docs/performance.md gives.
"""

import tomllib
from pathlib import Path

import pytest

from chronicler.meaning import fusion, vectors
from chronicler.search.ranking import Ranked
from tests.support import meaning
from tests.support.meaning import SOURDOUGH, found, write_chat
from tests.support.sessions import FILLER, call, gemini, header, log, user
from tests.support.world import World

DATA = tomllib.loads(Path(__file__).with_name("questions.toml").read_text())
QUESTIONS = [(asked, each["id"]) for each in DATA["conversations"] for asked in each["questions"]]
ERRORS = {
    "crash": "Segmentation fault (core dumped)",
    "merge": "refusing to merge unrelated histories",
    "stack": "Maximum call stack size exceeded",
}


def message(name, role, text):
    if role == "tool":
        return gemini(name, toolCalls=[call(name, text)])
    return user(name, text) if role == "user" else gemini(name, text)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    meaning.model_folder()
    world = World(tmp_path_factory.mktemp("filled"))
    for each in DATA["conversations"]:
        name, project = each["id"], each["project"]
        messages = [message(f"{name}{n}", *turn) for n, turn in enumerate(each["turns"])]
        records = header(name, f"/projects/{project}"), *messages
        world.write(log(*records), f"session-{name}.jsonl", project)
    for name, error in ERRORS.items():
        reply = gemini(f"g{name}", FILLER, toolCalls=[call(name, f"step 3 of 20\n{error}")])
        world.write(log(header(name), user(name, "Run it"), reply), f"session-{name}.jsonl")
    meaning.enable(world)
    return world


def test_meaning_finds_more_of_the_half_remembered_questions(filled):
    def recall(**options):
        results = [(name, found(filled, asked, limit=5, **options)) for asked, name in QUESTIONS]
        first = sum(name in hits[:1] for name, hits in results)
        return first, sum(name in hits for name, hits in results)

    by_words = recall(meaning=False)
    first, in_five = recall()
    print(f"Of {len(QUESTIONS)}, first and in five: {by_words} by words, then {(first, in_five)}")
    assert first >= 118 and in_five >= 146


def test_most_questions_without_an_answer_are_doubted_and_most_others_are_not(filled):
    def count_doubted(queries):
        results = (filled.chronicle.search(query, any=True, limit=1) for query in queries)
        return sum(not hits or hits[0].doubtful for hits in results)

    without_answer = count_doubted(DATA["unanswerable"])
    with_answer = count_doubted(asked for asked, _ in QUESTIONS)
    print(f"Doubted: {without_answer} without an answer, and {with_answer} with one")
    assert without_answer >= 13 and with_answer <= 48


def test_the_order_does_not_depend_on_how_many_vectors_are_compared_at_once(filled, monkeypatch):
    def rankings():
        return [found(filled, asked, limit=None) for asked, _ in QUESTIONS[:5]]

    in_one_batch = rankings()
    monkeypatch.setattr("chronicler.meaning.similarity._BATCH_BYTES", 10_000)
    assert rankings() == in_one_batch


@pytest.mark.parametrize("unrelated", [10, 10_000])
@pytest.mark.parametrize(("coverage", "first"), [(0.15, "similar"), (0.7, "worded")])
def test_words_count_by_their_share_of_the_query_whatever_the_archive_size(
    unrelated, coverage, first
):
    numbers = {"worded": -1, "similar": -2}
    by_words = [Ranked(numbers["worded"], has_all_words=False, score=2, coverage=coverage)]
    by_meaning = {number: number % 10 / 50 for number in range(unrelated)}
    by_meaning |= {numbers["worded"]: 0.2, numbers["similar"]: 0.5}
    assert fusion.fuse(by_words, 0, by_meaning)[0] == numbers[first]


def test_a_conversation_without_vectors_ranks_as_by_words_alone(filled, tmp_path):
    checked = 0
    for asked, name in QUESTIONS[::4]:
        by_words = found(filled, asked, limit=5, meaning=False)
        if name not in by_words:
            continue
        (path,) = filled.archive.glob(f".chronicler/vectors/{vectors.stem(f'session-{name}')}.*")
        hidden = path.rename(tmp_path / path.name)
        with_meaning = filled.chronicle.search(asked, any=True, limit=None)
        hidden.rename(path)
        # The model keeps a common word from being corrected, which changes the words' own ranks.
        if with_meaning[0].corrections == corrections(filled, asked):
            assert with_meaning[by_words.index(name)].session == name, asked
            checked += 1
    assert checked >= 10


def corrections(world, query):
    return world.chronicle.search(query, any=True, meaning=False)[0].corrections


@pytest.mark.parametrize("wording", ["why {}", "{} on staging"])
def test_an_error_in_plain_words_stays_first_when_words_are_added(filled, wording):
    def first(query, **options):
        return found(filled, query, limit=1, **options)

    queries = [(name, wording.format(error)) for name, error in ERRORS.items()]
    first_by_words = [each for each in queries if first(each[1], meaning=False) == [each[0]]]
    assert first_by_words
    for name, query in first_by_words:
        assert first(query) == [name], query


def test_an_everyday_phrase_in_a_tool_result_is_not_taken_for_a_pasted_error(world):
    write_chat(world, "bread", *SOURDOUGH)
    readme = call("c", "This does not work on Windows.")
    reply = gemini("g", FILLER, toolCalls=[readme])
    world.write(log(header("backup"), user("u", "Set up restic"), reply), "session-backup.jsonl")
    meaning.enable(world)
    query = "baking homemade bread with a wild yeast culture does not work"
    assert found(world, query, meaning=False)[0] == "backup"
    assert found(world, query)[0] == "bread"
