"""Keep a failed lookup of metadata from stopping the copy of a conversation.

Projects, titles and models come from files that a client may damage or change at any time. Each
such file is read by a function of its own, so that the others still answer when one fails.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def optional(
    default: Callable[[], Any],
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Make a lookup return `default()` instead of raising any exception, which is logged."""

    def decorate(lookup: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @wraps(lookup)
        def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            try:
                return lookup(*args, **kwargs)
            except Exception as error:
                from chronicler.logs import log, trace  # This would slow the start of a `search`.

                log.debug("metadata.unreadable", error=trace(error))
                result: _Result = default()
                return result

        return guarded

    return decorate
