import os
from pathlib import Path

import pytest

from tests.support.sessions import (
    SUMMARY,
    body,
    call,
    gemini,
    log,
    notice,
    parts,
    read,
    reissued,
    response,
    said,
    shell_report,
    user,
)
from tests.support.world import require

JOB = "<output> [Background command completed successfully. Output saved to /a.log] ok </output>"


def steering(text, opening="User steering update:"):
    return f"{opening}\n<user_input>\n{text}\n</user_input>\nInternal instruction: think again."


def remove(*ids):
    return {"$patch": {"removeIds": ids}}


def test_the_openings_are_those_of_the_real_client():
    from chronicler.clients.gemini.openings import OPENINGS

    client = os.environ.get("CHRONICLER_TEST_GEMINI")
    require(client, "CHRONICLER_TEST_GEMINI does not name Gemini CLI")
    current = [opening for opening in OPENINGS if opening.is_current]
    missing = {text for opening in current for text in (opening.start, opening.followed_by) if text}
    assert len(missing) > 30
    for script in Path(client).resolve().parent.glob("*.js"):
        source = script.read_bytes()
        missing = {text for text in missing if text.encode() not in source}
    assert not missing


@pytest.mark.parametrize(
    "text",
    [
        "Okay, just setting up the context for our chat.\n  Today is Monday.",
        "- **Workspace Directories:**\n  - /a\n- **Directory Structure:**\n\n/a/",
        "I'm currently working in the following directories:\n  - /a\nHere is the folder structure",
        "\n<loaded_context>\nSay </loaded_context> twice.\n</loaded_context>",
        "\n<system_note>\nThe user has explicitly selected an agent.\n</system_note>",
        "User has manually exited Plan Mode. Switching to YOLO mode (all approved).",
        "You have exceeded the time limit. You have one final chance to finish.",
        "You have stopped calling tools without finishing. You have one final chance to finish.",
        "Background execution update:\n<background_output>\nok\n</background_output>\n\nGo on.",
        "[Continuing from previous AI thoughts...]",
        steering(JOB),
    ],
)
def test_client_text_is_left_out_both_alone_and_beside_a_prompt(text):
    assert said(log(user("1", text), user("2", text, "a"), user("3", "b", text))) == ["a", "b"]


@pytest.mark.parametrize(
    "text",
    [
        "You have exceeded the time limit. What does this error mean?",
        "User has manually exited Plan Mode. Why is that in my log?",
        "Okay, just setting up the context here: I have two services.",
        "User hints: how do I show them?",
        "<loaded_context> is what?",
        "[Function Response: read_file] is all that I see",
        "I ran the following shell command:\nls\nand it hung",
        "Please continue. And be brief.",
    ],
)
def test_a_prompt_that_only_begins_like_the_clients_text_stays(text):
    (turn,) = read(log(user("1", text))).replay.conversation.turns
    assert (turn.role, turn.text) == ("user", text)


@pytest.mark.parametrize(
    "text",
    [
        steering(f"{JOB} use tabs"),
        steering("- use tabs", "User hints:"),
        "<hook_context>a</hook_context>\n\nuse tabs\n\n<hook_context>b</hook_context>",
    ],
)
def test_typed_text_is_extracted_from_steering_and_hook_wrappers(text):
    assert said(log(user("1", text))) == ["use tabs"]


def test_project_instructions_among_attached_files_are_no_prompt():
    files = ["\n--- Content from referenced files ---", "\nContent from @a:\n", "A"]
    memory = "\n\n--- Newly Discovered Project Context ---\nBe brief.\n--- End Project Context ---"
    assert said(log(user("1", "see @a", *files, memory, "\n--- End of content ---"))) == ["see @a"]


@pytest.mark.parametrize(
    "text",
    ["<intent_summary>\na\n</intent_summary>", f"```xml\n<scratchpad></scratchpad>{SUMMARY}```"],
)
def test_every_kind_of_summary_is_a_compression(text):
    assert [turn.role for turn in read(log(user("1", text))).replay.conversation.turns] == [
        "compression"
    ]


