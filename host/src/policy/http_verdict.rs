//! The verdict on one request: which rule allows it, on what conditions, or why none does.

use super::{
    Asking, Conditions, Denial, Grants, Mark, Reach, RequestLine, Told,
    http::{HttpRule, Mismatch},
};
use std::net::IpAddr;

/// Leave to send one request. The caller still checks the address that its name resolves to.
#[derive(Debug)]
pub(crate) struct Permit {
    /// The index of the first rule that covers it. `None` if only a person can allow it.
    pub(crate) rule: Option<usize>,
    pub(crate) token: Option<String>,
    pub(crate) reach: Reach,
    /// This rule or another sends a token to the same host.
    pub(crate) host_gets_a_token: bool,
    pub(crate) conditions: Conditions,
}

impl Grants {
    /// Flow is decided apart, because it can change while a body is being sent.
    pub(crate) fn decide_http(&self, request: &RequestLine) -> Result<Permit, Denial> {
        let permit = self
            .decide_by_all_rules(request)
            .or_else(|denial| self.leave_to_a_person(request).ok_or(denial))?;
        let concerned: Vec<&HttpRule> =
            self.lineage().flat_map(|grants| &grants.http).filter(|rule| rule.concerns(request)).collect();
        let mut marked: Vec<String> =
            concerned.iter().filter(|rule| rule.ask).map(ToString::to_string).collect();
        marked.dedup();
        let conditions = Conditions {
            asking: if permit.rule.is_some() { self.asking(marked) } else { Some(Asking::Ungranted) },
            labels: concerned.iter().flat_map(|rule| rule.flow.labels.clone()).collect(),
        };
        Ok(Permit { conditions, ..permit })
    }

    /// At each level, one rule that covers `request` has to admit all of `held`.
    pub(crate) fn decide_http_flow(&self, request: &RequestLine, held: &[Mark]) -> Result<(), Denial> {
        let Some(first) = held.first() else { return Ok(()) };
        for grants in self.lineage() {
            let covering = grants.http.iter().filter(|rule| rule.judge(request).is_ok());
            let closed: Option<Vec<_>> = covering
                .map(|rule| Some((rule, rule.flow.closed_by(held, grants.parent().is_some())?)))
                .collect();
            match closed.as_deref() {
                None => {}
                Some([]) => {
                    return Err(Denial::flow(request.to_string(), "a request outside the grants", first));
                }
                Some([(rule, mark), ..]) => {
                    return Err(Denial::flow(
                        request.to_string(),
                        &format!("the [[http]] rule for {}", rule.host),
                        mark,
                    ));
                }
            }
        }
        Ok(())
    }

    /// A person can stand in for a rule, but not for the address check.
    fn leave_to_a_person(&self, request: &RequestLine) -> Option<Permit> {
        let origin = &request.origin;
        let is_named = self.http.iter().any(|rule| rule.host.covers_host(&origin.host));
        let reach = match origin.address() {
            Some(address) if is_named => Reach::Named(address),
            Some(address) => Reach::Public.includes(address).then_some(Reach::Public)?,
            None if origin.is_loopback() => is_named.then_some(Reach::Loopback)?,
            None => Reach::Public,
        };
        self.approval.asks_when_denied().then(|| self.permit(request, None, reach))
    }

    fn permit(&self, request: &RequestLine, rule: Option<usize>, reach: Reach) -> Permit {
        Permit {
            rule,
            token: rule.and_then(|index| self.http[index].token.clone()),
            reach,
            host_gets_a_token: self
                .http
                .iter()
                .any(|rule| rule.token.is_some() && rule.host.covers_host(&request.origin.host)),
            conditions: Conditions::default(),
        }
    }

    fn decide_by_all_rules(&self, request: &RequestLine) -> Result<Permit, Denial> {
        let own = self.decide_by_own_rules(request)?;
        let Some(parent) = self.parent() else { return Ok(own) };
        let parents = parent.decide_by_all_rules(request)?;
        Ok(Permit {
            rule: own.rule,
            token: own.token.filter(|token| parents.token.as_ref() == Some(token)),
            reach: if own.reach == parents.reach { own.reach } else { Reach::Public },
            host_gets_a_token: own.host_gets_a_token || parents.host_gets_a_token,
            conditions: Conditions::default(),
        })
    }

    pub(super) fn decide_by_own_rules(&self, request: &RequestLine) -> Result<Permit, Denial> {
        let covering = || self.http.iter().enumerate().filter(|(_, rule)| rule.judge(request).is_ok());
        let (index, _) = covering().next().ok_or_else(|| self.explain_refusal(request))?;
        let reach = match request.origin.address() {
            Some(address) => Reach::Named(address),
            None if request.origin.is_loopback() => Reach::Loopback,
            None if covering().any(|(_, rule)| rule.private) => Reach::Private,
            None => Reach::Public,
        };
        Ok(self.permit(request, Some(index), reach))
    }

    pub(crate) fn explain_refusal(&self, request: &RequestLine) -> Denial {
        if request.origin.address().is_some_and(|address| !Reach::Private.includes(address)) {
            // No fix: a guest must not get a rule for the metadata service written for it.
            return Denial::guarded(
                request.to_string(),
                "no [[http]] rule covers it, and it is a link-local or special address",
            );
        }
        let misses = self.http.iter().filter_map(|rule| Some((rule.judge(request).err()?, rule)));
        let nearest = misses.rev().max_by_key(|(mismatch, _)| *mismatch);
        let reason = match nearest {
            None | Some((Mismatch::Host, _)) => "no [[http]] rule covers it".to_owned(),
            Some((mismatch, rule)) => {
                let part = match mismatch {
                    Mismatch::Host | Mismatch::Scheme => {
                        format!("the scheme {}", request.origin.scheme.name())
                    }
                    Mismatch::Port => format!("port {}", request.origin.port),
                    Mismatch::Method => format!("the method {}", request.methods.join(" overridden to ")),
                    Mismatch::Path if request.overrides_path => "a header that overrides the path".to_owned(),
                    Mismatch::Path => "that path".to_owned(),
                };
                format!("the [[http]] rule for {} does not cover {part}", rule.host)
            }
        };
        // Where the author has narrowed this host to some paths, the fix stays as narrow.
        let by_path =
            nearest.is_some_and(|(mismatch, rule)| mismatch >= Mismatch::Method && rule.paths.is_some());
        Denial::guarded(request.to_string(), reason).with_fix("http", HttpRule::allowing(request, by_path))
    }
}

impl Denial {
    /// The name of a permitted request resolved only to addresses out of its reach, such as `address`.
    pub(crate) fn address(request: &RequestLine, address: IpAddr) -> Self {
        let host = &request.origin.host;
        if !Reach::Private.includes(address) {
            let reason = format!(
                "{host} resolves to {address}, a link-local or special address that no name may reach"
            );
            return Self::guarded(request.to_string(), reason).telling(Told::NotTheAddress);
        }
        Self::guarded(
            request.to_string(),
            format!("{host} resolves to {address}, which is not a public address"),
        )
        .telling(Told::NotTheAddress)
        .with_fix("http", HttpRule { private: true, ..HttpRule::allowing(request, true) })
    }
}
