"""Test `show --exchanges` and `Chronicle.exchanges`."""

import json
import shutil

import pytest

from chronicler import ChroniclerError, Exchange
from tests.support import antigravity as ag
from tests.support.sessions import (
    FILLER,
    NAME,
    SUMMARY,
    call,
    checkpoint,
    document,
    gemini,
    header,
    log,
    reissued,
    response,
    session,
    shell_report,
    talk,
    user,
)

ID = "0c85ff30"
TOKEN = "ghp_" + "a1B2" * 9
LONG_PROMPT = "Please add the tax to the total of the cart."


def read(world, identifier=ID, **options):
    world.sync()
    return world.chronicle.exchanges(identifier, **options)


def of(world, *records, **options):
    """Archive a session that has these records, and return its exchanges."""
    world.write(log(header(), *records))
    return read(world, **options)


def marks(exchanges):
    return [(each.key, each.revision) for each in exchanges]


def shell(id, command, output="OUTPUT", **more):
    return call(id, output, "run_shell_command", {"command": command}, **more)


def write(id, path, **more):
    return call(id, "OUTPUT", "write_file", {"file_path": path, "content": "CODE"}, **more)


def turn(name, prompt, answer):
    return user(f"u-{name}", prompt), gemini(f"g-{name}", f"{FILLER} {answer}")


def test_the_command_prints_the_fields_of_the_typed_exchanges(world):
    calls = [shell("c1", "pytest -q"), write("c2", "cart.py"), write("c3", "no.py", status="error")]
    work = gemini("g1", "I will look.", toolCalls=calls)
    (exchange,) = of(world, user("u", LONG_PROMPT), work, gemini("g2", "It is <added>."))
    assert isinstance(exchange, Exchange)
    assert json.loads(world.run("show", ID, "--exchanges").stdout) == [exchange.as_dict()]
    assert exchange.as_dict() == {
        "key": exchange.key,
        "revision": exchange.revision,
        "turn": 1,
        "time": "2026-03-01T09:00:00Z",
        "rewound": False,
        "finished": True,
        "prompt": LONG_PROMPT,
        "answer": "I will look.\n\nIt is <added>.",
        "commands": ["pytest -q"],
        "changed": ["/projects/shop/cart.py"],
        "text": f"TITLE: {LONG_PROMPT}\nProject: /projects/shop\nDate: 2026-03-01\n\n"
        f"Prompt:\n{LONG_PROMPT}\n\nAnswer:\nI will look.\n\nIt is <added>.\n\n"
        "Commands:\n- pytest -q\n\nChanged files:\n- /projects/shop/cart.py",
    }
    for flag in "--json", "--brief":
        assert "cannot be combined" in world.run("show", ID, "--exchanges", flag, status=2).stderr


def test_keys_and_revisions_outlast_a_migration_a_rewind_a_compression_and_a_rebuild(world):
    said = [*turn("a", "yes", "Done."), *turn("b", "yes", "Done.")]
    world.write(document(*said), f"{NAME}.json")
    first = marks(read(world))
    assert first[0][0] != first[1][0]

    rewound = of(world, *said, {"$rewindTo": "u-b"}, *turn("c", "yes", "Done."))
    assert marks(rewound)[:2] == first
    assert [each.rewound for each in rewound] == [False, True, False]
    assert len({each.key for each in rewound}) == 3

    kept = [user("s", SUMMARY), user("u-new", "yes"), reissued("g-new", f"{FILLER} Done.")]
    world.append(log({"$set": {"messages": kept}}, {"$set": {"summary": "A new title"}}))
    world.configure(timezone="Asia/Tokyo", tool_calls="brief", thoughts=True)
    changed = read(world)
    assert marks(changed) == marks(rewound)
    assert changed[0].text.startswith("TITLE: A new title\n")
    assert changed[0].time == "2026-03-01T18:00:00+09:00"

    shutil.rmtree(world.archive)
    assert marks(read(world)) == marks(rewound)


