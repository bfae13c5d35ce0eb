"""Starts a command inside bubblewrap, with the system's programs and this Python to read."""

import errno
import json
import os
import platform
import shutil
import struct
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError

SCRATCH = "/scratch"
WRITABLE = (SCRATCH, "/tmp", "/dev/shm")
NOBODY = 65534
_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec")
_SYSTEM = ("/usr/share/zoneinfo", "/etc/ld.so.cache", "/etc/alternatives")

_CONTAINER = (
    "Docker needs `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined`, and Podman `--security-opt unmask=ALL`."
)
_APPARMOR = "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
_REMEDIES = {
    "PATH": "Install bubblewrap: `sudo apt-get install bubblewrap`.",
    "mount proc": f"Parts of /proc are masked here, as in a container. {_CONTAINER}",
    "become nobody": (
        "Ubuntu's AppArmor profile for bwrap forbids that. Run as a user other than root, or "
        f"unload the profile bwrap-userns-restrict and run {_APPARMOR}."
    ),
    "may not read": "Let others read that folder, or run as a user other than root.",
    "made for": "Grade on another machine.",
    "Unknown option": "Upgrade bubblewrap to 0.5 or later.",
}
_USUAL_REMEDY = f"It needs user namespaces: on Ubuntu, run {_APPARMOR}. {_CONTAINER}"

_MACHINES = ("x86_64", "aarch64")
_AUDIT_ARCH = (0xC000003E, 0xC00000B7)
# System calls through which one job could reach the next, or the kernel, by their numbers on the
# two machines.
_REFUSED = {
    "socket": (41, 198),
    # These outlive a process, or hold memory that no limit counts.
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    "mq_open": (240, 180),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    # These could slow the warden down, and every later job with it.
    "setpriority": (141, 140),
    "ioprio_set": (251, 30),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274),
    # No program under test needs these.
    "ptrace": (101, 117),
    "unshare": (272, 97),
    "setns": (308, 268),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),
}
_PRLIMIT, _CLONE, _CLONE3 = (302, 261), (56, 220), 435
_CLONE_NEWUSER, _X32_CALL = 0x10000000, 0x40000000

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW = (_RETURN, 0, 0, 0x7FFF0000)
_REFUSE = (_RETURN, 0, 0, 0x50000 | errno.EPERM)
_ABSENT = (_RETURN, 0, 0, 0x50000 | errno.ENOSYS)


def cannot_start(cause: str) -> PasskError:
    remedy = next((text for sign, text in _REMEDIES.items() if sign in cause), _USUAL_REMEDY)
    return PasskError(
        f"Grading runs a model's code, and the sandbox for it cannot start: {cause}. {remedy} "
        "Inside a container that you can afford to lose, --no-sandbox runs without it."
    )


def package_folders() -> list[str]:
    """Where installed packages are, without the user's own folders on the path."""
    return [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]


def is_root() -> bool:
    """The machine's own root, whom no limit on processes binds, and not a container's."""
    return os.getuid() == 0 and Path("/proc/self/uid_map").read_text().split()[1] == "0"


def start(
    command: Sequence[str], readable: Sequence[Path], *, filtered: bool = True, **popen: Any
) -> "subprocess.Popen[bytes]":
    """The command is process 1. Started by root, it may become `NOBODY`, and must."""
    program, machine = shutil.which("bwrap"), platform.machine()
    if program is None:
        raise cannot_start("bwrap is not on the PATH")
    if machine not in _MACHINES:
        raise cannot_start(f"it is made for {' and '.join(_MACHINES)}, not {machine}")
    arguments = [program, "--unshare-all", "--unshare-user", "--hostname", "sandbox", "--as-pid-1"]
    arguments += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    arguments += ["--proc", "/proc", "--dev", "/dev", "--chdir", SCRATCH]
    for folder in WRITABLE:
        arguments += ["--perms", "1777", "--tmpfs", folder]
    for path in filter(Path.exists, dict.fromkeys((*_installed(), *readable))):
        # A parent that bubblewrap makes by itself is closed to other users.
        arguments += ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]
    for folder in ("/", "/dev", "/dev/pts"):
        arguments += ["--remount-ro", folder]
    with ExitStack() as stack:
        ends = [
            stack.enter_context(os.fdopen(descriptor, mode, buffering=0))
            for _ in range(3)
            for descriptor, mode in zip(os.pipe(), ("rb", "wb"), strict=True)
        ]
        their_filter, our_filter, our_facts, their_facts, their_gate, _ = ends
        our_filter.write(_seccomp_filter(machine))
        our_filter.close()
        passed = {"--seccomp": their_filter} if filtered else {}
        if is_root():
            arguments += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
            passed |= {"--info-fd": their_facts, "--userns-block-fd": their_gate}
        arguments += [text for flag, end in passed.items() for text in (flag, str(end.fileno()))]
        descriptors = [end.fileno() for end in passed.values()]
        process = subprocess.Popen([*arguments, *command], pass_fds=descriptors, **popen)
        their_facts.close()
        # bubblewrap maps one user alone. It waits for these maps until the gate is closed.
        facts = our_facts.read()
        if facts:
            for name in ("uid_map", "gid_map"):
                table = Path(f"/proc/{json.loads(facts)['child-pid']}/{name}")
                try:
                    table.write_text(f"0 0 1\n{NOBODY} {NOBODY} 1\n")
                except OSError as error:
                    process.kill()
                    raise cannot_start(f"its users cannot be set ({error.strerror})") from None
    return process


def _installed() -> Iterator[Path]:
    """Parts of each prefix, never the whole: it may be a project's folder, or a home."""
    for prefix in ("/", "/usr", "/usr/local", sys.base_prefix, os.path.realpath(sys.base_prefix)):
        yield from (Path(prefix, name) for name in _PROGRAM_FOLDERS)
    yield from map(Path, (*_SYSTEM, *package_folders()))
    yield Path(__file__).resolve().parents[2]


def _seccomp_filter(machine: str) -> bytes:
    """Classic BPF. A step is (operation, steps to skip if true, steps to skip if false, value)."""
    column = _MACHINES.index(machine)
    steps = [(_LOAD, 0, 0, _ARCH), (_IF_EQUAL, 1, 0, _AUDIT_ARCH[column]), _REFUSE]
    steps += [(_LOAD, 0, 0, _NUMBER), (_IF_ANY_BIT, 0, 1, _X32_CALL), _REFUSE]
    for numbers in _REFUSED.values():
        steps += [(_IF_EQUAL, 0, 1, numbers[column]), _REFUSE]
    # A filter cannot read the flags of clone3, and the C library falls back on clone.
    steps += [(_IF_EQUAL, 0, 1, _CLONE3), _ABSENT]
    steps += [(_IF_EQUAL, 0, 4, _CLONE[column]), (_LOAD, 0, 0, _FIRST_ARGUMENT)]
    steps += [(_IF_ANY_BIT, 0, 1, _CLONE_NEWUSER), _REFUSE, _ALLOW]
    # A process may change its own limits, as process 0, and nobody else's.
    steps += [(_IF_EQUAL, 0, 3, _PRLIMIT[column]), (_LOAD, 0, 0, _FIRST_ARGUMENT)]
    steps += [(_IF_EQUAL, 1, 0, 0), _REFUSE, _ALLOW]
    return b"".join(struct.pack("HBBI", *step) for step in steps)
