"""`study`: from the seeds of several methods to a verdict on each."""

import logging
import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from passk_eval.analysis.study import Study, choose_study, study_of
from passk_eval.analysis.study.arms import line_up, name_seeds, refuse_repeats
from passk_eval.arguments import keywords_of
from passk_eval.criteria import Ks, Method, asked_ks
from passk_eval.errors import PasskError
from passk_eval.options import Options, Source, expanded
from passk_eval.sources.resolve import is_path, listed, matches, resolve

log = logging.getLogger(__name__)


@keywords_of(Method)
def study(
    methods: Mapping[str, Source | Sequence[Source]],
    *,
    k: Ks = None,
    paired: bool = False,
    options: Options | None = None,
    **settings: Any,
) -> Study:
    """Test each method against the first, sampling whatever a checkpoint lacks.

    A method is a pattern, a source or a list of them; each match is one training seed. With one
    source a method, `test`, `m`, `iterations` and `seed` choose the test, as in `compare`.
    """
    ks = asked_ks(k)
    method = Method(**settings)
    seeds = _seeds_of(methods)
    named = name_seeds({name: [x for x, _ in each] for name, each in seeds.items()}, paired=paired)
    sources = [source for each in seeds.values() for _, source in each]
    refuse_repeats(named, map(_place, sources))
    labels = [label for each in named for label in each.sources]
    sides = resolve(sources, options or Options(), labels=labels)
    planned = line_up(named, sides.outlines(), common=method.common)
    if sides.must_sample():
        choose_study(planned, ks, method)
        for notice in planned.pairing_notices():
            log.warning("%s", notice.message)
    alignment = planned.scored(sides.complete())
    if alignment.has_seeds and method.test:
        log.info("--test has no effect: it is for one checkpoint a method.")
    if paired and not alignment.has_seeds:
        log.info("--paired has no effect: it is for several seeds a method.")
    return study_of(alignment, ks, method, paired=paired)


def _seeds_of(
    methods: Mapping[str, Source | Sequence[Source]],
) -> dict[str, list[tuple[str, Source]]]:
    """Each method's sources, with their labels."""
    if len(methods) < 2:
        raise PasskError(
            "a study needs two or more methods, the baseline first, as in GRPO='runs/grpo-s*' "
            "F-GRPO='runs/fgrpo-s*'. For the scores of one, use `passk-eval score`."
        )
    seeds: dict[str, list[tuple[str, Source]]] = {}
    for name, given in methods.items():
        if not name.strip():
            raise PasskError("a method has no name. Give it one, as in GRPO='runs/grpo-s*'.")
        sources = [match for each in listed(given) for match in _expanded(name, each)]
        if not sources:
            raise PasskError(f"the method {name} has no source. Give one for each seed.")
        seeds[name] = [(_label(name, place, each), each) for place, each in enumerate(sources)]
    return seeds


def _label(method: str, place: int, source: Source) -> str:
    if is_path(source):
        return os.fspath(source)
    return f"{method}[{getattr(source, 'attrs', {}).get('name', place)}]"


def _expanded(name: str, source: Source) -> Sequence[Source]:
    found = matches(source)
    if found:
        return found
    raise PasskError(
        f"the pattern of {name}, {source}, matches nothing. Check the path; each match should "
        "be one seed's run, result file or checkpoint."
    )


def _place(source: Source) -> Hashable:
    return os.path.realpath(expanded(source)) if is_path(source) else id(source)
