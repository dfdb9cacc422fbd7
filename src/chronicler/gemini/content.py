"""Take a message's content apart: what a person or the model said, and what the client added."""

import json
import re
from collections.abc import Callable
from typing import Any

from chronicler.conversation import Attachment

Json = dict[str, Any]

SHELL_COMMAND = "I ran the following shell command:"

_FILES_START = "--- Content from referenced files ---"
_FILES_END = "--- End of content ---"
_FILE_HEADING = re.compile(r"\nContent from @(.*):\n")
_CONTEXT = re.compile(
    r"\A\s*<session_context>.*?</session_context>"
    r"|(?:\A|\n\n)<hook_context>.*?</hook_context>(?=\s*\Z|\n)",
    re.DOTALL,
)
_SUMMARY = re.compile(
    r"\s*(?:```\w*\s*)?(?:<scratchpad>.*?</scratchpad>\s*)?(?:```\w*\s*)?"
    r"<state_snapshot>.*</state_snapshot>[\s`]*",
    re.DOTALL,
)
_STEERING = re.compile(r"User steering update:\s*<user_input>(.*)</user_input>", re.DOTALL)
_FLAT_RESULT = re.compile(r"(?:\[Function Response: [\w.-]+\](?:<[\w.+/-]+>)*)+")  # as in 0.8
_NOTICES = (
    "This is the Gemini CLI. We are setting up",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "System: Potential loop detected",
    "[System: You ",
)
_NUDGES = ("Please continue.", "System: Please continue.")
_ACKNOWLEDGEMENTS = (
    "Got it. Thanks for the context!",
    "Got it. Thanks for the additional context!",
    "[The previous response was interrupted before it completed.]",
    "Binary content received. Proceeding with analysis.",
)


class Content:
    """The parts of one message, by kind. The class holds the empty values, which are the rule."""

    texts: tuple[str, ...] = ()
    summary = ""
    has_context = False
    thoughts: tuple[str, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    calls: tuple[Json, ...] = ()
    responses: tuple[Json, ...] = ()
    opaque: tuple[Json, ...] = ()
    """Media and unknown parts, which only the raw file holds."""


def split(content: object, report: Callable[[str], None], *, prompt: bool = False) -> Content:
    """Sort the parts of `content`: a string, a part, or a list of either."""
    found = Content()
    if not content:
        return found
    texts = []
    for part in content if isinstance(content, list) else (content,):
        if isinstance(part, str):
            texts.append(part)
        elif not isinstance(part, dict):
            if part is not None:
                report("an unknown part")
                found.opaque += ({"part": part},)
        elif isinstance(text := part.get("text"), str):
            if part.get("thought"):
                found.thoughts += (text,)
            else:
                texts.append(text)
        elif isinstance(response := part.get("functionResponse"), dict):
            found.responses += (response,)
        elif isinstance(call := part.get("functionCall"), dict):
            found.calls += (call,)
        elif isinstance(media := part.get("inlineData") or part.get("fileData"), dict):
            found.attachments += (_media(media),)
            found.opaque += (part,)
        elif part.keys() - {"thoughtSignature", "thought"}:
            report(f"an unknown part ({field_names(part)})")
            found.opaque += (part,)
    if not texts:
        return found
    if prompt:
        _sort_prompt(texts, found)
    elif (reply := _trim("".join(texts))) and reply not in _ACKNOWLEDGEMENTS:
        found.texts = (reply,)
    return found


def typed(display_content: object) -> str:
    return "".join(split(display_content, lambda _: None).texts)


def thoughts(records: object) -> tuple[str, ...]:
    found = []
    for record in records if isinstance(records, list) else ():
        if isinstance(record, dict):
            subject, description = string(record.get("subject")), string(record.get("description"))
            found.append(f"**{subject}** {description}" if subject else description)
        else:
            found.append(string(record))
    return tuple(found)


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def dump(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, indent=2)
    except RecursionError:
        return "(nested too deeply to show)"


def field_names(record: Json) -> str:
    """The first keys of a record, for the log. Only identifiers, which are not what was said."""
    return ", ".join(key for key in list(record)[:3] if re.fullmatch(r"\$?\w{1,30}", key, re.ASCII))


def _trim(text: str) -> str:
    return text.rstrip().lstrip("\r\n")


def _media(media: Json) -> Attachment:
    kind, size = string(media.get("mimeType")) or "media", len(string(media.get("data"))) * 3 // 4
    return Attachment(f"{kind}, {size:,} bytes" if size else kind)


def _sort_prompt(texts: list[str], found: Content) -> None:
    files: list[str] | None = None
    for text in texts:
        if files is None:
            start = _start_of_files(text)
            if start < 0:
                _sort_text(text, found)
                continue
            _sort_text(text[:start], found)
            files, text = [], text[start:].removeprefix("\n").removeprefix(_FILES_START)
        body, ended, after = text.rpartition(f"\n{_FILES_END}")
        if ended and not after.strip():
            found.attachments += _files("".join([*files, body]))
            files = None
        elif files and not _FILE_HEADING.fullmatch(files[-1]) and not _FILE_HEADING.match(text):
            # No end marker came, and this is no file's heading or body: it is a further prompt.
            found.attachments += _files("".join(files))
            files = None
            _sort_text(text, found)
        elif text:
            files.append(text)
    if files:
        found.attachments += _files("".join(files))


def _start_of_files(text: str) -> int:
    """Where @file contents begin: in a part of their own, or joined on by an old client."""
    if _FILES_START not in text:
        return -1
    if text.strip() == _FILES_START:
        return 0
    start = text.find(f"\n{_FILES_START}")
    return start if "@" in text[: start + 1] and text.rstrip().endswith(_FILES_END) else -1


def _files(text: str) -> tuple[Attachment, ...]:
    before, *named = _FILE_HEADING.split(text)
    files = [
        Attachment(name, _trim(body)) for name, body in zip(named[::2], named[1::2], strict=True)
    ]
    if before.strip():
        files.insert(0, Attachment("referenced files", _trim(before)))
    return tuple(files)


def _sort_text(text: str, found: Content) -> None:
    if "_context>" in text:
        found.has_context |= text.startswith("<session_context>")
        text = _CONTEXT.sub("", text)
    text = _trim(text)
    if not text or text.startswith(_NOTICES) or text in _NUDGES or _FLAT_RESULT.fullmatch(text):
        return
    if "<state_snapshot>" in text and _SUMMARY.fullmatch(text):
        found.summary = text
    else:
        steering = _STEERING.match(text)
        found.texts += (_trim(steering[1]) if steering else text,)
