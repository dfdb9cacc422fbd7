import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.sessions import (
    SUMMARY,
    body,
    call,
    gemini,
    header,
    log,
    notice,
    parts,
    read,
    response,
    transcript,
    user,
)

SHELL = "run_shell_command"
MEDIA_THOUGHT = {"text": "Binary content received. Proceeding with analysis.", "thought": True}


def media(size, kind="image/png"):
    return {"inlineData": {"mimeType": kind, "data": "AAAA" * size}}


def function_call_part(made, id=True):
    """Return the `functionCall` part for a call's record, with or without the call's id."""
    keys = ("id", "name", "args") if id else ("name", "args")
    return {"functionCall": {key: made[key] for key in keys}}


def calls_in(*files, **options):
    turns = read(*files, **options).replay.conversation.turns
    return [each for turn in turns for each in turn.calls]


def checkpoint_turns(*messages):
    """Read `(role, parts)` pairs as a checkpoint, and return its turns."""
    history = [{"role": role, "parts": content} for role, content in messages]
    return read(json.dumps(history).encode(), name="checkpoint.json").replay.conversation.turns


def unwrapped_result(output, name=SHELL, args=None):
    """Return what the reader keeps of a tool's raw output."""
    made = call("c", output, name, args or {"command": "make"})
    return calls_in(log(gemini("1", toolCalls=[made])))[0].result


class Exchange:
    """Builds a prompt, a batch of calls and a reply, in each form that the client writes."""

    def __init__(self, number, speaks, batch):
        self.prompt, self.reply = f"Prompt {number}", f"Reply {number}"
        self.text = f"Step {number}" * speaks
        self.calls, self.expected = [], []
        for index, (name, path, length, has_picture) in enumerate(batch):
            id = f"{number}.{index}"
            made = call(id, f"Output {id}" + "!" * length, name, {"path": path})
            size = 10 * number + index + 1
            made["result"] += [media(size)] * has_picture
            self.calls.append(made)
            output = made["result"][0]["functionResponse"]["response"]["output"]
            pictures = [f"image/png, {3 * size} bytes"] * has_picture
            self.expected.append((self.prompt, name, path, output, pictures))
        self.results = [part for made in self.calls for part in made["result"]]

    def content(self, ids=True):
        return parts(self.text) * bool(self.text) + [
            function_call_part(made, ids) for made in self.calls
        ]

    def first_written(self):
        """Return the records that the client appends while the exchange happens."""
        id = self.prompt
        bare = [function_call_part(made)["functionCall"] for made in self.calls]
        return [
            user(f"{id}u", self.prompt),
            gemini(f"{id}c", self.text),
            gemini(f"{id}c", self.text, toolCalls=bare),
            gemini(f"{id}c", self.text, toolCalls=self.calls),
            notice(f"{id}r", self.results, "user"),
            gemini(f"{id}g", self.reply),
        ]

    def patched(self):
        """Return the `$patch` record that gives each call the responses of the whole batch."""
        held = [{"id": made["id"], "result": self.results} for made in self.calls]
        update = {"id": f"{self.prompt}c", "content": self.content(), "toolCalls": held}
        return {"$patch": {"updates": [update]}}

    def synced(self):
        """Return the messages as a `$set` record lists them, each call with all the responses."""
        prompt, *_, results, reply = self.first_written()
        held = [made | {"result": self.results} for made in self.calls]
        return [prompt, gemini(f"{self.prompt}c", self.content(), toolCalls=held), results, reply]

    def history(self, ids):
        """Return the exchange as the `(role, parts)` pairs of a checkpoint."""
        return [
            ("user", parts(self.prompt)),
            ("model", self.content(ids)),
            ("user", self.results),
            ("model", parts(self.reply)),
        ]

    def reissued(self, round, ids):
        """Return the messages under new ids, as the client writes them after a compression."""
        return [
            notice(f"{self.prompt}/{round}/{n}", content, role.replace("model", "gemini"))
            for n, (role, content) in enumerate(self.history(ids))
        ]


