"""Builders for the records and files that Gemini CLI writes."""

import hashlib
import json
import tempfile
from pathlib import Path

from chronicler.clients.gemini.reader import Reader
from chronicler.settings import Settings
from chronicler.transcript.render import Origin, Renderer

SESSION = "0c85ff30-0404-4290-b243-f1364e0e5aa0"
NAME = "session-2026-03-01T09-00-0c85ff30"
PROJECT = "/projects/shop"
TIME = "2026-03-01T09:00:00.000Z"
CONTEXT = "<session_context>\nWorking folder: /projects/shop\n</session_context>"
SUMMARY = "<state_snapshot>Carts, so far.</state_snapshot>"
FILLER = "The total is the sum of the prices, less any voucher, rounded to the nearest cent."


def header(session=SESSION, project=PROJECT, time=TIME, **more):
    hashed = hashlib.sha256(str(project).encode()).hexdigest()
    fields = {"sessionId": session, "projectHash": hashed, "startTime": time, "lastUpdated": time}
    return fields | more


def parts(*texts):
    return [{"text": text} for text in texts]


def user(id, *texts, **more):
    return {"id": id, "timestamp": TIME, "type": "user", "content": parts(*texts), **more}


def gemini(id, text="", **more):
    message = {"id": id, "timestamp": TIME, "type": "gemini", "content": text}
    return message | {"model": "gemini-2.5-pro", **more}


def reissued(id, text):
    return {"id": id, "timestamp": TIME, "type": "gemini", "content": parts(text)}


def notice(id, text="", kind="info"):
    return {"id": id, "timestamp": TIME, "type": kind, "content": text}


def response(id, output, name="read_file"):
    return {"functionResponse": {"id": id, "name": name, "response": {"output": output}}}


def call(id, output=None, name="read_file", args=None, **more):
    made = {"id": id, "name": name, "args": args or {"file_path": "cart.py"}, "status": "scheduled"}
    if output is not None:
        made |= {"status": "success", "result": [response(id, output, name)]}
    return made | more


def talk(*words):
    """A prompt and a reply for each word, long enough for a transcript."""
    return [
        message
        for word in words
        for message in (
            user(f"u-{word}", f"Asking {word}"),
            gemini(f"g-{word}", f"Re {word}. {FILLER}"),
        )
    ]


def log(*records):
    return b"".join(json.dumps(record).encode() + b"\n" for record in records)


def session(*words, **fields):
    return log(header(**fields), *talk(*words))


def document(*messages, **fields):
    return json.dumps(header(**fields) | {"messages": messages}, indent=2).encode()


def checkpoint(*words):
    history = [
        {"role": "user" if m["type"] == "user" else "model", "parts": as_parts(m["content"])}
        for m in talk(*words)
    ]
    return json.dumps({"history": history}, indent=2).encode()


def as_parts(content):
    return parts(content) if isinstance(content, str) else content


def read(*files, name="session.jsonl", settings=None, condense=str):
    """A reader that has replayed these contents, as files of one conversation."""
    reader = Reader(settings or Settings(), condense)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        for data in files:
            path.write_bytes(data)
            reader.read(str(path), name)
    return reader


def said(*files, **options):
    """The text of each turn; a rewound one is in brackets."""
    turns = read(*files, **options).replay.conversation.turns
    return [f"[{turn.text}]" if turn.rewound else turn.text for turn in turns]


def transcript(*records, source="session.jsonl", **changes):
    settings = Settings(**changes)
    renderer = Renderer(settings, "Gemini")
    reader = read(log(*records), settings=settings, condense=renderer.condense)
    return renderer.render(reader.replay.conversation, Origin(source, PROJECT))


def markdown(*records, **changes):
    return b"".join(transcript(*records, **changes).parts).decode()


def shell_report(command, output):
    """What the client records of a `!` command."""
    command, output = (t.replace("\\", "\\\\").replace("`", "\\`") for t in (command, output))
    return (
        f"I ran the following shell command:\n```sh\n{command}\n```\n\n"
        f"This produced the following result:\n```\n{output}\n```"
    )


def body(*records, **changes):
    """The Markdown below the title."""
    return b"".join(transcript(*records, **changes).parts[1:]).decode()
