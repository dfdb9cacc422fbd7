import json
import tempfile
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chronicler.clients.base import Unparsable
from chronicler.clients.gemini.reader import Reader
from chronicler.clients.gemini.records import parse_document
from chronicler.settings import Settings
from chronicler.transcript.render import Origin, Renderer
from tests.support.sessions import (
    CONTEXT,
    SUMMARY,
    call,
    gemini,
    header,
    log,
    notice,
    read,
    reissued,
    response,
    said,
    user,
)
from tests.support.world import events_in

ONE, TWO = log(user("1", "one")), log(user("2", "two"))


@pytest.mark.parametrize(
    "data",
    [
        ONE[:-1] + TWO,
        ONE + b'{"id":"x","type":"gemini","toolCalls":[{"id":"c","name":"n"}],"content":"to' + TWO,
        ONE + b"\0" * 50 + TWO,
        ONE + b"\xff\xfe garbage\n" + TWO,
        ONE + b"[" * 100_000 + b"\n" + TWO,
        ONE + b'{"id":' * 100_000 + b"\n" + TWO,
        ONE + b'{"$future": 1}\n' + TWO,
        ONE + b"42\n" + TWO,
        ONE + log({"id": "2", "type": "user", "content": [{"hologram": {}}, "two"]}),
        ONE + log({"id": "3", "type": "poem", "content": "x"}) + TWO,
    ],
    ids=lambda data: repr(data[len(ONE) - 1 :][:20]),
)
def test_a_damaged_record_is_reported_and_the_other_records_are_read(data):
    assert said(data) == ["one", "two"]
    assert len(read(data).damage) == 1


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + (ONE + b"\n" + TWO).replace(b"\n", b"\r\n"),
        ONE + TWO[:-1],
        ONE + TWO + '{"id":"3","content":"é'.encode()[:-1],
    ],
)
def test_windows_line_ends_and_an_unfinished_last_line_are_not_damage(data):
    assert said(data) == ["one", "two"]
    assert not read(data).damage


def test_only_a_line_feed_ends_a_record():
    data = json.dumps(user("1", "a\u2028b\x85c"), ensure_ascii=False).encode() + b"\n"
    assert said(data) == ["a\u2028b\x85c"]


def test_a_line_past_the_size_limit_is_skipped_without_being_loaded_into_memory(tmp_path):
    (tmp_path / "s").write_bytes(ONE + log(user("big", "x" * 20_000_000)) + TWO)
    reader = Reader(Settings(max_document_mb=10))
    tracemalloc.start()
    reader.read(str(tmp_path / "s"), "s.jsonl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [turn.text for turn in reader.replay.conversation.turns] == ["one", "two"]
    assert reader.damage == {("s.jsonl", "too large to parse"): 2}
    assert peak < 5_000_000


def test_memory_use_does_not_grow_with_the_size_of_tool_output(tmp_path):
    results = (gemini(str(n), toolCalls=[call(str(n), "x " * 100_000)]) for n in range(100))
    (tmp_path / "s").write_bytes(log(*results))
    reader = Reader(Settings(), Renderer(Settings(), "Gemini").condense)
    tracemalloc.start()
    reader.read(str(tmp_path / "s"), "s.jsonl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000


def sync_document(world, data):
    """Sync a .json file with these contents, and return the events that were logged."""
    world.configure(max_document_mb=10)
    world.write(data, "session.json")
    return events_in(world.run("sync", status=None).stderr)


def outcome(events):
    """Say what a sync made of its only file: "archived", "failed", or why it was not parsed."""
    names = {event["event"] for event in events}
    if "file.failed" in names:
        return "archived, then failed" if "file.archived" in names else "failed"
    if reasons := {event.get("reason") for event in events} & {"not_conversation", "too_large"}:
        return reasons.pop()
    return "archived" if "file.archived" in names else "nothing"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"[]", "archived"),
        (b'{"history": []}', "archived"),
        (json.dumps(header()).encode(), "archived"),
        ('{"messages": []}'.encode("utf-16"), "archived"),
        (b'{"access_token": "x", "sessionId": "y"}', "not_conversation"),
        (b'{"id": "x", "type": "oauth"}', "not_conversation"),
        (b"[1, 2]", "not_conversation"),
        (b'{"messages": [', "failed"),
        (b"[" * 100_000, "failed"),
        (b" " * 10_000_001 + b"{}\n", "too_large"),
        (b" " * 10_000_001 + b"{", "failed"),
    ],
    ids=range(11),
)
def test_sync_tells_conversations_from_other_json(world, data, expected):
    assert outcome(sync_document(world, data)) == expected


def with_a_last_argument(value):
    messages = [user("1", "one"), gemini("2", toolCalls=[call("c", args={"n": "§"})])]
    return json.dumps(header() | {"messages": messages}).encode().replace(b'"\\u00a7"', value)


# Python 3.14 limits recursion by the size of the stack, and msgspec can skip 100,000 levels there.
NESTED_TOO_DEEPLY = b"[" * 2_000_000 + b"]" * 2_000_000


