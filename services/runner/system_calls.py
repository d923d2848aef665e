"""The parts of the kernel that commands are kept from, as a filter that libseccomp compiles."""

import ctypes
import errno
import os
import platform
import tempfile
from functools import cache

from contracts.problems import Problem

# Builds and tests do without these. No namespace hides the runner's keyrings, and the others are
# where the kernel's own flaws have often been.
DENIED = (
    *("add_key", "keyctl", "request_key", "bpf", "perf_event_open", "syslog", "userfaultfd"),
    *("io_uring_enter", "io_uring_register", "io_uring_setup"),
)
_ALLOW = 0x7FFF0000
_AS_IF_ABSENT = 0x00050000 | errno.ENOSYS  # Programs then fall back, as on an older kernel.
# The filter kills a program of any architecture that it does not name.
_ALSO_RUNS = {"x86_64": (b"x86", b"x32"), "aarch64": (b"arm",)}


@cache
def compiled_filter() -> bytes:
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError as error:
        reason = "The sandbox needs libseccomp: run `sudo apt-get install libseccomp2`."
        raise Problem(reason) from error
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    failures = [
        library.seccomp_arch_add(rules, library.seccomp_arch_resolve_name(architecture))
        for architecture in _ALSO_RUNS.get(platform.machine(), ())
    ]
    for name in DENIED:
        number = library.seccomp_syscall_resolve_name(name.encode())
        failures.append(library.seccomp_rule_add_array(rules, _AS_IF_ABSENT, number, 0, None))
    with tempfile.TemporaryFile() as file:
        failures.append(library.seccomp_export_bpf(rules, file.fileno()))
        library.seccomp_release(rules)
        if failure := min(failures):
            raise Problem(f"libseccomp made no filter ({os.strerror(-failure)}): update it.")
        file.seek(0)
        return file.read()
