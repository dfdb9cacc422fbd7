"""The queue is told the time, so these tests play events without waiting."""

from itertools import pairwise

from chronicler.daemon.queue import QUIET, JobQueue
from chronicler.writer import RenderJob


def jobs_for(events, seconds_per_job=0.01):
    """Play events, each a millisecond and a path, and return the same for each job that results."""
    queue, taken = JobQueue(), []
    for now in range(events[-1][0] + 2000):
        for _, path in (event for event in events if event[0] == now):
            queue.touch(path, now / 1000)
        if path := queue.take_live(now / 1000):
            queue.note_duration(path, now / 1000, seconds_per_job)
            taken.append((now, path))
    return taken


def test_a_quiet_file_is_taken_at_once_and_once():
    events = [(0, "a"), (0, "a"), (200, "a"), (400, "b")]
    assert jobs_for(events) == [(0, "a"), (200, "a"), (400, "b")]


def test_a_busy_file_is_throttled_but_not_starved_and_its_last_change_is_taken():
    events = [(now, "a") for now in range(0, 3000, 10)]
    times = [time for time, _ in jobs_for(events, seconds_per_job=0.2)]
    assert len(times) < 12
    assert max(later - earlier for earlier, later in pairwise(times)) < 700
    assert 2990 <= times[-1] <= 2991 + QUIET * 1000


def test_a_live_change_overtakes_the_backlog():
    queue = JobQueue()
    queue.add({"a": 1, "b": 1})
    queue.touch("b", 0)
    assert (queue.take_live(0), queue.take_copies(), len(queue)) == ("b", ["a"], 0)


def test_a_batch_of_the_backlog_is_small_and_a_large_file_goes_alone():
    queue = JobQueue()
    queue.add({"large": 10**9} | {str(number): 1 for number in range(100)})
    queue.add({RenderJob(str(number)): 500_000 for number in range(100)})
    assert queue.take_copies() == ["large"]
    assert 1 < len(queue.take_copies()) < 50 and 1 < len(queue.take_renderings()) < 10


def test_a_flood_of_events_does_not_hold_up_the_latest():
    queue = JobQueue()
    for number in range(100):
        queue.touch(str(number), number / 1000)
    assert (queue.take_live(1), queue.take_live(1), len(queue)) == ("99", None, 99)


def test_files_can_be_brought_to_the_front_of_the_backlog():
    queue = JobQueue()
    queue.add(dict.fromkeys("abcd", 1))
    queue.bring_forward("dxb")
    assert queue.take_copies() == list("dbac")


def test_a_retry_waits_while_other_files_go_on():
    queue = JobQueue()
    queue.set_due("bad", 5)
    queue.touch("good", 1)
    assert (queue.take_live(1), queue.next_due(), queue.take_live(5)) == ("good", 5, "bad")


def test_a_parked_job_ignores_events_until_its_time():
    queue = JobQueue()
    queue.park("a", 5)
    queue.touch("a", 1)
    assert not queue.take_live(1) and not queue.take_copies()
    assert not queue.take_live(5) and queue.take_copies() == ["a"]