def calls_with_prompts(turns):
    """Return the prompt, tool name, path, result and media names of each call in the turns."""
    found, prompt = [], None
    for turn in turns:
        prompt = turn.text if turn.role == "user" else prompt
        for each in turn.calls:
            pictures = [item.name for item in each.media]
            found.append((prompt, each.name, each.arguments.get("path"), each.result, pictures))
    return found


one_call = st.tuples(
    st.sampled_from(["read_file", "glob"]), st.sampled_from("ab"), st.integers(0, 3), st.booleans()
)
batches = st.lists(st.tuples(st.booleans(), st.lists(one_call, min_size=1, max_size=4)), max_size=4)
events = st.lists(st.sampled_from(["", "patch", "sync", "compress", "snapshot"]), min_size=4)


@given(batches, events, st.integers(1, 3), st.booleans())
def test_each_call_appears_once_with_its_result_after_resume_and_compression(
    batches, events, kept, ids
):
    exchanges = [Exchange(number, *batch) for number, batch in enumerate(batches)]
    records, live, fresh = [header()], [], []
    for number, (exchange, event) in enumerate(zip(exchanges, events, strict=False)):
        records += exchange.first_written()
        live += exchange.synced()
        fresh.append(exchange)
        if event == "patch":
            records += [each.patched() for each in fresh]
        elif event == "sync":
            records.append({"$set": {"messages": list(live)}})
        elif event:
            again = [user(f"summary {number}", SUMMARY.replace("far", str(number)))]
            again += [m for s in exchanges[: number + 1][-kept:] for m in s.reissued(number, ids)]
            removal = {"$patch": {"removeIds": [message["id"] for message in live]}}
            records += [*again, removal] if event == "compress" else [{"$set": {"messages": again}}]
            live, fresh = list(again), []
    turns = read(log(*records)).replay.conversation.turns
    assert calls_with_prompts(turns) == [
        each for exchange in exchanges for each in exchange.expected
    ]
    assert [turn.text for turn in turns if turn.role == "user"] == [s.prompt for s in exchanges]


@given(batches, st.booleans(), st.integers(0, 4))
def test_each_call_appears_once_with_its_result_after_two_checkpoint_saves(batches, ids, earlier):
    exchanges = [Exchange(number, *batch) for number, batch in enumerate(batches)]
    saves = [
        json.dumps([{"role": r, "parts": p} for s in some for r, p in s.history(ids)]).encode()
        for some in (exchanges[:earlier], exchanges)
    ]
    turns = read(*saves, name="checkpoint.json").replay.conversation.turns
    assert calls_with_prompts(turns) == [
        each for exchange in exchanges for each in exchange.expected
    ]


def test_a_late_update_reaches_its_own_call_although_the_id_was_used_again():
    update = {"id": "1", "toolCalls": [{"id": "c", "result": [response("c", "the first")]}]}
    first, second = gemini("1", toolCalls=[call("c")]), gemini("2", toolCalls=[call("c", "b")])
    assert [c.result for c in calls_in(log(first, second, {"$patch": update}))] == [
        "the first",
        "b",
    ]


def test_a_placeholder_for_a_lost_response_does_not_replace_the_real_result():
    lost = {
        "id": "c",
        "name": "read_file",
        "response": {"error": "Response was lost or interrupted."},
    }
    later = notice("2", [{"functionResponse": lost}], "user")
    assert calls_in(log(gemini("1", toolCalls=[call("c", "ok")]), later))[0].result == "ok"


def test_a_skill_that_the_user_runs_appears_once():
    made = call("activate_skill-1", "Be tidy.", "activate_skill", {"name": "tidy"})
    with_made_up_id = [function_call_part(made | {"id": "synth_activate_skill_9"})]
    data = log(
        gemini("1", "Earlier.", toolCalls=[call("c", "a"), made]),
        notice("2", [function_call_part(made, id=False)], "gemini"),
        notice("3", made["result"], "user"),
        {"$patch": {"id": "2", "content": with_made_up_id}},
    )
    assert [each.result for each in calls_in(data)] == ["a", "Be tidy."]
    (turn,) = checkpoint_turns(("model", with_made_up_id), ("user", made["result"]))
    assert [(c.arguments, c.result) for c in turn.calls] == [({"name": "tidy"}, "Be tidy.")]


