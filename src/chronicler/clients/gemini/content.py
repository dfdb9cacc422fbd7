"""Split a Gemini CLI message's content into text, thoughts, media, tool calls and responses."""

import json
import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from chronicler.clients.gemini import openings, prompts
from chronicler.conversation import Attachment

Json = dict[str, Any]

INJECTED_MEDIA = "__binary_injection__"
"""The client stores a tool's audio and video under this key inside the tool's response."""

_ACKNOWLEDGEMENTS = openings.starts(openings.TextKind.ACKNOWLEDGEMENT)
_CONTEXT_ACKNOWLEDGEMENTS = tuple(text for text in _ACKNOWLEDGEMENTS if text.startswith("Got it."))
_OUTPUT_FOLLOWS = {"output": "Tool execution succeeded."}
"""Old clients write this response body, and put the tool's real output in the parts after it."""
_MEDIA_ANNOUNCEMENT = re.compile(r"Binary content (?:provided \((\d{1,4}) item|of type )")
"""This pattern matches a tool's output that only says how many media items it returned."""


class Response(Struct):
    """A response is a tool's `functionResponse`, with the texts and media that belong to it."""

    id: str
    name: str
    body: object
    texts: list[str]
    media: list[Attachment]


class Content(Struct):
    """Holds the parts of one message, grouped by kind."""

    texts: Sequence[str] = ()
    summary: str = ""
    """The summary of a compressed history, if the message holds one."""
    has_context: bool = False
    """True if the message includes the client's `<session_context>` block."""
    may_be_client_text: bool = False
    """True if a text was kept although it resembles one that the client writes itself."""
    thoughts: Sequence[str] = ()
    attachments: Sequence[Attachment] = ()
    calls: Sequence[Json] = ()
    responses: Sequence[Response] = ()


def split(content: object, report: Callable[[str], None], *, is_prompt: bool = False) -> Content:
    """Group the parts of a message's content by kind, leaving out text that the client made up.

    `content` is a string, a part, or a list of either. `is_prompt` says that the message has the
    user's role. `report` is called for each part of an unknown kind.
    """
    found = Content()
    if not content:
        return found
    texts = [content] if isinstance(content, str) else _take_parts(content, found, report)
    if not texts:
        return found
    if is_prompt:
        _classify_prompt(texts, found)
    else:
        _classify_reply("".join(texts), found, is_plain_string=isinstance(content, str))
    return found


def thoughts(records: object) -> tuple[str, ...]:
    """Return the text of each entry in a message's `thoughts` list, with its subject in bold."""
    if not isinstance(records, list):
        return ()
    found = []
    for record in records:
        if isinstance(record, dict):
            subject = string(record.get("subject"))
            description = string(record.get("description"))
            found.append(f"**{subject}** {description}" if subject else description)
        else:
            found.append(string(record))
    return tuple(found)


def string(value: object) -> str:
    """Return the value if it is a string, and "" otherwise."""
    return value if isinstance(value, str) else ""


def items(value: object, kind: type) -> list[Any]:
    """Return the items of a list that have the type `kind`, or [] if the value is not a list."""
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []


def dump(value: object) -> str:
    """Format a JSON value as indented text for the transcript."""
    try:
        return json.dumps(value, ensure_ascii=False, indent=2)
    except RecursionError:
        return "(nested too deeply to show)"


def as_text(value: object) -> str:
    """Return a string as it is, and any other JSON value formatted by `dump`."""
    return value if isinstance(value, str) else dump(value)


def field_names(record: Json) -> str:
    """List a record's first three keys, to describe an unknown record in chronicler's log.

    Only keys that look like identifiers are listed, so that no conversation text reaches the log.
    """
    return ", ".join(key for key in list(record)[:3] if re.fullmatch(r"\$?\w{1,30}", key, re.ASCII))


def _take_parts(content: object, found: Content, report: Callable[[str], None]) -> list[str]:
    """Do what `_classify_parts` does, for a part or a list of parts.

    Most messages are one text or one response, which is handled here more quickly.
    """
    parts = content if isinstance(content, list) else [content]
    if len(parts) == 1 and isinstance(parts[0], dict) and len(parts[0]) == 1:
        response = parts[0].get("functionResponse")
        if isinstance(response, dict):
            found.responses = [_response(response)]
            return []
        text = parts[0].get("text")
        if isinstance(text, str):
            return [text]
    return _classify_parts(parts, found, report)


