"""An archive as format 1 stores it. Later releases must open this, so do not change it."""

import hashlib
import json

import pytest

from chronicler.archive import ledger
from chronicler.archive.records import RawRecord, Removal
from chronicler.writer.store import Archive
from tests.support.sessions import checkpoint, session


def test_an_archive_of_format_1_opens_whole(world):
    held = {
        "kitchen_checkpoint-wip.json": ("kitchen_checkpoint-wip", checkpoint("new")),
        "versions/kitchen_checkpoint-wip.0a1b2c3d.json": (
            "kitchen_checkpoint-wip.0a1b2c3d",
            checkpoint("old"),
        ),
    }
    lines = [{"type": "ledger", "id": "1"}]
    for serial, (path, (conversation, data)) in enumerate(held.items(), 1):
        (world.archive / path).parent.mkdir(exist_ok=True)
        (world.archive / path).write_bytes(data)
        lines.append(
            {
                "type": "raw",
                "path": path,
                "entry": "kitchen_checkpoint-wip.json",
                "conversation": conversation,
                "size": len(data),
                "mtime_ns": 1,
                "sha256": hashlib.sha256(data).hexdigest(),
                "serial": serial,
                "origin": "/old/.gemini/tmp/kitchen/checkpoint-wip.json",
                "checkpoint": True,
                "project": "/projects/kitchen",
            }
        )
    lines += [{"type": "source", "path": "/x", "stamp": "1:1:1"}, {"type": "gone", "path": "/x"}]
    (private := world.archive / ".chronicler").mkdir()
    (private / "format").write_text("1\n")
    (private / "ledger.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (private / "forgotten").write_text(hashlib.sha256(b"file s session-1").hexdigest()[:32] + "\n")
    world.write(session("forgotten", session="s"), "session-1.jsonl")
    world.sync()
    listed = {(each["name"], each["project"]) for each in world.json("list")}
    assert listed == {(name, "/projects/kitchen") for name, _ in held.values()}
    assert not world.faults()


def test_the_ledger_stays_small_and_another_process_follows_its_compaction(world):
    writer, follower = world.pipeline().archive, Archive(str(world.archive))
    for batch in range(10):
        with writer.lock():
            for size in range(batch * 1000, batch * 1000 + 1000):
                writer.ledger.put(
                    RawRecord(path=f"{size % 7}", entry="a", conversation="a", size=size)
                )
        if writer.ledger.is_mostly_outdated:
            writer.compact()
        follower.refresh()
        assert follower.ledger.raws == writer.ledger.raws
    assert world.ledger.read_bytes().count(b"\n") < 4000


@pytest.mark.parametrize("behind", [3, 9000])
def test_a_follower_reads_only_the_end_of_a_rewritten_ledger_if_it_was_not_far_behind(
    world, behind
):
    writer, follower = world.pipeline().archive, Archive(str(world.archive))

    def put(records):
        with writer.lock():
            for record in records:
                writer.ledger.put(record)

    put(RawRecord(path=f"{n}", entry="a", conversation="a" * 200) for n in range(20_000))
    follower.refresh()
    put(
        [
            Removal("7"),
            *(
                RawRecord(path=f"{n}", entry="b", conversation="b" * 200)
                for n in range(8, 8 + behind)
            ),
        ]
    )
    writer.compact()
    put([Removal("1")])
    parsed = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            ledger, "parse", lambda line, parse=ledger.parse: parsed.append(1) or parse(line)
        )
        follower.refresh()
    assert follower.ledger.raws == writer.ledger.raws and len(follower.ledger.raws) == 19_998
    assert (len(parsed) < 5000) == (behind == 3)