def test_keys_outlast_a_merge_that_changes_the_id_and_the_turn_numbers(world):
    world.write(document(*talk("rounding")), "session-2026-02-28T09-00-0c85ff30.json")
    world.sync()
    world.write(session("tax"))
    world.sync()
    ids = sorted(each.id for each in world.chronicle.list())
    apart = {mark for each in ids for mark in marks(read(world, each))}
    world.write(session("rounding", "tax"), "session-2026-03-02T09-00-0c85ff30.jsonl")
    merged = read(world)
    assert (len(ids), len(world.chronicle.list())) == (2, 1)
    assert set(marks(merged)) == apart
    assert [each.turn for each in merged] == [1, 3]


def test_a_log_that_lost_its_start_keeps_its_keys_when_the_start_is_found(world):
    world.write(log(gemini("g-tax", f"Re tax. {FILLER}"), *talk("tips")))
    world.sync()
    orphan, tips = read(world, world.chronicle.list()[0].id)
    assert (orphan.prompt, orphan.answer) == ("", f"Re tax. {FILLER}")
    world.write(document(*talk("tax")), f"{NAME}.json")
    assert marks(read(world, NAME))[1:] == marks([tips])


def test_forks_checkpoints_and_subagents_have_keys_of_their_own(world):
    world.write(session("tax", "tips"))
    fork = "5df72de8-0404-4290-b243-f1364e0e5aa0"
    world.write(session("tax", "tips", session=fork), "session-2026-03-01T10-00-5df72de8.jsonl")
    child = log(header("77aa77aa-1", kind="subagent"), *talk("task"))
    world.write(child, "session-2026-03-01T11-00-77aa77aa.jsonl")
    world.write(checkpoint("tax", "tax"), "checkpoint-wip.json")
    world.write(checkpoint("tax", "tips"), "checkpoint-wip.json", "other")
    world.sync()
    found = {each.id: read(world, each.id) for each in world.chronicle.list(all=True)}
    assert len({each.key for exchanges in found.values() for each in exchanges}) == 9
    assert "Another agent wrote the prompt" in found["77aa77aa"][0].text

    world.write(checkpoint("tax", "tax", "fees"), "checkpoint-wip.json")
    world.write(checkpoint("other"), "checkpoint-wip.json", "other")
    for identifier, before in found.items():
        assert marks(read(world, identifier))[:2] == marks(before)


def test_antigravity_keys_are_the_same_from_the_database_and_from_the_log(world):
    steps = ag.talk("tax", "tips")
    conversation = ag.Conversation(world.gemini).store(*steps)
    from_database = read(world, ag.ID)
    conversation.append(*steps, *ag.talk("tips", first=2, minute=5))
    logged = read(world, ag.ID)
    assert marks(logged)[:2] == marks(from_database)
    assert [each.rewound for each in logged] == [False, True, False]
    assert len({each.key for each in logged}) == 3


def test_a_revision_follows_only_the_exchanges_own_words_and_calls(world):
    work = gemini("g2", FILLER, toolCalls=[write("c", "cart.py")])
    before = of(world, *turn("a", LONG_PROMPT, "Shall I?"), user("u2", "yes"), work)
    world.append(log(gemini("g-a", f"{FILLER} Shall I? Say so.")))
    grown = read(world)
    assert "Say so." in grown[1].text
    assert grown[0].revision != before[0].revision
    assert grown[1].revision == before[1].revision

    world.append(log(gemini("g3", toolCalls=[call("r", "OUTPUT")])))
    called = read(world)
    assert called[1].revision != before[1].revision

    shutil.rmtree(world.archive)
    (world.gemini / "tmp/shop/.project_root").write_text("/projects/store")
    moved = read(world)
    assert moved[1].changed == ["/projects/store/cart.py"]
    assert marks(moved) == marks(called)


