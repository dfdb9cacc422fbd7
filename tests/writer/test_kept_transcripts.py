"""A new pattern also leaves the transcripts that cannot be rendered again."""

import itertools
import re
import shutil

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from chronicler.transcript.stored import redact_stored
from tests.support.killing import dying_at
from tests.support.sessions import NAME, gemini, log, markdown, session, talk, user
from tests.support.world import rot

SECRET = "zzhunter42zz"
COPY = f"{NAME}.jsonl"
MARKER = "[redacted: pattern]"
NOTE = b"\r\nMy caf\xe9 note  \r\n"


def redacted(text, *patterns):
    once = redact_stored(text.encode(), patterns)
    assert redact_stored(once, patterns) == once
    return once.decode()


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        (r"a \*x\_y\* b", r"\*x_y\*", "a # b"),
        (r"a x\_y b", r"x\\_y", "a # b"),
        ("one  \ntwo  \nthree", r"^one\ntwo$", "#  \nthree"),
        ("key 1\r\nb\r\n", r"key.*", "#\r\nb\r\n"),
        ("> one\n> two\n", r"one\ntwo", "> #\n"),
        ("key=" + "x" * 40, r"(?<=key=).{24}", "key=#" + "x" * 16),
        ("[redacted: password] a red hat", r"red|pass", "[redacted: password] a # hat"),
        ("[redacted: JWT] and x1\nb", r"^.*x1$", "#\nb"),
        ("## User · 2026-01-05 10:00:00\n\n1234", r"\d{4}", "## User · 2026-01-05 10:00:00\n\n#"),
        ("abc", r"x*", "abc"),
    ],
)
def test_only_the_matches_change(text, pattern, expected):
    assert redacted(text, pattern).replace(MARKER, "#") == expected.replace(MARKER, "#")


@pytest.mark.parametrize("secret", ['q"z\\#<b>%%_x_', "*z_*[q]$", "zqé😀<i>", "title"])
def test_a_secret_goes_from_the_front_matter_the_title_and_the_turns(secret):
    text = markdown(user("u", f"Please use {secret} now"), gemini("g", f"I used {secret} there"))
    result = redacted(text, re.escape(secret), r"\d{4}")
    assert yaml.safe_load(result.split("---\n")[1])["title"] == f"Please use {MARKER} now"
    assert f"# Session: Please use {MARKER} now\n" in result
    assert result.count(f"Please use {MARKER} now") == 3 and f"I used {MARKER} there" in result


def test_front_matter_that_an_editor_has_rewritten_stays_valid():
    lines = "title: Use zz now", "a: 'zz'", "tags:", "  - zz", "  - b", "# zz", "tokens: 12"
    result = redacted("\r\n".join(["---", *lines, "---", "zz"]), "zz", r"\d+")
    assert "zz" not in result
    assert yaml.safe_load(result.split("---")[1]) == {
        "title": f"Use {MARKER} now",
        "a": MARKER,
        "tags": [MARKER, "b"],
        "tokens": 12,
    }


def test_a_title_that_is_cut_within_the_secret_loses_its_start():
    text = markdown(user("u", "word " * 18 + f"{SECRET} and more"), *talk("a"))
    assert "zzhunt" not in redacted(text, r"zzhunter\d+zz")


def test_a_transcript_that_was_saved_as_utf_16_stays_so():
    saved = f"\ufeffa {SECRET} b".encode("utf-16-le")
    assert redact_stored(saved, [SECRET]).decode("utf-16") == f"a {MARKER} b"


@given(st.lists(st.sampled_from([b"zz", b"\\", b"_", b"\r", b"\n", b"  ", b"> ", b"\xff", b"a"])))
def test_all_other_bytes_stay(pieces):
    data = b"".join(pieces)
    assert redact_stored(data, ["zz"]) == data.replace(b"zz", MARKER.encode())


@pytest.fixture
def transcript(world):
    records = user("u", f"The code is {SECRET}, go on"), *talk("a", "b")
    world.write(session() + log(*records))
    world.sync()
    return world.archive / f"md/{NAME}.md"


def edit(transcript):
    transcript.write_bytes(transcript.read_bytes() + NOTE)


