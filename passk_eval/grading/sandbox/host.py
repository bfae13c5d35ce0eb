"""Hands jobs to a sandbox, and starts a new one whenever a job has left a trace in the old."""

import ast
import contextlib
import marshal
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from passk_eval.errors import PasskError
from passk_eval.grading.grade import Outcome
from passk_eval.grading.sandbox import bubblewrap, warden

# Without `site`, so that no .pth file runs; it also gives programs `exit` and `quit`.
_BOOT = (
    "import site, sys; site.setquit(); sys.path += sys.argv[1:-1]; del sys.argv[1:-1]; "
    "import passk_eval.grading.sandbox.warden as warden; warden.main()"
)
_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "LANG": "C.UTF-8",
    "PYTHONHASHSEED": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",  # Each arena takes 64 MB of the address space.
}
_EXCESSES = {
    "time": (Outcome.TIMED_OUT, "used more than {seconds:g} s of CPU time"),
    "waiting": (Outcome.TIMED_OUT, "kept waiting"),
    "memory": (Outcome.OUT_OF_MEMORY, "used more than {megabytes:,} MB"),
    "output": (Outcome.EXCEPTION, f"printed more than {warden.MOST_OUTPUT >> 20} MB"),
    "processes": (Outcome.EXCEPTION, f"started more than {warden.MOST_TASKS} processes"),
}
_TRIES = 3


class Ended(NamedTuple):
    """How a job ended. All of it is untrusted."""

    status: int
    output: bytes
    report: bytes
    excess: tuple[Outcome, str] | None
    """The limit that it passed."""

    def reported(self) -> Any:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(self.report[:100_000].decode())
        return None


class Sandbox:
    """`maker`, as MODULE:FUNCTION, is called inside with `arguments`; its result does each job."""

    def __init__(
        self,
        maker: str,
        arguments: Sequence[Any] = (),
        *,
        memory_bytes: int,
        readable: Sequence[Path] = (),
        enclosed: bool = True,
    ) -> None:
        self._maker, self._arguments, self._memory = maker, list(arguments), memory_bytes
        self._readable, self._enclosed = readable, enclosed
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, argument: Any, seconds: float) -> Ended:
        """A job that is killed says nothing about the program, unless that happens each time."""
        content, ended = marshal.dumps(argument), None
        for _ in range(_TRIES):
            process = self.start()
            assert process.stdin
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(warden.JOB.pack(seconds, len(content)) + content)
                process.stdin.flush()
            try:
                ended = self._receive(seconds)
            except EOFError:
                ended = None
                self.close()
            if ended and (ended.excess or ended.status != -signal.SIGKILL):
                break
        if ended is None:
            raise PasskError(
                f"The sandbox died {_TRIES} times on the same sample, so it has no verdict. "
                "If memory or processes are short, lower --workers."
            )
        return ended

    def start(self) -> "subprocess.Popen[bytes]":
        if self._process is None:
            self._process = self._spawn()
            try:
                self._receive(0)
            except EOFError:
                assert self._process.stderr
                said = self._process.stderr.read().decode(errors="replace").strip()
                self.close()
                cause = said.rpartition("\n")[2][:300].rstrip(".") or "it ended at once"
                if not self._enclosed:
                    raise PasskError(f"The process for a model's code failed: {cause}.") from None
                raise bubblewrap.cannot_start(cause) from None
        return self._process

    def close(self) -> None:
        """The warden ends all that it has started once its input is closed."""
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:
                pass

    def _spawn(self) -> "subprocess.Popen[bytes]":
        if sys.platform != "linux":
            raise PasskError("Running a model's code needs Linux. Use a container or a Linux VM.")
        writable = list(bubblewrap.WRITABLE) if self._enclosed else []
        user = bubblewrap.NOBODY if self._enclosed and bubblewrap.is_root() else None
        settings = marshal.dumps((self._maker, self._arguments, self._memory, writable, user))
        paths = [str(Path(__file__).resolve().parents[3]), *bubblewrap.package_folders()]
        python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
        command = [python, "-SPB", "-X", "utf8", "-c", _BOOT, *paths, settings.hex()]
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        # In a session of its own, it outlasts a killed grading process long enough to clean up.
        popen = {**pipes, "env": _ENVIRONMENT, "start_new_session": True}
        if self._enclosed:
            return bubblewrap.start(command, self._readable, **popen)
        return subprocess.Popen(command, **popen)

    def _receive(self, seconds: float) -> Ended:
        assert self._process and self._process.stdout
        replies = self._process.stdout.fileno()
        parts = {kind: bytearray() for kind in (warden.OUTPUT, warden.REPORT, warden.END)}
        while not parts[warden.END]:
            kind, size = warden.FRAME.unpack(warden.read_exactly(replies, warden.FRAME.size))
            parts[kind] += warden.read_exactly(replies, size)
        ending, status, is_spent = parts[warden.END].decode().split()
        if int(is_spent):
            self.close()
        excess = None
        if ending in _EXCESSES:
            outcome, text = _EXCESSES[ending]
            excess = outcome, text.format(seconds=seconds, megabytes=self._memory >> 20)
        return Ended(int(status), bytes(parts[warden.OUTPUT]), bytes(parts[warden.REPORT]), excess)
