"""Builders for the steps and files that Antigravity writes."""

import json
import sqlite3
import tempfile
from pathlib import Path
from urllib.parse import quote

from chronicler.clients import database
from chronicler.clients.antigravity.reader import Reader
from chronicler.settings import Settings
from chronicler.transcript.render import Origin, Renderer
from tests.support.sessions import FILLER, log

ID = "7a1b2c3d-0404-4290-b243-f1364e0e5aa0"
CHILD = "c41d0000-0404-4290-b243-f1364e0e5aa0"
NAME = f"antigravity-{ID}"
SNAPSHOT = f"files/{NAME}/conversations/{ID}.db"
START = 1772355600  # 2026-03-01T09:00:00Z
TIMES = "Created At: 2026-03-01T09:00:00Z\nCompleted At: 2026-03-01T09:00:01Z\n"


def step(number, kind, source="MODEL", *, minute=0, **fields):
    time = f"2026-03-01T09:{minute:02}:{number % 60:02}Z"
    head = {"step_index": number, "source": source, "type": kind, "status": "DONE"}
    return head | {"created_at": time} | fields


def prompt(number, text, model="", **fields):
    content = f"<USER_REQUEST>\n{text}\n</USER_REQUEST>\n"
    content += "<ADDITIONAL_METADATA>\nThe current local time is: now.\n</ADDITIONAL_METADATA>"
    if model:
        change = f"The user changed setting `Model Selection` from None to {model}. No need to say."
        content += f"\n<USER_SETTINGS_CHANGE>\n{change}\n</USER_SETTINGS_CHANGE>"
    return step(number, "USER_INPUT", **{"source": "USER_EXPLICIT"} | fields, content=content)


def reply(number, text="", *calls, **fields):
    said = {"content": text} if text else {}
    return step(number, "PLANNER_RESPONSE", **said, tool_calls=list(calls), **fields)


def call(name, **args):
    return {"name": name, "args": args | {"toolAction": "Working", "toolSummary": "Step"}}


def command(line, **args):
    return call("run_command", CommandLine=line, **args)


def result(number, text, kind="GENERIC", **fields):
    return step(number, kind, content=TIMES + text, **fields)


def message(number, sender, text, **fields):
    head = f"[Message] timestamp=2026-03-01T09:00:00Z sender={sender} priority=HIGH"
    content = f"Not from the user.\n\n<SYSTEM_MESSAGE>\n{head} content={text}\n</SYSTEM_MESSAGE>"
    return step(number, "SYSTEM_MESSAGE", "SYSTEM", content=content, **fields)


def talk(*words, first=0, **fields):
    """A prompt and a reply for each word, long enough for a transcript."""
    return [
        each
        for n, word in enumerate(words)
        for each in (
            prompt(first + 2 * n, f"Asking {word}", **fields),
            reply(first + 2 * n + 1, f"Re {word}. {FILLER}", **fields),
        )
    ]


def shortened(record):
    """As the short log has it."""

    def cut(text, end):
        return f"{text[:200]}\n<truncated 9 bytes>{end}" if len(text) > 400 else text

    calls = [
        {**each, "args": {key: cut(json.dumps(value), "") for key, value in each["args"].items()}}
        for each in record.get("tool_calls", ())
    ]
    text = record.get("content", "")
    return record | {"content": cut(text, f"\n{text[-200:]}"), "tool_calls": calls}


def read(*logs, **changes):
    """A reader that has replayed these lists of steps; one in a tuple is a short log."""
    settings = Settings(**changes)
    reader = Reader(settings, Renderer(settings, "Antigravity").condense)
    for steps in logs:
        is_short = isinstance(steps, tuple)
        data = (
            steps
            if isinstance(steps, bytes)
            else log(*map(shortened, steps) if is_short else steps)
        )
        reader.begin(f"{NAME}{'.short' * is_short}.jsonl")
        with tempfile.TemporaryFile() as file:
            file.write(data)
            reader.read_from(file, len(data))
    return reader


def said(*logs):
    """The text of each turn; a rewound one is in brackets."""
    return [f"[{t.text}]" if t.rewound else t.text for t in read(*logs).conversation.turns]


def body(*logs, **changes):
    renderer = Renderer(Settings(**changes), "Antigravity")
    parts = renderer.render(read(*logs, **changes).conversation, Origin(NAME)).parts
    return b"".join(parts[1:]).decode()


def protobuf_field(number, value):
    """Of a protobuf message."""
    data, head = value.encode() if isinstance(value, str) else value, b""
    for varint in (number << 3 | 2, len(data)):
        while varint > 127:
            head, varint = head + bytes([varint & 127 | 128]), varint >> 7
        head += bytes([varint])
    return head + data


class Conversation:
    """The files of one, in a .gemini directory."""

    def __init__(self, gemini, id=ID, program="antigravity-cli"):
        self.id, self.folder = id, Path(gemini, program)
        self.brain = self.folder / "brain" / id
        self.full = self.brain / ".system_generated/logs/transcript_full.jsonl"
        self.short = self.full.with_name("transcript.jsonl")
        self.database = self.folder / f"conversations/{id}.db"

    def append(self, *steps):
        self.full.parent.mkdir(parents=True, exist_ok=True)
        for record in steps:
            for path, written in (self.short, shortened(record)), (self.full, record):
                with path.open("ab") as file:
                    file.write(log(written))
        return self

    def open(self, project="", *, parent="", model="", steps=()):
        """A connection as the client holds it. What it writes stays in the WAL until it closes."""
        self.database.parent.mkdir(parents=True, exist_ok=True)
        is_new, db = (
            not self.database.exists(),
            sqlite3.connect(self.database, isolation_level=None),
        )
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        if is_new:  # the workspace comes only after the first checkpoint
            db.execute("CREATE TABLE trajectory_metadata_blob AS SELECT X'' AS data")
            db.execute("PRAGMA wal_checkpoint")
            db.execute("CREATE TABLE steps (idx INTEGER PRIMARY KEY, step_payload BLOB)")
            workspace = b"\x10\x96\x01" + protobuf_field(7, project and f"file://{quote(project)}")
            db.execute(
                "UPDATE trajectory_metadata_blob SET data = ?",
                [protobuf_field(5, parent) + workspace],
            )
            db.execute(
                "CREATE TABLE gen_metadata AS SELECT ? AS data",
                [protobuf_field(1, protobuf_field(21, model))],
            )
        db.executemany("INSERT INTO steps VALUES (NULL, ?)", [(each,) for each in steps])
        return db

    def save(self, *args, **options):
        self.open(*args, **options).close()
        return self


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def tree(folder):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*") if p.is_file()}


def steps_in(path):
    return [each for (each,) in database.rows(str(path), "SELECT step_payload FROM steps")]


def listed(world, *flags):
    return {each["session"]: each for each in world.json("list", "--all", *flags, status=None)}
