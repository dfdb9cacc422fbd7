import hashlib
import json
import os

from tests.support.sessions import (
    NAME,
    call,
    checkpoint,
    document,
    gemini,
    header,
    log,
    session,
    talk,
    user,
)

JSON, JSONL, TAG = f"{NAME}.json", f"{NAME}.jsonl", "checkpoint-wip.json"
OTHER_SESSION = "ffffffff-0000-4000-8000-000000000000"
HASH = "ab" * 32


def version_of(name, data):
    stem, extension = name.split(".")
    return f"{stem}.{hashlib.sha256(data).hexdigest()[:8]}.{extension}"


def play(world, *contents, name=JSON, **options):
    for data in contents:
        world.write(data, name, **options)
        world.sync()


def test_a_copy_has_the_exact_bytes_and_the_mtime_of_its_source(world):
    source = world.write(session("a"))
    world.sync()
    assert world.copies() == {JSONL: session("a")}
    assert (world.archive / JSONL).stat().st_mtime_ns == source.stat().st_mtime_ns


def test_a_log_grows_in_place_however_much_is_added(world):
    play(world, session("a"), name=JSONL)
    with (world.archive / JSONL).open("rb") as held:
        world.append(log(user("long", "x" * 6_000_000)))
        world.sync()
        assert held.read() == world.path().read_bytes()
    assert not world.faults()


def test_growth_and_a_new_summary_leave_no_version(world):
    last = document(*talk("a", "b"), summary="Two", lastUpdated="2026-05-01T00:00:00Z")
    pending = gemini("t", toolCalls=[call("c")])
    done = document(
        *talk("a"), gemini("t", toolCalls=[call("c", "out")]), *talk("b"), summary="One"
    )
    play(world, document(*talk("a")), document(*talk("a", "b"), summary="One"), last)
    play(world, document(*talk("a"), pending), done, name="session-2.json")
    assert world.copies()[JSON] == last
    assert not world.versions()


def test_a_rewind_that_erases_turns_leaves_a_version_and_one_transcript(world):
    before, after = document(*talk("a", "b")), document(*talk("a", "c"))
    play(world, before, after)
    assert world.copies() == {JSON: after}
    assert world.versions() == {version_of(JSON, before): before}
    (text,) = world.transcripts().values()
    assert [line for line in text.split("\n") if line.startswith("Asking")] == [
        f"Asking {w}" for w in "abc"
    ]


def test_a_shortened_result_leaves_a_version_and_the_transcript_keeps_the_full_one(world):
    def with_result(output):
        return document(*talk("a"), gemini("t", toolCalls=[call("c", output)]))

    play(world, with_result("all of the output"), with_result("<tool_output_masked>all of…"))
    assert len(world.versions()) == 1
    assert "all of the output" in world.text() and "masked" not in world.text()


def test_a_file_that_does_not_parse_never_replaces_one_that_does(world):
    good, torn = document(*talk("a")), document(*talk("a", "b"))[:-50]
    play(world, good, torn)
    assert world.copies() == {JSON: good}
    assert list(world.versions().values()) == [torn]


def test_a_file_that_does_not_parse_is_the_copy_until_one_does(world):
    good = document(*talk("a"))
    world.write(good[:-50], JSON)
    assert world.sync()["failed"] == 1
    assert world.copies() == {JSON: good[:-50]}
    assert world.sync()["failed"] == 0
    play(world, good, back=5000)
    assert world.copies() == {JSON: good} and not world.versions()


def test_an_older_source_becomes_the_copy_only_if_it_contains_it(world):
    play(world, document(*talk("a")))
    play(world, document(*talk("a", "b")), back=5000)
    play(world, document(*talk("a", "c")), back=9000)
    assert world.copies() == {JSON: document(*talk("a", "b"))}
    assert list(world.versions().values()) == [document(*talk("a", "c"))]


def test_two_diverged_sources_cannot_fill_the_disk(world):
    for count in range(1, 6):
        play(world, document(*talk("a", *(f"old{n}" for n in range(count)))), project=HASH)
        play(world, document(*talk("a", *(f"new{n}" for n in range(count)))))
    assert len(world.copies()) == 1 and len(world.versions()) == 2
    assert world.text().count("Asking old4") == world.text().count("Asking new4") == 1


