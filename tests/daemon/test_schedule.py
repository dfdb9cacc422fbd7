import os
import time
from itertools import pairwise

import pytest

from chronicler.daemon.copies import Copies
from chronicler.daemon.schedule import QUIET, Schedule
from chronicler.writer.filing import ORDINARY
from tests.support.sessions import session


def passes(events, size=1000):
    """Play events, each a millisecond and a path, and return those of the passes."""
    schedule, taken = Schedule(lambda _: size), []
    for now in range(events[-1][0] + 2000):
        for _, path in (event for event in events if event[0] == now):
            schedule.touch(path, now / 1000)
        jobs = schedule.take_live(now / 1000) + schedule.take_heavy()
        schedule.done(jobs)
        taken += [(now, job) for job in jobs]
    return taken


def test_a_quiet_file_is_taken_at_once_and_once():
    assert passes([(0, "a"), (0, "a"), (200, "a"), (400, "b")]) == [
        (0, "a"),
        (200, "a"),
        (400, "b"),
    ]


def test_a_busy_file_is_throttled_but_not_starved_and_its_last_change_is_taken():
    times = [
        time for time, _ in passes([(now, "a") for now in range(0, 3000, 10)], size=20_000_000)
    ]
    assert len(times) < 10
    assert max(later - earlier for earlier, later in pairwise(times)) < 700
    assert 2990 <= times[-1] <= 2991 + QUIET * 1000


def test_a_file_that_may_vanish_is_never_throttled():
    schedule = Schedule(lambda _: 1)
    for now in range(10):
        schedule.touch("a", now / 100, is_fleeting=True)
        assert schedule.take_live(now / 100) == ["a"]
        schedule.done(["a"])


def test_a_live_change_overtakes_the_backlog():
    schedule = Schedule(lambda _: 1)
    schedule.add({"a": 1, "b": 1})
    schedule.touch("b", 0)
    assert (schedule.take_live(0), schedule.take_backlog()) == (["b"], ["a"])


def test_a_file_in_hand_is_taken_again_only_when_it_is_done():
    schedule = Schedule(lambda _: 1)
    schedule.add({"a": 1})
    schedule.take_backlog()
    schedule.touch("a", 0)
    assert not schedule.take_live(1)
    schedule.done(["a"])
    assert schedule.take_live(1) == ["a"]


def test_a_flood_of_events_does_not_hold_up_the_latest():
    schedule = Schedule(lambda _: 1)
    for number in range(100):
        schedule.touch(str(number), 0)
    live, backlog = schedule.take_live(0), schedule.take_backlog()
    assert "99" in live and len(live) < 10 and len({*live, *backlog}) == 100


@pytest.mark.parametrize(("files", "live"), [(3, 3), (100, 0)])
def test_a_scan_takes_a_few_fresh_files_for_live_but_not_a_folder_just_copied(
    world, monkeypatch, files, live
):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    for number in range(files):
        os.utime(world.write(session("a"), f"session-{number}.jsonl"), (now, now))
    pipeline = world.pipeline()
    copies = Copies(pipeline)
    copies.take_in(pipeline.surveyor.sources(pipeline.discovery.search()))
    assert len(copies.take_live(time.monotonic())) == live
    assert len(copies.take_backlog()) == files - live


def test_many_fresh_files_lead_the_backlog_and_the_newest_leads_them(world, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    paths = [world.write(session("a"), f"session-{number}.jsonl") for number in range(100)]
    for age, path in enumerate(fresh := paths[::-2]):
        os.utime(path, (now, now - age / 100))
    pipeline = world.pipeline()
    copies = Copies(pipeline)
    copies.take_in(pipeline.surveyor.sources(pipeline.discovery.search()))
    assert copies.take_backlog()[:50] == list(map(str, fresh))


def test_a_huge_file_stays_out_of_the_live_lane():
    schedule = Schedule(lambda _: ORDINARY + 1)
    schedule.touch("a", 0)
    assert (schedule.take_live(0), schedule.take_heavy()) == ([], ["a"])


def test_a_retry_waits_while_other_files_go_on():
    schedule = Schedule(lambda _: 1)
    schedule.set_due("bad", 5)
    schedule.touch("good", 1)
    assert (schedule.take_live(1), schedule.next_due(), schedule.take_live(5)) == (
        ["good"],
        5,
        ["bad"],
    )


def test_a_parked_job_ignores_events_until_its_time():
    schedule = Schedule(lambda _: 1)
    schedule.park("a", 5)
    schedule.touch("a", 1)
    assert not schedule.take_live(1) and not schedule.take_backlog()
    assert not schedule.take_live(5) and schedule.take_backlog() == ["a"]
