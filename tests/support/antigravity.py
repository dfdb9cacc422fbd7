"""Build the steps and files that Antigravity writes, and read or render them for a test."""

import json
import sqlite3
import tempfile
from contextlib import closing
from datetime import datetime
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
    """Return a log record with this step number and type, timed `minute` minutes after 09:00."""
    time = f"2026-03-01T09:{minute:02}:{number % 60:02}Z"
    head = {"step_index": number, "source": source, "type": kind, "status": "DONE"}
    return head | {"created_at": time} | fields


def prompt(number, text, model="", **fields):
    """Return a prompt step in the client's wrapping. With `model`, it also selects that model."""
    content = f"<USER_REQUEST>\n{text}\n</USER_REQUEST>\n"
    content += "<ADDITIONAL_METADATA>\nThe current local time is: now.\n</ADDITIONAL_METADATA>"
    if model:
        change = f"The user changed setting `Model Selection` from None to {model}. No need to say."
        content += f"\n<USER_SETTINGS_CHANGE>\n{change}\n</USER_SETTINGS_CHANGE>"
    return step(number, "USER_INPUT", **{"source": "USER_EXPLICIT"} | fields, content=content)


def reply(number, text="", *calls, **fields):
    """Return a model step with this text and these tool calls."""
    said = {"content": text} if text else {}
    return step(number, "PLANNER_RESPONSE", **said, tool_calls=list(calls), **fields)


def call(name, **args):
    """Return a tool call for `reply`, including the arguments that are only for the screen."""
    return {"name": name, "args": args | {"toolAction": "Working", "toolSummary": "Step"}}


def command(line, **args):
    """Return a tool call that runs this command line."""
    return call("run_command", CommandLine=line, **args)


def result(number, text, kind="GENERIC", **fields):
    """Return a step with a tool's result."""
    return step(number, kind, content=TIMES + text, **fields)


def message(number, sender, text, **fields):
    """Return a step with a message from `sender`: another agent, a task or "system"."""
    head = f"[Message] timestamp=2026-03-01T09:00:00Z sender={sender} priority=HIGH"
    content = f"Not from the user.\n\n<SYSTEM_MESSAGE>\n{head} content={text}\n</SYSTEM_MESSAGE>"
    return step(number, "SYSTEM_MESSAGE", "SYSTEM", content=content, **fields)


def talk(*words, first=0, **fields):
    """Return a prompt and a reply for each word, long enough to get a transcript."""
    return [
        each
        for n, word in enumerate(words)
        for each in (
            prompt(first + 2 * n, f"Asking {word}", **fields),
            reply(first + 2 * n + 1, f"Re {word}. {FILLER}", **fields),
        )
    ]


def shortened(record):
    """Return a record as the short log has it: long texts cut, and arguments encoded as JSON."""

    def cut(text, end):
        return f"{text[:200]}\n<truncated 9 bytes>{end}" if len(text) > 400 else text

    calls = [
        {**each, "args": {key: cut(json.dumps(value), "") for key, value in each["args"].items()}}
        for each in record.get("tool_calls", ())
    ]
    text = record.get("content", "")
    return record | {"content": cut(text, f"\n{text[-200:]}"), "tool_calls": calls}


def read(*logs, **changes):
    """Return a reader that has replayed these logs. Keyword arguments are settings.

    A list of steps is read as a full log, a tuple of steps as a short log, and bytes as they are.
    """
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
    """Read the logs and return the text of each turn, in brackets if the turn was rewound."""
    return [f"[{t.text}]" if t.rewound else t.text for t in read(*logs).conversation.turns]


def body(*logs, **changes):
    """Render the logs, and return the Markdown below the title."""
    renderer = Renderer(Settings(**changes), "Antigravity")
    parts = renderer.render(read(*logs, **changes).conversation, Origin(NAME)).parts
    return b"".join(parts[1:]).decode()


def protobuf_field(number, value):
    """Encode an integer, a string or a nested message as the protobuf field with this number."""
    if isinstance(value, int):
        data, varints = b"", (number << 3, value)
    else:
        data = value.encode() if isinstance(value, str) else value
        varints = number << 3 | 2, len(data)
    head = b""
    for varint in varints:
        while varint > 127:
            head, varint = head + bytes([varint & 127 | 128]), varint >> 7
        head += bytes([varint])
    return head + data


def row(record):
    """Return the row that the database has for a log record: its number, type and payload."""
    text, seconds = record.get("content", ""), datetime.fromisoformat(record["created_at"])
    kind, outer, inner = {"USER_INPUT": (14, 19, 2), "PLANNER_RESPONSE": (15, 20, 1)}.get(
        record["type"], (21, 28, 1)
    )
    text = text.removeprefix("<USER_REQUEST>\n").rsplit("\n</USER_REQUEST>", 1)[0]
    source = {"USER_EXPLICIT": 4, "MODEL": 2}.get(record["source"], 5)
    about = protobuf_field(1, protobuf_field(1, int(seconds.timestamp())))
    about = protobuf_field(5, about + protobuf_field(3, source))
    return record["step_index"], kind, about + protobuf_field(outer, protobuf_field(inner, text))


class Conversation:
    """Writes the logs and the database of one conversation into a `.gemini` directory."""

    def __init__(self, gemini, id=ID, program="antigravity-cli"):
        self.id, self.folder = id, Path(gemini, program)
        self.brain = self.folder / "brain" / id
        self.full = self.brain / ".system_generated/logs/transcript_full.jsonl"
        self.short = self.full.with_name("transcript.jsonl")
        self.database = self.folder / f"conversations/{id}.db"

    def append(self, *steps):
        """Append steps to both the full log and the short log."""
        self.full.parent.mkdir(parents=True, exist_ok=True)
        for record in steps:
            for path, written in (self.short, shortened(record)), (self.full, record):
                with path.open("ab") as file:
                    file.write(log(written))
        return self

    def open(self, project="", *, parent="", model="", steps=()):
        """Create or open the database, insert `steps`, and return the open connection.

        As with a running client, what was written stays in the WAL until the connection is closed.
        """
        self.database.parent.mkdir(parents=True, exist_ok=True)
        is_new, db = (
            not self.database.exists(),
            sqlite3.connect(self.database, isolation_level=None),
        )
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        # The client writes the workspace only after SQLite's first WAL checkpoint.
        if is_new:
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
        db.executemany("INSERT INTO steps (step_payload) VALUES (?)", [(each,) for each in steps])
        return db

    def save(self, *args, **options):
        """Write the database as `open` does, and close it as a client does on exit."""
        self.open(*args, **options).close()
        return self

    def store(self, *steps, **options):
        """Make the database hold exactly these log records, encoded as the client encodes them."""
        with closing(self.open(**options)) as db:
            db.executescript(
                "BEGIN; DROP TABLE steps; CREATE TABLE steps "
                "(idx INTEGER PRIMARY KEY, step_type INTEGER, step_payload BLOB)"
            )
            db.executemany("INSERT INTO steps VALUES (?, ?, ?)", map(row, steps))
            db.execute("COMMIT")
        return self


def put(path, text):
    """Write a text file, creating its folders first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def tree(folder):
    """Map each file under a folder to its bytes and modification time, to detect any change."""
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*") if p.is_file()}


def steps_in(path):
    """Return the payloads of the steps in the database at this path."""
    return [each for (each,) in database.rows(str(path), "SELECT step_payload FROM steps")]


def listed(world, *flags):
    """Run `chronicler list --all`, and return its JSON entries by session id."""
    return {each["session"]: each for each in world.json("list", "--all", *flags, status=None)}
