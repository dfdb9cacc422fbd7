"""Check that reading and rendering take linear time in anything that a file can have a lot of."""

import json
import sys

import pytest

from chronicler.settings import Settings
from chronicler.transcript.filters import Filters
from chronicler.transcript.render import Origin, Renderer
from tests.support.sessions import (
    call,
    gemini,
    log,
    notice,
    parts,
    read,
    reissued,
    response,
    shell_report,
    talk,
    user,
)


def render(data):
    settings = Settings(thoughts=True, max_block_characters=0)
    renderer = Renderer(settings, "Gemini")
    reader = read(data, settings=settings, condense=renderer.condense)
    return renderer.render(reader.replay.conversation, Origin("s"))


def count_executed_lines(data):
    """Count the Python trace events of rendering a log, as a repeatable measure of work."""
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        render(data)
    finally:
        sys.settrace(before)
    return count


def remove(*ids):
    return {"$patch": {"removeIds": ids}}


def compressions(size, as_snapshots=False):
    live = []
    for n in range(size):
        new = talk(f"{n}a", f"{n}b")
        again = [user(f"s{n}", f"<state_snapshot>{n}</state_snapshot>")]
        again += [user(f"u{n}", f"Asking {n}b"), reissued(f"g{n}", new[-1]["content"])]
        yield from new
        if as_snapshots:
            yield {"$set": {"messages": again}}
        else:
            yield from (*again, remove(*(message["id"] for message in live + new)))
        live = again


def snapshots(size):
    return compressions(size, as_snapshots=True)


def rewinds(size):
    for n in range(size):
        yield from (*talk(f"{n}a", f"{n}b"), {"$rewindTo": f"u-{n}b"})


def reissues(size):
    for n in range(size):
        yield from (gemini(f"a{n}", f"r{n}"), reissued(f"b{n}", f"r{n}"), remove(f"a{n}"))


def notices(size):
    for n in range(size):
        yield from (gemini(f"a{n}", "a"), notice(f"b{n}"))


def calls_in_a_turn(size):
    batch = [call(str(n), "a", args={"path": str(n)}) for n in range(size)]
    asked = [{"functionCall": {"name": c["name"], "args": c["args"]}} for c in batch]
    yield from (gemini("1", toolCalls=batch), notice("2", asked, "gemini"))
    yield from (
        notice("3", [response(f"x{n}", "b") for n in range(size)][::-1], "user"),
        remove("1"),
    )


def parts_of_a_prompt(size):
    texts = [f"<{n}>" for n in range(size)]
    yield from (user(text, text) for text in texts)
    yield from (user("1", *texts), user("1", *texts), remove(*texts))


def rewritten_messages(size):
    for n in range(size):
        yield gemini("1", f"<{n}>")
        yield notice("2", [{"inlineData": {"mimeType": str(n)}}, *parts(f"<{n}>")], "user")


def lines_of_an_edit(size):
    old, new = ("\n".join(f"{n}\n{word}{n}" for n in range(2 * size)) for word in "ab")
    yield gemini("1", toolCalls=[call("c", "", "replace", {"old_string": old, "new_string": new})])


@pytest.mark.parametrize(
    "records",
    [
        *(compressions, snapshots, rewinds, reissues, notices),
        *(calls_in_a_turn, parts_of_a_prompt, rewritten_messages, lines_of_an_edit),
    ],
)
def test_four_times_the_records_take_about_four_times_the_work(records):
    # A first run compiles the regular expressions, which must not be counted.
    render(log(*records(2)))
    assert count_executed_lines(log(*records(400))) < 4.4 * count_executed_lines(log(*records(100)))


SIZE = 400_000
"""A quadratic algorithm would need minutes for a text of this length."""
BEGIN = "-----BEGIN PRIVATE " + "KEY-----"


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        *(("", "\n\n<hook_context>"), ("<session_context>", " "), ("", "<!--")),
        *(("<scratchpad>", "</scratchpad><state_snapshot>"), ("```", " "), ("`", "`")),
        *(("User steering update:<user_input></user_input>", "<output>"), ("", "\nContent from @")),
        *(("[Function Response: a]", "<a"), ("<untrusted_context>\n", "<untrusted_context>\n")),
        *(("Command: ", "\nDirectory: "), ("", "\ra"), ("", "\x1b]"), ("\x1b[", "1")),
        *(
            ("see chief archivist ", " 'a"),
            ("see chief archivist ", "“"),
            ("a", " chief archivist,"),
        ),
        *(("<", "://"), ("<`", "](("), ("<", "www."), ("", "<a"), ("<", "1"), ("[", "\\a")),
        *(
            ("a", " *a"),
            ("a", " _a"),
            ("a ", "_"),
            ("a", " :a"),
            ("a\\", " "),
            ("", "- "),
            ("|", " "),
        ),
    ],
    ids=lambda text: json.dumps(text[:20]),
)
def test_no_repeated_text_makes_rendering_quadratic(start, piece):
    text = f"{start}{piece * (SIZE // len(piece))}x"
    tool = call("c", text, "run_shell_command", {"command": "a"})
    records = [user("1", text), gemini("2", text, toolCalls=[tool]), gemini("2", "a")]
    records += [user("3", shell_report("a", text)), user("4", "The end.")]
    assert render(log(*records)).parts[-1].endswith(b"The end.\n")


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        ("", "-eyJ"),
        ("", "://a:"),
        ("", "key="),
        ("", "key>"),
        ("key", " "),
        ("", 'token:"'),
        ("", "bearer "),
        ("", "KEY_A="),
        ("key=a/", "a."),
        ("", 'key="\\'),
        ("bearer ", "1"),
        ("", "password for "),
        ("", "password is '"),
        ("", "a1 as the password "),
        ("password is ", "a-"),
        ("", "passwords are a1!x and "),
        ("", "type of pw is\n\n"),
        ("KEY=", "rsa-"),
        ("KEY=/", "Abc/"),
        ("", BEGIN),
        (BEGIN, "a" * 16 + "."),
        ("", "hooks.slack.com/services/a"),
        ("", "ya29."),
    ],
    ids=lambda text: json.dumps(text[:20]),
)
def test_no_repeated_start_of_a_secret_makes_rendering_quadratic(start, piece):
    # One message is enough, because every kind of text is redacted by the same function.
    text = f"{start}{piece * (SIZE // len(piece))}x"
    assert render(log(gemini("1", text), user("2", "The end."))).parts[-1].endswith(b"The end.\n")


def test_many_patterns_that_overlap_secrets_are_redacted_in_linear_time():
    shown = Filters(Settings(redact_patterns=("b@c",))).safe("x://a:b@c " * (SIZE // 10))
    assert shown == "x://a:[redacted: pattern] " * (SIZE // 10)


def test_unmatched_backticks_are_escaped_in_linear_time():
    text = "see chief archivist <b> " + " ".join("`" * n for n in range(1, 200)) + " a" * 2_000_000
    assert b"see chief archivist \\<b> \\` \\`\\` " in render(log(gemini("1", text))).parts[-1]
