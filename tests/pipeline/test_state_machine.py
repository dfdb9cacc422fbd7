"""Whatever happens to the sources, every message that a pass saw stays in the archive."""

import itertools
import json
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from chronicler.archive import index
from chronicler.gemini import layout
from chronicler.pipeline.derive import Draft
from tests.support.sessions import header, log, parts, user
from tests.support.world import World

places = st.tuples(
    st.sampled_from(["session-1.json", "session-1.jsonl", "checkpoint-wip.json"]),
    st.sampled_from(["shop", "garden"]),
)


class Sources(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.world = World(Path(self.folder.name))
        self.world.configure(min_characters=0, retry_attempts=1)
        self.words = (f"w{number}x" for number in itertools.count())
        self.files = {}  # the session id, or None for no header, and the records of each place
        self.seen = set()
        self.back = 0
        self.pipeline = None
        self.restart()

    def teardown(self):
        self.a_pass()
        assert not self.world.faults()
        self.pipeline.archive.rest()
        self.folder.cleanup()

    def save(self, place, session, records):
        self.files[place] = session, records
        messages = [user(r, r) if isinstance(r, str) else r for r in records]
        if place[0].endswith(".jsonl"):
            data = log(*([header(session)] if session else []), *messages)
        elif place[0].startswith("checkpoint"):
            data = json.dumps([{"role": "user", "parts": parts(word)} for word in records]).encode()
        else:
            data = json.dumps(header(session or "s") | {"messages": messages}).encode()
        self.world.write(data, *place, back=self.back)

    @rule(place=places, session=st.sampled_from([None, "s", "t"]))
    def write(self, place, session):
        self.save(place, session, [next(self.words), next(self.words)])

    @rule(place=places)
    def append(self, place):
        session, records = self.files.get(place, (None, []))
        self.save(place, session, [*records, next(self.words)])

    @rule(place=places, position=st.integers(0, 3))
    def rewrite(self, place, position):
        session, records = self.files.get(place, ("s", []))
        self.save(place, session, [*records[:position], next(self.words), *records[position + 1 :]])

    @rule(place=places, position=st.integers(0, 3))
    def rewind(self, place, position):
        session, records = self.files.get(place, ("s", []))
        if place[0].endswith(".jsonl") and records[position:]:
            self.save(place, session, [*records, {"$rewindTo": str(records[position])}])
        else:
            self.save(place, session, records[:position])

    @rule(place=places)
    def delete(self, place):
        if self.files.pop(place, None):
            self.world.path(*place).unlink()

    @rule(place=places, to=places)
    def copy_elsewhere(self, place, to):
        if place in self.files:
            session, records = self.files[place]
            self.save(to, session, [record for record in records if isinstance(record, str)])

    @rule()
    def set_the_clock_back(self):
        self.back += 3600

    @rule(lose_the_index=st.booleans())
    def restart(self, lose_the_index=False):
        if self.pipeline:
            self.pipeline.archive.rest()
        if lose_the_index:
            Path(index.location(str(self.world.archive))).unlink(missing_ok=True)
        self.pipeline, self.drafts = self.world.pipeline(), {}

    @rule()
    def a_pass(self):
        pipeline = self.pipeline

        def draft(name):
            return self.drafts.setdefault(name, Draft(pipeline.archive.root, pipeline.settings))

        jobs = list(pipeline.survey(layout.discover([str(self.world.home)], (), "")).sizes)
        outcomes = pipeline.finish(pipeline.begin(jobs, lambda *_: True, drafts=draft))
        assert not [outcome for outcome in outcomes if outcome.error]
        self.seen.update(
            r for _, records in self.files.values() for r in records if isinstance(r, str)
        )
        raw, text = self.world.raw().decode(), self.world.text()
        assert not [word for word in self.seen if word not in raw or f"\n{word}\n" not in text]


TestSources = Sources.TestCase
TestSources.settings = settings(stateful_step_count=30)
