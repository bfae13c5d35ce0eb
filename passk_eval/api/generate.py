"""`generate`: sample and grade whatever a checkpoint's run still lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from passk_eval.analysis.summary import RunSummary, summary_rows
from passk_eval.checks import source_notices
from passk_eval.errors import PasskError
from passk_eval.generation.sampler import finish_all
from passk_eval.generation.session import Session
from passk_eval.grading.pool import GradingPool
from passk_eval.notices import Notice
from passk_eval.options import Options, Source
from passk_eval.sources.checkpoints import open_sessions
from passk_eval.sources.resolve import path_of, require_verdicts


@dataclass(frozen=True, kw_only=True)
class PreviewRow:
    source: str
    run: str
    benchmark: str
    problems: int
    n: int
    stored_samples: int
    new_samples: int
    most_new_tokens: int
    prompt: str
    """The first problem's, as the model gets it."""
    prompt_tokens: int
    settings: dict[str, object]


@dataclass(frozen=True)
class Preview:
    rows: tuple[PreviewRow, ...]
    warnings: tuple[Notice, ...]


def generate(*checkpoints: Source, options: Options) -> RunSummary:
    """Sample `options.benchmarks` from each checkpoint in turn, and grade the samples.

    Stored samples are reused, so calling it again finishes an interrupted run.
    """
    sessions = _open(checkpoints, options)
    finish_all(sessions)
    evaluations = [session.evaluation() for session in sessions]
    require_verdicts(evaluations, options)
    notices: list[Notice] = []
    for session, evaluation in zip(sessions, evaluations, strict=True):
        if session.model.own_engine:
            notices += evaluation.notices
        else:
            # Whoever runs the server should hear now if it cuts, overruns or blanks its replies.
            notices += source_notices(evaluation, evaluation.benchmarks)
    return RunSummary(
        rows=tuple(
            row
            for session, evaluation in zip(sessions, evaluations, strict=True)
            for row in summary_rows(evaluation, session.new_samples)
        ),
        warnings=tuple(notices),
        new_tokens=sum(session.new_tokens for session in sessions),
        sampling_seconds=sum(session.seconds for session in sessions),
    )


def preview(*checkpoints: Source, options: Options) -> Preview:
    """What `generate` would do. It makes the same checks, loads no model and writes nothing."""
    sessions = _open(checkpoints, options)
    with GradingPool(options.workers) as pool:
        for session in sessions:
            # What --stop-after still needs depends on verdicts, which an older grader gave.
            if any(plan.rule for plan in session.plans):
                session.grade_in_memory()
            session.check(pool)
    rows = []
    for session in sessions:
        for plan in session.plans:
            samples, tokens = plan.lacking()
            rows.append(
                PreviewRow(
                    source=session.model.label,
                    run=str(session.run.folder),
                    benchmark=plan.name,
                    problems=len(plan.wanted),
                    n=plan.n,
                    stored_samples=plan.selection().stored(),
                    new_samples=samples,
                    most_new_tokens=tokens,
                    prompt=plan.wanted[0].prompt,
                    prompt_tokens=len(plan.wanted[0].token_ids),
                    settings={k: v for k, v in plan.entry.settings.items() if k != "prompt"},
                )
            )
    return Preview(
        tuple(rows), tuple(notice for session in sessions for notice in session.notices())
    )


def _open(checkpoints: Sequence[Source], options: Options) -> list[Session]:
    if not options.benchmarks:
        raise PasskError(
            "no benchmark was given. Add -b with a file or a name, such as -b aime24, or -b math "
            "for the paper's suite; `passk-eval benchmarks` lists the names."
        )
    labels = [path_of(name) for name in checkpoints]
    options = replace(options, generate=True)
    return list(dict.fromkeys(open_sessions(labels, [options] * len(labels), purpose="store")))
