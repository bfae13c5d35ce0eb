"""All that shapes a score besides the weights.

Every field of `Options` is a condition unless `NOT_CONDITIONS` says why it is none. From here come
a run's fingerprint, the record that travels with counts, and the comparison of two such records.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from passk_eval.digest import digest
from passk_eval.grading.grade import GRADERS_READ, runs_programs
from passk_eval.options import SIDES, Options
from passk_eval.problems.benchmark import (
    DEFAULT_MAX_TOKENS,
    MATH_SYSTEM_PROMPT,
    PLACEHOLDER,
    Protocol,
)

Conditions = Mapping[str, Any]
"""JSON values by name, for one benchmark of one source. A name that is absent is not known."""

NOT_CONDITIONS = {
    **dict.fromkeys(("n", "stop_after", "min_samples"), "it changes only a score's precision"),
    **dict.fromkeys(SIDES, "each side's own options hold its settings"),
    "unreadable_is_wrong": "it lets a score be shown, and changes none",
    "sampling_seed": "it chooses among equally likely samples",
    **dict.fromkeys(("base_model", "trust_remote_code", "server"), "it says which weights"),
    **dict.fromkeys(("out", "generate", "resume"), "it says where samples come from"),
    **dict.fromkeys(
        (
            *("backend", "replicas", "tensor_parallel", "ray_address", "workers"),
            *("api_key_env", "concurrency", "request_timeout", "retry_for"),
        ),
        "it says how the work gets done",
    ),
}
# These reach the record through what they lead to, which also shows what a file or model adds.
_RECORDED_AS = {
    **dict.fromkeys(("benchmarks", "limit", "split", "subset"), "problems"),
    **{name: "problems" for name in vars(Options()) if name.endswith("_column")},
    **dict.fromkeys(("grader", "boxed_only", "time_limit", "sandbox", "regrade"), "grader"),
    **dict.fromkeys(("chat", "chat_template"), "prompt"),
    **dict.fromkeys(("runner", "task_arguments", "scorer", "score_threshold"), "runner"),
}
# A model puts these into its own part of the fingerprint, if it heeds them.
_OF_THE_MODEL = ("template_options", "request_fields", "engine_options")
_IN_EVERY_FINGERPRINT = ("temperature", "top_p", "top_k", "max_tokens", "stop")
_WORDING = {"system_prompt": MATH_SYSTEM_PROMPT, "prompt_template": PLACEHOLDER}
# What one side's own setting changes besides itself.
_BRINGS_ALONG = {
    "template_options": "prompt",
    "chat": "system_prompt",
    "engine_options.max_model_len": "max_tokens",
    "temperature": "greedy",
    "top_k": "greedy",
}
_LONGEST_DETAIL = 60
_SECRET = re.compile(
    r"(?:^|[_-]|(?<=[a-z])(?=[A-Z]))(?i:token|(?:api)?key|secret|password|auth\w*|credentials?)$"
)

ENGINE = ("engine", "engine_options")
"""Conditions that are often the very thing under test, as in a quantised model's gate."""
OWN_VERDICTS = {"name": "the file's own verdicts"}
"""The grader of a plain file of responses that does not say who judged them."""
ARRANGEMENT = "arrangement"
"""Stored among the settings of imported responses, and no condition."""


def _further(options: Options) -> dict[str, Any]:
    """The conditions that nothing above names."""
    named = {*NOT_CONDITIONS, *_RECORDED_AS, *_OF_THE_MODEL, *_IN_EVERY_FINGERPRINT, *_WORDING}
    return {name: value for name, value in vars(options).items() if name not in named}


def of_sampling(options: Options) -> list[str]:
    """The given options that mean nothing to a source that is already sampled."""
    idle = [name for name in options.given() if name not in NOT_CONDITIONS]
    return [name for name in idle if _RECORDED_AS.get(name, "prompt") == "prompt"]


def changed_by(settings: Iterable[str]) -> list[str]:
    """The conditions, or their parts, in which one side's own settings make it differ."""
    changed = []
    for key in settings:
        name = key.partition(".")[0]
        if name not in NOT_CONDITIONS:
            changed.append(_RECORDED_AS.get(name, key))
        changed += [other for cause, other in _BRINGS_ALONG.items() if cause in (key, name)]
    return changed


