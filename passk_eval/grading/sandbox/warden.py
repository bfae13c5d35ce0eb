"""The first process of a sandbox: forks a fresh process for each job, and holds it to its limits.

It never reads a job and forgets what it relays, since each job inherits its memory. It imports
little, since each job pays for a copy.
"""
# ruff: noqa: PTH116, PTH123, PTH208

import contextlib
import ctypes
import gc
import importlib
import marshal
import os
import resource
import select
import signal
import struct
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

JOB = struct.Struct("dQ")
"""CPU seconds, and the size of the argument that follows."""
FRAME = struct.Struct("cI")
"""What follows, and its size."""
OUTPUT, REPORT, END = b"o", b"r", b"e"
REPORT_FD = 3

MOST_TASKS = 64
MOST_OUTPUT = 16 << 20
MOST_FILE_BYTES = 64 << 20
_MOST_OPEN_FILES = 256
_SPARE_ADDRESSES = 2 << 30
"""Libraries and threads reserve much that they never touch."""
_BYTES_PER_FILE = 4096
_LOOK_SECONDS = 0.05
_LEAST_WAIT_SECONDS = 15
_TICKS, _PAGE = os.sysconf("SC_CLK_TCK"), resource.getpagesize()
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36


def serve(
    maker: str, arguments: list[Any], memory: int, writable: list[str], user: int | None
) -> None:
    """`maker(*arguments)` gives the function that does a job. Without `writable`, no sandbox."""
    if user is not None:
        folders = list(filter(os.path.isdir, sys.path))
        try:
            os.setgroups([])
            os.setgid(user)
            os.setuid(user)
        except OSError as error:
            sys.exit(f"root cannot become nobody in it ({error.strerror})")
        for folder in folders:
            if not os.access(folder, os.R_OK | os.X_OK):
                sys.exit(f"root's sandbox runs as nobody, who may not read {folder}")
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_DUMPABLE, 0)  # Closes this process and its copies to others of the same user.
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Process 1 gets only the signals that it handles.
    requests, replies, null = os.dup(0), os.dup(1), os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    with contextlib.ExitStack() as stack, contextlib.suppress(BrokenPipeError, EOFError):
        if not writable:
            import tempfile

            os.chdir(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        os.environ["HOME"] = os.environ["TMPDIR"] = os.path.realpath(".")
        module, _, name = maker.partition(":")
        work = getattr(importlib.import_module(module), name)(*arguments)
        os.dup2(null, 2)
        warden = _Warden(requests, replies, memory, writable)
        gc.collect()
        gc.freeze()
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # Each fork pays for what is resident.
        warden.send(END, b"ready 0 0")
        while warden.run_job(work):
            pass


class _Warden:
    def __init__(self, requests: int, replies: int, memory: int, writable: list[str]) -> None:
        self._requests, self._replies = requests, replies
        self._memory, self._writable = memory, writable
        self._buffer = bytearray(1 << 16)
        self._folders = [
            folder for top in writable or ["."] for folder in _folders(top, os.stat(top).st_dev)
        ]
        self._untouched = self._changes()
        size, self._resident = (int(x) * _PAGE for x in _read("/proc/self/statm").split()[:2])
        limits = {
            resource.RLIMIT_AS: size + memory + _SPARE_ADDRESSES,
            resource.RLIMIT_FSIZE: MOST_FILE_BYTES,
            resource.RLIMIT_NOFILE: _MOST_OPEN_FILES,
            resource.RLIMIT_CORE: 0,
        }
        if writable:  # Elsewhere it would count all of the user's processes.
            limits[resource.RLIMIT_NPROC] = MOST_TASKS
        for limit, value in limits.items():
            hard = resource.getrlimit(limit)[1]
            resource.setrlimit(limit, (value if hard < 0 else min(value, hard),) * 2)

    def send(self, kind: bytes, content: bytes | memoryview) -> None:
        os.writev(self._replies, [FRAME.pack(kind, len(content)), content])

    def run_job(self, work: Callable[[Callable[[], Any]], None]) -> bool:
        """Whether all is as it was before, so that another job may follow."""
        seconds, size = JOB.unpack(read_exactly(self._requests, JOB.size))
        (output, their_output), (report, their_report) = os.pipe(), os.pipe()
        self._cpu_before = _cpu_of_ended()
        child = os.fork()
        if child == 0:
            self._become_job(work, size, their_output, their_report)
        os.close(their_output)
        os.close(their_report)
        self._pipes, self._relayed = {output: OUTPUT, report: REPORT}, 0
        try:
            ending = self._watch(child, seconds)
        finally:
            status = _end_all(child)
        while self._pipes and self._relayed <= MOST_OUTPUT:
            self._relay(next(iter(self._pipes)))
        os.close(output)
        os.close(report)
        used = min(self._relayed, len(self._buffer))
        self._buffer[:used] = bytes(used)
        untouched = self._changes() == self._untouched
        # Checked again, so that a verdict does not depend on when the warden last looked.
        if ending == "exited":
            peak = self._own(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)
            ending = (
                self._excess(0, seconds, max(peak, 0 if untouched else self._stored())) or ending
            )
        goes_on = untouched and (ending, status) == ("exited", 0)
        self.send(END, f"{ending} {status} {not goes_on:d}".encode())
        return goes_on

    def _become_job(
        self, work: Callable[[Callable[[], Any]], None], size: int, output: int, report: int
    ) -> NoReturn:
        try:
            os.setsid()
            os.dup2(output, 1)
            os.dup2(self._requests, 0)
            os.dup2(report, REPORT_FD)
            os.closerange(REPORT_FD + 1, _MOST_OPEN_FILES)
            work(lambda: _take_argument(size))
            os._exit(0)
        except BaseException as error:
            os.write(REPORT_FD, f"{type(error).__name__}: {error}".encode(errors="replace"))
        finally:
            os._exit(1)

    def _watch(self, child: int, seconds: float) -> str:
        """Only time in which the job could not have run counts as waiting: load adds none."""
        poll = select.poll()
        poll.register(self._requests, 0)  # Reports only that the other end has gone.
        for pipe in self._pipes:
            poll.register(pipe, select.POLLIN)
        next_look, waited = time.monotonic() + _LOOK_SECONDS, 0.0
        pause = 0.1
        while not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            # A job's report ends just before it does.
            reporting = REPORT in self._pipes.values()
            pause = _LOOK_SECONDS * 1000 if reporting else min(2 * pause, _LOOK_SECONDS * 1000)
            for ready, _ in poll.poll(pause):
                if ready == self._requests:
                    raise EOFError
                if not self._relay(ready):
                    poll.unregister(ready)
                    pause = 0.1
            if self._relayed > MOST_OUTPUT:
                return "output"
            if time.monotonic() >= next_look:
                next_look = time.monotonic() + _LOOK_SECONDS
                processes = _descendants()
                if sum(int(fields[17]) for fields in processes.values()) > MOST_TASKS:
                    return "processes"
                cpu = sum(int(ticks) for fields in processes.values() for ticks in fields[11:15])
                resident = sum(self._own(int(x[21]) * _PAGE) for x in processes.values())
                excess = self._excess(cpu / _TICKS, seconds, resident + self._stored())
                if excess:
                    return excess
                waited += 0 if any(map(_can_run, processes)) else _LOOK_SECONDS
                if waited > max(_LEAST_WAIT_SECONDS, 2 * seconds):
                    return "waiting"
        return "exited"

    def _own(self, resident: int) -> int:
        """Without the memory that each process shares with the warden."""
        return max(0, resident - self._resident)

    def _excess(self, running_cpu: float, seconds: float, memory: int) -> str | None:
        if running_cpu + _cpu_of_ended() - self._cpu_before > seconds:
            return "time"
        if self._relayed > MOST_OUTPUT:
            return "output"
        return "memory" if memory > self._memory else None

    def _relay(self, pipe: int) -> bool:
        size = os.readv(pipe, [self._buffer])
        if size:
            self.send(self._pipes[pipe], memoryview(self._buffer)[:size])
            self._relayed += size
        else:
            del self._pipes[pipe]
        return bool(size)

    def _stored(self) -> int:
        """The writable folders of a sandbox are held in memory."""
        return sum(
            (use.f_blocks - use.f_bfree) * use.f_frsize
            + (use.f_files - use.f_ffree) * _BYTES_PER_FILE
            for use in map(os.statvfs, self._writable)
        )

    def _changes(self) -> list[int] | None:
        with contextlib.suppress(OSError):
            return [os.stat(folder).st_ctime_ns for folder in self._folders]
        return None


def read_exactly(descriptor: int, size: int) -> bytes:
    parts = []
    while size:
        parts.append(os.read(descriptor, min(size, 1 << 16)))
        if not parts[-1]:
            raise EOFError
        size -= len(parts[-1])
    return b"".join(parts)


def report(value: Any) -> None:
    """For a job: what it has to say besides its output. Only literals survive."""
    os.write(REPORT_FD, ascii(value).encode())


def cut_input() -> None:
    """For a process of a job that must not read the job's argument."""
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)