@pytest.mark.parametrize(
    "value",
    [b"tru", b"01", b"1.", b'"\\x"', b'"a\nb"', b"[1,]", b'{"a"}', NESTED_TOO_DEEPLY],
    ids=range(8),
)
def test_a_document_with_a_fault_after_its_first_message_is_not_taken_as_sound(world, value):
    events = sync_document(world, with_a_last_argument(value))
    assert outcome(events) == "failed"
    assert all("JSON" in event["error"] for event in events if event["event"] == "file.failed")


@pytest.mark.parametrize(
    "value", [b"7" * 5000, b"1e999", b'"\\ud83d"', b'"\xff"', b"NaN"], ids=range(5)
)
def test_a_document_with_an_unusual_value_is_archived_and_read(world, value):
    data = with_a_last_argument(value)
    assert outcome(sync_document(world, data)) == "archived"
    assert read(data, name="session.json").conversation.turns[1].calls[0].arguments["n"]


def test_a_long_number_is_the_same_in_a_document_with_a_cut_emoji():
    assert parse_document(b'["\\ud83d", %d]' % 10**700) == ["\ud83d", 10**700]


KEYS = [
    *["id", "type", "role", "content", "parts", "text", "thought", "thoughts", "toolCalls", "name"],
    *[
        "args",
        "result",
        "resultDisplay",
        "fileDiff",
        "functionCall",
        "functionResponse",
        "response",
    ],
    *["output", "inlineData", "displayContent", "timestamp", "model", "status", "command", "$set"],
    *["$patch", "$rewindTo", "messages", "history", "updates", "removeIds", "orderIds", "summary"],
]
values = st.recursive(
    st.sampled_from(
        [None, True, 1, "", "1", "2", "user", "gemini", "tool", "info", "\ud83d", "0001-01-01"]
    ),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
    max_leaves=12,
)
ids = st.sampled_from("12345")
texts = st.sampled_from(["a", "ab", "é", "", CONTEXT, SUMMARY])
messages = st.one_of(
    st.builds(user, ids, texts, texts),
    st.builds(gemini, ids, texts),
    st.builds(reissued, ids, texts),
    st.builds(notice, ids, texts),
    st.builds(gemini, ids, toolCalls=st.lists(st.builds(call, ids, st.none() | texts), max_size=2)),
    st.builds(lambda id, c, text: notice(id, [response(c, text)], "user"), ids, ids, texts),
    st.builds(lambda id, c: notice(id, [{"functionCall": call(c)}], "gemini"), ids, ids),
)
records = st.one_of(
    messages,
    messages,
    st.builds(
        lambda message, key, value: message | {key: value}, messages, st.sampled_from(KEYS), values
    ),
    st.builds(lambda id: {"$rewindTo": id}, ids),
    st.builds(
        lambda gone, changed: {"$patch": {"removeIds": gone, "updates": changed}},
        st.lists(ids),
        st.lists(messages, max_size=2),
    ),
    st.builds(lambda kept: {"$set": {"messages": kept}}, st.lists(messages, max_size=4)),
    st.just(header()),
    values,
)
lines = records.map(
    lambda r: json.dumps(r, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
)
damaged = st.builds(lambda line, cut: line[:-cut], lines, st.integers(1, 9)) | st.binary(max_size=9)
logs = st.lists(lines | lines | damaged, max_size=25).map(b"".join)


def render(renderer, reader):
    return renderer.render(reader.replay.conversation, Origin("s"))


@given(logs | lines | st.binary(), st.sampled_from(["s.json", "s.jsonl"]))
def test_any_bytes_give_a_conversation_or_a_named_error(data, name):
    renderer = Renderer(Settings().unfiltered(), "Gemini")
    try:
        reader = read(data, data, name=name, condense=renderer.condense)
    except Unparsable as error:
        assert name == "s.json" and "JSON" in str(error)
    else:
        assert b"".join(render(renderer, reader).parts).decode().startswith("---\ntitle: ")


@given(logs, st.lists(st.floats(0, 1), max_size=12))
def test_reading_in_pieces_equals_reading_at_once(data, cuts):
    settings = Settings().unfiltered()
    renderer, fresh = Renderer(settings, "Gemini"), Renderer(settings, "Gemini")
    reader = Reader(settings, renderer.condense)
    reader.begin("s.jsonl")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s").write_bytes(data)
        for cut in [*sorted(cuts), 1]:
            reader.read_on(f"{folder}/s", int(cut * len(data)))
            in_pieces = render(renderer, reader)
    assert in_pieces == render(fresh, read(data, settings=settings, condense=fresh.condense))


@pytest.mark.parametrize("suffix", ["", "\ud83d"])
def test_a_large_document_is_parsed_without_loss(suffix):
    value = header() | {"messages": [user(str(n), "é" * 500_000 + suffix) for n in range(3)]}
    assert parse_document(json.dumps(value).encode()) == value