def test_an_oversized_document_is_copied_and_the_last_that_parsed_is_kept(world):
    world.configure(max_document_mb=0.002)
    small = document(*talk("a"))
    large = [document(*talk(*"abcdefghij"[:n]), lastUpdated=str(n)) for n in (8, 9, 10)]
    play(world, small, *large)
    assert world.copies() == {JSON: large[-1]}
    assert list(world.versions().values()) == [small]
    assert "Asking a" in world.text()
    play(world, document(*talk(*"abcdefghiZYX")))
    assert large[-1] in world.versions().values()


def test_a_rewrite_that_drops_an_unknown_record_leaves_a_version(world):
    play(world, log(header(), {"$future": "words"}, *talk("a")), session("a", "b"), name=JSONL)
    assert b"$future" in world.raw()


def test_one_name_for_two_conversations_gets_a_prefix_that_never_changes(world):
    play(world, checkpoint("a"), name=TAG, project="garden")
    play(world, checkpoint("b"), name=TAG, project="kitchen")
    play(world, checkpoint("c"), name=TAG, project=HASH)
    play(world, checkpoint("c", "d"), name=TAG, project="slug")
    play(world, checkpoint("a", "e"), name=TAG, project="kitchen")
    assert world.copies() == {
        TAG: checkpoint("a"),
        f"kitchen_{TAG}": checkpoint("a", "e"),
        f"abababab_{TAG}": checkpoint("c", "d"),
    }


def test_a_name_too_long_for_a_prefix_is_cut_and_hashed(world):
    name = "checkpoint-" + "é" * 119 + "x.json"
    play(world, checkpoint("a"), name=name, project="garden")
    play(world, checkpoint("b"), checkpoint("c"), name=name, project="kitchen")
    assert {len(os.fsencode(name)) for name in world.copies()} <= {254, 255}
    assert len(world.copies()) == 2 and len(world.transcripts()) == 3


def test_a_tag_saved_over_another_conversation_leaves_that_its_own_transcript(world):
    play(world, checkpoint("a", "b"), checkpoint("a"), name=TAG)
    assert list(world.transcripts()) == ["checkpoint-wip.md"]
    play(world, checkpoint("z"), name=TAG)
    earlier = version_of(TAG, checkpoint("a", "b")).replace(".json", ".md")
    transcripts = world.transcripts()
    assert transcripts.keys() == {earlier, "checkpoint-wip.md"}
    assert "Asking b" in transcripts[earlier] and "Asking a" not in transcripts["checkpoint-wip.md"]
    world.assert_rebuilds_the_same()


def test_a_json_and_the_log_that_continues_it_make_one_transcript(world):
    play(world, document(*talk("a")))
    play(world, session(), session("a", "b"), name=JSONL)
    assert list(world.transcripts()) == [f"{NAME}.md"]
    assert world.text().count("Asking a\n\n## G") == world.text().count("Asking b") == 1


def test_a_log_that_lost_its_header_and_was_set_aside_makes_one_transcript(world):
    play(world, session("a"), log(*talk("b")), name=JSONL)
    world.path().rename(world.path(f"{JSONL}.unreadable-17"))
    play(world, session("c"), name=JSONL)
    assert list(world.transcripts()) == [f"{NAME}.md"]
    assert [world.text().count(f"Re {word}.") for word in "abc"] == [1, 1, 1]


def test_files_that_share_only_a_session_id_or_only_messages_make_a_transcript_each(world):
    context = user("ctx", "<session_context>x</session_context>")
    play(world, document(context, *talk("a")))
    play(world, log(header(), context, *talk("b")), name=JSONL)
    play(world, session("a", session=OTHER_SESSION), name="session-imported.jsonl")
    assert world.transcripts().keys() == {f"{NAME}.md", f"{JSONL}.md", "session-imported.md"}


def test_other_json_and_empty_files_are_left_alone(world):
    world.write(json.dumps({"refresh_token": "x"}).encode(), "session-token.json")
    world.write(b"")
    assert world.sync()["skipped"] == 1
    assert not world.copies()


def test_a_deletion_is_not_mirrored(world):
    play(world, session("a"), name=JSONL)
    world.path().unlink()
    world.sync()
    assert "Asking a" in world.text() and JSONL in world.copies()
