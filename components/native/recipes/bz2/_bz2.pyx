"""What the standard library's `bz2` is built on."""

include "streams.pxi"

cdef extern from "bzlib.h":
    ctypedef struct bz_stream:
        char *next_in
        unsigned int avail_in
        char *next_out
        unsigned int avail_out

    enum:
        BZ_RUN, BZ_FINISH, BZ_STREAM_END, BZ_MEM_ERROR, BZ_DATA_ERROR, BZ_DATA_ERROR_MAGIC

    int BZ2_bzCompressInit(bz_stream *, int level, int verbosity, int work_factor)
    int BZ2_bzCompress(bz_stream *, int action)
    int BZ2_bzCompressEnd(bz_stream *)
    int BZ2_bzDecompressInit(bz_stream *, int verbosity, int is_small)
    int BZ2_bzDecompress(bz_stream *)
    int BZ2_bzDecompressEnd(bz_stream *)


cdef int checked(int status) except -1:
    if status == BZ_MEM_ERROR:
        raise MemoryError
    if status in (BZ_DATA_ERROR, BZ_DATA_ERROR_MAGIC):
        raise OSError("Invalid data stream")
    if status < 0:
        raise ValueError(f"libbzip2 has failed with status {status}")
    return status


cdef int advance(bz_stream *stream, Buffers *buffers, int action) except -1:
    """An `action` of -1 decompresses. Says whether the stream has ended."""
    stream.next_in, stream.avail_in = <char *>buffers.source, buffers.source_left
    stream.next_out, stream.avail_out = buffers.target, buffers.target_left
    # With no input, libbzip2 takes a step that finds nothing to write for an error.
    if action == BZ_RUN and not stream.avail_in:
        return False
    status = checked(BZ2_bzDecompress(stream) if action < 0 else BZ2_bzCompress(stream, action))
    buffers[0] = Buffers(stream.next_in, stream.avail_in, stream.next_out, stream.avail_out)
    return status == BZ_STREAM_END


cdef class BZ2Compressor(Compressor):
    cdef bz_stream stream

    def __cinit__(self, int compresslevel=9, /):
        if not 1 <= compresslevel <= 9:
            raise ValueError("compresslevel must be between 1 and 9")
        checked(BZ2_bzCompressInit(&self.stream, compresslevel, 0, 0))

    def __dealloc__(self):
        BZ2_bzCompressEnd(&self.stream)

    cdef int step(self, Buffers *buffers, bint is_last) except -1:
        self.has_ended = advance(&self.stream, buffers, BZ_FINISH if is_last else BZ_RUN)


cdef class BZ2Decompressor(Decompressor):
    cdef bz_stream stream

    def __cinit__(self):
        checked(BZ2_bzDecompressInit(&self.stream, 0, 0))

    def __dealloc__(self):
        BZ2_bzDecompressEnd(&self.stream)

    cdef int step(self, Buffers *buffers, bint is_last) except -1:
        self.has_ended = advance(&self.stream, buffers, -1)
