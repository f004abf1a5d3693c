"""`_bz2`, `_lzma` and `_zstd`: the names that their modules need on import, and no codec."""

from ..refusals import refusal

ADVICE = (
    "the sandbox has no Zstandard, and has bzip2 and xz only if its policy declares the packages "
    "bz2 and lzma; use gzip, zlib or zipfile"
)

CHECK_NONE, CHECK_CRC32, CHECK_CRC64, CHECK_SHA256, CHECK_ID_MAX, CHECK_UNKNOWN = 0, 1, 4, 10, 15, 16
FILTER_LZMA1, FILTER_LZMA2 = 0x4000000000000001, 0x21
FILTER_DELTA, FILTER_X86, FILTER_POWERPC, FILTER_IA64, FILTER_ARM, FILTER_ARMTHUMB, FILTER_SPARC = range(
    3, 10
)
FORMAT_AUTO, FORMAT_XZ, FORMAT_ALONE, FORMAT_RAW = range(4)
MF_HC3, MF_HC4, MF_BT2, MF_BT3, MF_BT4 = 3, 4, 18, 19, 20
MODE_FAST, MODE_NORMAL, PRESET_DEFAULT, PRESET_EXTREME = 1, 2, 6, 1 << 31

zstd_version, zstd_version_number, ZSTD_CLEVEL_DEFAULT, ZSTD_DStreamOutSize = "0.0.0", 0, 3, 1 << 17
# The members of the enums of `compression.zstd`. No codec reads their values.
_ZSTD_MEMBERS = """
    c_compressionLevel c_windowLog c_hashLog c_chainLog c_searchLog c_minMatch c_targetLength c_strategy
    c_enableLongDistanceMatching c_ldmHashLog c_ldmMinMatch c_ldmBucketSizeLog c_ldmHashRateLog
    c_contentSizeFlag c_checksumFlag c_dictIDFlag c_nbWorkers c_jobSize c_overlapLog d_windowLogMax
    fast dfast greedy lazy lazy2 btlazy2 btopt btultra btultra2
"""
vars().update({f"ZSTD_{name}": value for value, name in enumerate(_ZSTD_MEMBERS.split())})


class LZMAError(Exception):
    pass


class ZstdError(Exception):
    pass


class _Codec:
    CONTINUE, FLUSH_BLOCK, FLUSH_FRAME = range(3)
    __init__ = refusal(ADVICE)


BZ2Compressor = BZ2Decompressor = LZMACompressor = LZMADecompressor = _Codec
ZstdCompressor = ZstdDecompressor = ZstdDict = _Codec
_encode_filter_properties = _decode_filter_properties = refusal(ADVICE)
get_frame_size = get_frame_info = get_param_bounds = train_dict = finalize_dict = refusal(ADVICE)


def is_check_supported(check_id: int, /) -> bool:
    return False


def set_parameter_types(*kinds: type) -> None:
    """They are for a codec's error messages."""
