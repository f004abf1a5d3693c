"""What the standard library's `lzma` is built on."""

from libc.stdint cimport UINT64_MAX, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free

include "streams.pxi"

cdef extern from "lzma.h":
    ctypedef struct lzma_stream:
        const uint8_t *next_in
        size_t avail_in
        uint8_t *next_out
        size_t avail_out

    ctypedef struct lzma_filter:
        uint64_t id
        void *options

    ctypedef struct lzma_options_lzma:
        uint32_t dict_size, lc, lp, pb, nice_len, depth
        int mode, mf

    ctypedef struct lzma_options_delta:
        uint32_t dist

    ctypedef struct lzma_options_bcj:
        uint32_t start_offset

    enum:
        LZMA_RUN, LZMA_FINISH, LZMA_FILTERS_MAX, LZMA_TELL_ANY_CHECK, LZMA_TELL_NO_CHECK
        LZMA_STREAM_END, LZMA_NO_CHECK, LZMA_GET_CHECK, LZMA_MEM_ERROR, LZMA_BUF_ERROR

    int lzma_code(lzma_stream *, int action)
    void lzma_end(lzma_stream *)
    int lzma_get_check(lzma_stream *)
    bint lzma_check_is_supported(int check)
    bint lzma_lzma_preset(lzma_options_lzma *, uint32_t preset)
    int lzma_stream_encoder(lzma_stream *, lzma_filter *, int check)
    int lzma_alone_encoder(lzma_stream *, void *options)
    int lzma_raw_encoder(lzma_stream *, lzma_filter *)
    int lzma_auto_decoder(lzma_stream *, uint64_t memory, uint32_t flags)
    int lzma_stream_decoder(lzma_stream *, uint64_t memory, uint32_t flags)
    int lzma_alone_decoder(lzma_stream *, uint64_t memory)
    int lzma_raw_decoder(lzma_stream *, lzma_filter *)
    int lzma_properties_size(uint32_t *size, lzma_filter *)
    int lzma_properties_encode(lzma_filter *, uint8_t *properties)
    int lzma_properties_decode(lzma_filter *, void *allocator, uint8_t *properties, size_t size)

CHECK_NONE, CHECK_CRC32, CHECK_CRC64, CHECK_SHA256, CHECK_ID_MAX, CHECK_UNKNOWN = 0, 1, 4, 10, 15, 16
FILTER_LZMA1, FILTER_LZMA2 = 0x4000000000000001, 0x21
FILTER_DELTA, FILTER_X86, FILTER_POWERPC, FILTER_IA64, FILTER_ARM, FILTER_ARMTHUMB, FILTER_SPARC = range(3, 10)
FORMAT_AUTO, FORMAT_XZ, FORMAT_ALONE, FORMAT_RAW = range(4)
MF_HC3, MF_HC4, MF_BT2, MF_BT3, MF_BT4 = 3, 4, 18, 19, 20
MODE_FAST, MODE_NORMAL, PRESET_DEFAULT, PRESET_EXTREME = 1, 2, 6, 1 << 31
# By liblzma's status.
_PROBLEMS = {
    3: "Unsupported integrity check",
    6: "Memory usage limit exceeded",
    7: "Input format not supported by decoder",
    8: "Invalid or unsupported options",
    9: "Corrupt input data",
}


class LZMAError(Exception):
    """Call to liblzma failed."""


cdef int checked(int status) except -1:
    if status == LZMA_MEM_ERROR:
        raise MemoryError
    # The last only says that a step has had nothing to do.
    if status not in (0, LZMA_STREAM_END, LZMA_NO_CHECK, LZMA_GET_CHECK, LZMA_BUF_ERROR):
        raise LZMAError(_PROBLEMS.get(status, "Internal error"))
    return status


cdef union Options:
    lzma_options_lzma lzma
    lzma_options_delta delta
    lzma_options_bcj bcj


cdef class Chain:
    cdef lzma_filter filters[LZMA_FILTERS_MAX + 1]
    cdef Options options[LZMA_FILTERS_MAX]

    def __cinit__(self, specifications):
        if len(specifications) > LZMA_FILTERS_MAX:
            raise LZMAError(f"Too many filters - liblzma supports a maximum of {LZMA_FILTERS_MAX}")
        for index, specification in enumerate(specifications):
            self.add(index, {**specification})
        self.filters[len(specifications)].id = UINT64_MAX

    cdef add(self, int index, dict left):
        if "id" not in left:
            raise ValueError('Filter specifier must have an "id" entry')
        kind = left.pop("id")
        cdef Options *options = &self.options[index]
        cdef lzma_options_lzma *lzma = &options.lzma
        self.filters[index] = lzma_filter(kind, options)
        if kind in (FILTER_LZMA1, FILTER_LZMA2):
            if lzma_lzma_preset(lzma, left.pop("preset", PRESET_DEFAULT)):
                raise LZMAError("Invalid compression preset")
            lzma.dict_size, lzma.lc = left.pop("dict_size", lzma.dict_size), left.pop("lc", lzma.lc)
            lzma.lp, lzma.pb = left.pop("lp", lzma.lp), left.pop("pb", lzma.pb)
            lzma.mode, lzma.nice_len = left.pop("mode", lzma.mode), left.pop("nice_len", lzma.nice_len)
            lzma.mf, lzma.depth = left.pop("mf", lzma.mf), left.pop("depth", lzma.depth)
        elif kind == FILTER_DELTA:
            options.delta.dist = left.pop("dist", 1)
        elif FILTER_X86 <= kind <= FILTER_SPARC:
            options.bcj.start_offset = left.pop("start_offset", 0)
        else:
            raise ValueError(f"Invalid filter ID: {kind}")
        if left:
            raise ValueError(f"Invalid filter specifier: {', '.join(left)}")


