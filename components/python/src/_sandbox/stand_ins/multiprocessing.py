"""`_multiprocessing` and `_posixshmem`, as on a system with no semaphores or shared memory."""

from ..refusals import refusal

sem_unlink = shm_open = shm_unlink = refusal(
    "the sandbox has one process; use the locks and queues of threading and queue, or multiprocessing.Pool"
)


class SemLock:
    SEM_VALUE_MAX = 2**31 - 1
    __init__ = shm_open
