"""Error numbers, which in WASI are not the ones that people know."""

import errno

LINUX_NUMBERS = {
    errno.EPERM: 1, errno.ENOENT: 2, errno.EACCES: 13, errno.EEXIST: 17, errno.ENOTDIR: 20, errno.EISDIR: 21,
    errno.EINVAL: 22, errno.ENOTEMPTY: 39, errno.ELOOP: 40, errno.ECONNREFUSED: 111,
    errno.ESRCH: 3, errno.E2BIG: 7, errno.ENOEXEC: 8, errno.ECHILD: 10, errno.EPIPE: 32,
}  # fmt: skip


class Errno(int):
    """Equal to the constant in `errno`, which has WASI's numbers, and shown as the familiar one."""

    def __repr__(self) -> str:
        return str(LINUX_NUMBERS[self])
