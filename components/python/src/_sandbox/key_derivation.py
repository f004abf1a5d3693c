"""The functions that `hashlib` takes from OpenSSL, which this Python is built without."""

import hmac
import struct
from typing import Any

# Salsa20 works on four words at a time. Here each four are one integer, with 64 bits to a word for carries.
_DIAGONALS = ((0, 5, 10, 15), (4, 9, 14, 3), (8, 13, 2, 7), (12, 1, 6, 11))
_WORDS = sum(0xFFFFFFFF << 64 * lane for lane in range(4))


def pbkdf2_hmac(
    hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None
) -> bytes:
    if iterations < 1 or (dklen is not None and dklen < 1):
        raise ValueError("iterations and key length must be greater than 0")
    keyed: Any = hmac.new(password, digestmod=hash_name)
    length, key = dklen or keyed.digest_size, b""
    while len(key) < length:
        link, block = bytes(salt) + (len(key) // keyed.digest_size + 1).to_bytes(4), 0
        for _ in range(iterations):
            link = hmac.digest(password, link, hash_name)
            block ^= int.from_bytes(link)
        key += block.to_bytes(keyed.digest_size)
    return key[:length]


def scrypt(
    password: bytes, *, salt: bytes, n: int, r: int, p: int, maxmem: int = 0, dklen: int = 64
) -> bytes:
    """RFC 7914."""
    if n < 2 or n & (n - 1):
        raise ValueError("n must be a power of 2.")
    if r < 1 or p < 1 or n.bit_length() > 16 * r or 128 * r * (n + 2 + p) > (maxmem or 32 << 20):
        raise ValueError("Invalid parameter combination for n, r, p, maxmem: memory limit exceeded")
    password, size = bytes(memoryview(password)), 128 * r
    blocks = pbkdf2_hmac("sha256", password, salt, 1, p * size)
    mixed = b"".join(_mix(blocks[start : start + size], n) for start in range(0, len(blocks), size))
    return pbkdf2_hmac("sha256", password, mixed, 1, dklen)


def _mix(block: bytes, n: int) -> bytes:
    state = [
        sum(words[index] << 64 * lane for lane, index in enumerate(diagonal))
        for words in struct.iter_unpack("<16I", block)
        for diagonal in _DIAGONALS
    ]
    table = []
    for _ in range(n):
        # Two integers fill each other's gaps, which halves the memory.
        pairs = zip(state[::2], state[1::2], strict=True)
        table.append(b"".join([(low | high << 32).to_bytes(32) for low, high in pairs]))
        state = _mix_once(state)
    for _ in range(n):
        entry = table[state[-4] & (n - 1)]
        for index in range(0, len(state), 2):
            pair = int.from_bytes(entry[16 * index : 16 * index + 32])
            state[index] ^= pair & _WORDS
            state[index + 1] ^= pair >> 32 & _WORDS
        state = _mix_once(state)
    words = [0] * (4 * len(state))
    for row, lanes in enumerate(state):
        for lane, index in enumerate(_DIAGONALS[row % 4]):
            words[row // 4 * 16 + index] = lanes >> 64 * lane & 0xFFFFFFFF
    return struct.pack(f"<{len(words)}I", *words)


def _mix_once(state: list[int]) -> list[int]:
    halves: tuple[list[int], list[int]] = [], []
    mask = _WORDS
    a, b, c, d = state[-4:]
    for at in range(0, len(state), 4):
        a, b, c, d = before = a ^ state[at], b ^ state[at + 1], c ^ state[at + 2], d ^ state[at + 3]
        for _ in range(8):
            # The product is each word twice over, so a shift of it is a rotation.
            b ^= (a + d & mask) * 0x100000001 >> 25 & mask
            c ^= (b + a & mask) * 0x100000001 >> 23 & mask
            d ^= (c + b & mask) * 0x100000001 >> 19 & mask
            a ^= (d + c & mask) * 0x100000001 >> 14 & mask
            b, c, d = (d >> 64 | d << 192) & mask, (c >> 128 | c << 128) & mask, (b >> 192 | b << 64) & mask
        a, b, c, d = a + before[0] & mask, b + before[1] & mask, c + before[2] & mask, d + before[3] & mask
        halves[at // 4 % 2].extend((a, b, c, d))
    return halves[0] + halves[1]