@pytest.mark.parametrize("shown", [parts("Rename it"), [response("c", "a result")]])
def test_a_hooks_retry_is_no_prompt_even_once_it_is_reissued(shown):
    first = [user("1", "Rename it"), gemini("2", "Done.")]
    first += [user("3", "Run the tests.", displayContent=shown), gemini("4", "Pass.")]
    again = [user("5", "Run the tests."), reissued("6", "Pass."), remove(*"1234")]
    expected = ["Rename it", "Done.", "Pass."]
    assert said(log(*first)) == expected
    assert said(log(*first, *again, user("7", "Run the tests."))) == [*expected, "Run the tests."]


def test_a_command_that_is_typed_again_is_no_retry():
    records = [
        user(id, f"Review this diff with care: {id}", displayContent=parts("/review"))
        for id in "12"
    ]
    assert said(log(records[0], gemini("3", "Fine."), records[1])) == [
        "/review",
        "Fine.",
        "/review",
    ]


def test_a_retry_that_fails_does_not_rewind_the_prompt():
    retry = user("3", "Please continue.", displayContent=parts("go"))
    assert said(log(user("1", "go"), gemini("2", "Ok."), retry, {"$rewindTo": "3"})) == [
        "go",
        "Ok.",
    ]


FULL = "<!-- top -->\nUse:\n```html\n<!-- a -->\n<p>👩\u200d💻</p>\n```"
STRIPPED = "Use:\n```html\n\n<p>👩💻</p>\n```"


@pytest.mark.parametrize(
    "again",
    [
        [{"$patch": {"id": "1", "content": parts(FULL)}}, gemini("1", STRIPPED)],
        [reissued("2", FULL), remove("1")],
        [{"$set": {"messages": [reissued("2", FULL)]}}, reissued("3", STRIPPED), remove("2")],
    ],
)
def test_a_reply_rewritten_with_its_html_comments_appears_once(again):
    assert said(log(gemini("1", STRIPPED), *again)) == [FULL]


def test_a_stopped_request_is_marked_once_and_identifies_no_conversation():
    stop = [notice(id, "Request cancelled.") for id in "ab"]
    text = body(user("1", "go"), *stop, user("2", "why?"))
    assert text.count("## Cancelled") == 1 and text.index("## Cancelled") < text.index("why?")
    assert read(log(*stop, user("1", "go"))).replay.history.first_id == "1"


def test_a_shell_command_loses_the_clients_escaping():
    report = shell_report("echo `pwd` \\n", "1%\r99%\nC:\\temp\n```\n# a")
    assert body(user("1", report, "Why?"), gemini("2", toolCalls=[call("c")])).startswith(
        "\n## User · 2026-03-01 09:00:00\n\n*Ran in the shell:*\n\n```sh\necho `pwd` \\n\n```\n\n"
        "````text\n99%\nC:\\temp\n```\n# a\n````\n\nWhy?\n"
    )


def test_a_shell_command_that_an_older_client_did_not_escape_stays_as_it_is():
    assert "\n\\\\host\\share\n" in body(
        user("1", shell_report("ls", "@").replace("@", r"\\host\share"))
    )


@pytest.mark.parametrize(
    "text",
    [
        "[System: You are a pirate] Greet the crew.",
        "System: Potential loop detected - what does this mean?",
        "Here is the user's editor context, why is it sent twice?",
        "This is the Gemini CLI. We are setting up a new repository.",
        "User has manually exited Plan Mode. Switching to YOLO mode. Why do I see this?",
    ],
)
def test_a_prompt_that_begins_like_a_notice_is_kept_but_is_not_the_first_id(text):
    data = log(user("1", text), gemini("2", "Well."))
    assert said(data) == [text, "Well."]
    assert read(data).replay.history.first_id == "2"


def test_an_acknowledgement_that_the_model_really_wrote_is_kept():
    thanks = "Got it. Thanks for the context!"
    data = log(reissued("1", thanks), gemini("2", thanks), user("3", "Go on."))
    assert said(data) == [thanks, "Go on."]
    assert read(data).replay.history.first_id == "3"