cdef int advance(lzma_stream *stream, Buffers *buffers, int action) except -1:
    stream.next_in, stream.avail_in = <uint8_t *>buffers.source, buffers.source_left
    stream.next_out, stream.avail_out = <uint8_t *>buffers.target, buffers.target_left
    status = checked(lzma_code(stream, action))
    buffers[0] = Buffers(<char *>stream.next_in, stream.avail_in, <char *>stream.next_out, stream.avail_out)
    return status


cdef class LZMACompressor(Compressor):
    cdef lzma_stream stream

    def __cinit__(self, int format=FORMAT_XZ, int check=-1, preset=None, filters=None):
        if format != FORMAT_XZ and check not in (-1, CHECK_NONE):
            raise LZMAError("Integrity checks are only supported by FORMAT_XZ")
        if preset is not None and filters is not None:
            raise ValueError("Cannot specify both preset and filter chain")
        if filters is None and format != FORMAT_RAW:
            kind = FILTER_LZMA2 if format == FORMAT_XZ else FILTER_LZMA1
            filters = [{"id": kind, "preset": PRESET_DEFAULT if preset is None else preset}]
        elif filters is None:
            raise ValueError("Must specify filters for FORMAT_RAW")
        cdef Chain chain = Chain(filters)
        if format == FORMAT_XZ:
            checked(lzma_stream_encoder(&self.stream, chain.filters, CHECK_CRC64 if check == -1 else check))
        elif format == FORMAT_RAW:
            checked(lzma_raw_encoder(&self.stream, chain.filters))
        elif format != FORMAT_ALONE:
            raise ValueError(f"Invalid container format: {format}")
        elif len(filters) == 1 and chain.filters[0].id == FILTER_LZMA1:
            checked(lzma_alone_encoder(&self.stream, chain.filters[0].options))
        else:
            raise ValueError("Invalid filter chain for FORMAT_ALONE - must be a single LZMA1 filter")

    def __dealloc__(self):
        lzma_end(&self.stream)

    cdef int step(self, Buffers *buffers, bint is_last) except -1:
        self.has_ended = advance(&self.stream, buffers, LZMA_FINISH if is_last else LZMA_RUN) == LZMA_STREAM_END


cdef class LZMADecompressor(Decompressor):
    cdef lzma_stream stream
    cdef readonly int check

    def __cinit__(self, int format=FORMAT_AUTO, memlimit=None, filters=None):
        if (format == FORMAT_RAW) != (filters is not None):
            raise ValueError("Filters must be specified for FORMAT_RAW, and for no other")
        if format == FORMAT_RAW and memlimit is not None:
            raise ValueError("Cannot specify memory limit with FORMAT_RAW")
        cdef uint64_t memory = UINT64_MAX if memlimit is None else memlimit
        cdef uint32_t flags = LZMA_TELL_ANY_CHECK | LZMA_TELL_NO_CHECK
        cdef Chain chain = Chain(filters or ())
        self.check = CHECK_UNKNOWN if format in (FORMAT_AUTO, FORMAT_XZ) else CHECK_NONE
        if format == FORMAT_AUTO:
            checked(lzma_auto_decoder(&self.stream, memory, flags))
        elif format == FORMAT_XZ:
            checked(lzma_stream_decoder(&self.stream, memory, flags))
        elif format == FORMAT_ALONE:
            checked(lzma_alone_decoder(&self.stream, memory))
        elif format == FORMAT_RAW:
            checked(lzma_raw_decoder(&self.stream, chain.filters))
        else:
            raise ValueError(f"Invalid container format: {format}")

    def __dealloc__(self):
        lzma_end(&self.stream)

    cdef int step(self, Buffers *buffers, bint is_last) except -1:
        status = advance(&self.stream, buffers, LZMA_RUN)
        if status in (LZMA_GET_CHECK, LZMA_NO_CHECK):
            self.check = lzma_get_check(&self.stream)
        self.has_ended = status == LZMA_STREAM_END


def is_check_supported(int check_id, /):
    return lzma_check_is_supported(check_id)


def _encode_filter_properties(specification, /):
    cdef Chain chain = Chain([specification])
    cdef uint32_t size
    checked(lzma_properties_size(&size, chain.filters))
    properties = bytearray(size)
    checked(lzma_properties_encode(chain.filters, <uint8_t *><char *>properties))
    return bytes(properties)


def _decode_filter_properties(uint64_t filter_id, encoded, /):
    cdef bytes properties = bytes(memoryview(encoded))
    cdef lzma_filter decoded = lzma_filter(filter_id, NULL)
    checked(lzma_properties_decode(&decoded, NULL, <uint8_t *><char *>properties, len(properties)))
    cdef Options *options = <Options *>decoded.options
    found = {"id": filter_id}
    if filter_id == FILTER_LZMA1:
        found.update(lc=options.lzma.lc, lp=options.lzma.lp, pb=options.lzma.pb)
    if filter_id in (FILTER_LZMA1, FILTER_LZMA2):
        found.update(dict_size=options.lzma.dict_size)
    elif filter_id == FILTER_DELTA:
        found.update(dist=options.delta.dist)
    elif options != NULL:
        found.update(start_offset=options.bcj.start_offset)
    free(options)
    return found
