import json
import os
import shutil

import pytest

from tests.support.sessions import NAME, SESSION, call, gemini, header, log, session, talk
from tests.support.world import events_in, rot, until

OUTPUT = f"tool-outputs/session-{SESSION}/read_file__c1.txt"
PLAN = f"{SESSION}/plans/fix the cart.md"
TOKEN = "ghp_" + "a" * 36
WHOLE = "".join(f"line {number}\n" for number in range(3000)) + f"{TOKEN}\nthe last line"
POINTER = f"/elsewhere/.gemini/tmp/old/{OUTPUT}"
SHORTENED = {
    "at the start": f"Output too large. For full output see: {POINTER}\nline 0\n...\nthe last line",
    "at the end": f"line 0\n... [Cut to conserve memory. For full output see: {POINTER}]",
}


def write(world, relative, text, project="shop"):
    path = world.path(project=project).parents[1] / relative
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def with_result(result=SHORTENED["at the end"]):
    return session("a") + log(gemini("t", toolCalls=[call("read_file__C1", result)]))


def held(world):
    paths = filter(lambda path: path.is_file(), world.archive.glob("files/**/*"))
    return {str(path.relative_to(world.archive / "files")): path.read_text() for path in paths}


@pytest.mark.parametrize("notice", SHORTENED)
def test_a_full_rendering_has_the_whole_output_after_the_client_has_deleted_it(world, notice):
    source, output = world.write(with_result(SHORTENED[notice])), write(world, OUTPUT, WHOLE)
    assert "line 1500" in world.run("render", source, "--full").stdout
    world.sync()
    output.unlink()
    world.sync()
    assert held(world) == {f"{NAME}/{OUTPUT}": WHOLE} and "line 1500" not in world.text()
    for command in (["show", NAME], ["render", source], ["render", world.archive / source.name]):
        shown = world.run(*command, "--full").stdout
        assert WHOLE.replace(TOKEN, "[redacted: GitHub token]") in shown and POINTER not in shown


def test_a_masked_result_is_filled_in_and_one_that_only_quotes_a_notice_is_not(world):
    masked = (
        f"<tool_output_masked>\nline 0\nFull output available at: {POINTER}\n</tool_output_masked>"
    )
    quoting = gemini("u", toolCalls=[call("read_file__c2", SHORTENED["at the end"])])
    world.write(with_result(masked) + log(quoting))
    write(world, OUTPUT, json.dumps({"output": WHOLE}))
    world.sync()
    assert world.run("show", NAME, "--full").stdout.count("\nline 1500\n") == 1


def test_the_latest_whole_one_is_kept_and_nothing_else_of_the_folder(world):
    world.write(with_result())
    for other in (
        f"{SESSION}/tracker/1.json",
        "tool-outputs/read_file_1.txt",
        "memory/plans/a.txt",
    ):
        write(world, other, "other")
    outputs = WHOLE[:100], WHOLE, WHOLE[:100], WHOLE[:7]
    for output, plan in zip(outputs, ("one\ntwo", "one", "on", ""), strict=True):
        write(world, OUTPUT, output), write(world, PLAN, plan)
        world.sync()
    assert held(world) == {f"{NAME}/{OUTPUT}": WHOLE, f"{NAME}/{PLAN}": "one"}
    assert not world.faults() and "Result    2 files were unchanged." in world.run("sync").stdout


@pytest.mark.parametrize("first", ["before the start", "while it runs", "session"])
def test_they_are_copied_as_they_appear_and_wait_for_their_session(world, first):
    world.configure(scan_interval=3600)
    if first == "before the start":
        write(world, OUTPUT, WHOLE[:100])
    daemon = world.watch()
    if first == "session":
        world.write(with_result())
    write(world, OUTPUT, WHOLE[:100])
    world.write(session("other", session="2"), "session-2.jsonl")
    world.wait_for_text("Asking other")
    assert first == "session" or not held(world)
    world.write(with_result())
    until(lambda: held(world), daemon.log)
    write(world, OUTPUT, WHOLE)
    event = daemon.wait_for("file.archived", bytes=len(WHOLE))
    assert held(world) == {f"{NAME}/{OUTPUT}": WHOLE} and event["name"] == f"files/{NAME}/{OUTPUT}"


@pytest.mark.parametrize("limit", [0, 0.001])
def test_one_past_the_limit_is_skipped_until_that_is_raised(world, limit):
    world.configure(max_side_file_mb=limit)
    world.write(with_result()), write(world, OUTPUT, WHOLE)
    logged = [events_in(world.run("sync").stderr, "file.skipped") for _ in range(2)]
    assert [[e["reason"] for e in events] for events in logged] == [["too_large"] * (limit > 0), []]
    assert not held(world)
    world.configure()
    world.sync()
    assert held(world)


@pytest.mark.parametrize("is_archived_before", [False, True])
def test_those_of_an_excluded_project_are_not_copied(world, is_archived_before):
    world.write(with_result())
    if is_archived_before:
        world.sync()
    world.configure(exclude_projects=["/projects/shop"])
    write(world, OUTPUT, WHOLE)
    world.sync()
    assert not world.holders("line 1500")


