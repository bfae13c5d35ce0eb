"""One writer at a time, on one machine or several."""

import fcntl
import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from passk_eval.errors import PasskError
from passk_eval.runs.disk import disk_faults, make_folder

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5.0
LAPSE_SECONDS = 60.0
POLL_SECONDS = 0.2


class WriterLock:
    """A lease with a heartbeat: a dead writer's ends at once on its machine, or else lapses.

    It uses no `flock`, which an NFS server goes on holding for a dead node.
    """

    def __init__(self, folder: Path) -> None:
        import filelock

        self._folder = folder
        self._lease = filelock.SoftFileLease(
            folder / "writer.lease",
            lease_duration=LAPSE_SECONDS,
            heartbeat_interval=HEARTBEAT_SECONDS,
            thread_local=False,
        )
        self._empty_since: dict[int, float] = {}

    def __enter__(self) -> Self:
        self.take_or_refuse()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def take(self) -> bool:
        """If it is free. A lease from another machine lapses over repeated calls."""
        import filelock

        with disk_faults(self._folder):
            make_folder(self._folder)
            if self._holder_is_unreaped() or self._stays_empty():
                self._lease.force_break()
            for _ in range(2):  # The first try may only clear a dead writer's lease.
                try:
                    self._lease.acquire(blocking=False)
                except filelock.Timeout:
                    continue
                return True
        return False

    def take_or_refuse(self) -> None:
        if self.take():
            return
        if self._holder_here() is None:
            log.info("Waiting up to %.0f s to see if %s is alive.", LAPSE_SECONDS, self.holder())
            deadline = time.monotonic() + LAPSE_SECONDS + 2 * HEARTBEAT_SECONDS
            while time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
                if self.take():
                    return
        raise PasskError(
            f"{self._folder} is being written by {self.holder()}. Wait for it to end, or stop it; "
            "then run this command again."
        )

    def release(self) -> None:
        self._lease.release()

    def check(self) -> None:
        """Before each write: a writer that was suspended may have been replaced.

        A lease that cannot be read just now is not lost: its heartbeat tells when it is.
        """
        owner = self._lease.owner
        if self._lease.compromise or (owner and owner.token != self._lease.token):
            raise PasskError(
                f"{self._folder}: this command lost its lock to {self.holder()}, and stops. "
                "Stored samples are intact. Run it again when the other has ended."
            )

    def holder(self) -> str:
        owner = self._lease.owner
        if owner is None:
            return "another process"
        return f"process {owner.pid} on {owner.hostname.partition('?')[0]}"

    def _holder_here(self) -> int | None:
        """The holder's process, if it is one of those that this process can see."""
        owner = self._lease.owner
        if owner is None:
            return None
        # After the machine's name, filelock gives a container's namespace of process ids.
        host, _, namespace = owner.hostname.partition("?")
        if host != socket.gethostname():
            return None
        if namespace and not namespace.endswith(f"{Path('/proc/self/ns/pid').stat().st_ino:x}"):
            return None
        return owner.pid

    def _holder_is_unreaped(self) -> bool:
        """A killed process lingers until its parent asks after it, and filelock thinks it alive."""
        pid = self._holder_here()
        try:
            return pid is not None and "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return False

    def _stays_empty(self) -> bool:
        """Its writer was killed before it could sign it, and filelock would wait for ever."""
        try:
            found = Path(self._lease.lock_file).stat()
        except OSError:
            return False
        if found.st_size:
            return False
        since = self._empty_since.setdefault(found.st_mtime_ns, time.monotonic())
        return time.monotonic() - since > 2 * HEARTBEAT_SECONDS


@contextmanager
def using(folder: Path) -> Iterator[None]:
    """Shows this machine that a command is at work on the run, also between its turns to write."""
    with disk_faults(folder):
        make_folder(folder)
    with _flocked(folder, fcntl.LOCK_SH):
        yield


def is_in_use(folder: Path) -> bool:
    with _flocked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as refused:
        return refused


@contextmanager
def _flocked(folder: Path, operation: int) -> Iterator[bool]:
    """Yields whether another process stands in the way. Some file systems cannot tell."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        refused = False
        try:
            fcntl.flock(descriptor, operation)
        except OSError as error:
            refused = isinstance(error, BlockingIOError)
        yield refused
    finally:
        os.close(descriptor)