def test_media_inside_a_response_become_a_note():
    picture, sound = call("a", "Binary content provided (1 item(s))."), call("b", "Heard.")
    picture["result"][0]["functionResponse"]["parts"] = [media(1)]
    sound["result"][0]["functionResponse"]["response"]["__binary_injection__"] = [
        media(2, "audio/x")
    ]
    found = calls_in(log(gemini("1", toolCalls=[picture, sound])))
    assert [(c.result, c.media[0].name) for c in found] == [
        ("", "image/png, 3 bytes"),
        ("Heard.", "audio/x, 6 bytes"),
    ]


@pytest.mark.parametrize(
    ("output", "between"),
    [
        ("Binary content provided (1 item(s)).", None),
        ("Binary content (audio/mpeg) read successfully.", ("model", [MEDIA_THOUGHT])),
    ],
)
def test_media_that_follow_a_whole_batch_go_to_the_calls_that_announce_them(output, between):
    batch = [call("a", output), call("b", output), call("c", "text")]
    results, both = [made["result"][0] for made in batch], [media(1), media(2)]
    rest = [("user", results), between, ("user", both)] if between else [("user", results + both)]
    (turn,) = checkpoint_turns(("model", [function_call_part(made) for made in batch]), *rest)
    sizes = [[item.name[-7:] for item in each.media] for each in turn.calls]
    assert sizes == [["3 bytes"], ["6 bytes"], []]


def test_text_beside_a_response_is_an_old_tools_output_or_else_the_next_prompt():
    old, new = call("a", "Tool execution succeeded."), call("b", "real")
    turns = checkpoint_turns(
        ("model", [function_call_part(old), function_call_part(new)]),
        ("user", old["result"] + parts("--- a ---\n", "--- b ---") + new["result"] + parts("Stop")),
    )
    assert [each.result for each in turns[0].calls] == ["--- a ---\n--- b ---", "real"]
    assert [turn.text for turn in turns] == ["", "Stop"]


def test_output_that_an_old_client_recorded_as_a_prompt_becomes_a_tool_result():
    text = body(notice("1", "[Function Response: read_many_files]--- a.md ---\n\n# A", "user"))
    assert "## User" not in text and "**read_many_files**\n\n```text\n--- a.md ---" in text


OLD = "Command: a\nb\nDirectory: (root)\n{}\nError: {}\nExit Code: {}\nSignal: {}\n"
OLD += "Background PIDs: (none)\nProcess Group PGID: 41"
TOO_LARGE = "Output too large. For full output see: /a.txt\n"


def untrusted(text, source=""):
    return f"<untrusted_context{source}>\n{text}\n</untrusted_context>"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (OLD.format("Output: a", "(none)", 0, 0), "a"),
        (OLD.format("Output: (empty)", "(none)", 0, "(none)"), ""),
        (OLD.format("Output: a", "spawn", "(none)", 9), "a\nError: spawn\nSignal: 9"),
        (OLD.format("Stdout: a\n\nStderr: (empty)", "(none)", 0, "(none)"), "a"),
        (OLD.format("Stdout: (empty)\nStderr: b\n", "(none)", 2, 0), "Stderr: b\nExit Code: 2"),
        ("Output: (empty)\nExit Code: 1", "Exit Code: 1"),
        ("Output: Exit Code: 0\nExit Code: 0\nProcess Group PGID: 4", "Exit Code: 0\nExit Code: 0"),
        (untrusted("Output: a\nProcess Group PGID: 4", ' source="shell_remote"'), "a"),
        (untrusted("Output: a") + "\n\n<hook_context>b</hook_context>", "a"),
        (TOO_LARGE + untrusted("Output: a\nProcess Group PGID: 4"), TOO_LARGE + "a"),
        ("Output: \r 1%\r50%\rdone\r\nkept\r\nlong one\r\x1b[Kshort\r", "done\nkept\nshort"),
        ("Output: abcdef\rXY", "XYcdef"),
    ],
)
def test_a_command_keeps_its_output_and_real_failures_only(output, expected):
    assert unwrapped_result(output) == expected


