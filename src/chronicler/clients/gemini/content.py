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
    if isinstance(content, str):
        texts = [content]
    elif (part := _only_part(content)) and isinstance(body := part.get("functionResponse"), dict):
        found.responses = [_response(body)]
        return found
    elif part and isinstance(text := part.get("text"), str):
        texts = [text]
    else:
        texts = _classify_parts(content if isinstance(content, list) else [content], found, report)
    if texts and is_prompt:
        _classify_prompt(texts, found)
    elif texts and (reply := prompts.trim("".join(texts))):
        if reply not in _ACKNOWLEDGEMENTS:
            found.texts = (reply,)
        elif reply in _CONTEXT_ACKNOWLEDGEMENTS and isinstance(content, str):
            # The client writes its own acknowledgements as parts, so a plain string probably
            # comes from the model.
            found.texts, found.may_be_client_text = (reply,), True
    return found


def thoughts(records: object) -> tuple[str, ...]:
    """Return the text of each entry in a message's `thoughts` list, with its subject in bold."""
    found = []
    for record in records if isinstance(records, list) else ():
        if isinstance(record, dict):
            subject, description = string(record.get("subject")), string(record.get("description"))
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


def field_names(record: Json) -> str:
    """List a record's first three keys, to describe an unknown record in chronicler's log.

    Only keys that look like identifiers are listed, so that no conversation text reaches the log.
    """
    return ", ".join(key for key in list(record)[:3] if re.fullmatch(r"\$?\w{1,30}", key, re.ASCII))


def _only_part(content: object) -> Json | None:
    """Return the content's part if it is a list of one part with one field, and None otherwise.

    Most messages have this shape, which `split` handles more quickly.
    """
    if isinstance(content, list) and len(content) == 1:
        part = content[0]
        if isinstance(part, dict) and len(part) == 1:
            return part
    return None


def _classify_parts(
    parts: list[object], found: Content, report: Callable[[str], None]
) -> list[str]:
    """Store the thoughts, attachments, calls and responses in `found`, and return the texts.

    The caller still has to tell the client's own texts from those of the user or the model.
    """
    texts: list[str] = []
    attachments: list[Attachment] = []
    responses: list[Response] = []
    thoughts, calls = [], []
    last: Response | None = None
    for part in parts:
        if isinstance(part, str):
            part = {"text": part}
        if not isinstance(part, dict):
            if part is not None:
                report("an unknown part")
        elif isinstance(text := part.get("text"), str):
            if part.get("thought"):
                thoughts.append(text)
            else:
                # Only old clients put a tool's output beside its response. In newer clients, text
                # in that place is the next prompt.
                (last.texts if last and last.body == _OUTPUT_FOLLOWS else texts).append(text)
        elif isinstance(response := part.get("functionResponse"), dict):
            responses.append(last := _response(response))
        elif isinstance(call := part.get("functionCall"), dict):
            calls.append(call)
        elif media := _media(part):
            (last.media if last and not texts else attachments).append(media)
        elif part.keys() - {"thoughtSignature", "thought"}:
            report(f"an unknown part ({field_names(part)})")
    if responses and not texts:
        responses[0].media += attachments
        attachments = []
    if last and last.media:
        _distribute_media(responses)
    found.thoughts, found.attachments = thoughts, attachments
    found.calls, found.responses = calls, responses
    return texts


def _response(record: Json) -> Response:
    """Build a Response from a `functionResponse` object, taking out any media nested in it."""
    body, nested = record.get("response"), record.get("parts")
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
    kind, size = string(media.get("mimeType")) or "media", len(string(media.get("data"))) * 3 // 4
    return Attachment(f"{kind}, {size:,} bytes" if size else kind)


def _distribute_media(responses: list[Response]) -> None:
    """Move media from the last response of a batch to the earlier responses that announce them.

    The client may put all the media of parallel calls after the last response.
    """
    unassigned = deque(responses[-1].media)
    for response in responses[:-1]:
        output = response.body.get("output") if isinstance(response.body, dict) else ""
        if not response.media and (announced := _MEDIA_ANNOUNCEMENT.match(string(output))):
            number = min(int(announced[1] or 1), len(unassigned))
            response.media = [unassigned.popleft() for _ in range(number)]
    responses[-1].media = list(unassigned)


def _classify_prompt(texts: list[str], found: Content) -> None:
    """Classify the texts of a message with the user's role, and store the outcome in `found`."""
    prompt = prompts.classify(texts)
    found.texts, found.summary, found.has_context = prompt.texts, prompt.summary, prompt.has_context
    found.may_be_client_text = prompt.may_be_client_text
    if prompt.files:
        found.attachments = [*found.attachments, *prompt.files]
    if prompt.outputs:
        outputs = (Response("", name, output, [], []) for name, output in prompt.outputs)
        found.responses = [*found.responses, *outputs]
