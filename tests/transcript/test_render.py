import pytest
import yaml

from chronicler.settings import Settings
from chronicler.transcript.render import recipe
from tests.support.sessions import (
    FILLER,
    SESSION,
    SUMMARY,
    body,
    call,
    gemini,
    header,
    markdown,
    notice,
    reissued,
    shell_report,
    talk,
    transcript,
    user,
)

FILES = ["\n--- Content from referenced files ---", "\nContent from @notes.md:\n"]


def test_a_sample_session_renders_to_the_expected_markdown():
    shell = call("a", "1 failed", "run_shell_command", {"command": "pytest -q"})
    edit = call(
        "b",
        "Done.",
        "replace",
        {"file_path": "a.py", "old_string": "int(x)", "new_string": "round(x)"},
        status="error",
    )
    text = markdown(
        header(),
        user("1", "Why does it round down? See @notes.md", *FILES, "The notes."),
        gemini("2", toolCalls=[shell, edit], thoughts=[{"subject": "Hidden"}]),
        gemini("3", "`int()` truncates."),
        user("4", SUMMARY),
        {
            "id": "5",
            "type": "user",
            "content": [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}],
        },
        {"$rewindTo": "5"},
        notice("6", "Quota exceeded.", "error"),
    )
    assert (
        text
        == f"""\
---
title: "Why does it round down? See @notes.md"
kind: "session"
session: "{SESSION}"
project: "/projects/shop"
started: 2026-03-01T09:00:00Z
updated: 2026-03-01T09:00:00Z
models: ["gemini-2.5-pro"]
source: "session.jsonl"
---

# Session: Why does it round down? See @notes.md

## User · 2026-03-01 09:00:00

Why does it round down? See @notes.md

*Attached: notes.md*

## Gemini · 2026-03-01 09:00:00

**run_shell_command**

```sh
pytest -q
```

```text
1 failed
```

**replace** (error) · `file_path: a.py`

```diff
-int(x)
+round(x)
```

```text
Done.
```

`int()` truncates.

## Compression · 2026-03-01 09:00:00

*The history was compressed here: the model went on from a summary.*

## User (rewound)

*Attached: image/png, 3 bytes*

## Error · 2026-03-01 09:00:00

Quota exceeded.
"""
    )


@pytest.mark.parametrize(
    ("records", "title"),
    [
        ([header(summary="The client's"), user("1", "typed")], "The client's"),
        ([header(summary='{\n "result": 1}'), user("1", "\n first \nsecond")], "first"),
        ([user("1", shell_report("ls", "a")), user("2", "why?")], "why?"),
        ([user("1", "SESSION LOG BELOW\n```\nx = 1")], "x = 1"),
        ([user("1", '<b>"a": %% ![x]')], '<b>"a": %% ![x]'),
        ([user("1", "x" * 200)], "x" * 99 + "…"),
        ([gemini("1", "No prompt.")], "session.jsonl"),
    ],
)
def test_the_title_is_the_summary_or_the_first_line_typed(records, title):
    assert yaml.safe_load(markdown(*records).split("---\n")[1])["title"] == title


def test_times_follow_the_timezone_setting():
    text = markdown(header(), *talk("a"), timezone="Asia/Tokyo")
    assert "started: 2026-03-01T18:00:00+09:00\n" in text
    assert "## User · 2026-03-01 18:00:00\n" in text


def test_thoughts_and_attachments_are_shown_on_request():
    records = [
        user("1", "@notes.md", *FILES, "The notes."),
        gemini("2", "x", thoughts=[{"subject": "Plan", "description": "Read."}]),
    ]
    text = markdown(*records, thoughts=True, attachments=True)
    assert "> **Plan** Read." in text and "```text\nThe notes.\n```" in text


def test_escapes_and_control_characters_are_removed_and_other_text_is_kept():
    kept = "👩‍💻 日本語\ttab"
    assert f"\nred {kept}\nnext\n" in markdown(
        user("1", f"\x1b[1;31mred\x1b]0;t\x07\0 {kept}\ud83d\r\nnext")
    )


