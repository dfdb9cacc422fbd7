"""Choose the names and contents with which Gemini CLI will resume a restored session.

At every start, Gemini CLI deletes each session file that has expired, has no header, or has no
messages left once its records are applied. It also deletes every other session file whose name
ends in the same short ID, which is the first eight characters of the session ID.
"""

import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote, unquote

from chronicler import files
from chronicler.clients.gemini import layout, projects
from chronicler.clients.gemini.records import parse_document
from chronicler.clients.gemini.replay import Replay
from chronicler.conversation import Conversation, Role, Turn, format_time, parse_time

_SHORT_ID = re.compile(r"-([a-zA-Z0-9]{8})\.jsonl?$")
_REWIND = re.compile(rb'\s*\{\s*"\$rewindTo"')
_HEADER_BYTES = 4096
_MESSAGE_TYPES = {Role.USER: "user", Role.MODEL: "gemini"}


def project_folder(home: Path, project: str) -> Path:
    """Return the folder in which Gemini CLI looks for a project's files, creating it if needed.

    `home` is a .gemini directory, and `project` is the path of the project.
    """
    known = projects.folders(str(home))
    name = next((name for name, path in known.items() if path == project), "")
    if not name and (home / "tmp" / projects.project_hash(project)).is_dir():
        # Old releases named the folder by a hash. Newer ones copy it to a folder with a plain name.
        return home / "tmp" / projects.project_hash(project)
    if not name:
        name = _unused_folder_name(home, project, known)
    folder = home / "tmp" / name
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / projects.MARKER).exists():
        files.replace(folder / projects.MARKER, os.fsencode(project))
    return folder


def _unused_folder_name(home: Path, project: str, known: dict[str, str]) -> str:
    """Name a new folder after a project, with a number if `known` or `tmp` has that name."""
    slug = re.sub("[^a-z0-9]+", "-", os.path.basename(project).lower())
    slug = slug.strip("-")[:100] or "project"
    name = slug
    number = 0
    while name in known or os.path.lexists(home / "tmp" / name):
        number += 1
        name = f"{slug}-{number}"
    return name


def is_resumable(replay: Replay) -> bool:
    """Return whether a replayed file has a header and still has a prompt or a reply.

    Gemini CLI deletes any other session file instead of resuming it.
    """
    live = replay.history.live.values()
    return replay.shape.has_header and any(
        turn.role in _MESSAGE_TYPES for message in live for turn in message.turns
    )


def has_reply(replay: Replay) -> bool:
    """Return whether Gemini CLI would remember a reply of the model after this replay."""
    live = replay.history.live.values()
    return any(turn.role is Role.MODEL for message in live for turn in message.turns)


def prompts_and_replies(conversation: Conversation) -> list[Turn]:
    """Return the turns in which the user or the model wrote text, including rewound turns."""
    return [turn for turn in conversation.turns if turn.role in _MESSAGE_TYPES and turn.texts]


def last_updated(conversation: Conversation) -> datetime | None:
    """Return the time by which Gemini CLI expires and ranks a session, or None if it has none."""
    return parse_time(conversation.updated or conversation.started)


def is_recent(conversation: Conversation) -> bool:
    """Return whether Gemini CLI would keep a session even with its shortest retention setting."""
    updated = last_updated(conversation)
    return updated is not None and datetime.now(UTC) - updated < timedelta(hours=12)


def subagent_path(chats: Path, parent: str, name: str) -> Path:
    """Return where Gemini CLI keeps the log `name` of a subagent of the session `parent`."""
    return chats / os.path.basename(parent) / name


def files_with_same_short_id(path: Path) -> list[Path]:
    """Return the other session files in the same folder whose names end in the same short ID.

    When Gemini CLI cleans up any of those files, it deletes the file at `path` too.
    """
    short_id = _SHORT_ID.search(path.name)
    others = path.parent.glob(f"session*-{short_id[1]}.json*") if short_id else ()
    return [other for other in others if other != path and _SHORT_ID.search(other.name)]


def files_mentioning(chats: Path, session: str) -> list[Path]:
    """Return the session files in a folder that have this session ID near their start.

    The ID is the first field that Gemini CLI writes, so this spares parsing every file.
    """
    wanted = json.dumps(session, ensure_ascii=False).encode(errors="backslashreplace")
    found = []
    for path in sorted(chats.glob("session-*")):
        if path.suffix in (".json", ".jsonl") and path.is_file():
            with suppress(OSError), path.open("rb") as file:
                if wanted in file.read(_HEADER_BYTES):
                    found.append(path)
    return found


