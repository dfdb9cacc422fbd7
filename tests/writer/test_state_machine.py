"""Whatever happens to the sources and to the archive, text that was ever archived stays in some
file, unless it was forgotten or the test itself destroyed it."""

import itertools
import json
import re
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from chronicler import ChroniclerError
from chronicler.writer import Writer
from tests.support.killing import dying_at
from tests.support.sessions import call, gemini, header, log, parts, user
from tests.support.world import World, rot

places = st.tuples(
    st.sampled_from(["session-1.json", "session-1.jsonl", "checkpoint-wip.json"]),
    st.sampled_from(["shop", "garden"]),
)
picks = st.integers(0, 20)
harmful = precondition(lambda self: self.is_hostile and self.world.ledger.exists())


def words_in(*paths):
    return {w.decode() for path in paths for w in re.findall(rb"w\d+x", path.read_bytes())}


def message(item):
    """A word is a prompt; three are a tool call's id, argument and result."""
    if isinstance(item, tuple):
        written = {"file_path": "a.py", "content": item[1]}
        return gemini(
            f"t{item[0]}", toolCalls=[call(f"c{item[0]}", item[2], "write_file", written)]
        )
    return user(f"m{item[1:-1]}", item) if isinstance(item, str) else item


def as_checkpoint(item):
    if isinstance(item, str):
        return [{"role": "user", "parts": parts(item)}]
    (made,) = message(item)["toolCalls"]
    asked = {"functionCall": {"name": made["name"], "args": made["args"]}}
    return [{"role": "model", "parts": [asked]}, {"role": "user", "parts": made["result"]}]


