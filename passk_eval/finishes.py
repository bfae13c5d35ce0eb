"""Why a response ended, in the words of every engine, server and tool that we know."""

import re
from functools import lru_cache
from typing import Literal

REASONING_ONLY = "reasoning_only"
"""Our own word for a finished reply of which a server filed all as reasoning."""
TIME_LIMIT = "time_limit"
"""An episode was ended by the clock, which says as much about the server as about the model."""
NO_MESSAGES = "(The runner gave a verdict, and no messages.)"
TOOL_CALLS = ("tool_calls", "tool_call", "tool_use", "function_call")

SHORT_OF_BUDGET = 0.9
"""A reply that ends below this share of its budget was cut by something else."""

_BY_THE_MODEL = (
    *("stop", "stop_sequence", "stop_string", "stop_token", "stop_word", "stopped"),
    *("eos", "eos_token", "end", "end_turn", "end_of_text", "endoftext"),
    *("complete", "completed", "finish", "finished"),
    *TOOL_CALLS,
    REASONING_ONLY,
)
_BY_A_LIMIT = (
    *("length", "max_length", "model_length", "limit", "token_limit"),
    *("max_tokens", "max_new_tokens", "max_output_tokens", "max_completion_tokens"),
    *("model_context_window_exceeded", "max_turns", "max_steps", "message_limit", TIME_LIMIT),
    "repetition",  # vLLM, where a request asks it to cut loops short.
)
_GIVING_UP = re.compile(
    r"abort|cancel|error|exception|fail|insufficient|interrupt|overload|preempt|time_?d?_?out"
    r"|unavailable",
    re.IGNORECASE,
)
_FINISHES: dict[str, Literal["stop", "length"]] = {
    **dict.fromkeys(_BY_THE_MODEL, "stop"),
    **dict.fromkeys(_BY_A_LIMIT, "length"),
}


@lru_cache(maxsize=256)
def plain_finish(reason: str | None) -> Literal["stop", "length"] | None:
    """`None` where neither the model nor a limit is known to have ended the response.

    From an engine or server, that is no sample: there is no end to the words for giving up.
    """
    return _FINISHES.get((reason or "").strip().casefold())


def gave_up(reason: str | None) -> bool:
    """For a result file, where a reason that we do not know may also be a stop string."""
    return bool(reason and _GIVING_UP.search(reason))
