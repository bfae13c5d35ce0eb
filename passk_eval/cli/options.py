"""The flags of `Options` and of the output, declared once, and how a command gets its flags."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

import typer

from passk_eval.errors import PasskError
from passk_eval.options import KEYED, SIDES, Options, flag_of, given_twice, side_settings

Command = Callable[..., None]
Flags = list[inspect.Parameter]
FieldFlag = tuple[str, str, str | None, str]
"""A field's name, and its flag's spellings, placeholder and help."""
# A typed \n, unless it begins one of LaTeX's common commands.
_NEWLINE = re.compile(r"\\n(?!(?:e|eq|eg|u|abla|ot|otin|mid|ewline)\b)")


def flag(
    spellings: str,
    metavar: str | None,
    text: str,
    kind: Any = list[str] | None,
    default: Any = None,
    *,
    name: str = "",
    panel: str | None = None,
    parse: Callable[[str, list[str]], Any] | None = None,
) -> Flags:
    """A command gets its value under its first spelling, or `name`; through `parse`, if any."""
    option = typer.Option(*spellings.split(), metavar=metavar, help=text, rich_help_panel=panel)
    parameter = inspect.Parameter(
        name or re.split("[ /]", spellings)[0].lstrip("-").replace("-", "_"),
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, option, parse],
    )
    return [parameter]


def group(panel: str, *rows: FieldFlag, of: type = Options) -> Flags:
    """Each flag takes its type and its default from its field of the dataclass `of`."""
    declared = {each.name: each for each in fields(of)}
    flags = []
    for name, spellings, metavar, text in rows:
        kind, default = declared[name].type, declared[name].default
        if get_origin(kind) in (Sequence, Mapping):
            kind, default = list[str] | None, None
        flags += flag(spellings, metavar, text, kind, default, name=name, panel=panel)
    return flags


def only(flags: Flags, *names: str) -> Flags:
    return [each for each in flags if each.name in names]


def without(flags: Flags, *names: str) -> Flags:
    return [each for each in flags if each.name not in names]


def formats(*names: str, remark: str = "") -> Flags:
    text = f"{', '.join(names[:-1])} or {names[-1]}{remark}."
    return flag("--format", "NAME", text, Literal[names], "table")


def _column(name: str, holds: str) -> FieldFlag:
    return f"{name}_column", f"--{name.replace('_', '-')}-column", "NAME", f"The column of {holds}."


TABLE_OR_JSON = formats("table", "json")
TEXT_FORMATS = formats("table", "json", "markdown", "csv")
FORMATS = formats("table", "json", "markdown", "csv", "latex")
HTML = flag("--html", "FILE", "Also write a report: one page that works offline.", Path | None)
PLOT = flag("--plot", "FILE", "Also draw a figure: .png, .svg or .pdf.", Path | None)
_NO_CONFIG = flag("--no-config", None, "Do not read passk-eval.toml.", bool, False)

# fmt: off
BENCHMARKS = group(
    "Problems",
    ("benchmarks", "--benchmark -b", "NAME",
     "A built-in, a suite, a file, a hub data set, or NAME=FILE. Repeatable."),
)
SELECTION = BENCHMARKS + group(
    "Problems",
    ("limit", "--limit", "N", "Use the first N problems of each benchmark."),
    ("n", "--samples -n", "N",
     "Samples per problem. Default: 1024 for a checkpoint, all for a stored run."),
)
PROBLEM_COLUMNS = group(
    "Columns",
    _column("id", "problem ids"),
    _column("benchmark", "benchmark names"),
    _column("problem", "problem texts"),
    _column("gold", "gold answers"),
)
RESPONSE_COLUMNS = group(
    "Columns",
    _column("response", "responses"),
    _column("finish_reason", "finish reasons"),
)
RESULT_COLUMNS = RESPONSE_COLUMNS + group(
    "Columns",
    _column("correct", "verdicts"),
    _column("n", "sample counts"),
    _column("c", "correct counts"),
)
GRADING = group(
    "Grading",
    ("grader", "--grader", "NAME",
     "A built-in grader or FILE.py:FUNCTION; BENCHMARK=NAME for one benchmark. Repeatable. "
     "Default: the benchmark's."),
    ("boxed_only", "--boxed-only/--no-boxed-only", None,
     "Count only answers that stand in a box."),
    ("time_limit", "--time-limit", "SECONDS",
     "CPU time for a program and its tests. Default: 10, or the benchmark's."),
    ("sandbox", "--sandbox/--no-sandbox", None,
     "--no-sandbox runs a model's code unconfined; only for use inside a container."),
    ("unreadable_is_wrong", "--unreadable-is-wrong/--no-unreadable-is-wrong", None,
     "Count a program that passes only in one process with its tests as wrong."),
    ("workers", "--workers", "N", "Grading processes. Default: by the cores."),
)
REGRADE = group(
    "Grading",
    ("regrade", "--regrade/--no-regrade", None,
     "Use our grader even where a file has its own verdicts."),
)
STORE = group(
    "Store",
    ("out", "--out", "DIR", "The folder that holds runs."),
)
GENERATION = group(
    "Problems",
    ("split", "--split", "NAME", "The split of a hub data set."),
    ("subset", "--subset", "NAME", "The configuration of a hub data set."),
) + group(
    "Sampling",
    ("temperature", "--temperature", "T", "0 is greedy."),
    ("top_p", "--top-p", "P", "Nucleus sampling; 1 is off."),
    ("top_k", "--top-k", "K", "0 is off."),
    ("min_p", "--min-p", "P",
     "Drop tokens less than P times as likely as the likeliest; 0 is off."),
    ("presence_penalty", "--presence-penalty", "X",
     "Lower the logit of each token that the response already holds; 0 is off."),
    ("max_tokens", "--max-tokens", "N",
     "Token budget of a sample. Default: the benchmark's, usually 8192."),
    ("stop", "--stop", "TEXT",
     r"End a sample here; \n is a newline. Repeatable."),
    ("sampling_seed", "--sampling-seed", "N", "Another seed gives another, independent run."),
    ("stop_after", "--stop-after", "R",
     "Stop sampling a problem at its R-th correct sample. Default: never."),
    ("min_samples", "--min-samples", "N", "With --stop-after, the floor per problem."),
) + group(
    "Prompt",
    ("system_prompt", "--system-prompt", "TEXT",
     "Default: the benchmark's; '' for none."),
    ("prompt_template", "--prompt-template", "TEXT",
     r"Text around {problem}; \n is a newline."),
    ("chat", "--chat/--raw", None,
     "Apply the chat template, or send the prompt as it is. Default: chat if the model has one."),
    ("chat_template", "--chat-template", "FILE", "A Jinja chat template."),
    ("template_options", "--template-option", "KEY=VALUE",
     "A variable of the chat template, such as enable_thinking=false. Repeatable."),
) + group(
    "Engine",
    ("backend", "--backend", None,
     "auto is vLLM where it is installed."),
    ("engine_options", "--engine-option -E", "KEY=VALUE",
     "Any engine argument; the value is JSON or text. Repeatable."),
    ("base_model", "--base-model", "MODEL",
     "The architecture and tokenizer of a single weights file, or an adapter's base."),
    ("trust_remote_code", "--trust-remote-code/--no-trust-remote-code", None,
     "Run the checkpoint's own code."),
    ("replicas", "--replicas", "N",
     "Engines that share the work. Default: 1, or on Ray as many as fit."),
    ("tensor_parallel", "--tensor-parallel", "N", "GPUs of each engine (vLLM)."),
    ("ray_address", "--ray-address", "ADDRESS",
     "Run the engines on this Ray cluster: HOST:PORT, or auto."),
)
SERVER = group(
    "Server",
    ("server", "--server", "URL",
     "Sample from an OpenAI-compatible server; sources are then its models' names. "
     "Give it once, or once for each."),
    ("resume", "--resume/--fresh", None,
     "Take up a served model's last run, whose weights you vouch for, or start a new one."),
    ("api_key_env", "--api-key-env", "NAME",
     "The variable that holds the key; once, or once for each. Default: PASSK_EVAL_API_KEY."),
    ("concurrency", "--concurrency", "N", "Open requests, usually 256; or episodes, 32."),
    ("request_timeout", "--request-timeout", "SECONDS",
     "Doubles with each retry. Default: 120, plus a quarter of the token budget."),
    ("retry_for", "--retry-for", "SECONDS", "How long to wait for a failing server."),
    ("request_fields", "--request-field", "KEY=VALUE",
     "Another field of every request; null leaves one out. Repeatable."),
)
SERVER += group(
    "Episodes",
    ("runner", "--runner", "FILE.py:FUNCTION",
     "Plays one episode against the server, and returns its verdict."),
    ("task_arguments", "--task-argument -T", "KEY=VALUE",
     "An argument of the runner, or of -b inspect:TASK. Repeatable."),
    ("scorer", "--scorer", "NAME", "Which of an Inspect task's scores counts."),
    ("score_threshold", "--score-threshold", "X",
     "The least score that is correct. Default: partial credit is refused."),
)
GENERATION += SERVER
EACH_SIDE = group(
    "One side alone",
    ("for_base", "--for-base", "KEY=VALUE",
     "A sampling, prompt, engine or server setting of the base alone. Repeatable."),
    ("for_candidate", "--for-candidate", "KEY=VALUE",
     "Of the candidate alone, as in temperature=0.6. Repeatable."),
)
NO_GENERATE = group(
    "Store",
    ("generate", "--generate/--no-generate", None,
     "Draw no sample: what a checkpoint lacks is an error."),
)
# fmt: on

READING = PROBLEM_COLUMNS + RESULT_COLUMNS + GRADING + REGRADE + STORE
ANY_SOURCE = SELECTION + GENERATION + READING + NO_GENERATE
"""For a command whose sources may be runs, files or checkpoints."""
TWO_SOURCES = ANY_SOURCE + EACH_SIDE
LOCAL_GENERATION = [each for each in GENERATION if each not in SERVER]
FINDING_A_RUN = without(LOCAL_GENERATION, "replicas", "tensor_parallel", "ray_address")
"""For a command that looks up a checkpoint's samples, and draws none."""


