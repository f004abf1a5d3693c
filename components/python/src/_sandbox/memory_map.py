"""The `mmap` module. WASI cannot map a file, so a map is a copy whose changes are written back."""

import atexit
import os
import weakref
from collections.abc import Iterator
from typing import Any, Self

ACCESS_DEFAULT, ACCESS_READ, ACCESS_WRITE, ACCESS_COPY = range(4)
PROT_READ, PROT_WRITE = MAP_SHARED, MAP_PRIVATE = 1, 2
MAP_ANON = MAP_ANONYMOUS = 32
MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED = range(4)
PAGESIZE = ALLOCATIONGRANULARITY = 4096
error = OSError

# Those whose changes have to be looked for.
_lent: weakref.WeakSet["mmap"] = weakref.WeakSet()


class mmap:
    closed = True

    def __init__(
        self,
        fileno: int,
        length: int,
        flags: int = MAP_SHARED,
        prot: int = PROT_READ | PROT_WRITE,
        access: int = ACCESS_DEFAULT,
        offset: int = 0,
    ) -> None:
        if length < 0 or offset < 0:
            raise OverflowError("memory mapped length and offset must be positive")
        self._fileno, self._offset, self._position, self._size = fileno, offset, 0, length
        self._is_writable = access != ACCESS_READ and bool(prot & PROT_WRITE)
        is_private = fileno == -1 or access == ACCESS_COPY or flags & MAP_PRIVATE
        self._is_shared = self._is_writable and not is_private
        # What the file holds, from when a buffer is first lent: changes through one can only be found later.
        self._saved: bytearray | None = None
        self._copy = bytearray(length) if fileno == -1 else self._load(length)
        if self._is_shared:
            self._fileno = os.dup(fileno)
        self.closed = False

    def _load(self, length: int) -> bytearray:
        self._size = os.fstat(self._fileno).st_size
        if not length and not self._size:
            raise ValueError("cannot mmap an empty file")
        if self._offset + (length or 1) > self._size:
            raise ValueError("mmap length is greater than file size")
        data, length = bytearray(), length or self._size - self._offset
        while chunk := os.pread(self._fileno, min(length - len(data), 1 << 20), self._offset + len(data)):
            data += chunk
        return data

    @property
    def _data(self) -> bytearray:
        if self.closed:
            raise ValueError("mmap closed or invalid")
        return self._copy

    def _store(self, start: int, end: int) -> None:
        if self._saved is not None:
            self._saved[start:end] = self._copy[start:end]
        while self._is_shared and start < end:
            start += os.pwrite(self._fileno, self._copy[start:end], self._offset + start)

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[bytes]:
        return (bytes([byte]) for byte in self._data)

    def __getitem__(self, key: int | slice) -> int | bytes:
        return bytes(self._data[key]) if isinstance(key, slice) else self._data[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self._is_writable:
            raise TypeError("mmap can't modify a readonly memory map.")
        places: Any = range(len(self))[key]
        if not isinstance(key, slice):
            places = [places]
        elif len(places) != memoryview(value).nbytes:
            raise IndexError("mmap slice assignment is wrong size")
        self._data[key] = value
        if places:
            self._store(min(places[0], places[-1]), max(places[0], places[-1]) + 1)

    def __buffer__(self, flags: int) -> memoryview:
        if self._is_shared and self._saved is None:
            self._saved = self._data.copy()
            _lent.add(self)
            atexit.unregister(_flush_lent)
            atexit.register(_flush_lent)
        return memoryview(self._data) if self._is_writable else memoryview(self._data).toreadonly()

    def __release_buffer__(self, view: memoryview) -> None:
        view.release()

    def read(self, n: int | None = None) -> bytes:
        data = bytes(self._data[self._position : None if n is None or n < 0 else self._position + n])
        self._position += len(data)
        return data

    def read_byte(self) -> int:
        if self._position >= len(self):
            raise ValueError("read byte out of range")
        return self.read(1)[0]

    def readline(self) -> bytes:
        end = self.find(b"\n")
        return self.read(None if end < 0 else end + 1 - self._position)

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        if self._position + size > len(self):
            raise ValueError("data out of range")
        self[self._position : self._position + size] = data
        self._position += size
        return size

    def write_byte(self, byte: int) -> None:
        self.write(bytes([byte]))

    def move(self, dest: int, src: int, count: int) -> None:
        if min(dest, src, count) < 0 or max(dest, src) + count > len(self):
            raise ValueError("source, destination, or count out of range")
        self[dest : dest + count] = self._data[src : src + count]

    def find(self, sub: bytes, start: int | None = None, end: int | None = None) -> int:
        return self._data.find(sub, self._position if start is None else start, end)

    def rfind(self, sub: bytes, start: int | None = None, end: int | None = None) -> int:
        return self._data.rfind(sub, self._position if start is None else start, end)

    def seek(self, pos: int, whence: int = os.SEEK_SET) -> int:
        pos += (0, self._position, len(self))[whence]
        if not 0 <= pos <= len(self):
            raise ValueError("seek out of range")
        self._position = pos
        return pos

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def size(self) -> int:
        return self._size

    def resize(self, newsize: int) -> None:
        if not (self._is_shared or (self._is_writable and self._fileno == -1)):
            raise TypeError("mmap can't resize a readonly or copy-on-write memory map.")
        self.flush()
        self._data[newsize:] = bytes(max(0, newsize - len(self)))
        self._saved, self._size = None, self._offset + newsize
        if self._is_shared:
            os.ftruncate(self._fileno, self._size)

    def madvise(self, option: int, start: int = 0, length: int = 0) -> None:
        """It is all in memory already."""

    def flush(self, offset: int = 0, size: int = 0) -> None:
        if self._saved is not None:
            for start in range(0, len(self), PAGESIZE):
                end = min(start + PAGESIZE, len(self))
                if self._copy[start:end] != self._saved[start:end]:
                    self._store(start, end)

    def close(self) -> None:
        if not self.closed:
            self.flush()
            self.closed, self._copy, self._saved = True, bytearray(), None
            if self._is_shared:
                os.close(self._fileno)

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _flush_lent() -> None:
    for each in _lent:
        each.flush()
