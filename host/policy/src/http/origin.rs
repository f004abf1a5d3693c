//! Scheme, host and port: of one request, and as a rule's pattern.

use crate::reader::Invalid;
use serde::{Serialize, Serializer};
use std::{fmt, net::IpAddr};
use url::Host;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scheme {
    Http,
    Https,
}

/// Where a request goes, in the one spelling that is judged, resolved and sent.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Origin {
    pub scheme: Scheme,
    pub host: Host,
    pub port: u16,
}

/// The `host` key of an `[[http]]` rule.
#[derive(Debug, Clone)]
pub(crate) struct OriginPattern {
    pub(crate) scheme: Scheme,
    host: Host,
    /// `*.host`: names below it, and not the host itself.
    subdomains: bool,
    /// `None` is any port.
    pub(crate) port: Option<u16>,
}

impl Scheme {
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Http, Self::Https]
            .into_iter()
            .find(|scheme| text.eq_ignore_ascii_case(scheme.name()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

impl Origin {
    /// `None` unless `authority` is a plain `host` or `host:port`.
    pub fn parse(scheme: Scheme, authority: &str) -> Option<Self> {
        let (host, port) = split_port(authority);
        let port = port.map_or(Some(scheme.default_port()), parse_port)?;
        Some(Self {
            scheme,
            host: parse_host(host)?,
            port,
        })
    }

    /// The value of the `Host` header.
    pub fn authority(&self) -> String {
        if self.port == self.scheme.default_port() {
            self.host.to_string()
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    /// The address, if the host is written as one.
    pub fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    /// Whether the host is written as a link-local address, or as another of those where clouds serve
    /// a machine's metadata.
    pub fn is_for_metadata(&self) -> bool {
        self.address()
            .is_some_and(|address| !super::Reach::Private.includes(address))
    }

    /// Whether the host is `localhost` or a loopback address, by its spelling alone.
    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.host)
    }

    /// Whether what is sent there has TLS, or stays on this machine.
    pub fn keeps_secrets(&self) -> bool {
        self.scheme == Scheme::Https || self.is_loopback()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme.name(), self.authority())
    }
}

impl OriginPattern {
    pub(crate) fn parse(text: &str) -> Result<Self, Invalid> {
        const FORMS: &str =
            "write \"api.example.com\", \"*.example.com\" or \"http://localhost:8080\"";
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
        let scheme = Scheme::parse(scheme).ok_or_else(|| {
            Invalid::new(
                format!("has the scheme `{scheme}`"),
                "only http and https can be granted",
            )
        })?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        if authority.contains('@') {
            return Err(Invalid::new(
                "holds a user name",
                "remove it, and attach credentials with a [token.NAME] table",
            ));
        }
        if !path.is_empty() {
            let path = path.trim_end_matches(['/', '*']);
            return Err(Invalid::new(
                "holds a path",
                format!("keep only the host, and add paths = [\"/{path}/**\"]"),
            ));
        }
        let (host, port) = split_port(authority);
        let port = match port {
            None => Some(scheme.default_port()),
            Some("*") => None,
            Some(port) => Some(parse_port(port).ok_or_else(|| {
                Invalid::new(
                    format!("has the port `{port}`"),
                    "write a number from 1 to 65535, or *; an IPv6 address goes in [brackets]",
                )
            })?),
        };
        if host == "*" {
            return Err(Invalid::new(
                "would allow every host",
                "name each host or domain, such as \"*.example.com\"",
            ));
        }
        let (subdomains, name) = host
            .strip_prefix("*.")
            .map_or((false, host), |name| (true, name));
        let host = parse_host(name)
            .ok_or_else(|| Invalid::new(format!("is not a host: \"{text}\""), FORMS))?;
        if subdomains && !matches!(&host, Host::Domain(name) if has_one_owner(name)) {
            return Err(Invalid::new(
                format!("would allow anyone's host under `{name}`"),
                "put the wildcard before a domain that has one owner, such as \"*.example.com\"",
            ));
        }
        Ok(Self {
            scheme,
            host,
            subdomains,
            port,
        })
    }

    /// The pattern that covers `origin` and nothing else.
    pub(crate) fn exactly(origin: &Origin) -> Self {
        Self {
            scheme: origin.scheme,
            host: origin.host.clone(),
            subdomains: false,
            port: Some(origin.port),
        }
    }

    pub(crate) fn covers_host(&self, host: &Host) -> bool {
        match (&self.host, host) {
            // Without the dot, `*.example.com` would cover `badexample.com`.
            (Host::Domain(parent), Host::Domain(name)) if self.subdomains => name
                .strip_suffix(parent)
                .is_some_and(|labels| labels.ends_with('.')),
            (ours, theirs) => ours == theirs,
        }
    }

    /// Whether `origin` is covered, or is the same host under the other scheme, which is most often
    /// one server.
    pub(crate) fn resembles(&self, origin: &Origin) -> bool {
        let both_usual = self.port == Some(self.scheme.default_port())
            && origin.port == origin.scheme.default_port();
        self.covers_host(&origin.host)
            && (both_usual || self.port.is_none_or(|port| port == origin.port))
    }

    /// Whether some request could resemble both.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let is_usual = |pattern: &Self| pattern.port == Some(pattern.scheme.default_port());
        let ports = self
            .port
            .zip(other.port)
            .is_none_or(|(ours, theirs)| ours == theirs)
            || (is_usual(self) && is_usual(other));
        ports && self.shares_a_host(other)
    }

    /// Whether some host could be covered by both, on whichever port. It errs towards yes.
    pub(crate) fn shares_a_host(&self, other: &Self) -> bool {
        self.host == other.host || self.covers_host(&other.host) || other.covers_host(&self.host)
    }

    pub(crate) fn is_wildcard(&self) -> bool {
        self.subdomains
    }

    /// Whether `other` covers every origin that this does.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.hosts_are_within(other)
            && self.scheme == other.scheme
            && (other.port.is_none() || other.port == self.port)
    }

    /// Whether `other` covers every host that this does, on whichever port.
    pub(crate) fn hosts_are_within(&self, other: &Self) -> bool {
        if self.subdomains {
            other.subdomains && (self.host == other.host || other.covers_host(&self.host))
        } else {
            other.covers_host(&self.host)
        }
    }

    /// Whether a secret sent here is safe from anyone on the network.
    pub(crate) fn is_confidential(&self) -> bool {
        self.scheme == Scheme::Https || (!self.subdomains && is_loopback(&self.host))
    }
}