def session_path(chats: Path, name: str, session: str, extension: str) -> Path:
    """Return the path in the folder `chats` to which the session file `name` is restored.

    The name is changed if necessary. Gemini CLI lists a file only if its name starts with
    `session-`, and lets the user delete it only if the name ends in a short ID.
    """
    stem = layout.parse(name).stem
    stem = stem[stem.index("session-") :] if "session-" in stem else ""
    if stem and (chats / f"{stem}{extension}").exists():
        return chats / f"{stem}{extension}"
    stem = stem.removesuffix("-recovered") or f"session-{datetime.now(UTC):%Y-%m-%dT%H-%M}"
    if not _SHORT_ID.search(stem + extension):
        characters = re.sub("[^a-zA-Z0-9]", "", session) + files.short_hash(session)
        stem = f"{stem[:200]}-{characters[:8]}"
    return chats / f"{stem}{extension}"


def tag_of(name: str) -> str:
    """Return the tag in a checkpoint's file name as the user typed it, or "chat" if it has none."""
    return unquote(re.sub("^(.*?checkpoint-?)?", "", layout.parse(name).stem, count=1)) or "chat"


def checkpoint_name(tag: str) -> str:
    """Return the file name that Gemini CLI gives to a checkpoint, with the tag percent-encoded."""
    return "checkpoint-{}.json".format(quote(os.fsencode(tag), safe="!'()*"))


def last_updated_line(time: datetime | None = None) -> bytes:
    """Return a log line that sets the session's `lastUpdated` to `time`, or by default to now."""
    return _json_line({"$set": {"lastUpdated": _timestamp(time)}})


def with_last_updated(path: str, time: datetime | None = None) -> Iterator[bytes]:
    """Yield a session file's bytes, with `lastUpdated` set to `time`, or by default to now."""
    if not layout.is_log(os.path.basename(path)):
        document = parse_document(Path(path).read_bytes()) | {"lastUpdated": _timestamp(time)}
        yield json.dumps(document, ensure_ascii=False, indent=2).encode(errors="backslashreplace")
        return
    chunk = b"\n"
    with files.opened(path) as file:
        for chunk in files.chunks(file, _text_start(file), os.fstat(file).st_size):
            yield chunk
    yield (b"" if chunk.endswith(b"\n") else b"\n") + last_updated_line(time)


def rewind_offsets(path: str) -> Iterator[int]:
    """Yield the byte offset of each line of a log that rewinds the conversation."""
    offset = 0
    with open(path, "rb") as file:
        for line in file:
            if _REWIND.match(line):
                yield offset
            offset += len(line)


def with_rewind_undone(path: str, offset: int) -> Iterator[bytes]:
    """Yield a log that ends with no messages, followed again by its lines before `offset`.

    Replaying those lines a second time gives the conversation as it was at `offset`, with its tool
    calls. The log is extended instead of cut, so the archive sees a file that has only grown.
    """
    yield from with_last_updated(path)
    with files.opened(path) as file:
        yield from files.chunks(file, _text_start(file), offset)
    yield last_updated_line()


def new_session_id(name: str) -> str:
    """Make a session ID for a file that has none. The same file name always gives the same ID.

    If the file name ends in a short ID, the session ID starts with it.
    """
    generated = str(uuid.uuid5(uuid.NAMESPACE_URL, files.short_hash(name)))
    short_id = _SHORT_ID.search(layout.parse(name).stem + ".json")
    return short_id[1] + generated[8:] if short_id else generated


def rebuilt_log(
    replay: Replay, turns: Iterable[Turn], session: str, project_hash: str
) -> Iterator[bytes]:
    """Yield a new log of these prompts and replies, without their tool calls.

    It is for a conversation that has no file that Gemini CLI could resume. The messages keep the
    IDs that they have in `replay`, so the archive recognises the log as the same conversation.
    """
    now = _timestamp()
    started = replay.conversation.started or now
    yield _json_line(
        {
            "sessionId": session,
            "projectHash": project_hash,
            "startTime": started,
            "lastUpdated": now,
        }
    )
    messages = reversed(replay.history.messages.items())
    message_ids = {message.turns[0]: key for key, message in messages if message.has_identity(key)}
    for turn in turns:
        # A reply's texts are wordings of one message, whereas a prompt's are its parts.
        texts = turn.texts[-1:] if turn.role is Role.MODEL else turn.texts
        yield _json_line(
            {
                "id": message_ids.get(turn) or str(uuid.uuid4()),
                "timestamp": turn.time or now,
                "type": _MESSAGE_TYPES[turn.role],
                "content": [{"text": text} for text in texts],
            }
        )


def _text_start(file: int) -> int:
    """Return the offset after a file's byte-order mark, or 0 if it has none."""
    return 3 if os.pread(file, 3, 0) == "\ufeff".encode() else 0


def _json_line(record: object) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


def _timestamp(time: datetime | None = None) -> str:
    return format_time(time or datetime.now(UTC), timespec="milliseconds")
