"""A stand-in for `ssl`. The host does TLS and always verifies, so a context has nothing to decide."""

import enum
import sys
import types
from typing import Any, NoReturn


class SSLError(OSError):
    pass


class SSLCertVerificationError(SSLError, ValueError):
    pass


class SSLSocket:
    def __init__(self, *args: object, **options: object) -> None:
        raise SSLError("the sandbox has no sockets; use urllib, requests or httpx")


class VerifyMode(enum.IntEnum):
    CERT_NONE = 0
    CERT_OPTIONAL = 1
    CERT_REQUIRED = 2


class Purpose(enum.Enum):
    SERVER_AUTH = 1
    CLIENT_AUTH = 2


class TLSVersion(enum.IntEnum):
    MINIMUM_SUPPORTED = -2
    MAXIMUM_SUPPORTED = -1
    TLSv1 = 769
    TLSv1_1 = 770
    TLSv1_2 = 771
    TLSv1_3 = 772


class SSLContext:
    check_hostname, verify_mode, options, verify_flags, post_handshake_auth = True, 2, 0, 0, None

    def __init__(self, *args: object, **options: object) -> None:
        """Takes what `create_default_context` does, too."""

    def load_verify_locations(self, *args: object, **options: object) -> None:
        """The operator chooses the roots and the ciphers."""

    load_default_certs = set_default_verify_paths = set_ciphers = set_alpn_protocols = load_verify_locations

    def load_cert_chain(self, *args: object, **options: object) -> NoReturn:
        raise SSLError("the sandbox cannot send a client certificate; have the policy attach a token")

    wrap_socket = wrap_bio = SSLSocket


def install() -> None:
    names: dict[str, Any] = {
        kind.__name__: kind for kind in (SSLError, SSLCertVerificationError, Purpose, TLSVersion, SSLContext)
    }
    names |= dict.fromkeys(
        ["create_default_context", "_create_default_https_context", "_create_unverified_context"], SSLContext
    )
    names |= {
        "CertificateError": SSLCertVerificationError,
        "VerifyMode": VerifyMode,
        **VerifyMode.__members__,
    }
    # Packages name these on import.
    names |= dict.fromkeys(["SSLSocket", "SSLObject", "SSLSession", "MemoryBIO"], SSLSocket)
    for error in (
        "SSLEOFError",
        "SSLSyscallError",
        "SSLWantReadError",
        "SSLWantWriteError",
        "SSLZeroReturnError",
    ):
        names[error] = type(error, (SSLError,), {"__module__": "ssl"})
    for option in ("COMPRESSION", "RENEGOTIATION", "SSLv2", "SSLv3", "TICKET", "TLSv1", "TLSv1_1"):
        names[f"OP_NO_{option}"] = 0
    names |= {"PROTOCOL_TLS": 2, "PROTOCOL_SSLv23": 2, "PROTOCOL_TLS_CLIENT": 16, "HAS_SNI": True}
    names |= {"PROTOCOL_TLS_SERVER": 17, "PROTOCOL_TLSv1_2": 5, "HAS_ALPN": True, "HAS_TLSv1_3": True}
    names |= {"HAS_NEVER_CHECK_COMMON_NAME": True, "VERIFY_X509_PARTIAL_CHAIN": 0, "VERIFY_X509_STRICT": 0}
    # urllib3 refuses to import, or warns, unless it sees these.
    names |= {
        "OPENSSL_VERSION": "OpenSSL is not used: the host does TLS",
        "OPENSSL_VERSION_INFO": (3, 0, 0, 0, 0),
    }
    sys.modules["ssl"] = types.ModuleType("ssl", __doc__)
    vars(sys.modules["ssl"]).update(names)
