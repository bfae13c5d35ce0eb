"""Grading processes: each runs tasks under a CPU and a memory limit, and is replaced if it dies."""

import contextlib
import itertools
import math
import os
import pickle
import resource
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.grading.grader import Grader, Limits

OVER_LIMIT = object()
"""The result of a task that ran out of CPU time or memory."""

# Not multiprocessing: forking is unsafe beside threads and CUDA, and spawning reruns __main__.
_BOOT = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_LARGEST_CHUNK = 32
_POLL_SECONDS = 0.02

_PR_SET_PDEATHSIG = 1

Call = tuple[str, Any]
"""A method of the grader, and its argument."""


@dataclass(slots=True)
class Job:
    task: Call
    deliver: Callable[[Any], None]
    """Gets the result, `OVER_LIMIT` or a `PasskError`."""
    crashes: int = 0
    alone: bool = False
    """It was among several calls when their process died, and may have been the cause."""


class _Process:
    def __init__(self, limits: Limits) -> None:
        self._stall_seconds = limits.stall_seconds
        # In a session of its own, so that Ctrl-C passes it by and its children can be killed too.
        self._popen = subprocess.Popen(
            [sys.executable, "-c", _BOOT, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONHASHSEED": "0"},
            start_new_session=True,
        )
        assert self._popen.stdin and self._popen.stdout
        self._requests, self._replies = self._popen.stdin, self._popen.stdout
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._replies, selectors.EVENT_READ)
        self._received = bytearray()

    def send(self, message: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` reports the death.
            pickle.dump(message, self._requests)
            self._requests.flush()

    def receive(self) -> Any:
        return pickle.loads(self._read(int.from_bytes(self._read(8))))

    def has_replied(self) -> bool:
        return bool(self._received or self._selector.select(_POLL_SECONDS))

    def _read(self, size: int) -> bytearray:
        while len(self._received) < size:
            if not self._selector.select(self._stall_seconds):
                raise TimeoutError
            data = os.read(self._replies.fileno(), 1 << 16)
            if not data:
                raise EOFError
            self._received += data
        message = self._received[:size]
        del self._received[:size]
        return message

    def kill(self) -> None:
        if self._popen.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._popen.pid, signal.SIGKILL)

    def close(self) -> int:
        """Ends the process, and returns its exit status."""
        self.kill()
        self._selector.close()
        self._replies.close()
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        return self._popen.wait()


class Processes:
    """One thread tends each process. More are started, up to `most`, as the backlog grows."""

    def __init__(self, grader: Grader, most: int, open_calls: int = 0) -> None:
        """With `open_calls`, tasks are async, and the processes keep so many open between them."""
        self._grader, self.most, self._open_calls = grader, most, open_calls
        self._changed = threading.Condition()
        self._jobs: deque[Job] = deque()
        self._threads: list[threading.Thread] = []
        self._running: set[_Process] = set()
        self.failure: PasskError | None = None

    def run(self, jobs: Iterable[Job], backlog_per_process: int = 2) -> None:
        with self._changed:
            self._jobs.extend(jobs)
            wanted = min(self.most, math.ceil(len(self._jobs) / backlog_per_process))
            while len(self._threads) < wanted and not self.failure:
                slots = len(range(len(self._threads), self._open_calls, self.most))
                self._threads.append(threading.Thread(target=self._tend, args=[slots], daemon=True))
                self._threads[-1].start()
            self._changed.notify_all()
        if self.failure:
            self._fail(self.failure)

    def ask(self, method: str, arguments: Sequence[Any], backlog_per_process: int = 2) -> list[Any]:
        """Waits for the result of each call."""
        replies: list[SimpleQueue[Any]] = [SimpleQueue() for _ in arguments]
        jobs = [Job((method, x), reply.put) for x, reply in zip(arguments, replies, strict=True)]
        self.run(jobs, backlog_per_process)
        results = [reply.get() for reply in replies]
        if self.failure and self.failure in results:
            raise self.failure
        return results

    def close(self) -> None:
        self._fail(PasskError("Grading was stopped before it had finished."))
        for thread in self._threads:
            thread.join()

    def _fail(self, error: PasskError) -> None:
        """Ends all work; every job, now or later, gets the first error."""
        with self._changed:
            self.failure = self.failure or error
            jobs, self._jobs = self._jobs, deque()
            for process in self._running:
                process.kill()
            self._changed.notify_all()
        for job in jobs:
            job.deliver(self.failure)

    def _take(self, most: int = 0, *, wait: bool = True) -> deque[Job]:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self.failure or not wait)
            if self.failure:
                raise self.failure
            size = most or min(_LARGEST_CHUNK, 1 + len(self._jobs) // (8 * self.most))
            return deque(self._jobs.popleft() for _ in range(min(size, len(self._jobs))))

    def _tend(self, slots: int) -> None:
        chunk: deque[Job] = deque()
        try:
            while True:
                chunk = chunk or self._take(slots)
                self._use_one_process(chunk, slots)
        except Exception as error:
            if not isinstance(error, PasskError):
                error = PasskError(f"Grading failed: {type(error).__name__}: {error}")
            with self._changed:
                self._jobs.extend(chunk)
            self._fail(error)

    def _use_one_process(self, chunk: deque[Job], slots: int) -> None:
        """Works until the process dies, and leaves in `chunk` what is still to do."""
        with self._changed:
            if self.failure:
                raise self.failure
            process = _Process(self._grader.limits)
            self._running.add(process)
        try:
            process.send((self._grader, slots))
            if slots:
                self._call_at_once(process, chunk, slots)
            else:
                self._call_in_turn(process, chunk)
        except TimeoutError:
            raise PasskError(
                f"The grader {self._grader.name} gave no reply for "
                f"{self._grader.limits.stall_seconds:g} seconds. Check what it is waiting for."
            ) from None
        except EOFError:
            pass
        finally:
            with self._changed:
                self._running.remove(process)
            status = process.close()
        if slots and len(chunk) > 1 and not chunk[0].alone:
            for job in chunk:
                job.alone = True
            return
        if status == -signal.SIGPROF:
            chunk.popleft().deliver(OVER_LIMIT)
            return
        # Killed from outside, perhaps; that says nothing about the answer, so it is tried again.
        chunk[0].crashes += 1
        if chunk[0].crashes > 2:
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise PasskError(
                f"The process of the grader {self._grader.name} died three times on the same "
                f"sample ({cause}). If memory is short, lower --workers."
            )

    def _call_in_turn(self, process: _Process, chunk: deque[Job]) -> None:
        while True:
            process.send([job.task for job in chunk])
            while chunk:
                result = process.receive()
                if isinstance(result, PasskError):
                    raise result
                chunk.popleft().deliver(result)
            chunk += self._take()

    def _call_at_once(self, process: _Process, chunk: deque[Job], slots: int) -> None:
        calls: dict[int, Job] = {}
        numbers, heard = itertools.count(), time.monotonic()
        try:
            while True:
                if not (calls or chunk):
                    chunk += self._take(slots)
                    heard = time.monotonic()
                is_shared = not any(job.alone for job in (*chunk, *calls.values()))
                if is_shared and len(calls) + len(chunk) < slots:
                    chunk += self._take(slots - len(calls) - len(chunk), wait=False)
                while chunk and (is_shared or not calls):
                    number = next(numbers)
                    calls[number] = chunk.popleft()
                    process.send((number, calls[number].task))
                if process.has_replied():
                    number, result = process.receive()
                    if isinstance(result, PasskError):
                        raise result
                    calls.pop(number).deliver(result)
                    heard = time.monotonic()
                elif time.monotonic() - heard > self._grader.limits.stall_seconds:
                    raise TimeoutError
        finally:
            chunk.extendleft(calls.values())


class _Worker:
    """The grading process, which reads tasks from standard input and replies to each."""

    def __init__(self) -> None:
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        # A grader that reads or prints must not touch the pipes.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._grader, self.slots = pickle.load(self._requests)
        self._loaded: set[str] = set()

    def answer_in_turn(self) -> None:
        while True:
            for task in pickle.load(self._requests):
                result = self._call(*task)
                signal.setitimer(signal.ITIMER_PROF, 0)
                self._reply(result)

    async def answer_at_once(self) -> None:
        """One event loop serves every call, so a plug-in may keep its client."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        async def answer(number: int, task: Call) -> None:
            result = self._call(*task)
            if asyncio.iscoroutine(result):
                try:
                    result = await result
                except Exception as error:
                    result = self._explain(error)
            self._reply((number, result))

        def listen() -> None:
            with contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    asyncio.run_coroutine_threadsafe(answer(*pickle.load(self._requests)), loop)
            os._exit(0)

        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(self.slots + 1))  # For asyncio.to_thread.
        await asyncio.to_thread(listen)

    def _call(self, method: str, argument: Any) -> Any:
        try:
            if method not in self._loaded:
                self._grader.load(method)
                _limit_memory(self._grader.limits.memory_bytes)
                self._loaded.add(method)
            signal.setitimer(signal.ITIMER_PROF, self._grader.limits.cpu_seconds)
            return getattr(self._grader, method)(argument)
        except Exception as error:
            return self._explain(error)

    def _explain(self, error: Exception) -> PasskError:
        if isinstance(error, MemoryError):
            signal.raise_signal(signal.SIGPROF)
        if isinstance(error, PasskError):
            return PasskError(str(error))  # A subclass might not survive pickling.
        return PasskError(f"The {self._grader.name} grader failed: {type(error).__name__}: {error}")

    def _reply(self, result: object) -> None:
        message = pickle.dumps(result)
        self._replies.write(len(message).to_bytes(8) + message)
        self._replies.flush()


def serve() -> None:
    _die_with_parent()
    # The timer's signal ends the process in the kernel, which no library can catch or delay.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        worker = _Worker()
        if worker.slots:
            import asyncio

            asyncio.run(worker.answer_at_once())
        else:
            worker.answer_in_turn()


def _die_with_parent() -> None:
    """Elsewhere than on Linux, the process ends when it finds its pipe closed."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _limit_memory(extra: int) -> None:
    # RLIMIT_DATA rather than RLIMIT_AS: torch and CUDA reserve address space that they never use.
    with contextlib.suppress(OSError, ValueError):
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (used + extra, hard))