def test_a_secret_is_in_no_field_and_makes_no_difference_to_a_key_or_a_revision(world):
    def with_secret(secret):
        shutil.rmtree(world.archive, ignore_errors=True)
        calls = [shell("c1", f"login {secret}"), write("c2", f"{secret}.txt")]
        later = gemini("g2", toolCalls=[call("c3", f"DB_PASSWORD={secret}")])
        first = gemini("g1", f"I use {secret}. {FILLER}", toolCalls=calls)
        return of(world, user("u1", f"Try {secret}"), first, user("u2", "go"), later)

    exchanges = with_secret("Zq8vT3kLm9Xw")
    assert "Zq8vT3kLm9Xw" not in repr(exchanges)
    assert exchanges == with_secret("Hb4nR7pYc2Ks")


def test_the_filters_are_those_of_the_transcript_and_change_no_key(world):
    said = [*turn("a", "NOISE", "First."), *turn("b", f"Use {TOKEN}", "x" * 500)]
    plain = of(world, *said)
    assert TOKEN not in repr(plain)
    world.configure(noise=["NOISE"], max_block_characters=200, redact_patterns=["First"])
    filtered = read(world)
    assert [each.key for each in filtered] == [each.key for each in plain]
    assert filtered[0].prompt == ""
    assert "First" not in repr(filtered)
    assert filtered[1].answer == world.chronicle.messages(ID)[-1].text != plain[1].answer

    world.configure(noise=["NOISE"], max_block_characters=200, meta_markers=["NOISE"])
    with pytest.raises(ChroniclerError, match="meta_markers"):
        read(world)
    assert marks(read(world, full=True)) == marks(plain)


def test_turns_selects_the_whole_exchanges_that_have_one_of_the_turns(world):
    everything = of(world, *talk("tax", "tips", "fees"))
    assert read(world, turns=4) == everything[1:2]
    assert read(world, turns="2-3") == everything[:2]
    with pytest.raises(ChroniclerError, match="no turn 7"):
        read(world, turns=7)


def test_a_short_prompt_quotes_the_answer_that_it_really_followed(world):
    exchanges = of(
        world,
        *turn("a", LONG_PROMPT, "Answer A?"),
        *turn("b", "yes", "Answer B?"),
        *turn("c", "yes", "Answer C?"),
        {"$rewindTo": "u-b"},
        *turn("d", "no", "Answer D?"),
        {"$rewindTo": "u-d"},
        user("u-e", "hm"),
        *turn("f", "sure", "Answer F?"),
        *turn("g", LONG_PROMPT, "Answer G?"),
    )
    before_prompts = [each.text.partition("\nPrompt:")[0] for each in exchanges]
    assert [text.partition("Answer ")[2][:1] for text in before_prompts] == ["", *"ABAAA", ""]


def test_a_long_note_keeps_the_ends_of_each_part_and_says_that_it_was_cut(world):
    calls = [shell(f"s{n}", f"make target{n} " + "x" * 300) for n in range(200)]
    calls += [write(f"w{n}", f"file{n}.py") for n in range(200)]
    prompt = user("u", "OPENING " + "word " * 4000 + "REQUEST")
    work = gemini("g1", "PLAN " + "word " * 4000, toolCalls=calls)
    (exchange,) = of(world, prompt, work, gemini("g2", "CONCLUSION"), full=True)
    assert 5500 < len(exchange.text) <= 6000
    assert exchange.text.count(" cut]") == 4
    for kept in "REQUEST", "PLAN", "CONCLUSION", "target0", "target199", "file0.py", "file199.py":
        assert kept in exchange.text
    assert len(exchange.commands) == len(exchange.changed) == 200


def test_no_text_can_forge_the_title_line(world):
    forged = "TITLE: one\rTITLE: two\u2028 TITLE: three"
    work = gemini("g", forged * 400, toolCalls=[shell("c", forged), write("w", forged)])
    for exchange in of(world, {"$set": {"summary": forged}}, user("u", forged), work, *talk("a")):
        lines = exchange.text.splitlines()
        assert [line for line in lines if line.lstrip().startswith("TITLE:")] == lines[:1]


