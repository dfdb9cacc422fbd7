"""An archive as format 1 stores it. Later releases must open this, so do not change it."""

import hashlib
import json

from chronicler.archive.contents import Archive
from chronicler.archive.records import RawRecord
from chronicler.writer.store import Store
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
    world.sync()
    writer, follower = Store(str(world.archive), 0o077), Archive(str(world.archive))
    for batch in range(10):
        with writer.locked():
            for size in range(batch * 1000, batch * 1000 + 1000):
                writer.ledger.put(
                    RawRecord(path=f"{size % 7}", entry="a", conversation="a", size=size)
                )
        if writer.ledger.is_mostly_outdated:
            writer.ledger.compact(0o077)
        follower.refresh()
        assert follower.ledger.raws == writer.ledger.raws
    assert world.ledger.read_bytes().count(b"\n") < 4000
