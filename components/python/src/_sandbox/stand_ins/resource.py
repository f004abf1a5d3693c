"""`resource`. The limits are the policy's, which `wasmhost.budget` gives."""

import collections
import time

from ..refusals import refusal

error = OSError
RLIM_INFINITY = -1
RUSAGE_CHILDREN, RUSAGE_SELF, RUSAGE_THREAD = -1, 0, 1
RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_STACK, RLIMIT_CORE = range(5)
RLIMIT_RSS, RLIMIT_NPROC, RLIMIT_NOFILE, RLIMIT_MEMLOCK, RLIMIT_AS = range(5, 10)

struct_rusage = collections.namedtuple(
    "struct_rusage",
    """ru_utime ru_stime ru_maxrss ru_ixrss ru_idrss ru_isrss ru_minflt ru_majflt ru_nswap ru_inblock
    ru_oublock ru_msgsnd ru_msgrcv ru_nsignals ru_nvcsw ru_nivcsw""",
)

setrlimit = prlimit = refusal("only the policy sets the sandbox's limits; wasmhost.budget() has what is left")


def getrlimit(resource: int, /) -> tuple[int, int]:
    return RLIM_INFINITY, RLIM_INFINITY


def getrusage(who: int, /) -> struct_rusage:
    """As on any system, what is not counted is zero."""
    return struct_rusage(0.0 if who == RUSAGE_CHILDREN else time.process_time(), 0.0, *[0] * 14)


def getpagesize() -> int:
    return 1 << 16
