"""Tests that the vectors stay current and private, and that search survives their loss."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from chronicler.meaning import model
from chronicler.search import index
from tests.support import meaning
from tests.support.meaning import (
    BREAD,
    DOG,
    PUPPY,
    SOURDOUGH,
    append_chat,
    found,
    holds,
    vector_files,
    vector_of,
    write_chat,
)
from tests.support.sessions import FILLER, call, gemini, header, log, user
from tests.support.world import on_a_terminal

TOKEN = "ghp_" + "a" * 36


@pytest.fixture
def embedded(monkeypatch):
    """The list of the texts that this process has embedded."""
    meaning.model_folder()
    from chronicler.meaning.runtime import Model

    texts = []
    original = Model.stored_vector

    def record(self, piece):
        texts.append(piece)
        return original(self, piece)

    monkeypatch.setattr(Model, "stored_vector", record)
    return texts


@pytest.fixture
def chats(world):
    meaning.model_folder()
    write_chat(world, "bread", *SOURDOUGH)
    write_chat(world, "puppy", *PUPPY)
    return world


@pytest.fixture
def own_model(tmp_path):
    return shutil.copytree(meaning.model_folder(), tmp_path / "my model")


def test_enable_sync_status_and_disable(chats):
    chats.sync()
    shown = on_a_terminal(chats, "meaning", "enable", "--model", str(meaning.model_folder()))
    assert "Embedding █" in shown and "with 2 conversations embedded" in shown
    append_chat(chats, "bread", "Which telescope shows Jupiter?", "Any.")
    chats.sync()
    assert "has embedded 1 of 2" in " ".join(chats.run("status", status=1).stdout.split())
    chats.run("sync")
    assert found(chats, "stargazing planets optics") == ["bread"]
    report = chats.chronicle.status()
    assert (report["meaning"]["embedded"], report["meaning"]["problem"]) == (2, None)
    assert report["disk"]["vectors"] > 0 and not chats.faults()
    assert {path.stat().st_mode & 0o777 for path in vector_files(chats)} == {0o600}
    vector = vector_of(chats, SOURDOUGH[0])
    assert "deleted" in chats.run("meaning", "disable").stdout
    assert not holds(chats, vector) and chats.chronicle.status()["meaning"] is None
    assert chats.run("search", "--any", "sourdough").stderr == ""
    assert found(chats, BREAD) == []


def test_only_new_redacted_prompts_and_replies_are_embedded(world, embedded):
    thoughts = [{"subject": "Musing", "description": "pondering", "timestamp": ""}]
    reply = gemini("g", FILLER, thoughts=thoughts, toolCalls=[call("c", "tool output")])
    world.write(log(header("a"), user("u", f"Use {TOKEN}"), reply), "session-a.jsonl")
    world.write(log(header("short"), user("t", "tiny")), "session-short.jsonl")
    meaning.enable(world)
    assert len(embedded) == 2 and embedded[0].startswith("Use [redacted")
    assert not any(word in embedded[1] for word in ("pondering", "tool output"))
    embedded.clear()
    append_chat(world, "a", "One more thing", FILLER * 2)
    meaning.enable(world)
    world.lose_index()
    meaning.enable(world)
    assert embedded == ["One more thing", FILLER * 2]


def test_an_interrupted_run_is_continued(chats, embedded, monkeypatch):
    monkeypatch.setattr("chronicler.daemon.embed._PIECES_PER_SAVE", 1)

    def interrupt(*_):
        if len(embedded) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        meaning.enable(chats, interrupt)
    assert chats.chronicle.meaning()["embedded"] == 1
    meaning.enable(chats)
    assert chats.chronicle.meaning()["embedded"] == 2 and embedded[4:] == [embedded[3]]


def test_forget_leaves_no_vector_even_while_embedding_runs(chats):
    meaning.enable(chats)
    vector = vector_of(chats, PUPPY[0])
    append_chat(chats, "puppy", "And the sofa?", "Walk him first.")
    forgotten = []

    def forget_once(*_):
        if not forgotten:  # This would wait for ever if the embedding held the archive's lock.
            forgotten.append(chats.run("forget", "puppy", "--yes"))
            assert not holds(chats, vector)

    meaning.enable(chats, forget_once)
    assert forgotten and not holds(chats, vector) and len(vector_files(chats)) == 1
    assert (found(chats, DOG), found(chats, BREAD)) == ([], ["bread"])


@pytest.mark.parametrize("case", ["afterwards", "without the index", "while embedding"])
def test_a_new_pattern_removes_only_the_vectors_that_it_concerns(chats, embedded, case):
    meaning.enable(chats)
    secret = vector_of(chats, SOURDOUGH[0])
    other = vector_of(chats, PUPPY[0])

    def redact(*_):
        chats.configure(redact_patterns=["sourdough loaf barely rises|Feed the starter.*"])

    if case == "while embedding":
        shutil.rmtree(chats.archive / ".chronicler/vectors")
        meaning.enable(chats, redact)
    else:
        redact()
        assert found(chats, BREAD) == []
        if case == "without the index":
            chats.lose_index()
        chats.sync()
    assert not holds(chats, secret) and holds(chats, other)
    assert (found(chats, BREAD), found(chats, DOG)) == ([], ["puppy"])


def test_a_value_that_turns_out_to_be_a_secret_loses_its_vector(chats):
    prompt = "Try Zk3vQ9xLm2Pw7Rt now"
    write_chat(chats, "login", prompt, FILLER)
    meaning.enable(chats)
    vector = vector_of(chats, prompt)
    append_chat(chats, "login", "export DB_PASSWORD=Zk3vQ9xLm2Pw7Rt", "Done.")
    chats.sync()
    assert "Zk3vQ9" not in chats.text() and not holds(chats, vector)


def test_a_stale_vector_shows_no_text(chats):
    meaning.enable(chats)
    backup = shutil.copytree(chats.archive / ".chronicler/vectors", chats.root / "backup")
    chats.configure(redact_patterns=["sourdough loaf barely rises|Feed the starter.*"])
    chats.sync()
    shutil.rmtree(chats.archive / ".chronicler/vectors")
    backup.rename(chats.archive / ".chronicler/vectors")
    assert vector_of(chats, SOURDOUGH[0]) and found(chats, BREAD) == []


def test_old_files_that_a_backup_has_brought_back_are_replaced(chats):
    meaning.enable(chats)
    folder = chats.archive / ".chronicler/vectors"
    backup = shutil.copytree(folder, chats.root / "backup")
    append_chat(chats, "bread", "Which telescope shows Jupiter?", "Any.")
    meaning.enable(chats)
    shutil.copytree(backup, folder, dirs_exist_ok=True)  # rsync without --delete keeps both.
    assert chats.chronicle.meaning()["embedded"] == 1
    chats.run("sync")
    assert len(vector_files(chats)) == 2 and found(chats, "stargazing planets optics") == ["bread"]


def test_another_model_rebuilds_the_vectors_with_its_own_pooling(chats, own_model):
    meaning.enable(chats)
    by_mean = vector_of(chats, PUPPY[0])
    (own_model / "1_Pooling").mkdir()
    (own_model / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    meaning.enable(chats, folder=own_model)
    assert vector_of(chats, PUPPY[0]) and not holds(chats, by_mean)
    # With this pooling all cosines are high, which must not make everything similar.
    assert json.loads((chats.archive / ".chronicler/meaning.json").read_text())["baseline"] > 0.4
    assert (found(chats, DOG), found(chats, "octopus camouflage")) == (["puppy"], [])


def test_embedding_stops_when_it_is_disabled_meanwhile(chats):
    meaning.enable(chats, lambda *_: chats.chronicle.disable_meaning())
    assert vector_files(chats) == [] and chats.chronicle.meaning() is None


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-9] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda private, _: shutil.rmtree(private / "vectors"), "vectors are missing"),
        (lambda private, _: [*map(flip_a_bit, private.glob("vectors/*"))], "vectors are damaged"),
        (lambda private, _: (private / "meaning.json").write_text("{"), "meaning.json is damaged"),
        (lambda _, folder: shutil.rmtree(folder), "cannot be read"),
        (lambda _, folder: flip_a_bit(next(folder.glob("onnx/*quantized*"))), "have changed"),
    ],
    ids=["no vectors", "bad vectors", "bad record", "no model", "bad model"],
)
def test_after_damage_search_uses_words_and_says_why_once(chats, own_model, capfd, damage, said):
    meaning.enable(chats, folder=own_model)
    damage(chats.archive / ".chronicler", own_model)
    model.load.cache_clear()
    result = chats.run("search", "--any", "sourdough dog")
    assert "sourdough" in result.stdout and "puppy" not in result.stdout
    assert result.stderr.count(said) == 1 and "chronicler meaning enable" in result.stderr
    capfd.readouterr()
    assert found(chats, "sourdough dog") == ["bread"] and capfd.readouterr() == ("", "")
    report = chats.chronicle.meaning()
    assert report["problem"] or report["embedded"] == 0
    assert not chats.faults()
    meaning.enable(chats)
    assert found(chats, DOG) == ["puppy"]


def test_sync_archives_and_warns_when_the_model_is_gone(chats, own_model):
    meaning.enable(chats, folder=own_model)
    shutil.rmtree(own_model)
    append_chat(chats, "bread", "And rye?", "Slower.")
    assert '"meaning.failed"' in chats.run("sync").stderr and "And rye?" in chats.text()


def test_sync_archives_and_warns_when_the_record_of_the_model_is_damaged(chats):
    meaning.enable(chats)
    (chats.archive / ".chronicler/meaning.json").write_text("{")
    append_chat(chats, "bread", "And rye?", "Slower.")
    said = chats.run("sync").stderr
    assert "meaning.json is damaged" in said and "--model" in said and "And rye?" in chats.text()


def test_without_the_extra_enable_and_search_name_it(chats, monkeypatch):
    meaning.enable(chats)
    model.load.cache_clear()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    chronicle = chats.chronicle
    assert [hit.id for hit in chronicle.search("sourdough dog", any=True)] == ["bread"]
    assert "pip install 'gemini-chronicler[meaning]'" in chronicle.meaning_problem
    with pytest.raises(Exception, match="onnxruntime is not installed"):
        meaning.enable(chats, folder="/nowhere")


def test_neither_a_lost_index_nor_clutter_keeps_forget_from_erasing_vectors(chats):
    meaning.enable(chats)
    vector = vector_of(chats, PUPPY[0])
    (chats.archive / ".chronicler/vectors/thumbnails").mkdir()
    chats.lose_index()
    chats.forget("puppy")
    assert not holds(chats, vector) and vector_of(chats, SOURDOUGH[0])


def test_forget_works_when_the_index_has_lost_its_record_of_the_redaction(chats):
    meaning.enable(chats)
    vector = vector_of(chats, PUPPY[0])
    with closing(sqlite3.connect(index.location(str(chats.archive)))) as db, db:
        db.execute("DELETE FROM redaction")
    chats.run("forget", "puppy", "--yes")
    assert not holds(chats, vector) and not holds(chats, b"teething")
    chats.sync()
    assert found(chats, BREAD) == ["bread"]
    with closing(sqlite3.connect(index.location(str(chats.archive)))) as db:
        assert index.stored_redaction(db)
