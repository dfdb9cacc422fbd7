"""Build the records and files that Gemini CLI writes, and read or render them for a test."""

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
"""This sentence makes a conversation long enough to get a transcript."""


def header(session=SESSION, project=PROJECT, time=TIME, **more):
    """Return the header record of a session."""
    hashed = hashlib.sha256(str(project).encode()).hexdigest()
    fields = {"sessionId": session, "projectHash": hashed, "startTime": time, "lastUpdated": time}
    return fields | more


def parts(*texts):
    """Return message content that has one text part for each text."""
    return [{"text": text} for text in texts]


def user(id, *texts, **more):
    """Return a user message that has one part for each text."""
    return {"id": id, "timestamp": TIME, "type": "user", "content": parts(*texts), **more}


def gemini(id, text="", **more):
    """Return a model message as the client first writes it, with a string and a model name."""
    message = {"id": id, "timestamp": TIME, "type": "gemini", "content": text}
    return message | {"model": "gemini-2.5-pro", **more}


def reissued(id, text):
    """Return a model message as the client writes it again under a new id, as after /compress."""
    return {"id": id, "timestamp": TIME, "type": "gemini", "content": parts(text)}


def notice(id, text="", kind="info"):
    """Return a message of the type `kind`. `text` may be a string or a list of parts."""
    return {"id": id, "timestamp": TIME, "type": kind, "content": text}


def response(id, output, name="read_file"):
    """Return the `functionResponse` part that answers the call with this id."""
    return {"functionResponse": {"id": id, "name": name, "response": {"output": output}}}


def call(id, output=None, name="read_file", args=None, **more):
    """Return a tool call's record: successful if it has an `output`, otherwise only scheduled."""
    made = {"id": id, "name": name, "args": args or {"file_path": "cart.py"}, "status": "scheduled"}
    if output is not None:
        made |= {"status": "success", "result": [response(id, output, name)]}
    return made | more


def talk(*words):
    """Return a prompt and a reply for each word, long enough to get a transcript."""
    return [
        message
        for word in words
        for message in (
            user(f"u-{word}", f"Asking {word}"),
            gemini(f"g-{word}", f"Re {word}. {FILLER}"),
        )
    ]


def log(*records):
    """Return the records as the bytes of a JSON Lines file."""
    return b"".join(json.dumps(record).encode() + b"\n" for record in records)


def session(*words, **fields):
    """Return the bytes of a `.jsonl` session that has a prompt and a reply for each word."""
    return log(header(**fields), *talk(*words))


def document(*messages, **fields):
    """Return the bytes of a `.json` session that has these messages."""
    return json.dumps(header(**fields) | {"messages": messages}, indent=2).encode()


def checkpoint(*words):
    """Return the bytes of a `/chat save` checkpoint that has a prompt and a reply for each word."""
    history = [
        {"role": "user" if m["type"] == "user" else "model", "parts": as_parts(m["content"])}
        for m in talk(*words)
    ]
    return json.dumps({"history": history}, indent=2).encode()


def as_parts(content):
    return parts(content) if isinstance(content, str) else content


def read(*files, name="session.jsonl", settings=None, condense=str):
    """Return a reader that has replayed these byte strings as the files of one conversation."""
    reader = Reader(settings or Settings(), condense)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        for data in files:
            path.write_bytes(data)
            reader.read(str(path), name)
    return reader


def said(*files, **options):
    """Read the files and return the text of each turn, in brackets if the turn was rewound."""
    turns = read(*files, **options).replay.conversation.turns
    return [f"[{turn.text}]" if turn.rewound else turn.text for turn in turns]


def transcript(*records, source="session.jsonl", **changes):
    """Render the records as a Transcript. Other keyword arguments are settings."""
    settings = Settings(**changes)
    renderer = Renderer(settings, "Gemini")
    reader = read(log(*records), settings=settings, condense=renderer.condense)
    return renderer.render(reader.replay.conversation, Origin(source, PROJECT))


def markdown(*records, **changes):
    """Render the records, and return the whole transcript as text."""
    return b"".join(transcript(*records, **changes).parts).decode()


def shell_report(command, output):
    """Return the text that the client records when the user runs a `!` shell command."""
    command, output = (t.replace("\\", "\\\\").replace("`", "\\`") for t in (command, output))
    return (
        f"I ran the following shell command:\n```sh\n{command}\n```\n\n"
        f"This produced the following result:\n```\n{output}\n```"
    )


def body(*records, **changes):
    """Render the records, and return the Markdown below the title."""
    return b"".join(transcript(*records, **changes).parts[1:]).decode()
