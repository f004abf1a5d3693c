# The compressor and decompressor objects of the standard library, over a codec that works in steps.

from cpython.bytes cimport PyBytes_FromStringAndSize

cdef enum:
    CHUNK = 1 << 16


cdef struct Buffers:
    const char *source
    size_t source_left
    char *target
    size_t target_left


cdef class Codec:
    cdef bint has_ended

    cdef int step(self, Buffers *buffers, bint is_last) except -1:
        """Moves what it can, and sets `has_ended` at the end of the stream."""

    cdef bytes run(self, Buffers *buffers, Py_ssize_t most, bint is_last):
        """Stops at the end of the stream, with `most` bytes, or when it needs more input."""
        cdef char chunk[CHUNK]
        cdef size_t room
        made = []
        while True:
            room = CHUNK if most < 0 else min(CHUNK, most)
            buffers.target, buffers.target_left = chunk, room
            self.step(buffers, is_last)
            made.append(PyBytes_FromStringAndSize(chunk, room - buffers.target_left))
            most -= (room - buffers.target_left) * (most > 0)
            if self.has_ended or most == 0 or not (is_last or buffers.source_left or not buffers.target_left):
                return b"".join(made)

    def __reduce__(self):
        raise TypeError(f"cannot pickle {type(self).__name__} object")


cdef class Compressor(Codec):
    def compress(self, data, /):
        if self.has_ended:
            raise ValueError("Compressor has been flushed")
        cdef bytes source = bytes(memoryview(data))
        cdef Buffers buffers = Buffers(source, len(source), NULL, 0)
        return self.run(&buffers, -1, False) if source else b""

    def flush(self):
        if self.has_ended:
            raise ValueError("Repeated call to flush()")
        cdef Buffers buffers = Buffers(NULL, 0, NULL, 0)
        return self.run(&buffers, -1, True)


cdef class Decompressor(Codec):
    cdef bytes unread
    cdef size_t start
    cdef readonly bint needs_input

    def __cinit__(self):
        self.unread, self.needs_input = b"", True

    @property
    def eof(self):
        return self.has_ended

    @property
    def unused_data(self):
        return self.unread[self.start:] if self.has_ended else b""

    def decompress(self, data, Py_ssize_t max_length=-1):
        if self.has_ended:
            raise EOFError("End of stream already reached")
        if memoryview(data).nbytes:
            self.unread, self.start = self.unread[self.start:] + bytes(data), 0
        cdef Buffers buffers = Buffers(<char *>self.unread + self.start, len(self.unread) - self.start, NULL, 0)
        made = self.run(&buffers, max_length, False)
        self.start = len(self.unread) - buffers.source_left
        self.needs_input = not (self.has_ended or buffers.source_left or len(made) == max_length)
        return made
