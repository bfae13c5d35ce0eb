"""The IFEval grader against the figures published for GPT-4 (Zhou et al. 2023, table 3)."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

from passk_eval.grading import ifeval
from passk_eval.grading.grade import Attempt, Outcome
from passk_eval.grading.ifeval import read_instructions
from passk_eval.options import Options
from passk_eval.problems.loading import load_benchmarks
from passk_eval.tables.rows import read_rows

PUBLISHED = {
    "prompt_strict": 0.7689,
    "prompt_loose": 0.7930,
    "instruction_strict": 0.8357,
    "instruction_loose": 0.8537,
}


def gpt4_attempts(data: Path) -> list[Attempt]:
    """Responses join their prompts by text, but for one whose wording differs between the files."""
    folder = data / "benchmarks"
    [benchmark] = load_benchmarks([f"ifeval={folder / 'ifeval_input_data.jsonl'}"], Options())
    responses = {
        row.values["prompt"]: row.values["response"]
        for row in read_rows(folder / "ifeval_gpt4_responses.jsonl")
    }
    [reworded] = responses.keys() - {problem.text for problem in benchmark.problems}
    return [
        Attempt(responses.get(p.text, responses[reworded]), p.gold, details=p.details, id=p.id)
        for p in benchmark.problems
    ]


def measure(data: Path) -> dict[str, Any]:
    attempts = gpt4_attempts(data)
    started = time.process_time()
    strict = [ifeval.grade(attempt).outcome is Outcome.CORRECT for attempt in attempts]
    seconds = time.process_time() - started
    pairs = [(each, a.response) for a in attempts for each in read_instructions(a)]
    verdicts = {
        "prompt_strict": strict,
        "prompt_loose": [ifeval.grade_loose(a).outcome is Outcome.CORRECT for a in attempts],
        "instruction_strict": [each.is_followed(text) for each, text in pairs],
        "instruction_loose": [
            any(map(each.is_followed, ifeval.loose_forms(text))) for each, text in pairs
        ],
    }
    return {
        "prompts": len(attempts),
        "instructions": len(pairs),
        "measured": {name: round(sum(v) / len(v), 4) for name, v in verdicts.items()},
        "published": PUBLISHED,
        "strict_responses_per_cpu_second": round(len(attempts) / seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    figures = json.dumps(measure(parser.parse_args().data), indent=2)
    Path("results/ifeval_accuracy.json").write_text(figures + "\n")
    print(figures)


if __name__ == "__main__":
    main()
