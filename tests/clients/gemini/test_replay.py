import json

import pytest

from chronicler.conversation import Role
from tests.support.sessions import (
    CONTEXT,
    SUMMARY,
    call,
    document,
    gemini,
    header,
    log,
    notice,
    parts,
    read,
    reissued,
    response,
    said,
    user,
)

ACK = "Got it. Thanks for the additional context!"
OPENING = [
    header(),
    user("ctx", CONTEXT),
    user("1", "one"),
    gemini("2", "One."),
    user("3", "two"),
    gemini("4", "Two."),
]
AFTER_COMPRESS = [user("s", SUMMARY), reissued("a", ACK), user("3b", "two"), reissued("4b", "Two.")]


def remove(*ids, **more):
    return {"$patch": {"removeIds": ids, **more}}


def snapshot(*messages):
    return {"$set": {"messages": messages}}


def calls(*files, **options):
    turns = read(*files, **options).replay.conversation.turns
    return [(each.name, each.result) for turn in turns for each in turn.calls]


def test_rewound_turns_stay_and_are_marked():
    data = log(*OPENING, {"$rewindTo": "3"}, user("5", "better"))
    assert said(data) == ["one", "One.", "[two]", "[Two.]", "better"]


def test_rewinding_to_an_unknown_id_drops_everything():
    assert said(log(*OPENING, {"$rewindTo": "?"})) == ["[one]", "[One.]", "[two]", "[Two.]"]


def test_order_ids_decide_what_a_rewind_drops():
    data = log(*OPENING, {"$patch": {"orderIds": ["1", "2"]}}, {"$rewindTo": "1"})
    assert said(data) == ["[one]", "[One.]", "two", "Two."]


@pytest.mark.parametrize(
    "compress",
    [
        [*AFTER_COMPRESS, remove("1", "2", "3", "4")],
        [snapshot(user("ctx", CONTEXT), *AFTER_COMPRESS)],
        [*AFTER_COMPRESS, snapshot(*AFTER_COMPRESS)],
    ],
)
def test_compression_keeps_every_turn_once_and_is_marked_once(compress):
    data = log(*OPENING, *compress, notice("i"), user("5", "three"))
    assert said(data) == ["one", "One.", "two", "Two.", SUMMARY, "three"]


def test_an_empty_info_message_marks_a_compression():
    turns = read(log(*OPENING, notice("i"), notice("j", "Saved."))).replay.conversation.turns
    assert [turn.role for turn in turns][3:] == [Role.MODEL, Role.COMPRESSION]


def test_rewinding_a_reissued_turn_marks_the_original():
    data = log(*OPENING, *AFTER_COMPRESS, remove("1", "2", "3", "4"), {"$rewindTo": "3b"})
    assert said(data)[:4] == ["one", "One.", "[two]", "[Two.]"]


def test_a_prompt_typed_twice_still_appears_twice_after_compression():
    twice = [user("1", "go"), gemini("2", "Ok."), user("3", "go"), gemini("4", "Ok.")]
    data = log(*twice, user("s", SUMMARY), user("5", "go"), reissued("6", "Ok."), remove(*"1234"))
    assert said(data) == ["go", "Ok.", "go", "Ok.", SUMMARY]


def test_a_prompt_typed_again_after_escape_appears_twice():
    data = log(
        user("1", "go"),
        remove("1"),
        user("2", "go"),
        gemini("3", "Ok."),
        notice("4", "x"),
        remove("4"),
    )
    assert said(data) == ["go", "go", "Ok."]


def test_a_prompt_joined_to_the_context_appears_once():
    joined = {"id": "ctx", "content": parts(CONTEXT, "one")}
    data = log(*OPENING, user("5", "one"), remove("1", updates=[joined]))
    assert said(data) == ["one", "One.", "two", "Two.", "one"]


def test_two_prompts_reissued_as_one_message_appear_once_each():
    data = log(user("1", "first"), user("2", "second"), snapshot(user("3", "first", "second")))
    assert said(data) == ["first", "second"]


def test_a_prompt_that_is_only_a_picture_is_not_doubled():
    picture = [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]
    data = log(notice("1", picture, "user"), snapshot(notice("2", picture, "user")))
    assert said(data) == [""]


def test_resuming_a_tag_does_not_repeat_turns_that_were_hidden_earlier():
    again = [user("7", "one"), reissued("8", "One."), remove("s", "a", "3b", "4b")]
    data = log(*OPENING, *AFTER_COMPRESS, remove(*"1234"), *again)
    assert said(data) == ["one", "One.", "two", "Two.", SUMMARY]


def test_a_snapshot_of_only_the_context_loses_nothing():
    data = log(*OPENING, header(time="2026-04-01T00:00:00Z"), snapshot(user("ctx", CONTEXT)))
    assert said(data) == ["one", "One.", "two", "Two."]
    assert read(data).replay.conversation.started.startswith("2026-03")


