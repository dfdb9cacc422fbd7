"""Restore an archived session or checkpoint to Gemini CLI's folders."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from chronicler import files
from chronicler.archive.records import RawRecord, SideRecord, latest
from chronicler.clients.base import ArchivedConversation, File, Restored, Unparsable
from chronicler.clients.gemini import layout, resume
from chronicler.clients.gemini.compare import contains
from chronicler.clients.gemini.longer_versions import LongerVersions
from chronicler.clients.gemini.projects import project_hash
from chronicler.clients.gemini.reader import Reader
from chronicler.clients.gemini.replay import Replay
from chronicler.errors import ChroniclerError
from chronicler.settings import Settings


class Restorer:
    """Writes one archived conversation to the place where Gemini CLI can resume it.

    The conversation goes to the user's own .gemini directory. If it came from another .gemini that
    has settings of its own, it goes back there, unless a project is given.
    """

    def __init__(
        self, conversation: ArchivedConversation, settings: Settings, project: str
    ) -> None:
        """`project` is the project folder to resume in, or "" for the original one."""
        self._conversation = conversation
        self._raws = conversation.raws
        # The size limits are lifted, so that a session too large for a transcript is restored too.
        self._settings = replace(settings, max_document_mb=1e9, max_jsonl_mb=1e9)
        self._project = project or latest(conversation.raws, "project")
        # A .gemini without settings was synced from elsewhere, and Gemini CLI does not use it.
        origin = layout.locate(latest(conversation.raws, "origin"))[0]
        is_sandbox = layout.is_sandbox(origin) or _is_seatbelt_home(origin)
        is_client_home = os.path.isfile(f"{origin}/settings.json") and not is_sandbox
        sources = (self._raws[-1].origin, *conversation.sources)
        self._uses_seatbelt = any(_is_seatbelt_home(layout.locate(path)[0]) for path in sources)
        self._home = (
            Path(origin) if origin and is_client_home and not project else layout.client_home()
        )

    def restore(self, tag: str, subagents: Sequence[ArchivedConversation]) -> Restored:
        """Restore the conversation with its subagents' logs and its side files.

        A checkpoint gets `tag` as its tag, unless that is empty. Under macOS's Seatbelt sandbox,
        Gemini CLI uses a second .gemini directory. A conversation that ran there is restored to
        both directories, so that it can be resumed with or without the sandbox.
        """
        longer_versions = LongerVersions(
            self._conversation, subagents, self._settings.archive, self._contains
        )
        raw = self._raws[-1]
        homes = [self._home]
        if self._uses_seatbelt:
            homes.append(self._home.parent / layout.SEATBELT)
        results = [
            self._restore_checkpoint(raw, tag, folder)
            if raw.checkpoint
            else self._restore_session(subagents, folder)
            for folder in map(self._project_folder, homes)
        ]
        caveats = [*results[0].caveats, *longer_versions.caveats(results[0].path)]
        caveats += self._unordered_versions(raw)
        was_there = all(each.was_there for each in results)
        return results[0]._replace(was_there=was_there, caveats=caveats)

    def _unordered_versions(self, restored: RawRecord) -> Iterator[str]:
        """Yield a note for each version that may be later, if the ledger has lost their order."""
        if restored.origin or restored.later_than or not restored.is_copy:
            return
        copy = self._archive_path(restored)
        for raw in self._raws[:-1]:
            version = self._archive_path(raw)
            if raw.entry != restored.entry or raw.origin:
                continue
            if not self._contains(copy, version) and not self._contains(version, copy):
                yield (
                    "The archive does not record which state of this conversation came last, so "
                    "the newest file was restored. If the clock had been set back, this version "
                    f"may be later: {version}"
                )

    def _result(self, path: Path, session: str = "") -> Restored:
        """Describe a restored file, with the command that starts Gemini CLI to resume it."""
        is_default_home = os.path.realpath(self._home) == os.path.realpath(layout.client_home())
        environment = {} if is_default_home else {"GEMINI_CLI_HOME": str(self._home.parent)}
        command = ["gemini"]
        if session.startswith("-"):
            command.append(f"--resume={session}")
        elif session:
            command += ["--resume", session]
        return Restored(str(path), self._project, command, environment)

    def _restore_checkpoint(self, raw: RawRecord, tag: str, folder: Path) -> Restored:
        """Write a checkpoint to Gemini CLI's folder for the project, but never over another."""
        if not tag:
            tag = resume.tag_of(raw.base_name)
            if not raw.is_copy and not raw.later_than:  # A later save has taken the tag.
                tag += f"-{raw.sha256[:8]}"
        target = folder / resume.checkpoint_name(tag)
        was_there = os.path.lexists(target)
        if not was_there:
            files.create(target, [Path(self._archive_path(raw)).read_bytes()])
        elif not self._contains(target, self._archive_path(raw)):
            raise ChroniclerError(
                f"{target} exists, and differs from the archived checkpoint",
                "Restore the checkpoint under another --tag.",
            )
        return self._result(target)._replace(then_type=f"/chat resume {tag}", was_there=was_there)

    def _restore_session(self, subagents: Sequence[ArchivedConversation], folder: Path) -> Restored:
        """Write a session to Gemini CLI's folder for the project, and keep it from being deleted.

        If Gemini CLI still has the session, or a continuation of it, that file is used instead.
        """
        raw = self._raws[-1]
        copy = self._archive_path(raw)
        replay = self._replay([raw])
        is_resumable = resume.is_resumable(replay)
        if is_resumable:
            session = replay.conversation.session
            data = resume.with_last_updated(copy)
            note = ""
        else:
            session, data, note = self._resumable_log()

        extension = ".json" if is_resumable and not layout.is_log(raw.entry) else ".jsonl"
        target = resume.session_path(folder / "chats", raw.base_name, session, extension)
        # Such a file is outdated, because the session continued in the other .gemini directory.
        if self._uses_seatbelt and self._continues(copy, target):
            _move_aside(target)
        self._refuse_to_overwrite(target, copy)
        continuation = self._find_continuation(target, copy) if is_resumable else None
        target = continuation or target
        moved = self._clear_the_way(target, session, is_new_log=not is_resumable)

        was_there = target.exists()
        if not was_there:
            files.create(target, data)
        elif not continuation and not resume.is_recent(self._replay_live(target).conversation):
            _set_last_updated(target)
        caveats = [note] if note and not was_there else []
        for other in self._take_precedence(target, session):
            caveats.append(
                f"Another conversation has the same session ID: {other}. Gemini CLI resumes "
                "whichever was updated last, which is now the restored one. To go back to the "
                "other conversation, restore it."
            )
        self._copy_dependants(subagents, folder, target.parent)
        return self._result(target, session)._replace(
            caveats=caveats, was_there=was_there, moved=[str(path) for path in moved]
        )

    def _continues(self, later: Path | str, earlier: Path | str) -> bool:
        """Return True if the file `later` has all that the file `earlier` has, and more."""
        return self._contains(later, earlier) and not self._contains(earlier, later)

    def _find_continuation(self, target: Path, copy: str) -> Path | None:
        """Return the file at `target`, or one with its short ID, that continues the raw copy."""
        for path in (target, *resume.files_with_same_short_id(target)):
            if path.is_file() and self._continues(path, copy):
                return path
        return None

    def _clear_the_way(self, target: Path, session: str, *, is_new_log: bool) -> list[Path]:
        """Deal with the files that would keep a session at `target` from being resumed.

        `is_new_log` says that the archived file cannot be resumed, so that a log was made for it.
        Returns the new paths of the files that were renamed.
        """
        moved = []
        for sibling in resume.files_with_same_short_id(target):
            new_path = self._protect_from_sibling(sibling, session)
            if new_path:
                moved.append(new_path)
        if is_new_log and target.exists() and not resume.is_resumable(self._replay_live(target)):
            moved.append(_move_aside(target))
        return moved

    def _copy_dependants(
        self, subagents: Sequence[ArchivedConversation], folder: Path, chats: Path
    ) -> None:
        """Copy the subagents' logs to `chats`, and all the side files to the project's `folder`."""
        for subagent in subagents:
            if subagent.raws:
                log = subagent.raws[-1]
                self._copy_if_absent(log, resume.subagent_path(chats, log.parent, log.base_name))
        for conversation in (self._conversation, *subagents):
            for side in conversation.sides:
                self._copy_if_absent(side, folder / side.relative)

    def _resumable_log(self) -> tuple[str, Iterator[bytes], str]:
        """Make a log for a conversation whose latest file Gemini CLI would delete as it stands.

        Returns the session ID, the bytes of the log, and a note for the user, which may be empty.
        """
        raw = self._raws[-1]
        replay = self._replay(self._raws)
        session = replay.conversation.session or resume.new_session_id(raw.base_name)
        turns = resume.prompts_and_replies(replay.conversation)
        if not turns:
            raise ChroniclerError(
                f"{self._conversation.name} has no prompt or reply, so there is nothing to resume"
            )
        kept = [turn for turn in turns if not turn.rewound]
        note = ""
        if not kept:
            note = "The conversation had been rewound to its start, so the rewind has been undone."
            offset = self._rewind_to_undo(raw)
            if offset:
                return session, resume.with_rewind_undone(self._archive_path(raw), offset), note
        folder_hash = raw.project_hash or project_hash(self._project)
        return session, resume.rebuilt_log(replay, kept or turns, session, folder_hash), note

    def _rewind_to_undo(self, raw: RawRecord) -> int:
        """Return the offset of the last rewind before which a log was resumable, or 0 if none was.

        Gemini CLI also rewinds a prompt that got an API error. So a rewind that dropped a reply is
        preferred to a later one that dropped only a prompt.
        """
        if not layout.is_log(raw.entry):
            return 0
        path = self._archive_path(raw)
        reader = Reader(self._settings, lambda _: "")
        reader.begin(raw.entry)
        best = False, 0
        for offset in resume.rewind_offsets(path):
            reader.read_on(path, offset)
            if resume.is_resumable(reader.replay):
                best = max(best, (resume.has_reply(reader.replay), offset))
        return best[1]

    def _take_precedence(self, target: Path, session: str) -> list[Path]:
        """Make `gemini --resume` choose `target` over other conversations with its session ID.

        Of the files with one ID, Gemini CLI resumes the one with the latest `lastUpdated`. Returns
        the files of the other conversations. A file that shares a message with `target` belongs to
        the same conversation and may continue it, so it does not count.
        """
        paths = [path for path in resume.files_mentioning(target.parent, session) if path != target]
        if not paths:
            return []
        own = self._replay_live(target)
        own_ids = _message_ids(own)
        own_time = resume.last_updated(own.conversation)
        now = datetime.now(UTC)
        others = []
        is_outranked = False
        for path in paths:
            other = self._replay_live(path)
            is_listed = other.conversation.session == session and resume.is_resumable(other)
            if is_listed and own_ids.isdisjoint(_message_ids(other)):
                others.append(path)
                time = resume.last_updated(other.conversation)
                if not time or not own_time or time >= own_time:
                    is_outranked = True
                if time and time >= now:  # A date in the future would win after every new turn.
                    _set_last_updated(path, now - timedelta(seconds=1))
        if is_outranked:
            _set_last_updated(target)
        return others

    def _protect_from_sibling(self, sibling: Path, session: str) -> Path | None:
        """Keep Gemini CLI from cleaning up `sibling`, a file with the restored session's short ID.

        That clean-up would also delete the restored session, its subagents' logs and its side
        files. A sibling that cannot be resumed, or an old one with the same session ID, is renamed.
        An old file of another session is made recent. Returns the new path if the file was renamed.
        """
        replay = self._replay_live(sibling)
        if not resume.is_resumable(replay):
            return _move_aside(sibling)
        if resume.is_recent(replay.conversation):
            return None
        if replay.conversation.session == session:
            return _move_aside(sibling)
        _set_last_updated(sibling)
        return None

    def _copy_if_absent(self, record: RawRecord | SideRecord, target: Path) -> None:
        if not os.path.lexists(target) and os.path.isfile(self._archive_path(record)):
            with files.opened(self._archive_path(record)) as file:
                files.create(target, files.chunks(file, 0, record.size))

    def _refuse_to_overwrite(self, target: Path, copy: str) -> None:
        """Raise ChroniclerError if `target` exists and lacks something that the raw copy has."""
        if os.path.lexists(target) and not self._contains(target, copy):
            raise ChroniclerError(
                f"{target} exists, and differs from the raw copy in the archive",
                "Move that file away first, or open the raw copy as a new session with "
                f"`gemini --session-file`. The raw copy is {copy}",
            )

    def _project_folder(self, home: Path) -> Path:
        """Return Gemini CLI's folder for the conversation's project in the .gemini at `home`.

        If the project's path is unknown, the result is the folder that the conversation came from,
        or else the folder that is named for the project's hash.
        """
        if self._project:
            return resume.project_folder(home, self._project)
        source = layout.classify(latest(self._raws, "origin"))
        origin = source.folder if source else ""
        folder_hash = latest(self._raws, "project_hash")
        if origin.startswith(f"{home}/") and os.path.isdir(origin):
            return Path(origin)
        if folder_hash.isalnum():
            return home / "tmp" / folder_hash
        raise ChroniclerError(
            f"the archive does not record which project {self._conversation.name} belongs to",
            "Name the project folder with --project DIR.",
        )

    def _archive_path(self, raw: RawRecord | SideRecord) -> str:
        return f"{self._settings.archive}/{raw.path}"

    def _replay_live(self, path: Path) -> Replay:
        """Replay one of Gemini CLI's own files. A missing or unparsable file has no messages."""
        reader = Reader(self._settings, lambda _: "")
        if path.is_file():
            with suppress(Unparsable):
                reader.read(str(path), path.name)
        return reader.replay

    def _replay(self, raws: Iterable[RawRecord]) -> Replay:
        """Replay these archived files, in order, as one conversation."""
        reader = Reader(self._settings, lambda _: "")
        for raw in raws:
            reader.read(self._archive_path(raw), raw.entry)
        return reader.replay

    def _contains(self, container: str | Path, other: str | Path) -> bool:
        """Return whether both files exist and `container` has all the records of `other`."""
        if not (os.path.isfile(container) and os.path.isfile(other)):
            return False
        first, second = (File(str(path), os.path.basename(path)) for path in (container, other))
        return contains(first, second, self._settings)


def _is_seatbelt_home(home: str) -> bool:
    return home.endswith(f"/{layout.SEATBELT}")


def _message_ids(replay: Replay) -> set[str]:
    """Return the message IDs that only another file of the same conversation can share."""
    return {key for key, message in replay.history.messages.items() if message.has_identity(key)}


def _move_aside(path: Path) -> Path:
    """Rename a file so that Gemini CLI neither lists nor deletes it, and return its new path."""
    names = (path.with_name(f"{path.name[:230]}.aside-{n}") for n in itertools.count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


def _set_last_updated(live: Path, time: datetime | None = None) -> None:
    """Set `lastUpdated` in one of Gemini CLI's own session files to `time`, or by default to now.

    Gemini CLI uses that field, and not the mtime, to expire sessions and to choose which to resume.
    """
    if layout.is_log(live.name):
        with live.open("ab") as file:
            file.write(b"\n" + resume.last_updated_line(time))
    else:
        files.replace(live, b"".join(resume.with_last_updated(str(live), time)))
