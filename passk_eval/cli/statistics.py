"""The flags of the tests and the gate, and the arguments that those commands share."""

from typing import Annotated

import typer

from passk_eval.cli.options import flag, group, only, without
from passk_eval.criteria import Alarm, Criteria, Method, PickCriteria, TestSettings
from passk_eval.errors import PasskError

PANEL = "Statistics"

Base = Annotated[
    str, typer.Argument(metavar="BASE", help="A run, a result file or a checkpoint: the old one.")
]
Candidate = Annotated[str, typer.Argument(metavar="CANDIDATE", help="Likewise: the new one.")]


def split_commas(values: list[str]) -> list[str]:
    return [part.strip() for value in values for part in str(value).split(",") if part.strip()]


def whole_numbers(flag: str, values: list[str]) -> list[int]:
    """From `-k 1,256` or `-k 1 -k 256`."""
    parts = split_commas(values)
    if not parts or not all(x.isdecimal() and len(x) < 12 and int(x) > 0 for x in parts):
        raise PasskError(
            f"{flag} takes whole numbers from 1 up, as in {flag} 16,256; got {' '.join(values)!r}."
        )
    return [int(part) for part in parts]


def numbers(flag: str, values: list[str]) -> list[float]:
    try:
        return [float(part) for part in split_commas(values)]
    except ValueError:
        raise PasskError(
            f"{flag} takes numbers, with commas between them; got {' '.join(values)!r}."
        ) from None


KS = flag("--k -k", "K,K", "Default: 1 and, where n allows, 256.", panel=PANEL, parse=whole_numbers)
BY = flag(
    "--by",
    "COLUMN",
    "Also split by this column of the problems, such as level.",
    str | None,
    panel=PANEL,
)

# fmt: off
SETTINGS = group(
    PANEL,
    ("m", "--m -m", "M", "Subsample size of the paper's test."),
    ("iterations", "--iterations", "N", "Iterations of the paper's test."),
    ("alpha", "--alpha", "RATE", "The two-sided error rate."),
    ("seed", "--seed", "N", "Seeds the statistics, not the samples."),
    ("pool", "--pool/--no-pool", None, "Treat all problems as one benchmark, not an average."),
    of=TestSettings,
) + group(
    "Problems",
    ("common", "--common/--no-common", None, "Use the problems that both sides have."),
    of=TestSettings,
)
METHOD = group(
    PANEL,
    ("test", "--test", "NAME",
     "subsample (the paper's), calibrated or across-problems. "
     "Default: the paper's where it is sound, else calibrated."),
    ("correction", "--correction", "NAME", "holm corrects the p-values for the number of rows."),
    of=Method,
) + SETTINGS
CRITERIA = group(
    "Checks",
    ("k", "--k -k", "K", "Gate on the change in pass@K."),
    ("min_gain", "--min-gain", "POINTS",
     "The average change must be shown to exceed this; below 0, it allows a drop."),
    ("no_worse", "--no-worse", "K:POINTS",
     "Also rule out this drop. Or BENCHMARK:K:POINTS, or each:K:POINTS. Repeatable."),
    ("max_truncated", "--max-truncated", "PERCENT",
     "Fail if more of either side's samples on a benchmark were cut off."),
    ("max_length_ratio", "--max-length-ratio", "R",
     "Mean length must be under R times the base's."),
    ("allow", "--allow", "NAME", "Accept the difference that a refusal names. Repeatable."),
    ("allow_mismatch", "--allow-mismatch/--no-allow-mismatch", None, "Accept every difference."),
    ("budget", "--budget", "SAMPLES",
     "End a sequential gate here. Default: half the full protocol."),
    ("resolution", "--resolution", "POINTS",
     "End it once the gain is shown to be under --min-gain plus this."),
    of=Criteria,
) + group(
    PANEL,
    ("test", "--test", "NAME",
     "sequential (stops once it is clear), subsample, calibrated or across-problems."),
    of=Criteria,
) + SETTINGS
_OF_A_PICK = group(
    "Checks",
    ("choosing_budget", "--choosing-budget", "SAMPLES",
     "For choosing, over all checkpoints. Default: a fifth of one full run."),
    ("resolution", "--resolution", "POINTS",
     "End the gate once the gain is shown to be under --min-gain plus this."),
    ("test", "--test", "NAME", "Always sequential."),
    of=PickCriteria,
)
PICK = _OF_A_PICK + without(CRITERIA, "resolution", "test")
ALARM = group(
    "Alarm",
    ("k", "--k -k", "K", "Watch pass@K."),
    ("games", "--games", "N", "For each step. Twice as many find a fall in about half the steps."),
    ("margin", "--margin", "POINTS", "Sound the alarm only for a fall of more than this."),
    ("once", "--once/--no-once", None, "Take the steps that are there, and wait for no more."),
    ("keep_going", "--keep-going/--no-keep-going", None, "Report an alarm, and go on."),
    ("allow", "--allow", "NAME", "Accept the difference that a refusal names. Repeatable."),
    of=Alarm,
) + group(
    PANEL,
    ("alpha", "--alpha", "RATE", "The chance of a false alarm, at most, over the whole run."),
    of=Alarm,
) + only(SETTINGS, "seed", "pool")
# fmt: on