def test_a_growing_message_shows_its_fullest_text_and_a_reworded_one_shows_both():
    data = log(
        gemini("1", "Hal"),
        gemini("1", "Half."),
        gemini("1", "H"),
        gemini("2", "A"),
        gemini("2", "B"),
    )
    assert said(data) == ["Half.", "A\n\nB"]


def test_a_result_appears_once_and_a_mask_never_replaces_it():
    masked = "<tool_output_masked>" + "longer than the real one " * 9
    data = log(
        gemini("1"),
        gemini("1", toolCalls=[call("c")]),
        gemini("1", toolCalls=[call("c", "body")]),
        {"id": "2", "type": "user", "content": [response("c", "body")]},
        {"$patch": {"id": "1", "toolCalls": [{"id": "c", "result": [response("c", masked)]}]}},
        {"id": "3", "type": "gemini", "content": [{"functionCall": call("c")}]},
        remove("1"),
    )
    assert calls(data) == [("read_file", "body")]


def test_calls_that_reuse_an_id_are_both_kept():
    data = log(gemini("1", toolCalls=[call("c", "a")]), gemini("2", toolCalls=[call("c", "b")]))
    assert calls(data) == [("read_file", "a"), ("read_file", "b")]


def test_results_find_calls_that_have_no_id():
    asked = [{"functionCall": {"name": "read_file", "args": {"path": path}}} for path in "ab"]
    answers = [response("x", "A"), response("y", "B")]
    data = json.dumps(
        [{"role": "model", "parts": asked}, {"role": "user", "parts": answers}]
    ).encode()
    assert calls(data, data, name="checkpoint.json") == [("read_file", "A"), ("read_file", "B")]


def test_a_result_whose_call_is_lost_is_kept():
    assert calls(log({"id": "1", "type": "user", "content": [response("c", "A")]})) == [
        ("read_file", "A")
    ]


def test_shell_output_loses_its_wrapping_but_not_its_exit_code():
    output = "Output: a\n\nb\nExit Code: 3\nProcess Group PGID: 7"
    output = f"<untrusted_context>\n{output}\n</untrusted_context>"
    data = log(gemini("1", toolCalls=[call("c", output, "run_shell_command", {"command": "x"})]))
    assert calls(data) == [("run_shell_command", "a\n\nb\nExit Code: 3")]


@pytest.mark.parametrize(
    ("texts", "kept"),
    [
        ([CONTEXT, "hello"], ["hello"]),
        (["hello", "<hook_context>branch</hook_context>"], ["hello"]),
        (["This is the Gemini CLI. We are setting up the context"], []),
        (["Here is the user's editor context as a JSON object."], []),
        (["[System: You returned nothing.]"], []),
        (["[Function Response: read_file]<image/png>"], []),
        (["User steering update:\n<user_input>\nuse tabs\n</user_input>\nRe-plan."], ["use tabs"]),
        (["<session_context> is what?"], ["<session_context> is what?"]),
        (["<state_snapshot> is what?"], ["<state_snapshot> is what?"]),
        (
            ["see @a\n--- Content from referenced files ---<image/png>\n--- End of content ---"],
            ["see @a"],
        ),
        (
            [
                "see @a",
                "\n--- Content from referenced files ---",
                "\nContent from @a:\n",
                "A",
                "next",
            ],
            ["see @a\n\nnext"],
        ),
    ],
)
def test_what_the_client_adds_is_left_out_part_by_part(texts, kept):
    assert said(log(user("1", *texts))) == kept


def test_display_content_is_what_the_user_typed():
    data = log(user("1", "System: Potential loop detected.", displayContent=parts("go on")))
    assert said(data) == ["go on"]


def test_a_prompt_that_the_client_retries_appears_once():
    retry = user("2", "System: Potential loop detected.", displayContent=parts("go"))
    assert said(log(user("1", "go"), {"$rewindTo": "1"}, retry, gemini("3", "Ok."))) == [
        "go",
        "Ok.",
    ]


def test_files_of_one_conversation_merge_in_order():
    one, two, three = user("1", "one"), user("2", "two"), user("3", "three")
    assert said(log(two), log(header(), one, two, three)) == ["one", "two", "three"]
    assert said(document(one, two), document(one, three), name="s.json") == ["one", "two", "three"]


@pytest.mark.parametrize(
    "value",
    [
        [{"role": "user", "parts": parts("hi")}],
        {"history": [{"role": "user", "parts": ["hi"]}]},
        {"messages": [{"type": "user", "content": "hi"}]},
        {"messages": [{"role": "user", "content": {"text": "hi"}}]},
    ],
)
def test_every_shape_of_document_is_read(value):
    assert said(json.dumps(value).encode(), name="checkpoint.json") == ["hi"]
