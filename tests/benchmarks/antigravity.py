"""Writes synthetic Antigravity conversations for the benchmark."""

import sqlite3
from contextlib import closing

from tests.benchmarks.workload import CODE, PROSE, Session, dump, unique_word


class Conversation:
    """An Antigravity conversation on disk: a full log, a shortened log and a database."""

    def __init__(self, home, seed, size):
        """Write a conversation whose full log has at least `size` bytes."""
        self._session, self._steps = Session(seed, f"/home/dev/projects/project-{seed % 40}"), 0
        self.name = f"antigravity-{self._session.id}"
        folder = home / ".gemini/antigravity-cli"
        self._logs = folder / "brain" / self._session.id / ".system_generated/logs"
        self._logs.mkdir(parents=True)
        self._write_database(folder / "conversations" / f"{self._session.id}.db")
        text, written = self._session.text, 0
        while written < size:
            call = {"name": "run_command", "args": {"CommandLine": "pytest -q"}}
            written += self._append(
                self._prompt(text(PROSE, 150)),
                self._step("PLANNER_RESPONSE", thinking=text(PROSE, 2000), tool_calls=[call]),
                self._step("GENERIC", content=text(CODE, 9000)),
                self._step("PLANNER_RESPONSE", content=text(PROSE, 500)),
            )

    def append_turn(self):
        """Append a prompt, and return a word that no other prompt has."""
        word = unique_word()
        self._append(self._prompt(f"Explain {word} please"))
        return word

    def _prompt(self, text):
        content = f"<USER_REQUEST>\n{text}\n</USER_REQUEST>"
        return self._step("USER_INPUT", source="USER_EXPLICIT", content=content)

    def _step(self, kind, source="MODEL", **fields):
        self._steps += 1
        head = {"step_index": self._steps - 1, "source": source, "type": kind, "status": "DONE"}
        return head | {"created_at": f"{self._session.now()[:19]}Z"} | fields

    def _append(self, *steps):
        """Append steps to both logs, and return the number of bytes added to the full log."""
        with (self._logs / "transcript.jsonl").open("ab") as file:
            file.write("".join(dump(_shortened(step)) for step in steps).encode())
        with (self._logs / "transcript_full.jsonl").open("ab") as file:
            return file.write("".join(map(dump, steps)).encode())

    def _write_database(self, path):
        path.parent.mkdir(exist_ok=True)
        workspace = f"file://{self._session.project}".encode()
        metadata = bytes([7 << 3 | 2, len(workspace)]) + workspace  # This is protobuf field 7.
        payload = self._session.random.randbytes(100_000)
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")
            db.execute("CREATE TABLE trajectory_metadata_blob AS SELECT ? AS data", [metadata])
            db.execute("CREATE TABLE steps (idx INTEGER PRIMARY KEY, step_payload BLOB)")
            db.execute("INSERT INTO steps VALUES (0, ?)", [payload])


def _shortened(step):
    """Return a step as the shortened log has it: without the middle of a long text."""
    text = step.get("content", "")
    if len(text) <= 400:
        return step
    return step | {"content": f"{text[:200]}\n<truncated {len(text) - 400} bytes>\n{text[-200:]}"}