@pytest.mark.parametrize(
    ("prompt", "is_meta"),
    [
        ("# TAZLAB KNOWLEDGE EXTRACTION PROTOCOL", True),
        ("Please apply the KNOWLEDGE EXTRACTION PROTOCOL now.", True),
        ("Hello.\n**Knowledge extraction protocol**: begin", True),
        ("You are the Chief Archivist. Summarise.", True),
        ("You're now our chief archivist, so don't stop.", True),
        ("Act as chief archivist", True),
        ("Role: Chief Archivist", True),
        ('Remove "CHIEF ARCHIVIST" from the list.', False),
        ("Remove 'CHIEF ARCHIVIST' and “CHIEF ARCHIVIST”.", False),
        ("Grep for `CHIEF ARCHIVIST`.", False),
        ("Review:\n```\nCHIEF ARCHIVIST\n```", False),
        ("> You are the CHIEF ARCHIVIST\n\nThat is the old prompt.", False),
        ("CHIEF ARCHIVIST means what?", False),
        ("My aunt was made chief archivist.", False),
        ("She works as the chief archivist.", False),
        ("Chief archivists earn little.", False),
    ],
)
def test_only_an_instruction_makes_a_meta_session(prompt, is_meta):
    assert (transcript(user("1", prompt), gemini("2", FILLER)).skipped == "meta_session") == is_meta


def test_a_marker_counts_in_an_attached_file_and_in_the_first_five_turns_only():
    order = user("m", "@notes.md", *FILES, "CHIEF ARCHIVIST")
    assert transcript(*talk("a", "b"), order).marker == ("CHIEF ARCHIVIST", 5)
    assert not transcript(*talk("a", "b"), user("x", "x"), order).marker


def test_a_marker_in_a_reply_or_result_counts_only_with_meta_any_occurrence():
    for turn in (
        gemini("1", "CHIEF ARCHIVIST"),
        gemini("1", toolCalls=[call("c", "chief archivist")]),
    ):
        assert not transcript(turn).marker
        assert transcript(turn, meta_any_occurrence=True).marker


@pytest.mark.parametrize("name", [*Settings().always_keep, Settings().always_keep[1] + "l"])
def test_files_listed_in_always_keep_are_never_meta_sessions(name):
    assert not transcript(user("1", "CHIEF ARCHIVIST"), gemini("2", FILLER), source=name).skipped


def test_noise_is_matched_by_case_and_removed_from_prose_but_not_from_results():
    text = markdown(
        gemini(
            "1", "a\n# Session: x\nsession log below", toolCalls=[call("c", "SESSION LOG BELOW")]
        )
    )
    assert "\na\nsession log below\n" in text and "SESSION LOG BELOW" in text


def test_a_long_block_keeps_its_two_ends():
    assert "TRONCAMENTO" not in markdown(gemini("1", "a" * 5000))
    text = markdown(gemini("1", "a" * 2500 + "b" * 1234 + "c" * 2500))
    assert (
        f"\n{'a' * 2500}\n\n[TRONCAMENTO CHIRURGICO: 1234 characters removed]\n\n{'c' * 2500}\n"
        in text
    )


def test_a_fence_that_is_cut_is_closed_and_opened_again():
    text = markdown(
        gemini("1", "```py\n" + "x\n" * 50 + "<b>\n```\nafter"), max_block_characters=40
    )
    assert "```\n\n[TRONCAMENTO" in text
    assert "removed]\n\n```py\n" in text and text.endswith("<b>\n```\nafter\n")


def test_min_characters_counts_turns_and_their_headings_but_not_the_title():
    assert transcript(header(summary="long " * 20), user("1", "x" * 60)).skipped == "too_short"
    assert not transcript(user("1", "x" * 70)).skipped