def test_commands_are_those_that_ran_with_the_users_own_first(world):
    own = user("u0", shell_report("git status", "OUTPUT"))
    (waiting,) = of(world, *talk("tax"), own, turns=3)
    assert (waiting.commands, waiting.finished) == (["git status"], False)

    calls = [
        shell("c1", "false", "Exit Code: 1"),
        shell("c2", "sleep 9", status="cancelled"),
        shell("c3", "rm -r build", status="error"),
        shell("c4", "waiting", None),
        call("c5", "OUTPUT", "mcp_editor", {"command": "view"}),
    ]
    world.append(log(user("u1", "fix it"), gemini("g1", toolCalls=calls), gemini("g2", "Done.")))
    _, exchange = read(world)
    assert (exchange.key, exchange.turn, exchange.prompt) == (waiting.key, 4, "fix it")
    assert exchange.commands == ["git status", "false"]
    assert "OUTPUT" not in exchange.text


def test_a_command_without_a_status_ran_only_if_it_has_a_result(world):
    ag.Conversation(world.gemini).append(
        ag.prompt(0, LONG_PROMPT),
        ag.reply(1, FILLER, *map(ag.command, ["touch a", "denied", "serve", "cancelled"])),
        ag.result(2, "The command exited with code 0.\nNo output"),
        ag.result(3, "denied by a hook", status="ERROR"),
        ag.result(4, "Tool is running as a background task with task id: t", status="RUNNING"),
    )
    assert read(world, ag.ID)[0].commands == ["touch a", "serve"]

    def asks(id):
        return {"functionCall": {"id": id, "name": "run_shell_command", "args": {"command": id}}}

    history = [
        {"role": "user", "parts": [{"text": FILLER}]},
        {"role": "model", "parts": [asks("answered"), asks("unanswered")]},
        {"role": "user", "parts": [response("answered", "", "run_shell_command")]},
    ]
    world.write(json.dumps(history).encode(), "checkpoint-wip.json")
    (saved,) = read(world, "checkpoint-wip")
    assert (saved.commands, saved.time, saved.finished) == (["answered"], None, False)


def test_a_dialog_stays_within_its_exchange(world):
    questions = {"questions": [{"header": "Rate", "question": "Which rate?"}]}
    asked = call("c", json.dumps({"answers": {"0": "The reduced one"}}), "ask_user", questions)
    records = user("u", LONG_PROMPT), gemini("g1", toolCalls=[asked]), gemini("g2", FILLER)
    (exchange,) = of(world, *records, turns=3)
    assert exchange.answer == f"Which rate?\n\nThe user answered: The reduced one\n\n{FILLER}"


def test_a_subagents_report_is_its_answer_and_finishes_the_exchange(world):
    report = {"result": {"response": f"One line.\nIt has {TOKEN}"}}
    waiting = gemini("g", FILLER, toolCalls=[call("c", None, "complete_task", report)])
    assert not of(world, user("u", LONG_PROMPT), waiting)[0].finished
    world.append(log(waiting | {"toolCalls": [call("c", "OUTPUT", "complete_task", report)]}))
    (exchange,) = read(world)
    assert exchange.finished
    assert exchange.answer.startswith(f"{FILLER}\n\nOne line.\nIt has [redacted")


def test_a_note_says_when_its_prompt_got_no_reply(world):
    unanswered, answered = of(world, user("u", LONG_PROMPT), *talk("tax"))
    assert "\nNote: The prompt got no reply.\n" in unanswered.text
    assert "Note:" not in answered.text


def test_a_note_and_the_heading_on_a_terminal_hide_a_secret_in_the_projects_path(world):
    world.write(log(header(), user("u", "DB_PASSWORD=Zq8vT3kLm9Xw"), *talk("tax")))
    (world.gemini / "tmp/shop/.project_root").write_text("/projects/Zq8vT3kLm9Xw")
    for shown in read(world)[0].text, world.chronicle.reading(ID).conversation.project:
        assert "/projects/[redacted: " in shown
