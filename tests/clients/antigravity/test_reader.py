import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chronicler.clients.antigravity.reader import Reader
from chronicler.settings import Settings
from chronicler.transcript.render import Origin, Renderer
from tests.support.antigravity import (
    CHILD,
    ID,
    NAME,
    body,
    call,
    command,
    message,
    prompt,
    read,
    reply,
    result,
    said,
    step,
)
from tests.support.sessions import log

LONG = "".join(f"line {number}\n" for number in range(100))


def calls(*logs):
    return [call for turn in read(*logs).conversation.turns for call in turn.calls]


@pytest.mark.parametrize(
    "typed", ["plain", "a\n</USER_REQUEST>\n<ADDITIONAL_METADATA>\nb", "<USER_REQUEST>\n x"]
)
def test_a_prompt_is_what_was_typed(typed):
    assert said([prompt(0, typed, "Gemini 3.1 Pro (Low)")]) == [typed]


def test_plan_comments_are_a_user_turn_and_sdk_input_is_a_message():
    commented = prompt(0, "")
    commented["content"] = "Comments on artifact URI: plan\nToo slow.\n\n" + commented["content"]
    turns = read([commented, prompt(1, "Go on", source="SYSTEM_SDK")]).conversation.turns
    assert [(turn.role, turn.text) for turn in turns] == [
        ("user", "Comments on artifact URI: plan\nToo slow."),
        ("message", "Go on"),
    ]


def test_each_reply_has_the_model_that_was_chosen_by_then():
    quoting = prompt(2, "setting `Model Selection` from None to Fake. No need")
    steps = [prompt(0, "a", "Gemini 3.1 Pro"), reply(1, "b"), quoting, reply(3, "c")]
    steps += [prompt(4, "d", "GPT 1.5 (Low)"), reply(5, "e"), reply(6, "f", model="exact-id")]
    models = [turn.model for turn in read(steps).conversation.turns if turn.model]
    assert models == ["Gemini 3.1 Pro", "Gemini 3.1 Pro", "GPT 1.5 (Low)", "exact-id"]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("\nThe command exited with code 0.\nOutput:\n1%\r99%\r\nok\r\n\n", "99%\nok"),
        (
            "\nThe command exited with code 3.\nOutput:\nno\r\n\n",
            "no\nThe command exited with code 3.",
        ),
        (
            "\nThe command exited with code 1.\nStdout:\n\nStderr:\n\n",
            "The command exited with code 1.",
        ),
        ("\n\t\tThe command completed successfully.\n\t\tOutput:\n\t\ta\n\t\tb\n\n", "a\n\t\tb"),
        ("\nThe command exited with code 0.\nOutput:\nLog: file://x\r\n\n", "Log: file://x"),
        (
            "File Path: `file:///a`\nTotal Lines: 1\nTotal Bytes: 2\nShowing lines 1 to 1\n"
            "The following code has been modified to include a line number, and so on.\n1: x\n"
            "The above content shows the entire file.\n",
            "1: x",
        ),
        ("Found 0 results", "Found 0 results"),
    ],
)
def test_a_result_loses_its_wrapping(written, shown):
    assert calls([reply(0, "", command("make")), result(1, written)])[0].result == shown


def test_edits_become_diffs_and_the_clients_diff_is_preferred():
    edit = {"TargetContent": "int", "ReplacementContent": "round"}
    made = "The following changes were made by the tool.\n[diff_block_start]\n@@ -1 +1 @@\n-a\n+b\n"
    asked = reply(
        0,
        "",
        call("replace_file_content", TargetFile="/p/a", **edit),
        call("replace_file_content", TargetFile="/p/b", **edit),
        call("multi_replace_file_content", TargetFile="/p/c", ReplacementChunks=[edit, edit]),
        call("write_to_file", TargetFile="/p/d", CodeContent="x\ny\n"),
    )
    found = calls([asked, result(1, f"{made}[diff_block_end]\n\nAdvice.")])
    assert [(each.diff, each.result, each.arguments) for each in found] == [
        ("@@ -1 +1 @@\n-a\n+b", "", {"TargetFile": "/p/a"}),
        ("-int\n+round", "", {"TargetFile": "/p/b"}),
        ("-int\n+round\n@@\n-int\n+round", "", {"TargetFile": "/p/c"}),
        ("+x\n+y", "", {"TargetFile": "/p/d"}),
    ]


def test_a_background_task_reports_under_its_call():
    started = f"Tool is running as a background task with task id: {ID}/task-1\nTask logs: x"
    steps = [reply(0, "", command("make")), result(1, started, status="RUNNING"), reply(2, "Wait.")]
    assert [(each.status, each.result) for each in calls(steps)] == [("running", "")]
    end = "finished with result:\n\nThe command exited with code 0.\nOutput:\nbuilt\r\n\nLog: file:///x"
    steps.append(message(3, f"{ID}/task-1", f'Task id "{ID}/task-1" {end}'))
    for logs in [steps], [tuple(steps), steps]:
        assert [(each.status, each.result) for each in calls(*logs)] == [("", "built")]