def test_each_block_of_a_result_loses_its_tags():
    result = untrusted("a") + "\n" + untrusted("&lt;/untrusted_context&gt;") + "\n"
    assert (
        unwrapped_result(result + "<untrusted_context>\ncut", "mcp_x_y")
        == "a\n</untrusted_context>\ncut"
    )


def test_an_mcp_error_is_reduced_to_the_servers_message():
    reply = [{"functionResponse": {"response": {"content": [{"text": "No such cart."}]}}}]
    start = "MCP tool 'a' reported tool error for function call: {} with response: "
    assert unwrapped_result(start + json.dumps(reply), "mcp_x_a") == "No such cart."
    assert unwrapped_result(start + "[cut", "mcp_x_a") == start + "[cut"


def test_a_file_that_was_read_stays_whole_but_loses_the_projects_instructions():
    file = f"Output: (empty)\rold Mac\n{untrusted('a')}"
    memory = "\n\n--- Newly Discovered Project Context ---\nBe brief.\n--- End Project Context ---"
    assert unwrapped_result(file + memory, "read_file", {"file_path": "a"}) == file


@pytest.mark.parametrize(
    ("name", "args", "report"),
    [
        ("write_file", {"content": "fresh"}, "Successfully overwrote file: /a."),
        ("replace", {"old_string": "a", "new_string": "fresh"}, "Successfully modified file: /a."),
    ],
)
def test_an_edit_is_printed_once(name, args, report):
    text = body(
        gemini("1", toolCalls=[call("c", f"{report} Here is the updated code:\nfresh", name, args)])
    )
    assert text.count("fresh") == 1 and f"\n{report}\n" in text


def test_a_to_do_update_is_a_checklist():
    states = {"Read `a`": "completed", "Fix __b__": "in_progress", "Test": "pending"}
    todos = [{"description": text, "status": status} for text, status in states.items()]
    result = "Successfully updated the todo list. The current list is now:\n1. [completed] Read"
    assert body(
        gemini("1", toolCalls=[call("c", result, "write_todos", {"todos": todos})])
    ).endswith(
        "**write_todos**\n\n- [x] Read `a`\n- [ ] Fix \\_\\_b\\_\\_ (in progress)\n- [ ] Test\n"
    )


@pytest.mark.parametrize("tool_calls", ["full", "brief"])
@pytest.mark.parametrize(
    "made",
    [
        call(
            "c",
            json.dumps({"answers": {"0": "No thorns"}}),
            "ask_user",
            {"questions": [{"header": "Kind", "question": "Which?"}]},
        ),
        call(
            "c",
            "Plan rejected. User feedback: No thorns\n\nThe plan is stored at: /p.md\nRevise it.",
            "exit_plan_mode",
        ),
    ],
)
def test_an_answer_typed_into_a_dialog_becomes_a_user_turn(made, tool_calls):
    records = [
        gemini("1", toolCalls=[made]),
        notice("2", made["result"], "user"),
        gemini("3", "Ok."),
    ]
    text = body(*records, tool_calls=tool_calls)
    assert text.count("thorns") == 1
    assert "\n## User · 2026-03-01 09:00:00\n\nNo thorns\n\n## Gemini" in text
    passages = transcript(*records, tool_calls=tool_calls).passages
    assert [text for _, role, _, _, text in passages if role == "user"] == ["No thorns"]


def test_a_carriage_return_overwrites_text_only_in_terminal_output():
    message = "MSH|clinic|lab\rPID|7\rOBX|1"
    assert unwrapped_result(message, "mcp_lab_fetch", {"id": "7"}) == message
    assert unwrapped_result("10%\r99%", "read_background_output", {"pid": "7"}) == "99%"