/// As a policy spells it, so that `parse` reads it back. HTTPS on port 443 is the bare host.
impl fmt::Display for OriginPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let usual_port = self.port == Some(self.scheme.default_port());
        if self.scheme == Scheme::Http || !usual_port {
            write!(f, "{}://", self.scheme.name())?;
        }
        write!(
            f,
            "{}{}",
            if self.subdomains { "*." } else { "" },
            self.host
        )?;
        match self.port {
            _ if usual_port => Ok(()),
            Some(port) => write!(f, ":{port}"),
            None => f.write_str(":*"),
        }
    }
}

impl Serialize for OriginPattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn split_port(authority: &str) -> (&str, Option<&str>) {
    // The colons inside an IPv6 address's brackets do not start a port.
    let host_end = authority.find(']').unwrap_or(0);
    match authority[host_end..].find(':') {
        Some(colon) => (
            &authority[..host_end + colon],
            Some(&authority[host_end + colon + 1..]),
        ),
        None => (authority, None),
    }
}

fn parse_port(text: &str) -> Option<u16> {
    text.parse()
        .ok()
        // Rust's parser takes `+80`, which is no port in a URL.
        .filter(|port| *port != 0 && !text.starts_with('+'))
}

/// Lower case, Punycode and no final dot. `0x7f.1` and its kin become the address that they mean.
fn parse_host(text: &str) -> Option<Host> {
    let Host::Domain(name) = Host::parse(text).ok()? else {
        return Host::parse(text).ok();
    };
    let name = name.strip_suffix('.').unwrap_or(&name);
    // DNS allows 63 bytes in a label, and 253 in a name.
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_'))
    };
    (name.len() <= 253 && name.split('.').all(is_label)).then(|| Host::Domain(name.to_owned()))
}

fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

/// False for `com` and `co.uk`, under which anyone can register a name.
fn has_one_owner(domain: &str) -> bool {
    // Only ICANN's part of the public suffix list counts, so `*.github.io` can be granted.
    let is_registry = |suffix: psl::Suffix| {
        suffix.as_bytes() == domain.as_bytes() && suffix.typ() == Some(psl::Type::Icann)
    };
    domain.contains('.') && !psl::suffix(domain.as_bytes()).is_some_and(is_registry)
}
