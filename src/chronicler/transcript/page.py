"""Lay out a conversation as one HTML page that has no script and loads nothing."""

import base64
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from html import escape
from importlib import resources

from chronicler.conversation import Role
from chronicler.text import count
from chronicler.transcript.elements import Call, Section, Text
from chronicler.transcript.filters import Filters
from chronicler.transcript.html import Converter, without_markup
from chronicler.transcript.render import Transcript
from chronicler.transcript.turns import one_line

_MIN_LISTED_PROMPTS = 5
"""A page with at least this many prompts starts with a list of them."""
_REWOUND = '<span class="badge">rewound</span>'
_TODO_BOX = re.compile(r"^- \[(.)\]", re.MULTILINE)
_PAGE = """\
<!DOCTYPE html>
<html>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; \
style-src 'sha256-{style_hash}'; base-uri 'none'; form-action 'none'">
<meta http-equiv="x-dns-prefetch-control" content="off">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<header>
<h1 dir="auto">{title}</h1>
<p class="facts">{facts}</p>
{note}</header>
{prompts}<main>
{sections}</main>
</body>
</html>
"""


def page(transcript: Transcript, sections: Sequence[Section], product: str, zone: tzinfo) -> str:
    """Return the page for some or all of the sections of a transcript.

    `product` is the name of the client, such as "Gemini CLI".
    """
    style = resources.files("chronicler.transcript").joinpath("page.css").read_text("utf-8")
    facts = filter(None, (product, *_facts(transcript, sections, zone)))
    converter = Converter(Filters(transcript.settings, transcript.known).safe)
    return _PAGE.format(
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        title=escape(transcript.title),
        facts=" ".join(f"<span>{escape(fact)}</span>" for fact in facts),
        note=transcript.note and f'<p class="facts">{escape(transcript.note)}</p>\n',
        prompts=_prompt_list(sections),
        sections="".join(_sections(sections, transcript.project, converter)),
    )


def _facts(transcript: Transcript, sections: Sequence[Section], zone: tzinfo) -> Iterator[str]:
    """Yield the facts for the line below the title. A fact that is not known is ""."""
    yield ", ".join(transcript.models)
    yield os.path.basename(transcript.project)
    if transcript.started:
        yield f"{transcript.started.astimezone(zone):%Y-%m-%d %H:%M %Z}"
    if len(sections) == len(transcript.structure):
        yield count(transcript.turns, "turn")
    else:
        first, last = sections[0].turn, sections[-1].turn
        shown = f"turn {first}" if first == last else f"turns {first} to {last}"
        yield f"{shown} of {transcript.structure[-1].turn}"


def _prompt_list(sections: Sequence[Section]) -> str:
    """Return a list of links to the prompts, or "" if there are too few to need one."""
    prompts = [section for section in sections if section.role is Role.USER]
    if len(prompts) < _MIN_LISTED_PROMPTS:
        return ""
    items = []
    for prompt in prompts:
        link = f'<a href="#turn-{prompt.turn}" dir="auto">{escape(_prompt_line(prompt))}</a>'
        items.append(f"<li><span>{prompt.turn}</span>{link}{_REWOUND * prompt.rewound}</li>\n")
    return f'<nav aria-label="Prompts">\n<h2>Prompts</h2>\n<ol>\n{"".join(items)}</ol>\n</nav>\n'


def _prompt_line(prompt: Section) -> str:
    """Return the start of what the user typed, or of the notes if the prompt has only those."""
    texts = [each for each in prompt.elements if isinstance(each, Text)]
    typed = " ".join(text.plain for text in texts if not text.is_note)
    return one_line(typed or " ".join(without_markup(note.markdown) for note in texts[:2]))


def _sections(sections: Sequence[Section], project: str, converter: Converter) -> Iterator[str]:
    """Yield the HTML of each section. `project` is the path of the project's folder, or "".

    A notice shares its number with a turn, and the anchor for that number belongs to the turn.
    """
    turns = [section for section in sections if section.role in (Role.USER, Role.MODEL)]
    anchored = {section.turn: section for section in reversed([*turns, *sections])}
    previous_time = None
    for section in sections:
        anchor = link = ""
        if anchored[section.turn] is section:
            anchor = f' id="turn-{section.turn}"'
            link = f'<a href="#turn-{section.turn}">#{section.turn}</a>'
        time = _time(section.time, previous_time) if section.time else ""
        previous_time = section.time or previous_time
        heading = [f"<b>{escape(section.speaker)}</b>", _REWOUND * section.rewound, time, link]
        yield f'<section class="{section.role.value}{" rewound" * section.rewound}"{anchor}>\n'
        yield f"<h2>{' '.join(filter(None, heading))}</h2>\n"
        for element in section.elements:
            if isinstance(element, Call):
                yield _call(element, project, converter)
            else:
                yield _text(element, converter)
        yield "</section>\n"


def _time(time: datetime, previous: datetime | None) -> str:
    """Return a `time` element, which shows the date only if the previous time had another."""
    day = "" if previous and previous.date() == time.date() else f"{time.date()} "
    return f'<time datetime="{time.isoformat(timespec="seconds")}">{day}{time:%H:%M}</time>'


def _text(text: Text, converter: Converter) -> str:
    if text.is_typed:
        html = converter.typed(text.plain)
    else:
        # A note is properly escaped, so each of its backslashes means what CommonMark says.
        html = converter.markdown(text.markdown, keeps_backslashes=not text.is_note)
    return f'<div class="text" dir="auto">\n{html}</div>\n'


def _call(call: Call, project: str, converter: Converter) -> str:
    """Return a tool call as one line, under which its arguments and its result are folded."""
    line = f"<b>{escape(call.name)}</b>"
    if call.status != "success":
        line += f' <span class="badge">{escape(call.status)}</span>'
    if subject := _subject(call, project):
        line += f" <code>{escape(subject)}</code>"
    codes = (call.command, "sh"), (call.argument_lines, ""), (call.diff, "diff")
    parts = [converter.code(code, language) for code, language in codes if code]
    if call.todos:
        todos = converter.markdown(call.todos, keeps_backslashes=False)
        parts.append(f'<div class="todos">{todos}</div>\n')
    if call.result:
        parts.append(f'<div class="result">{converter.code(call.result)}</div>\n')
    parts += (_text(note, converter) for note in call.media)
    if not parts:
        return f'<div class="call"><p class="line">{line}</p></div>\n'
    summary = f'<summary class="line">{line}</summary>'
    return f'<details class="call">{summary}\n{"".join(parts)}</details>\n'


def _subject(call: Call, project: str) -> str:
    """Return what a call is about: its to-do progress, its command, its paths or its arguments.

    Paths are made relative to the project, so that a file's name fits on a narrow screen.
    """
    if call.todos:
        boxes = _TODO_BOX.findall(call.todos)
        return f"{boxes.count('x')} of {len(boxes)} done"
    prefix = project and f"{project}/"
    values = call.arguments.values()
    paths = " ".join(value.removeprefix(prefix) for value in values if value in call.raw_paths)
    return call.summary.removeprefix(prefix) or one_line(
        call.command or paths or call.argument_lines
    )
