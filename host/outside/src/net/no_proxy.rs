//! `NO_PROXY`: the hosts that are reached directly.

use ipnet::IpNet;
use std::net::IpAddr;
use wasmhost_policy::Origin;

/// Reads `list` as curl does. As for Go and Python, an entry may also have a port.
pub(super) fn exempts(list: &str, origin: &Origin) -> bool {
    list.split(|c: char| c == ',' || c.is_whitespace())
        .any(|entry| entry == "*" || covers(entry, origin))
}

fn covers(entry: &str, origin: &Origin) -> bool {
    if let Ok(network) = entry
        .parse::<IpNet>()
        .or_else(|_| entry.parse::<IpAddr>().map(IpNet::from))
    {
        return origin
            .address()
            .is_some_and(|address| network.contains(&address));
    }
    let entry = entry
        .strip_prefix("*.")
        .or(entry.strip_prefix('.'))
        .unwrap_or(entry);
    // An entry with no port covers every port, so it is first read with the origin's own.
    let with_port = Origin::parse(origin.scheme, &format!("{entry}:{}", origin.port));
    with_port
        .or_else(|| Origin::parse(origin.scheme, entry))
        .is_some_and(|named| {
            let is_below = origin
                .host
                .to_string()
                .ends_with(&format!(".{}", named.host));
            named.port == origin.port && (named.host == origin.host || is_below)
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use wasmhost_policy::Scheme;

    #[test]
    fn each_form_of_entry_exempts_what_it_names_and_no_more() {
        for (list, exempt, proxied) in [
            ("*", &["a.test", "10.0.0.1:8443", "[::1]"][..], &[][..]),
            ("", &[], &["a.test"]),
            (
                "a.test",
                &["a.test", "b.a.test:8443", "A.TEST."],
                &["ba.test", "a.test.evil", "test"],
            ),
            (
                " .A.test. ,, *.b.test c.test",
                &["a.test", "x.a.test", "x.b.test", "c.test"],
                &["d.test"],
            ),
            (
                "a.test:8443,b.test:443",
                &["a.test:8443", "x.a.test:8443", "b.test"],
                &["a.test", "b.test:1"],
            ),
            (
                "10.0.0.1,10.0.0.2:8443",
                &["10.0.0.1:1", "10.0.0.2:8443"],
                &["10.0.0.2", "110.0.0.1"],
            ),
            (
                "10.1.2.3/16,fd00::/8",
                &["10.1.9.9", "[fd12::1]"],
                &["10.2.0.1", "[fc00::1]", "a.test"],
            ),
            (
                "::1,[::2],[::3]:8443",
                &["[::1]:1", "[::2]:1", "[::3]:8443"],
                &["[::3]", "[::4]"],
            ),
        ] {
            let is_exempt =
                |authority: &&str| exempts(list, &Origin::parse(Scheme::Https, authority).unwrap());
            assert!(
                exempt.iter().all(is_exempt) && !proxied.iter().any(is_exempt),
                "{list}"
            );
        }
    }
}