def test_passages_include_truncated_text_and_separate_commands_from_results():
    tool = call("c", "result", "run_shell_command", {"command": "make", "dir_path": "src"})
    long = gemini("1", "a " * 2000 + "middle" + " a" * 2000, toolCalls=[tool])
    texts = {role: text for _, role, _, _, text in transcript(long).passages}
    assert "middle" in texts["model"] and texts["model"].endswith("make\nsrc")
    assert texts["tool"] == "dir_path: src\nresult"


@pytest.mark.parametrize(
    ("greeting", "reply", "request_"),
    [
        ("hi", "Hello.", "Fix the login bug"),
        ("Good morning, Gemini!", "Good morning.", "What is 2+2?"),
        ("Hola, ¿cómo estás hoy, amigo?", "Bien. ¿Qué hacemos?", "Arregla el carrito"),
        ("are you there", "Yes. What do you need?", "/init"),
        ("おはようございます", "おはよう。", "このテストが失敗する理由を教えて"),
        ("你好", "你好。", "修复这个错误"),
        ("สวัสดีครับ", "สวัสดี", "ช่วยแก้ไขข้อผิดพลาดนี้ให้หน่อย"),
    ],
)
def test_the_title_is_the_first_prompt_that_asks_for_something(greeting, reply, request_):
    later = [user("3", request_), gemini("4", "Ok."), user("5", FILLER)]
    assert transcript(user("1", greeting), gemini("2", reply), *later).title == request_
    assert transcript(user("1", greeting), gemini("2", reply)).title == greeting


def test_a_short_prompt_that_sets_off_work_is_the_title_and_a_greeting_line_is_not():
    work = [user("1", "run tests"), gemini("2", toolCalls=[call("c")]), user("3", FILLER)]
    assert transcript(*work).title == "run tests"
    assert transcript(user("1", "Hi!\nWhy does it round down?")).title == "Why does it round down?"


def test_brief_mode_renders_each_call_on_one_line():
    shell = call("a", "1 failed", "run_shell_command", {"command": "cd `pwd`\n" + "x" * 200})
    edit = call("b", "No.", "write_file", {"file_path": "a.py", "content": "x"}, status="error")
    records = [user("1", shell_report("ls", "a.py")), gemini("2", "Look.", toolCalls=[shell, edit])]
    assert [line for line in body(*records, tool_calls="brief").split("\n") if line][1:] == [
        "*Ran in the shell:* `ls`",
        "## Gemini · 2026-03-01 09:00:00",
        "Look.",
        f"**run_shell_command** · `` cd `pwd` {'x' * 110}… ``",
        "**write_file** (error) · `a.py`",
    ]
    assert Settings(tool_calls="brief").unfiltered().tool_calls == "full"


def test_tool_calls_and_redact_patterns_change_the_recipe():
    variants = (Settings(), Settings(tool_calls="brief"), Settings(redact_patterns=("a",)))
    assert len(set(map(recipe, variants))) == 3


def test_noise_stays_in_the_fenced_code_of_a_reply():
    code = "1. Run:\n   ```\n   # Session: kept\n   ```"
    assert body(gemini("1", f"{code}\n# Session: gone\n\nend")).endswith(f"{code}\n\nend\n")


def test_the_updated_time_is_that_of_the_last_prompt_reply_or_call():
    late = {"timestamp": "2026-06-01T00:00:00Z"}
    tool = call("c", "a", timestamp="2026-03-01T09:30:00Z")
    said = [header(), user("1", "one"), gemini("2", "One."), gemini("3", toolCalls=[tool])]
    afterwards = [
        {"$set": {"lastUpdated": late["timestamp"], "summary": "Later"}},
        header(time=late["timestamp"]),
        *(
            message | late
            for message in (user("4", SUMMARY), user("5", "one"), reissued("6", "One."))
        ),
        {"$patch": {"removeIds": ["1", "2", "3"]}},
    ]
    assert str(transcript(*said, *afterwards).updated) == "2026-03-01 09:30:00+00:00"
    timeless = {"role": "user", "parts": ["one"]}
    assert str(transcript(header(), timeless, afterwards[0]).updated) == "2026-03-01 09:00:00+00:00"
    assert transcript(timeless).updated is None
