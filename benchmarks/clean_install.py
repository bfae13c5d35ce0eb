"""Installs the package in empty environments outside the checkout, and uses it there.

    python -m benchmarks.clean_install --newest python3.14

It needs git, and downloads uv, which alone can choose the lowest declared versions.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.figures import save_figures

ROOT = Path(__file__).resolve().parents[1]
SAMPLE = ROOT / "tests" / "promises" / "format_1"
DEMO = ROOT / "docs" / "examples" / "demo"
JOB = r"tiny.ckpt -b sums.jsonl --raw --stop \n --max-tokens 3 -n 32 --out fresh"
REPORTED = ("datasets", "math-verify", "numpy", "pandas", "torch", "transformers", "typer")
RESPONSES = [(r"\boxed{\sqrt{8}}", r"2\sqrt{2}"), (r"\boxed{(x+1)^2}", "x^2+2x+1"), ("3", "4")]


def call(*words: str | Path, folder: Path | None = None, code: int = 0) -> str:
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if done.returncode != code:
        raise SystemExit(f"{words} exited with {done.returncode}:\n{done.stderr[-3000:]}")
    return done.stdout if code == 0 else done.stderr


def expect(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"failed: {what}")


class Environment:
    def __init__(self, folder: Path, python: str) -> None:
        call(python, "-m", "venv", folder / "venv")
        self.python = folder / "venv" / "bin" / "python"
        self.work = shutil.copytree(SAMPLE, folder / "work")

    def install(self, *arguments: str | Path) -> None:
        call(self.python, "-m", "pip", "install", "--no-compile", *arguments)

    def run(self, line: str, code: int = 0) -> str:
        return call(self.python.with_name("passk-eval"), *line.split(), folder=self.work, code=code)

    def rows(self, line: str) -> Any:
        return json.loads(self.run(f"{line} --format json"))["rows"]

    def versions(self) -> dict[str, str]:
        listed = json.loads(call(self.python, "-m", "pip", "list", "--format", "json"))
        found = {each["name"].lower(): each["version"] for each in listed}
        python = call(self.python, "--version").split()[1]
        return {"python": python} | {name: found[name] for name in REPORTED if name in found}

    def use_plain(self) -> None:
        expect("torch" not in self.versions(), "the plain install has no torch")
        lines = [
            json.dumps({"id": gold, "response": text, "gold": gold}) for text, gold in RESPONSES
        ]
        (self.work / "responses.jsonl").write_text("\n".join(lines))
        expect(self.rows("grade responses.jsonl --out graded")[0]["correct"] == 2, "grade")
        expect(abs(self.rows("score graded")[0]["estimate"] - 2 / 3) < 1e-9, "score")
        expect(self.rows("compare runs runs --html report.html")[0]["difference"] == 0, "compare")
        for name, correct in (("a1", 1), ("a2", 2), ("b1", 6), ("b2", 8)):
            (self.work / f"{name}.jsonl").write_text(json.dumps({"id": 1, "n": 8, "c": correct}))
        studied = self.rows("study A=a?.jsonl B=b?.jsonl -k 1 --html study.html")
        expect(studied[0]["difference"] == 5.5 / 8, "study")
        self.run("gate runs runs -k 1 --test calibrated", code=1)
        for line in ("--help", "compare --help", "benchmarks", "show runs", "plan runs -k 1"):
            self.run(line)
        for extra, line in {
            "transformers": f"generate {JOB}",
            "plot": "score runs --plot scores.png",
            "train": "focal train tiny.ckpt trained.ckpt -b sums.jsonl",
        }.items():
            expect(f"[{extra}]" in self.run(line, code=2), f"the message names the {extra} extra")

    def use_engine(self) -> None:
        expect(self.rows(f"compare runs {JOB}")[0]["p_value"] > 0, "the main job")
        demo = shutil.copytree(DEMO, self.work / "demo", ignore=shutil.ignore_patterns("results"))
        line = "pick base.ckpt grpo.ckpt fgrpo.ckpt -k 1 --html pick.html"
        said = call(self.python.with_name("passk-eval"), *line.split(), folder=demo)
        expect("PASSED" in said and (demo / "pick.html").is_file(), "pick")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--newest", default=sys.executable, help="the newest Python at hand")
    newest = parser.parse_args().newest
    pins = ["--constraint", str(ROOT / ".ci" / "constraints.txt")]
    passed: dict[str, Any] = {}

    def note(name: str, environment: Environment) -> None:
        passed[name] = environment.versions()
        print(name, passed[name], file=sys.stderr)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        (wheel,) = folder.glob("*.whl")

        usual = Environment(folder / "usual", sys.executable)
        usual.install(wheel)
        usual.use_plain()
        note("wheel", usual)
        usual.install(f"{wheel}[transformers]", *pins)
        usual.use_engine()
        note("wheel, transformers extra", usual)

        new = Environment(folder / "newest", newest)
        new.install(f"git+{ROOT.as_uri()}")
        new.use_plain()
        note("git URL, newest Python", new)

        old = Environment(folder / "lowest", sys.executable)
        usual.install("uv")
        uv = [str(usual.python.with_name("uv")), "pip", "install", "--python", str(old.python)]
        call(*uv, "--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml")
        old.install("--no-deps", wheel)
        old.use_plain()
        note("lowest versions", old)
        extra = ["--extra", "transformers", "--extra", "plot"]
        call(*uv, "--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml", *extra)
        old.use_engine()
        old.run("compare runs runs --plot figure.pdf")
        note("lowest versions, transformers and plot extras", old)
    save_figures("clean_install", passed)


if __name__ == "__main__":
    main()