def test_a_subagent_has_its_task_as_a_prompt_and_its_report_is_a_message():
    steps = [message(0, ID, "Count"), message(1, "system", "Restarted"), message(2, CHILD, "**2**")]
    shown = body(steps)
    assert "## User · 2026-03-01 09:00:00\n\nCount\n" in shown and "Restarted" not in shown
    assert "## Message · 2026-03-01 09:00:02\n\n**2**\n" in shown


def test_checkpoint_zero_gives_a_title_and_other_checkpoints_mark_a_compression():
    def checkpoint(number, opening):
        content = f"{opening}\n\n# USER Objective:\nCart Rounding\n\nMore.\n# User Requests\n1. a"
        return step(number, "CHECKPOINT", "SYSTEM", content=content)

    steps = [prompt(0, "a"), checkpoint(1, "{{ CHECKPOINT 0 }}")]
    assert "Compression" not in body(steps) and read(steps).conversation.summary == "Cart Rounding"
    steps += [checkpoint(2, "{{ CHECKPOINT 1 }}"), checkpoint(3, "# Resuming from a compaction")]
    assert body(steps).count("## Compression") == 2 and "User Requests" not in body(steps)


def test_an_unknown_step_is_a_result_if_a_call_waits_for_it_and_is_otherwise_reported():
    steps = [result(1, "early", "NEW_TOOL"), reply(0, "", call("new"), call("new"))]
    steps += [result(2, "late", "NEW_TOOL"), result(3, "stray", "NEW_THING"), {"other": 1}]
    steps += [result(4, "theirs", "VIEW_FILE", source="USER_IMPLICIT"), reply(5, "Done.")]
    assert [each.result for each in calls(steps)] == ["early", "late"]
    assert said(steps) == ["", "Done."]
    assert {kind: line for (_, kind), line in read(steps).damage.items()} == {
        "an unknown step (NEW_THING)": 4,
        "an unknown record": 5,
        "an unknown step (VIEW_FILE)": 6,
    }


def test_a_torn_record_does_not_lose_the_next_record():
    torn, whole = log(reply(1, "lost", command("ls"))), log(reply(2, "", command("pwd")))
    assert [each.command for each in calls(torn[:-30] + whole)] == ["pwd"]


def test_a_result_whose_call_is_not_in_the_log_is_shown():
    assert [(c.name, c.result) for c in calls([result(7, "x", "VIEW_FILE")])] == [
        ("view_file", "x")
    ]


def test_a_reused_step_number_is_a_rewind_even_if_lines_are_out_of_order():
    before = [prompt(0, "a"), reply(1, "b"), prompt(2, "c"), reply(4, "e"), reply(3, "d")]
    after = [prompt(2, "x", minute=1), reply(3, "y", minute=1)]
    for order in after, after[::-1]:
        assert said(before + order) == ["a", "b", "[c]", "[d]", "[e]", "x", "y"]


def test_a_fork_may_be_rewound_to_before_its_first_step():
    steps = [prompt(4, "a"), reply(5, "b"), prompt(2, "x", minute=1), reply(3, "y", minute=1)]
    assert said(steps) == ["[a]", "[b]", "x", "y"]
    assert said([reply(1, "b"), prompt(0, "a")]) == ["a", "b"]


def test_a_step_that_is_logged_again_at_a_later_time_is_no_rewind():
    steps = [prompt(0, "a"), reply(1, "b", command("make")), result(2, "", status="RUNNING")]
    steps += [prompt(3, "c"), result(2, "built", minute=1)]
    steps += [reply(1, "b", command("make"), minute=2)]
    assert said(steps) == ["a", "b", "c"]
    assert [(each.status, each.result) for each in calls(steps)] == [("", "built")]


def test_an_error_beside_a_text_is_shown():
    steps = [reply(0, "half", command("ls"), error="quota"), result(1, "", error="denied")]
    steps += [reply(2, error="offline"), result(3, "Failed: twice", error="twice")]
    assert [(turn.role, turn.text) for turn in read(steps).conversation.turns][:2] == [
        ("model", "half\n\nError: quota"),
        ("error", "offline"),
    ]
    assert [each.result for each in calls(steps)] == ["Error: denied", "Failed: twice"]


def test_each_of_several_messages_loses_its_wrapper():
    both = "\n\n".join(message(1, CHILD, text)["content"] for text in ("one", "two"))
    assert said([step(1, "SYSTEM_MESSAGE", "SYSTEM", content=both)]) == ["one\n\ntwo"]


def test_a_call_that_was_rewound_does_not_take_a_later_result():
    steps = [prompt(0, "a"), reply(1, "", command("old")), prompt(0, "b", minute=1)]
    steps += [result(2, "output", minute=1), reply(1, "", command("new"), minute=1)]
    assert [(c.command, c.result) for c in calls(steps)] == [("old", ""), ("new", "output")]


