"""Hand a conversation back to Gemini CLI. This is the only code that writes under .gemini."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from chronicler import files
from chronicler.archive.records import Raw, latest
from chronicler.clients.base import File, Held, Restored
from chronicler.clients.gemini import layout, resume
from chronicler.clients.gemini.compare import contains
from chronicler.clients.gemini.projects import project_hash
from chronicler.clients.gemini.reader import Reader
from chronicler.clients.gemini.replay import Replay
from chronicler.errors import ChroniclerError
from chronicler.settings import Settings


class Restorer:
    def __init__(self, held: Held, settings: Settings, project: str) -> None:
        """`project` is where it is to be resumed; "" for where it was held."""
        self._held, self._raws = held, held.raws
        self._settings = replace(settings, max_document_mb=1e9, max_jsonl_mb=1e9)
        self._project = project or latest(held.raws, "project")
        # A .gemini without settings is a synced folder or a sandbox's, not a client's home.
        origin = layout.locate(latest(held.raws, "origin"))[0]
        is_home = origin and not project and os.path.isfile(f"{origin}/settings.json")
        self._gemini = Path(origin) if is_home else layout.client_home()

    def restore(self, tag: str, subagents: Sequence[Held]) -> Restored:
        raw = self._raws[-1]
        return self._checkpoint(raw, tag) if raw.checkpoint else self._session(raw, subagents)

    def _restored(self, path: Path, session: str = "") -> Restored:
        is_usual = os.path.realpath(self._gemini) == os.path.realpath(layout.client_home())
        environment = {} if is_usual else {"GEMINI_CLI_HOME": str(self._gemini.parent)}
        flags = [f"--resume={session}"] if session.startswith("-") else ["--resume", session]
        return Restored(
            str(path), self._project, ["gemini", *(flags if session else ())], environment
        )

    def _checkpoint(self, raw: Raw, tag: str) -> Restored:
        if not tag:  # the tag of an earlier save is taken by the later one
            tag = resume.tag_of(raw.base_name) + ("" if raw.is_copy else f"-{raw.sha256[:8]}")
        target = self._folder() / resume.checkpoint_name(tag)
        was_there = os.path.lexists(target)
        if not was_there:
            _create(target, [Path(self._path(raw)).read_bytes()])
        elif not self._contains(target, self._path(raw)):
            raise ChroniclerError(
                f"{target} exists, and holds something else", "Restore it under another --tag."
            )
        return self._restored(target)._replace(then_type=f"/chat resume {tag}", was_there=was_there)

    def _session(self, raw: Raw, subagents: Sequence[Held]) -> Restored:
        copy, replay = self._path(raw), self._replay([raw])
        is_fit = resume.is_resumable(replay)
        if is_fit:
            session, data = replay.conversation.session, resume.refreshed(copy)
        else:
            replay = self._replay(self._raws)
            if not replay.conversation.turns:
                raise ChroniclerError(
                    f"{self._held.name} has no turns, so there is nothing to resume"
                )
            session = replay.conversation.session or resume.new_session_id(raw.base_name)
            data = resume.rebuilt(replay, session, raw.project_hash or project_hash(self._project))
        extension = ".json" if is_fit and not layout.is_log(raw.entry) else ".jsonl"
        chats = self._folder() / "chats"
        target = chats / resume.session_name(raw.base_name, session, extension)
        restored = self._restored(target, session)
        self._refuse_another(target, copy)
        siblings = resume.siblings(target)
        for live in filter(Path.is_file, (target, *siblings)):
            if is_fit and self._contains(live, copy) and not self._contains(copy, live):
                return restored._replace(path=str(live), was_there=True)  # it has gone further
        if siblings or (not is_fit and target.exists()):
            target = resume.apart(target)
            self._refuse_another(target, copy)
        was_there = target.exists()
        if not was_there:
            _create(target, data)
        elif not resume.is_fresh(replay.conversation):
            _refresh(target)
        for subagent in subagents:
            for log in subagent.raws[-1:]:
                path = chats / os.path.basename(log.parent) / log.base_name
                if not os.path.lexists(path):
                    _create(path, [Path(self._path(log)).read_bytes()])
        return restored._replace(path=str(target), was_there=was_there)

    def _refuse_another(self, target: Path, copy: str) -> None:
        if os.path.lexists(target) and not self._contains(target, copy):
            raise ChroniclerError(
                f"{target} exists, and differs from the archive's copy",
                f"Move it away first, or open the copy as a new session with "
                f"`gemini --session-file`: it is {copy}",
            )

    def _folder(self) -> Path:
        if self._project:
            return resume.project_folder(self._gemini, self._project)
        origin = layout.project_folder(latest(self._raws, "origin"))
        hashed = latest(self._raws, "project_hash")
        if origin.startswith(f"{self._gemini}/") and os.path.isdir(origin):
            return Path(origin)
        if hashed.isalnum():
            return self._gemini / "tmp" / hashed
        raise ChroniclerError(
            f"nothing tells which project {self._held.name} was in", "Name one with --project DIR."
        )

    def _path(self, raw: Raw) -> str:
        return f"{self._settings.archive}/{raw.path}"

    def _replay(self, raws: Iterable[Raw]) -> Replay:
        reader = Reader(self._settings, lambda _: "")
        for raw in raws:
            reader.read(self._path(raw), raw.entry)
        return reader.replay

    def _contains(self, holder: str | Path, other: str | Path) -> bool:
        if not (os.path.isfile(holder) and os.path.isfile(other)):
            return False
        first, second = (File(str(path), os.path.basename(path)) for path in (holder, other))
        return contains(first, second, self._settings)


def _create(target: Path, data: Iterable[bytes]) -> None:
    """Whole or not at all, as the client deletes a half-written session; and never over a file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(f".restoring-{os.getpid()}")
    try:
        with staged.open("wb") as file:
            file.writelines(data)
        files.fsync(staged)
        try:
            os.link(staged, target)
        except OSError:  # some file systems have no links
            if os.path.lexists(target):
                raise
            staged.rename(target)
    finally:
        files.discard(staged)


def _refresh(live: Path) -> None:
    """The client still has the session, but would expire it at its next start."""
    if layout.is_log(live.name):
        with live.open("ab") as file:
            file.write(b"\n" + resume.touch_record())
    else:
        files.replace(live, b"".join(resume.refreshed(str(live))))