def with_flags(*groups: Flags) -> Callable[[Command], Command]:
    """Give a command these flags.

    Those of `Options` arrive as `options`, the format and the files as `output`, and the others
    as keywords.
    """
    flags = [each for group in groups for each in group]
    parsers = {each.name: each.annotation.__metadata__[1] for each in flags}
    of_options = {each.name for each in fields(Options)} & parsers.keys()

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        filled = ("options", "output", "settings")
        own = [each for each in signature.parameters.values() if each.name not in filled]

        @functools.wraps(command)
        def wrapper(
            context: typer.Context, no_config: bool, format: str = "", **values: Any
        ) -> None:
            from passk_eval.report.command import Invocation
            from passk_eval.report.output import Output

            shared = {name: values.pop(name) for name in of_options}
            options = _to_options(shared, context.default_map or {})
            files = {name: values.pop(name) for name in ("html", "plot") if name in parsers}
            output = Output(format, Invocation(context, options), **files)
            if not values.get("dry_run"):
                output.clear()
            for name, parse in parsers.items():
                if parse and values[name]:
                    values[name] = parse(flag_of(name), values[name])
            for name, value in (("options", options), ("output", output)):
                if name in signature.parameters:
                    values[name] = value
            command(**values)

        first = inspect.Parameter(
            "context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context
        )
        every = [first, *own, *flags, *_NO_CONFIG]
        wrapper.__signature__ = signature.replace(parameters=every)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in every}
        return wrapper

    return decorate