def _classify_parts(
    parts: list[object], found: Content, report: Callable[[str], None]
) -> list[str]:
    """Store the thoughts, attachments, calls and responses in `found`, and return the texts.

    The caller still has to tell the client's own texts from those of the user or the model.
    """
    texts: list[str] = []
    attachments: list[Attachment] = []
    responses: list[Response] = []
    thoughts: list[str] = []
    calls: list[Json] = []
    last: Response | None = None
    for part in parts:
        if isinstance(part, str):
            part = {"text": part}
        if not isinstance(part, dict):
            if part is not None:
                report("an unknown part")
        elif isinstance(part.get("text"), str):
            if part.get("thought"):
                thoughts.append(part["text"])
            elif last and last.body == _OUTPUT_FOLLOWS:
                # Only old clients put a tool's output beside its response. In newer clients, text
                # in that place is the next prompt.
                last.texts.append(part["text"])
            else:
                texts.append(part["text"])
        elif isinstance(part.get("functionResponse"), dict):
            last = _response(part["functionResponse"])
            responses.append(last)
        elif isinstance(part.get("functionCall"), dict):
            calls.append(part["functionCall"])
        elif media := _media(part):
            if last and not texts:
                last.media.append(media)
            else:
                attachments.append(media)
        elif part.keys() - {"thoughtSignature", "thought"}:
            report(f"an unknown part ({field_names(part)})")
    if responses and not texts:
        responses[0].media += attachments
        attachments = []
    if last and last.media:
        _distribute_media(responses)
    found.thoughts = thoughts
    found.attachments = attachments
    found.calls = calls
    found.responses = responses
    return texts


def _response(record: Json) -> Response:
    """Build a Response from a `functionResponse` object, taking out any media nested in it."""
    body = record.get("response")
    nested = record.get("parts")
    response = Response(string(record.get("id")), string(record.get("name")), body, [], [])
    if nested:
        response.media += filter(None, map(_media, items(nested, dict)))
    if isinstance(body, dict) and INJECTED_MEDIA in body:
        response.media += filter(None, map(_media, items(body[INJECTED_MEDIA], dict)))
        response.body = {key: value for key, value in body.items() if key != INJECTED_MEDIA}
    return response


def _media(part: Json) -> Attachment | None:
    """Describe a media part by its MIME type and size, or return None for any other part."""
    media = part.get("inlineData") or part.get("fileData")
    if not isinstance(media, dict):
        return None
    kind = string(media.get("mimeType")) or "media"
    size = len(string(media.get("data"))) * 3 // 4  # The data is in base64.
    return Attachment(f"{kind}, {size:,} bytes" if size else kind)


def _distribute_media(responses: list[Response]) -> None:
    """Move media from the last response of a batch to the earlier responses that announce them.

    The client may put all the media of parallel calls after the last response.
    """
    unassigned = deque(responses[-1].media)
    for response in responses[:-1]:
        output = response.body.get("output") if isinstance(response.body, dict) else ""
        announced = _MEDIA_ANNOUNCEMENT.match(string(output))
        if announced and not response.media:
            number = min(int(announced[1] or 1), len(unassigned))
            response.media = [unassigned.popleft() for _ in range(number)]
    responses[-1].media = list(unassigned)


def _classify_prompt(texts: list[str], found: Content) -> None:
    """Classify the texts of a message with the user's role, and store the outcome in `found`."""
    prompt = prompts.classify(texts)
    found.texts = prompt.texts
    found.summary = prompt.summary
    found.has_context = prompt.has_context
    found.may_be_client_text = prompt.may_be_client_text
    if prompt.files:
        found.attachments = [*found.attachments, *prompt.files]
    if prompt.outputs:
        outputs = (Response("", name, output, [], []) for name, output in prompt.outputs)
        found.responses = [*found.responses, *outputs]


def _classify_reply(text: str, found: Content, *, is_plain_string: bool) -> None:
    """Store the text of a message that is no prompt in `found`, unless the client made it up."""
    reply = prompts.trim(text)
    if not reply:
        return
    if reply not in _ACKNOWLEDGEMENTS:
        found.texts = (reply,)
    elif reply in _CONTEXT_ACKNOWLEDGEMENTS and is_plain_string:
        # The client writes its own acknowledgements as parts, so a plain string probably comes
        # from the model.
        found.texts = (reply,)
        found.may_be_client_text = True