def run_identity(model: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """What a run's fingerprint is a digest of. A flag that spells out a default changes nothing."""

    def unless(value: Any, default: Any) -> Any:
        return None if value == default else value

    return {
        "model": dict(model),
        **_drawing(options),
        "sampling_seed": options.sampling_seed,
        "max_tokens": unless(options.max_tokens, DEFAULT_MAX_TOKENS),
        "stop": sorted(set(options.stop)),
        **{name: unless(getattr(options, name), default) for name, default in _WORDING.items()},
        "raw": options.chat is False,
    }


def of_benchmark(options: Options, protocol: Protocol) -> dict[str, Any]:
    """What a run stores with a benchmark, before its prompt is rendered."""
    return _drawing(options) | {"max_tokens": protocol.max_tokens, "stop": list(protocol.stop)}


def _drawing(options: Options) -> dict[str, Any]:
    """A later condition is left out at its default, so that older runs keep their fingerprints."""
    defaults = _further(Options())
    further = {
        name: float(value) if isinstance(defaults.get(name), float) else value
        for name, value in _further(options).items()
        if value != defaults.get(name)
    }
    first = {"temperature": float(options.temperature), "top_p": float(options.top_p)}
    return first | {"top_k": max(0, options.top_k)} | further


def of_run(
    stored: Conditions, protocol: Mapping[str, Any], identity: Mapping[str, Any], engines: list[str]
) -> dict[str, Any]:
    """The whole record of a benchmark that we sampled, from what its run has stored."""
    record = _further(Options()) | dict(stored)
    for name, default in _WORDING.items():
        sources = identity.get(name), protocol.get(name), default
        record[name] = next((x for x in sources if x and x.strip() in stored["prompt"]), "")
    record |= {name: identity["model"].get(name) or {} for name in _OF_THE_MODEL}
    record |= {name: without_secrets(record[name]) for name in _OF_THE_MODEL[1:]}
    return record | ({"engine": ", ".join(engines)} if engines else {})


def of_runner(identity: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """What plays episodes. An argument that may be a key stands as the start of its digest."""
    arguments = {
        name: digest(value)[:8] if without_secrets({name: value}) != {name: value} else value
        for name, value in options.task_arguments.items()
    }
    given = {
        "arguments": json.loads(json.dumps(arguments, default=str)),
        "scorer": options.scorer,
        "threshold": options.score_threshold,
    }
    return dict(identity) | {name: value for name, value in given.items() if value is not None}


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(name))


def without_secrets(values: Any) -> Any:
    if isinstance(values, Mapping):
        return {k: without_secrets(v) for k, v in values.items() if not is_secret(str(k))}
    return list(map(without_secrets, values)) if isinstance(values, list) else values


def brief(details: Mapping[str, Any]) -> dict[str, Any]:
    """What a grader is given besides the gold, as JSON. A long value stands as its digest."""
    plain = json.loads(json.dumps(dict(details), default=str)) if details else {}
    return {k: v if len(str(v)) <= _LONGEST_DETAIL else digest(v)[:16] for k, v in plain.items()}


def graded_by(record: Conditions, details: Mapping[str, Any]) -> dict[str, Any]:
    """A problem file's other columns are stored too, which most of our graders pass over."""
    given = {k: v for k, v in details.items() if v is not False and v not in (None, "", [], {})}
    if runs_programs(record.get("grader")):
        from passk_eval.grading.code.tests import COLUMNS

        return {k: v for k, v in given.items() if k in COLUMNS and k != "starter_code"}
    if not reads_few_columns(record):
        return given
    return {name: value for name, value in given.items() if name in GRADERS_READ}


def of_programs(record: Conditions) -> bool:
    return runs_programs(record.get("grader"))


def of_episodes(record: Conditions) -> bool:
    return "runner" in record


def names() -> list[str]:
    """All that sampling can differ in."""
    given = [name for name in vars(Options()) if name not in NOT_CONDITIONS]
    return [_RECORDED_AS.get(name, name) for name in given if _RECORDED_AS.get(name) != "problems"]


def reads_few_columns(record: Conditions) -> bool:
    name = str(record.get("grader", {}).get("name"))
    return name.startswith(("math", "multiple-choice", "ifeval"))


class Difference(NamedTuple):
    condition: str
    name: str
    """With the part that differs: "grader version"."""
    first: str
    second: str


def differences(first: Conditions, second: Conditions) -> Iterator[Difference]:
    """Among the conditions that both know."""
    for condition in first:
        if condition in second and not _is_told_by_another(condition, first, second):
            for parts in _differing(condition, first[condition], second[condition]):
                yield Difference(condition, *parts)


def _is_told_by_another(condition: str, first: Conditions, second: Conditions) -> bool:
    """Each difference has one name, so that to waive it waives no other."""
    if condition == "max_tokens":  # What one context leaves of one budget depends on the prompt.
        return "context" in first and first["context"] == second.get("context")
    return condition == "context" or (condition == "prompt" and _only_reworded(first, second))


def _only_reworded(first: Conditions, second: Conditions) -> bool:
    """The rendered prompts differ in nothing but the system prompt and the prompt template."""
    ours, theirs = first["prompt"], second["prompt"]
    for name in (name for name in reversed(_WORDING) if name in first and name in second):
        if first[name] and second[name]:
            ours = ours.replace(str(first[name]).strip(), str(second[name]).strip())
        elif first[name] != second[name]:
            # Without a system prompt, the chat template opens in another way.
            ours, theirs = (each.partition(PLACEHOLDER)[2] for each in (ours, theirs))
    return bool(ours == theirs)


def _differing(name: str, first: object, second: object) -> Iterator[tuple[str, str, str]]:
    if isinstance(first, dict) and isinstance(second, dict):
        other_grader = name == "grader" and first.get("name") != second.get("name")
        for part in ["name"] if other_grader else first | second:
            yield from _differing(f"{name} {part}", first.get(part), second.get(part))
        return
    texts = [json.dumps(value, ensure_ascii=False, default=str) for value in (first, second)]
    if first != second and texts[0] != texts[1]:
        # Long prompts are shown from just before the place where they part.
        same = next((i for i, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), 0)
        start = max(0, same - 15) if max(map(len, texts)) > 50 else 0
        yield name, _excerpt(texts[0], start), _excerpt(texts[1], start)


def _excerpt(text: str, start: int) -> str:
    excerpt = text[start : start + 50]
    if start:
        excerpt = f"...{excerpt}"
    if len(text) > start + 50:
        excerpt += "..."
    return excerpt