class Archiving(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.world = World(Path(self.folder.name))
        self.world.configure(min_characters=0, retry_attempts=1)
        self.words = (f"w{number}x" for number in itertools.count())
        self.files = {}  # the session id, or None for no header, and the items of each place
        self.held = set()
        self.ledgers = []
        self.back = 0
        self.world.sync()
        self.restart()

    @initialize(
        is_hostile=st.sampled_from([False, True, True]), is_live=st.booleans(), place=places
    )
    def begin(self, is_hostile, is_live, place):
        self.is_hostile, self.is_live = is_hostile, is_live
        self.write(place, "s", then_pass=True)

    def teardown(self):
        if self.files or self.held:
            self.a_pass()
            self.nothing_is_lost()
            assert self.is_hostile or not (self.world.faults() or self.world.asides())
        self.writer.close_idle()
        self.folder.cleanup()

    def stored(self, *patterns):
        found = (self.world.archive.glob(pattern) for pattern in patterns)
        return sorted(path for some in found for path in some if path.is_file())

    def everything(self):
        return words_in(*self.stored("*.json*", "md/*", "versions/**/*"))

    @invariant()
    def nothing_is_lost(self):
        now = self.everything()
        assert self.held <= now
        self.held = now

    # What the client does

    def save(self, place, session, items, then_pass):
        self.files[place] = session, items
        if place[0].endswith(".jsonl"):
            data = log(*([header(session)] if session else []), *map(message, items))
        elif place[0].startswith("checkpoint"):
            data = json.dumps([each for item in items for each in as_checkpoint(item)]).encode()
        else:
            data = json.dumps(
                header(session or "s") | {"messages": [*map(message, items)]}
            ).encode()
        self.world.write(data, *place, back=self.back)
        if then_pass:
            self.a_pass()

    @rule(place=places, session=st.sampled_from([None, "s", "t"]), then_pass=st.booleans())
    def write(self, place, session, then_pass):
        self.save(place, session, [next(self.words), next(self.words)], then_pass)

    @rule(place=places, is_call=st.booleans(), then_pass=st.booleans())
    def append(self, place, is_call, then_pass):
        session, items = self.files.get(place, (None, []))
        word = next(self.words)
        item = (word[1:-1], word, next(self.words)) if is_call else word
        self.save(place, session, [*items, item], then_pass)

    @rule(place=places, position=st.integers(0, 3), then_pass=st.booleans())
    def rewrite(self, place, position, then_pass):
        session, items = self.files.get(place, ("s", []))
        items = [*items[:position], next(self.words), *items[position + 1 :]]
        self.save(place, session, items, then_pass)

    @rule(place=places, field=st.sampled_from([1, 2]))
    def shorten_the_calls(self, place, field):
        session, items = self.files.get(place, ("s", []))
        items = [(*i[:field], "[cut]", *i[field + 1 :]) if type(i) is tuple else i for i in items]
        self.save(place, session, items, True)

    @rule(place=places, position=st.integers(0, 3), then_pass=st.booleans())
    def rewind(self, place, position, then_pass):
        session, items = self.files.get(place, ("s", []))
        if place[0].endswith(".jsonl") and items[position:]:
            items = [*items, {"$rewindTo": message(items[position]).get("id", "")}]
        else:
            items = items[:position]
        self.save(place, session, items, then_pass)

    @rule(place=places)
    def delete(self, place):
        if self.files.pop(place, None):
            self.world.path(*place).unlink()

    @rule(place=places, to=places, then_pass=st.booleans())
    def copy_elsewhere(self, place, to, then_pass):
        if place in self.files:
            session, items = self.files[place]
            self.save(to, session, [i for i in items if not isinstance(i, dict)], then_pass)

    @rule()
    def set_the_clock_back(self):
        self.back += 3600

    # What befalls the archive

    @rule(lose_the_index=st.booleans())
    def restart(self, lose_the_index=False):
        if lose_the_index:
            self.world.lose_index()
        self.writer, self.caches = Writer(self.world.chronicle.settings), {}

    @harmful
    @rule(harm=st.sampled_from(["older", "torn", "bad byte", "missing"]), pick=st.integers(0, 9999))
    def harm_the_ledger(self, harm, pick):
        path, data = self.world.ledger, self.world.ledger.read_bytes()
        at = len(data) * pick // 10_000
        if harm == "missing":
            path.unlink()
        elif harm == "older":
            path.write_bytes(self.ledgers[pick % len(self.ledgers)])
        else:
            path.write_bytes(data[:at] + (b"" if harm == "torn" else b"1" + data[at + 1 :]))
        self.restart()

    @harmful
    @rule(pick=picks, harm=st.sampled_from(["rot", "missing", "cut"]), source_too=st.booleans())
    def harm_a_raw_file(self, pick, harm, source_too):
        if raws := [path for path in self.stored("*.json*", "versions/*") if words_in(path)]:
            path = raws[pick % len(raws)]
            if harm == "rot":
                rot(path, max(words_in(path)))
            elif harm == "cut":
                path.write_bytes(path.read_bytes()[:-200])
            else:
                path.unlink()
            self.held &= self.everything()
        for place in list(self.files) if source_too else ():
            self.delete(place)

    @harmful
    @rule(pick=picks)
    def add_a_note_to_a_transcript(self, pick):
        if transcripts := self.stored("md/*"):
            with transcripts[pick % len(transcripts)].open("a") as file:
                file.write(f"\n{next(self.words)}\n")

    @harmful
    @rule(zone=st.sampled_from(["UTC", "Europe/Rome"]), least=st.sampled_from([0, 0, 10_000]))
    def change_the_settings(self, zone, least):
        self.world.configure(min_characters=least, timezone=zone, retry_attempts=1)
        self.restart()
        self.a_pass()

    # What chronicler does

    @rule()
    def a_pass(self):
        """Archive each source as the daemon does after an event, and then run `sync`."""
        for place in sorted(self.files) if self.is_live else ():
            path = str(self.world.path(*place))
            outcomes = self.writer.archive_live(path, {}, lambda *_: True, self.caches)
            assert not [each for each in outcomes if each.error]
        self.writer.close_idle()
        self.world.sync()
        self.ledgers += [self.world.ledger.read_bytes()] if self.world.ledger.exists() else []
        if not self.is_hostile:
            said = words_in(*(self.world.path(*place) for place in self.files)) | self.held
            assert said <= words_in(*self.stored("*.json*", "versions/*"))
            prompts = {
                item for _, items in self.files.values() for item in items if type(item) is str
            }
            assert prompts <= words_in(*self.stored("md/*"))

    @rule(step=st.integers(0, 30))
    def a_pass_that_is_killed(self, step):
        self.restart()
        dying_at(step, self.world.sync)
        self.restart()

    @rule()
    def a_command_that_reads(self):
        before = self.world.transcripts()
        self.world.lose_index()
        self.world.chronicle.list()
        assert self.is_hostile or set(before.values()) <= set(self.world.transcripts().values())

    @harmful
    @rule()
    def repair(self):
        self.world.chronicle.verify(repair=True)

    @harmful
    @rule(pick=picks, step=st.integers(0, 45))
    def forget_and_maybe_be_killed(self, pick, step):
        self.restart()
        self.a_command_that_reads()
        if not (listed := sorted(self.world.chronicle.list(all=True), key=lambda each: each.name)):
            return
        identifier, own = listed[pick % len(listed)].id, set()
        try:  # This only asks which files would go, and declines.
            self.world.chronicle.forget(
                identifier, lambda _, paths: own.update(self.world.archive / each for each in paths)
            )
        except ChroniclerError as error:
            assert "matches" in str(error)  # `forget` refuses an ID that is also a tag.
            return
        others = set(self.stored("*.json*", "md/*", "versions/**/*")) - own
        secret = words_in(*own) - words_in(*others)
        self.held = words_in(*(path for path in others if path.suffix != ".md"))
        self.held |= words_in(*others) - words_in(*own)
        dying_at(step, lambda: self.world.forget(identifier))
        self.a_command_that_reads()
        if not all(path.exists() for path in own):  # it had begun
            assert not [word for word in secret if self.world.holders(word)]
        self.restart()


TestArchiving = Archiving.TestCase
TestArchiving.settings = settings(max_examples=settings().max_examples // 2, stateful_step_count=30)
