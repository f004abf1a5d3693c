//! The address check: a granted name must not lead into the operator's own network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// Which addresses a permitted request may connect to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reach {
    Public,
    /// `private = true`: also private and loopback addresses, but never link-local ones.
    Private,
    /// The rule names `localhost`.
    Loopback,
    /// The rule names this very address.
    Named(IpAddr),
}

/// An address that passed the check. Connecting needs one, and only [`Reach::approve`] makes one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ApprovedAddr(SocketAddr);

impl ApprovedAddr {
    pub fn get(self) -> SocketAddr {
        self.0
    }
}

impl Reach {
    /// `None` if `address` is out of reach. Connect to the result, and do not resolve the name
    /// again: a second answer could differ.
    pub fn approve(self, address: SocketAddr) -> Option<ApprovedAddr> {
        self.includes(address.ip()).then_some(ApprovedAddr(address))
    }

    pub(crate) fn includes(self, address: IpAddr) -> bool {
        match self {
            Self::Public => classify(address) == Class::Public,
            Self::Private => classify(address) != Class::Special,
            Self::Loopback => address.is_loopback(),
            Self::Named(named) => address == named,
        }
    }
}

#[derive(Debug, PartialEq)]
enum Class {
    Public,
    Private,
    /// Link-local, cloud metadata, multicast and the like.
    Special,
}

fn classify(address: IpAddr) -> Class {
    match address {
        IpAddr::V4(address) => classify_v4(address),
        IpAddr::V6(address) => classify_v6(address),
    }
}

fn classify_v4(address: Ipv4Addr) -> Class {
    // The first arm that matches wins, and most metadata addresses lie in a private block.
    match address.octets() {
        // Metadata services outside link-local: Alibaba Cloud, Volcano Engine, UCloud and Azure.
        [100, 100, 100, 200] | [100, 96, 0, 96] | [100, 80, 80, 80] | [168, 63, 129, 16] => {
            Class::Special
        }
        // "This network", multicast and reserved, link-local, and the IETF's own assignments.
        [0 | 224.., ..] | [169, 254, ..] | [192, 0, 0, _] => Class::Special,
        // The private blocks, loopback, carrier-grade NAT and benchmarking.
        [10 | 127, ..]
        | [172, 16..=31, ..]
        | [192, 168, ..]
        | [100, 64..=127, ..]
        | [198, 18 | 19, ..] => Class::Private,
        // The blocks for documentation, and the 6to4 relays.
        [192, 0, 2, _] | [198, 51, 100, _] | [203, 0, 113, _] | [192, 88, 99, _] => Class::Private,
        _ => Class::Public,
    }
}

fn classify_v6(address: Ipv6Addr) -> Class {
    let embedded =
        |high: u16, low: u16| classify_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 1] => Class::Private,
        // IPv4-mapped, NAT64 and 6to4 addresses lead wherever the IPv4 address inside them does.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => embedded(high, low),
        // Metadata services: AWS, Google Cloud, Linode, Scaleway and Alibaba Cloud.
        [0xfd00, 0xec2, ..]
        | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254]
        | [0xfd00, 0xa9fe, 0xa9fe, 0, 0, 0, 0, 1]
        | [0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42]
        | [0xfd00, 0x100, 0, 0, 0, 0, 0x100, 0x200] => Class::Special,
        // Oracle Cloud's metadata address ends in 169.254.169.254. So would another provider's, or
        // that address behind a translator with any prefix.
        [.., 0xa9fe, 0xa9fe] => Class::Special,
        // The block that holds Teredo.
        [0x2001, 0..=0x1ff, ..] => Class::Special,
        // Unique local, site-local, and the two blocks for documentation.
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] | [0x2001, 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => {
            Class::Private
        }
        // Only global unicast is public, so a block that is not listed here is refused.
        [0x2000..=0x3fff, ..] => Class::Public,
        _ => Class::Special,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reached_by(address: &str) -> (bool, bool) {
        let address = address.parse().unwrap();
        (
            Reach::Public.includes(address),
            Reach::Private.includes(address),
        )
    }

    #[test]
    fn public_addresses_need_no_grant() {
        for address in [
            "1.1.1.1",
            "172.32.0.1",
            "100.128.0.1",
            "2606:4700::1",
            "::ffff:8.8.8.8",
            "64:ff9b::808:808",
        ] {
            assert_eq!(reached_by(address), (true, true), "{address}");
        }
    }

    #[test]
    fn private_addresses_need_private_true() {
        for address in [
            "10.0.0.1",
            "127.0.0.1",
            "127.9.9.9",
            "172.16.0.1",
            "172.31.255.255",
            "192.168.1.1",
            "100.64.0.1",
            "198.18.0.1",
            "::1",
            "fd12::1",
            "fd00:42::43",
            "fd00:c1::1",
            "100.96.0.97",
            "::ffff:10.0.0.1",
            "64:ff9b::a00:1",
            "2002:7f00:1::",
        ] {
            assert_eq!(reached_by(address), (false, true), "{address}");
        }
    }

    #[test]
    fn no_name_reaches_link_local_or_metadata_addresses() {
        for address in [
            "169.254.169.254",
            "0.0.0.0",
            "255.255.255.255",
            "224.0.0.1",
            "100.100.100.200",
            "168.63.129.16",
            "::",
            "fe80::1",
            "ff02::1",
            "100.96.0.96",
            "100.80.80.80",
            "fd00:ec2::254",
            "fd20:ce::254",
            "fd00:c1::a9fe:a9fe",
            "fd00:a9fe:a9fe::1",
            "fd00:42::42",
            "fd00:100::100:200",
            "fd12:64::169.254.169.254",
            "::ffff:169.254.169.254",
            "64:ff9b::a9fe:a9fe",
            "2002:a9fe:a9fe::",
            "::10.0.0.1",
            "2001::1",
        ] {
            assert_eq!(reached_by(address), (false, false), "{address}");
        }
    }

    #[test]
    fn naming_an_address_or_localhost_grants_only_that() {
        let (named, other) = ("10.0.0.1".parse().unwrap(), "10.0.0.2".parse().unwrap());
        assert!(Reach::Named(named).includes(named));
        assert!(!Reach::Named(named).includes(other));
        assert!(Reach::Loopback.includes("::1".parse().unwrap()));
        assert!(!Reach::Loopback.includes(other));
    }
}
