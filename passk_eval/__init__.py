"""Is the new checkpoint really better? Unbiased pass@k and paired tests.

The names in `__all__`, and `passk_eval.focal`, are the public interface. They load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from passk_eval.version import VERSION

if TYPE_CHECKING:
    from passk_eval.analysis.comparison import Comparison
    from passk_eval.analysis.gate import GateResult
    from passk_eval.analysis.lengths import Lengths
    from passk_eval.analysis.pick import Pick
    from passk_eval.analysis.power import Plan
    from passk_eval.analysis.scores import Scores
    from passk_eval.analysis.study import Study
    from passk_eval.analysis.summary import RunSummary
    from passk_eval.analysis.watch import WatchResult
    from passk_eval.api.compare import compare, lengths
    from passk_eval.api.gate import gate
    from passk_eval.api.generate import generate
    from passk_eval.api.grade import grade
    from passk_eval.api.pass_at_k import pass_at_k
    from passk_eval.api.pick import pick
    from passk_eval.api.rewards import is_correct, trl_reward, verl_reward
    from passk_eval.api.score import plan, score
    from passk_eval.api.study import study
    from passk_eval.api.watch import watch
    from passk_eval.errors import PasskError
    from passk_eval.options import Options

__version__ = VERSION

__all__ = [
    "Comparison",
    "GateResult",
    "Lengths",
    "Options",
    "PasskError",
    "Pick",
    "Plan",
    "RunSummary",
    "Scores",
    "Study",
    "WatchResult",
    "compare",
    "gate",
    "generate",
    "grade",
    "is_correct",
    "lengths",
    "pass_at_k",
    "pick",
    "plan",
    "score",
    "study",
    "trl_reward",
    "verl_reward",
    "watch",
]

_HOMES = {
    "Comparison": "analysis.comparison",
    "GateResult": "analysis.gate",
    "Lengths": "analysis.lengths",
    "Options": "options",
    "PasskError": "errors",
    "Pick": "analysis.pick",
    "Plan": "analysis.power",
    "RunSummary": "analysis.summary",
    "Scores": "analysis.scores",
    "Study": "analysis.study",
    "WatchResult": "analysis.watch",
    "is_correct": "api.rewards",
    "lengths": "api.compare",
    "plan": "api.score",
    "trl_reward": "api.rewards",
    "verl_reward": "api.rewards",
}
_GIVE_PLAIN_VALUES = ("is_correct", "pass_at_k", "trl_reward", "verl_reward")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES.get(name, f"api.{name}")
    found = getattr(importlib.import_module(f"{__name__}.{home}"), name)
    if not isinstance(found, type):
        from passk_eval.arguments import checked

        if name not in _GIVE_PLAIN_VALUES:
            from passk_eval.report.notebook import displayed

            found = displayed(found)
        found = checked(found)
        found.__module__ = __name__  # Where pickle looks for it.
    return globals().setdefault(name, found)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