def test_steps_that_are_replayed_cleared_or_finished_appear_once():
    steps = [prompt(0, "a"), reply(1, "b", command("make")), result(2, "ha", status="RUNNING")]
    cleared = step(1, "PLANNER_RESPONSE", status="CLEARED", minute=5)
    again = [*steps, result(2, "h"), cleared, prompt(3, "c")]
    for logs in [steps + again], [steps, again]:
        assert said(*logs) == ["a", "b", "c"]
        assert [(each.status, each.result) for each in calls(*logs)] == [("", "h")]


def test_the_short_log_is_decoded_and_the_full_log_takes_precedence():
    steps = [prompt(0, LONG), reply(1, LONG, call("write_to_file", CodeContent="é" * 300))]
    steps += [reply(3, "", command('"quoted"'))]
    written, ran = calls(tuple(steps))
    assert written.diff == f"+{'é' * 33}\n+<truncated 9 bytes>" and ran.command == '"quoted"'
    assert body(tuple(steps), steps) == body(steps, tuple(steps)) == body(steps)


@st.composite
def histories(draw):
    """Generate a log with rewinds and shuffled steps, and the turns that it should give."""
    lines, turns, number = [], [], draw(st.integers(0, 3))
    for minute in range(draw(st.integers(1, 6))):
        prompts = [t for t in turns if t["text"].startswith("p") and not t["rewound"]]
        if prompts and draw(st.booleans()):
            number = draw(st.sampled_from(prompts))["number"]
            for turn in turns:
                turn["rewound"] |= turn["number"] >= number
        lines.append(prompt(number, f"p{minute}", minute=minute))
        turns.append({"number": number, "text": f"p{minute}", "calls": [], "rewound": False})
        answer, number = [], number + 1
        for name in (f"r{minute}.{n}" for n in range(draw(st.integers(0, 3)))):
            logged = draw(st.lists(st.booleans(), max_size=3))
            made = [(f"{name}.{n}", f"out {name}.{n}" * is_in) for n, is_in in enumerate(logged)]
            answer.append(reply(number, name, *(command(line) for line, _ in made), minute=minute))
            answer += [
                result(number + n, o, minute=minute) for n, (_, o) in enumerate(made, 1) if o
            ]
            turns.append({"number": number, "text": name, "calls": made, "rewound": False})
            number += 1 + len(made)
        lines += draw(st.permutations(answer))
    return lines, [(turn["text"], turn["rewound"], turn["calls"]) for turn in turns]


@given(histories(), st.data())
def test_any_order_of_lines_and_files_gives_each_turn_once_and_each_call_its_result(history, data):
    lines, expected = history
    earlier = lines[: data.draw(st.integers(0, len(lines)))]
    for logs in [lines], [earlier, lines], [tuple(earlier), lines]:
        turns = read(*logs).conversation.turns
        found = [(t.text, t.rewound, [(c.command, c.result) for c in t.calls]) for t in turns]
        assert found == expected


@given(histories())
def test_following_a_log_line_by_line_gives_the_same_transcript(history):
    renderer = Renderer(Settings(), "Antigravity")
    reader = Reader(Settings(), renderer.condense)
    reader.begin(f"{NAME}.jsonl")
    with tempfile.TemporaryFile() as file:
        for record in history[0]:
            size = file.seek(0, 2) + file.write(log(record))
            reader.read_from(file, size)
            parts = renderer.render(reader.conversation, Origin(NAME)).parts
    assert b"".join(parts[1:]).decode() == body(history[0])


JSON = st.recursive(
    st.none() | st.integers(-1, 3) | st.sampled_from(["", "x", "MODEL", "RUNNING", '"\\u0']),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["name", "args", "Subagents", "CodeContent"]), inner)
    ),
    max_leaves=6,
)
FIELDS = st.sampled_from(["content", "tool_calls", "media", "status", "source", "created_at"])
TYPES = st.sampled_from(
    ["USER_INPUT", "PLANNER_RESPONSE", "GENERIC", "SYSTEM_MESSAGE", "CHECKPOINT"]
)


@given(st.lists(st.tuples(st.integers(0, 3), TYPES, st.dictionaries(FIELDS, JSON))))
def test_a_malformed_field_does_not_lose_the_next_prompt(odd):
    steps = [step(number, kind) | fields for number, kind, fields in odd]
    assert "Still here" in body([*steps, prompt(9, "Still here")])


def test_a_notice_without_a_sender_is_neither_damage_nor_a_turn():
    content = "<SYSTEM_MESSAGE>\nA hook has approved the plan.\n</SYSTEM_MESSAGE>"
    reader = read([prompt(0, "a"), step(1, "SYSTEM_MESSAGE", "SYSTEM", content=content)])
    assert not reader.damage and len(reader.conversation.turns) == 1