def test_they_go_with_their_own_session_and_its_subagents_and_do_not_come_back(world):
    world.write(with_result()), write(world, OUTPUT, WHOLE)
    world.write(log(header("sub"), *talk("helper")), f"{SESSION}/sub.jsonl")
    write(world, "tool-outputs/session-sub/a.txt", "line 1500")
    world.write(session("namesake", project="/projects/garden"), "session-2.jsonl", "garden")
    write(world, OUTPUT, "the garden's", "garden")
    world.sync()
    assert len(held(world)) == 3
    world.run("forget", NAME, "--yes")
    write(world, PLAN, "line 1500")
    world.sync()
    assert not world.holders("line 1500") and os.listdir(world.archive / "files") == ["session-2"]
    assert not world.faults()


@pytest.mark.parametrize("harm", [lambda path: rot(path, "line 7"), os.unlink], ids=["rot", "gone"])
def test_verify_names_a_damaged_one_and_repair_mends_it(world, harm):
    world.write(with_result()), write(world, OUTPUT, WHOLE)
    world.sync()
    harm(world.archive / "files" / NAME / OUTPUT)
    assert OUTPUT in world.run("verify", status=1).stdout
    world.run("verify", "--repair")
    assert held(world) == {f"{NAME}/{OUTPUT}": WHOLE}


def test_they_are_adopted_if_the_ledger_is_lost_and_restored_with_the_session(world):
    world.write(with_result())
    sources = [write(world, OUTPUT, WHOLE), write(world, PLAN, "A plan.")]
    world.sync()
    shutil.rmtree(world.gemini)
    world.ledger.unlink()
    world.run("restore", NAME)
    assert [path.read_text() for path in sources] == [WHOLE, "A plan."] and not world.faults()


def test_they_follow_their_conversation_when_it_joins_another(world):
    world.write(session("first"), "session-0-0c85ff30.jsonl")
    world.write(with_result()), write(world, OUTPUT, WHOLE)
    world.sync()
    assert list(held(world)) == [f"{NAME}/{OUTPUT}"]
    world.write(session("first", "a"), "session-both-0c85ff30.jsonl")
    world.sync()
    assert os.listdir(world.archive / "files") == ["session-0-0c85ff30"] and not world.faults()
    assert "line 1500" in world.run("show", SESSION, "--full").stdout


def test_one_that_was_cut_off_does_not_hide_the_end_that_the_session_has(world):
    world.write(with_result(SHORTENED["at the start"])), write(world, OUTPUT, WHOLE[:20_000])
    world.sync()
    shown = world.run("show", NAME, "--full").stdout
    assert all(part in shown for part in ("line 1500", "Output too large", "the last line"))


def test_a_last_line_as_common_as_a_brace_does_not_make_it_whole(world):
    whole = "".join(f'{{\n  "item": {number}\n}}\n' for number in range(3000))
    kept = f"For full output see: {POINTER}\n{whole[:100]}\n\n...\n\n{whole[-100:]}"
    world.write(with_result(kept)), write(world, OUTPUT, whole[:20_000])
    world.sync()
    assert '"item": 2999' in world.run("show", NAME, "--full").stdout
    write(world, OUTPUT, whole)
    world.sync()
    assert world.run("show", NAME, "--full").stdout.count('"item": 2999') == 1


def test_a_damaged_one_is_not_shown_or_restored_without_a_word(world):
    world.write(with_result()), write(world, OUTPUT, WHOLE)
    world.sync()
    shutil.rmtree(world.gemini)
    rot(world.archive / "files" / NAME / OUTPUT, "line 7")
    for command in (["show", NAME, "--full"], ["restore", NAME]):
        assert OUTPUT in world.run(*command).stderr
    assert not list(world.gemini.rglob("*.txt"))


def test_the_output_of_a_forgotten_session_does_not_go_to_its_namesake(world):
    world.write(session("namesake"), "session-0-0c85ff30.jsonl"), world.write(with_result())
    world.sync()
    world.run("forget", NAME, "--yes")
    write(world, OUTPUT, WHOLE)
    world.sync()
    assert not held(world)


def test_a_plan_under_an_id_that_is_used_again_is_the_later_sessions(world):
    for name, word in (
        ("session-2026-03-01T09-00-x", "early"),
        ("session-2026-03-02T09-00-x", "late"),
    ):
        plan = write(world, PLAN, f"the {word} plan")
        world.sync()  # before its session
        source = world.write(session(word), f"{name}.jsonl")
        os.utime(source)
        world.sync()
        source.unlink(), plan.unlink()
    assert sorted(held(world).values()) == ["the early plan", "the late plan"]
    write(world, PLAN, "the late plan")
    world.run("forget", name, "--yes")
    assert not world.holders("late plan") and world.holders("early plan")


def test_forget_names_those_that_the_client_still_has(world):
    world.write(with_result()), (plan := write(world, PLAN, "one"))
    world.sync()
    assert f"  {plan}\n" in world.run("forget", NAME, "--yes").stdout