def _to_options(values: dict[str, Any], configured: Mapping[str, Any]) -> Options:
    given = {name: value for name, value in values.items() if value is not None}
    # A flag wins key by key, and leaves the configuration's other keys.
    for name in given.keys() & {*KEYED, *SIDES}:
        parse = _parse_side if name in SIDES else parse_pairs
        given[name] = parse(configured.get(name, ())) | parse(given[name])
    return Options(**_with_newlines(given))


def _parse_side(pairs: Sequence[str]) -> dict[str, Any]:
    return _with_newlines(side_settings(parse_pairs(pairs)))


def _with_newlines(settings: dict[str, Any]) -> dict[str, Any]:
    def typed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(typed, value))
        return _NEWLINE.sub("\n", value) if isinstance(value, str) else value

    texts = settings.keys() & {"stop", "prompt_template"}
    return settings | {name: typed(settings[name]) for name in texts}


def parse_pairs(pairs: Sequence[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in map(_parse_pair, pairs):
        if repr(values.setdefault(key, value)) != repr(value):  # NaN differs from itself.
            raise given_twice(key)
    return values


def _parse_pair(pair: str) -> tuple[str, Any]:
    key, equals, value = pair.partition("=")
    if not equals or not key.strip():
        raise PasskError(f"the option {pair!r} has no value. Write KEY=VALUE, as in dtype=float32.")
    key = key.strip().lstrip("-").replace("-", "_")
    try:
        return key, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return key, value
