//! `wasi:sockets`, which no policy grants. Stock guests import it whether or not they use it, so it
//! links, and each way to get a socket is refused.

use super::{Gate, StoreData, import::Interface};
use wasmhost_policy::Denial;
use wasmhost_protocol::seam::Notice;
use wasmtime::{
    Result,
    component::{Linker, Resource},
};
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddressFamily};

/// A guest can have this handle, which lets it do nothing.
pub(super) struct Network;
// These types have no values, so the compiler proves that no guest is ever given one.
enum AddressStream {}
enum TcpSocket {}
enum UdpSocket {}
enum IncomingDatagrams {}
enum OutgoingDatagrams {}

const SOCKET_METHODS: [&str; 10] = [
    "start-bind",
    "finish-bind",
    "local-address",
    "remote-address",
    "address-family",
    "receive-buffer-size",
    "set-receive-buffer-size",
    "send-buffer-size",
    "set-send-buffer-size",
    "subscribe",
];
const TCP_METHODS: [&str; 18] = [
    "start-connect",
    "finish-connect",
    "start-listen",
    "finish-listen",
    "accept",
    "is-listening",
    "set-listen-backlog-size",
    "keep-alive-enabled",
    "set-keep-alive-enabled",
    "keep-alive-idle-time",
    "set-keep-alive-idle-time",
    "keep-alive-interval",
    "set-keep-alive-interval",
    "keep-alive-count",
    "set-keep-alive-count",
    "hop-limit",
    "set-hop-limit",
    "shutdown",
];

pub(super) fn link(linker: &mut Linker<StoreData>) {
    Interface::wasi(linker, "wasi:sockets/network").resource::<Network>("network");
    Interface::wasi(linker, "wasi:sockets/instance-network")
        .quick("instance-network", |g, ()| Ok(g.table.push(Network)?));

    let mut lookup = Interface::wasi(linker, "wasi:sockets/ip-name-lookup");
    lookup.resource::<AddressStream>("resolve-address-stream");
    lookup.unreachable(
        "resolve-address-stream",
        &["resolve-next-address", "subscribe"],
    );
    lookup.call(
        "resolve-addresses(network, name)",
        |g, (_, name): (Resource<Network>, String)| {
            g.refuse_socket::<AddressStream>(&format!("resolve {name}"))
        },
    );

    let mut tcp = Interface::wasi(linker, "wasi:sockets/tcp");
    tcp.resource::<TcpSocket>("tcp-socket");
    tcp.unreachable("tcp-socket", &SOCKET_METHODS);
    tcp.unreachable("tcp-socket", &TCP_METHODS);
    Interface::wasi(linker, "wasi:sockets/tcp-create-socket").call(
        "create-tcp-socket(address-family)",
        |g, _: (IpAddressFamily,)| g.refuse_socket::<TcpSocket>("open a TCP socket"),
    );

    let mut udp = Interface::wasi(linker, "wasi:sockets/udp");
    udp.resource::<UdpSocket>("udp-socket");
    udp.unreachable("udp-socket", &SOCKET_METHODS);
    udp.unreachable(
        "udp-socket",
        &["stream", "unicast-hop-limit", "set-unicast-hop-limit"],
    );
    udp.resource::<IncomingDatagrams>("incoming-datagram-stream");
    udp.unreachable("incoming-datagram-stream", &["receive", "subscribe"]);
    udp.resource::<OutgoingDatagrams>("outgoing-datagram-stream");
    udp.unreachable(
        "outgoing-datagram-stream",
        &["check-send", "send", "subscribe"],
    );
    Interface::wasi(linker, "wasi:sockets/udp-create-socket").call(
        "create-udp-socket(address-family)",
        |g, _: (IpAddressFamily,)| g.refuse_socket::<UdpSocket>("open a UDP socket"),
    );
}

impl Gate {
    fn refuse_socket<T>(&self, target: &str) -> Result<Result<Resource<T>, ErrorCode>> {
        // The refusal holds even if the log cannot take it.
        _ = self.outside.tell(Notice::Denial(Denial::guarded(
            target,
            "guests get no sockets; use wasi:http, under an [[http]] rule",
        )));
        Ok(Err(ErrorCode::AccessDenied))
    }
}