def _take_argument(size: int) -> Any:
    argument = marshal.loads(read_exactly(0, size))
    cut_input()
    return argument


def _folders(top: str, device: int) -> Iterator[str]:
    """With those that lead to a read-only folder beneath it."""
    yield top
    for entry in os.scandir(top):
        read_only = os.statvfs(entry).f_flag & os.ST_RDONLY
        if entry.is_dir() and entry.stat().st_dev == device and not read_only:
            yield from _folders(entry.path, device)


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(4096)


def _stat(path: str) -> list[bytes]:
    """The fields from the state on, or none if the process has gone."""
    with contextlib.suppress(OSError):
        return _read(f"{path}/stat").rpartition(b")")[2].split()
    return []


def _descendants() -> dict[int, list[bytes]]:
    stats = {int(name): _stat(f"/proc/{name}") for name in os.listdir("/proc") if name.isdigit()}
    family = [os.getpid()]
    for parent in family:
        family += [pid for pid, fields in stats.items() if fields and int(fields[1]) == parent]
    return {pid: stats[pid] for pid in family[1:]}


def _can_run(pid: int) -> bool:
    with contextlib.suppress(OSError):
        threads = os.listdir(f"/proc/{pid}/task")
        return any(_stat(f"/proc/{pid}/task/{each}")[:1] in ([b"R"], [b"D"]) for each in threads)
    return False


def _cpu_of_ended() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _end_all(child: int) -> int:
    """Kills every process of the job, and gives the exit code of its first."""
    os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            # To process 1, -1 means the others in its namespace; to any other, far more.
            for pid in [-1] if os.getpid() == 1 else _descendants():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            os.waitpid(-1, 0)
    return status


def main() -> None:
    serve(*marshal.loads(bytes.fromhex(sys.argv.pop())))
