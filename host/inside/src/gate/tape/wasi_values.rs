//! WASI's own types on a track.

use super::values::{Taped, taped};
use crate::fs::{flag_bits, flags_of};
use wasmtime_wasi::p2::bindings::{
    clocks::wall_clock::Datetime,
    filesystem::types::{
        self as fs, DescriptorFlags, DescriptorStat, DirectoryEntry, MetadataHashValue,
    },
    io::streams::StreamError,
    sockets::network,
};
use wasmtime_wasi_http::p2::bindings::http::types::{
    self as http, DnsErrorPayload, FieldSizePayload, TlsAlertReceivedPayload,
};

taped! {
    record Datetime { seconds, nanoseconds }
    record MetadataHashValue { lower, upper }
    record DirectoryEntry { type_, name }
    record DescriptorStat {
        type_, link_count, size, data_access_timestamp, data_modification_timestamp,
        status_change_timestamp
    }
    record DnsErrorPayload { rcode, info_code }
    record TlsAlertReceivedPayload { alert_id, alert_message }
    record FieldSizePayload { field_name, field_size }
}

taped! {
    variant StreamError { LastOperationFailed(error), Closed }
    variant fs::DescriptorType {
        Unknown, BlockDevice, CharacterDevice, Directory, Fifo, SymbolicLink, RegularFile, Socket
    }
    variant fs::ErrorCode {
        Access, WouldBlock, Already, BadDescriptor, Busy, Deadlock, Quota, Exist, FileTooLarge,
        IllegalByteSequence, InProgress, Interrupted, Invalid, Io, IsDirectory, Loop, TooManyLinks,
        MessageSize, NameTooLong, NoDevice, NoEntry, NoLock, InsufficientMemory, InsufficientSpace,
        NotDirectory, NotEmpty, NotRecoverable, Unsupported, NoTty, NoSuchDevice, Overflow,
        NotPermitted, Pipe, ReadOnly, InvalidSeek, TextFileBusy, CrossDevice
    }
    variant network::ErrorCode {
        Unknown, AccessDenied, NotSupported, InvalidArgument, OutOfMemory, Timeout,
        ConcurrencyConflict, NotInProgress, WouldBlock, InvalidState, NewSocketLimit,
        AddressNotBindable, AddressInUse, RemoteUnreachable, ConnectionRefused, ConnectionReset,
        ConnectionAborted, DatagramTooLarge, NameUnresolvable, TemporaryResolverFailure,
        PermanentResolverFailure
    }
    variant http::Method {
        Get, Head, Post, Put, Delete, Connect, Options, Trace, Patch, Other(name)
    }
    variant http::Scheme { Http, Https, Other(name) }
    variant http::HeaderError { InvalidSyntax, Forbidden, Immutable }
    variant http::ErrorCode {
        DnsTimeout, DnsError(payload), DestinationNotFound, DestinationUnavailable,
        DestinationIpProhibited, DestinationIpUnroutable, ConnectionRefused, ConnectionTerminated,
        ConnectionTimeout, ConnectionReadTimeout, ConnectionWriteTimeout, ConnectionLimitReached,
        TlsProtocolError, TlsCertificateError, TlsAlertReceived(payload), HttpRequestDenied,
        HttpRequestLengthRequired, HttpRequestBodySize(size), HttpRequestMethodInvalid,
        HttpRequestUriInvalid, HttpRequestUriTooLong, HttpRequestHeaderSectionSize(size),
        HttpRequestHeaderSize(field), HttpRequestTrailerSectionSize(size),
        HttpRequestTrailerSize(field), HttpResponseIncomplete, HttpResponseHeaderSectionSize(size),
        HttpResponseHeaderSize(field), HttpResponseBodySize(size),
        HttpResponseTrailerSectionSize(size), HttpResponseTrailerSize(field),
        HttpResponseTransferCoding(coding), HttpResponseContentCoding(coding), HttpResponseTimeout,
        HttpUpgradeFailed, HttpProtocolError, LoopDetected, ConfigurationError, InternalError(why)
    }
}

impl Taped for DescriptorFlags {
    fn put(&self, track: &mut Vec<u8>) {
        flag_bits(*self).put(track);
    }

    fn take(track: &mut &[u8]) -> Option<Self> {
        u8::take(track).map(flags_of)
    }
}
