"""Gives a model one name, whatever its thinking level and however its client spells it.

Antigravity writes either a display name, such as "Gemini 3.8 Flash (High)", or an ID, such as
"gemini-3.8-flash-high". Both become "gemini-3.8-flash".
"""

import re
from functools import lru_cache

_LEVEL = re.compile(
    r"[-_ ]\(?(minimal|(extra[- ]?|x)?(low|high)|medium|thinking)\)?$", re.IGNORECASE
)
_DISPLAY_NAME = re.compile(r"[\w.-]+( \(?[\w.-]+\)?)+")


@lru_cache(256)
def plain_name(name: str) -> str:
    """Return a model's ID without its thinking level."""
    name = _without_level(name.strip())
    if not _DISPLAY_NAME.fullmatch(name):
        return name
    name = "-".join(word.strip("()") for word in name.lower().split())
    # Anthropic writes the version 4.6 as 4-6 in its IDs.
    return name.replace(".", "-") if name.startswith("claude") else name


def _without_level(name: str) -> str:
    """Remove the levels at the end of a name. In "mistral-medium", the word is part of the name."""
    while level := _LEVEL.search(name):
        rest = name[: level.start()]
        has_version = any(map(str.isdigit, rest))
        if not (has_version or "(" in level[0] or rest.lower().startswith(("gemini", "claude"))):
            break
        name = rest
    return name