def without_secret(path):
    return path.read_bytes().replace(SECRET.encode(), MARKER.encode())


def add_pattern(world):
    world.configure(redact_patterns=[r"zzhunter\d+zz"])


@pytest.mark.parametrize("when", ["before", "with the change", "before the index was lost"])
def test_a_set_aside_transcript_loses_the_match_and_nothing_else(world, transcript, when):
    edit(transcript)
    expected = without_secret(transcript)
    shutil.copy(transcript, world.archive / "md/my copy.md")
    (world.archive / "md/mine.md").write_text(SECRET)
    if when != "with the change":
        world.sync()
    if when == "before the index was lost":
        world.lose_index()
    add_pattern(world)
    world.sync()
    aside = world.archive / f"versions/md/{NAME}.md"
    assert aside.read_bytes() == expected
    assert world.holders(SECRET) == ["md/mine.md", "md/my copy.md", COPY]
    before = aside.stat().st_ctime_ns
    world.sync()
    assert aside.stat().st_ctime_ns == before


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize("fault", ["damaged", "missing"])
def test_a_kept_transcript_loses_the_match_and_is_edited_only_if_it_was(
    world, transcript, fault, is_edited
):
    copy = world.archive / COPY
    sound = copy.read_bytes()
    world.path().unlink()
    if fault == "damaged":
        rot(copy, "Asking a")
    else:
        copy.unlink()
    if is_edited:
        edit(transcript)
    expected = without_secret(transcript)
    add_pattern(world)
    world.lose_index()
    world.chronicle.list()
    assert SECRET.encode() in transcript.read_bytes(), "a command that only reads replaced it"
    world.sync()
    assert transcript.read_bytes() == expected
    assert set(world.holders(SECRET)) <= {COPY}
    assert world.chronicle.search("Asking a")

    copy.write_bytes(sound)
    world.configure()
    world.sync()
    assert SECRET in world.text()
    assert (world.archive / "versions/md").exists() == is_edited


def test_a_transcript_that_has_lost_its_raw_copy_and_its_record_loses_the_match(world, transcript):
    expected = without_secret(transcript)
    for path in (world.path(), world.archive / COPY, world.ledger):
        path.unlink()
    add_pattern(world)
    world.sync()
    assert transcript.read_bytes() == expected and not world.holders(SECRET)


def test_a_crash_at_any_step_loses_nothing_and_the_next_sync_finishes(world, transcript):
    edit(transcript)
    aside, expected_aside = world.archive / f"versions/md/{NAME}.md", without_secret(transcript)
    world.sync()
    expected = without_secret(transcript)
    sound = (world.archive / COPY).read_bytes()
    world.path().unlink()
    (world.archive / COPY).unlink()
    shutil.copytree(world.archive, world.root / "before")
    for step in itertools.count():
        shutil.rmtree(world.archive)
        shutil.copytree(world.root / "before", world.archive)
        add_pattern(world)
        was_killed = dying_at(step, world.sync)
        world.sync()
        assert (transcript.read_bytes(), aside.read_bytes()) == (expected, expected_aside)
        assert not world.holders(SECRET)
        (world.archive / COPY).write_bytes(sound)
        world.configure()
        world.sync()
        assert list(aside.parent.iterdir()) == [aside], "the kept transcript counted as edited"
        if not was_killed:
            break


def test_a_distinctive_match_goes_wherever_it_recurs():
    told = user("v", "door: Tr0ub_4dor and door: blue")
    text = markdown(user("u", "Try Tr0ub_4dor on the blue one"), gemini("g", "`Tr0ub_4dor`"), told)
    result = redacted(text, r"(?<=door: )\w+")
    assert "4dor" not in result
    assert result.count(f"Try {MARKER} on the blue one") == 3


def test_a_kept_transcript_and_its_rows_in_the_index_lose_the_repeats_of_a_match(world):
    records = user("u", f"Try {SECRET} there"), *talk("a"), user("v", f"door: {SECRET}")
    world.write(session() + log(*records))
    world.sync()
    world.path().unlink()
    (world.archive / COPY).unlink()
    world.configure(redact_patterns=[r"(?<=door: )\w+"])
    world.sync()
    assert f"Try {MARKER} there" in world.text() and not world.holders(SECRET)
