//! The verdict on one request: which rule allows it, on what conditions, or why none does.

use super::Grants;
use crate::{
    approval::Asking,
    denial::{Denial, Told},
    flow::Mark,
    http::{Branches, HttpRule, Mismatch, Origin, Reach, RequestLine, Service},
    tools::Conditions,
};
use std::net::IpAddr;

/// Permission to send one request. The caller still checks the address that its name resolves to.
#[derive(Debug)]
pub struct Permit {
    /// The index of the first rule that covers it. `None` if only a person can allow it.
    pub rule: Option<usize>,
    /// The name of the token to attach.
    pub token: Option<String>,
    pub reach: Reach,
    pub conditions: Conditions,
    /// If it is a git push, the caller still has to judge its body by these.
    pub branches: Branches,
}

impl Permit {
    /// For a request of the host's own, to a place that the operator has named.
    pub fn of_the_host(origin: &Origin, token: Option<String>, is_private: bool) -> Self {
        Self {
            rule: None,
            token,
            reach: reach_of(origin, is_private),
            conditions: Conditions::default(),
            branches: Branches::default(),
        }
    }
}

/// Whoever names an address or `localhost` needs no `private`.
fn reach_of(origin: &Origin, is_private: bool) -> Reach {
    match origin.address() {
        Some(address) => Reach::Named(address),
        None if origin.is_loopback() => Reach::Loopback,
        None if is_private => Reach::Private,
        None => Reach::Public,
    }
}

impl Grants {
    /// Decides whether `request` may be sent, by this policy and every one above it.
    ///
    /// The caller also has to ask `decide_http_flow`. That is apart, because the session can gain a
    /// label while a body is being sent.
    pub fn decide_http(&self, request: &RequestLine) -> Result<Permit, Denial> {
        let permit = self
            .decide_by_all_rules(request)
            .or_else(|denial| self.leave_to_a_person(request).ok_or(denial))?;
        self.lineage()
            .try_for_each(|grants| grants.decide_headers(request))?;
        // Every rule that resembles the request counts, so a broad rule never hides a careful one.
        let concerned: Vec<&HttpRule> = self
            .lineage()
            .flat_map(|grants| &grants.http)
            .filter(|rule| rule.concerns(request))
            .collect();
        let mut marked: Vec<String> = concerned
            .iter()
            .filter(|rule| rule.ask)
            .map(ToString::to_string)
            .collect();
        marked.dedup();
        let conditions = Conditions {
            asking: if permit.rule.is_some() {
                self.asking(marked)
            } else {
                Some(Asking::Ungranted)
            },
            labels: concerned
                .iter()
                .flat_map(|rule| rule.flow.labels.clone())
                .collect(),
        };
        Ok(Permit {
            conditions,
            branches: self.decide_push(request)?,
            ..permit
        })
    }

    /// Once any rule for a host has `push`, whatever could be a push there needs such a rule, so that
    /// neither a broader rule nor a person's yes gets round it.
    fn decide_push(&self, request: &RequestLine) -> Result<Branches, Denial> {
        let mut branches = Branches::default();
        for grants in self.lineage() {
            let for_git = grants
                .http
                .iter()
                .filter(|rule| rule.guards_pushes_to(&request.origin));
            if for_git.clone().next().is_none() || !request.may_push() {
                continue;
            }
            // The first rule gives the token, and no other rule's branches may borrow that.
            let first = grants.http.iter().find(|rule| rule.judge(request).is_ok());
            let covers = |rule: &&HttpRule| {
                rule.judge(request).is_ok() && first.is_some_and(|first| first.token == rule.token)
            };
            let covering =
                Vec::from_iter(for_git.filter(covers).flat_map(|rule| rule.push.clone()));
            let reason = match request.git_service() {
                Some(Service::Push) if covering.is_empty() => {
                    "no [[http]] rule with `push`, and with the token that would be sent, covers that repository"
                }
                Some(Service::Push) => {
                    branches.0.push(covering.concat());
                    continue;
                }
                _ => {
                    "a server could take it for a git push, and it is not the plain one that `push` can judge"
                }
            };
            return Err(Denial::guarded(request.to_string(), reason));
        }
        Ok(branches)
    }

    /// Decides whether a session that holds `held` may send `request`. In this policy and in each
    /// above it, one rule that covers the request has to admit all of those labels.
    pub fn decide_http_flow(&self, request: &RequestLine, held: &[Mark]) -> Result<(), Denial> {
        let Some(first) = held.first() else {
            return Ok(());
        };
        for grants in self.lineage() {
            let covering = grants
                .http
                .iter()
                .filter(|rule| rule.judge(request).is_ok());
            let closed: Option<Vec<_>> = covering
                .map(|rule| Some((rule, rule.flow.closed_by(held, grants.parent().is_some())?)))
                .collect();
            match closed.as_deref() {
                // Some rule that covers the request is open.
                None => {}
                // No rule covers it, and a person's yes does not override flow.
                Some([]) => {
                    return Err(Denial::flow(
                        request.to_string(),
                        "a request outside the grants",
                        first,
                    ));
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

    /// Refuses the headers with which a guest could get round a token's guards. Dropping one would
    /// change what the request means.
    fn decide_headers(&self, request: &RequestLine) -> Result<(), Denial> {
        // By host alone: a token's guards hold on every port and path, whichever rule is used.
        let to_this_host = self
            .http
            .iter()
            .filter(|rule| rule.host.covers_host(&request.origin.host));
        for name in to_this_host.filter_map(|rule| rule.token.as_ref()) {
            let is_sent = |header: &&String| request.header_names.contains(header);
            if let Some(header) = self
                .tokens
                .get(name)
                .and_then(|token| token.refuse_headers.iter().find(is_sent))
            {
                let reason = format!("token.{name}.refuse_headers lists its header `{header}`");
                return Err(Denial::guarded(request.to_string(), reason));
            }
            let allows_ranges = |rule: &HttpRule| rule.ranges && rule.judge(request).is_ok();
            if let Some(header) = request
                .range_header()
                .filter(|_| !self.http.iter().any(allows_ranges))
            {
                let reason = format!(
                    "its header `{header}` asks for a range, and an echo of token `{name}` could \
                     not be blanked in pieces"
                );
                let fix = HttpRule {
                    ranges: true,
                    ..HttpRule::allowing(request, true)
                };
                return Err(Denial::guarded(request.to_string(), reason).with_fix("http", fix));
            }
        }
        Ok(())
    }

    /// A permit that depends on a person's yes, if the policy says `on_denied = "ask"`. A person
    /// can stand in for a rule, but not for the address check: a loopback or private address has to
    /// be named by some rule.
    fn leave_to_a_person(&self, request: &RequestLine) -> Option<Permit> {
        let origin = &request.origin;
        let is_excluded = |rule: &HttpRule| rule.judge(request) == Err(Mismatch::Excluded);
        if self.http.iter().any(is_excluded) {
            return None;
        }
        let is_named = self
            .http
            .iter()
            .any(|rule| rule.host.covers_host(&origin.host));
        let reach = match origin.address() {
            Some(address) if is_named => Reach::Named(address),
            Some(address) => Reach::Public.includes(address).then_some(Reach::Public)?,
            None if origin.is_loopback() => is_named.then_some(Reach::Loopback)?,
            None => Reach::Public,
        };
        self.approval
            .asks_when_denied()
            .then(|| self.permit(None, reach))
    }

    fn permit(&self, rule: Option<usize>, reach: Reach) -> Permit {
        Permit {
            rule,
            token: rule.and_then(|index| self.http[index].token.clone()),
            reach,
            conditions: Conditions::default(),
            branches: Branches::default(),
        }
    }

    /// Every policy in the lineage has to cover `request`.
    fn decide_by_all_rules(&self, request: &RequestLine) -> Result<Permit, Denial> {
        let own = self.decide_by_own_rules(request)?;
        let Some(parent) = self.parent() else {
            return Ok(own);
        };
        let parents = parent.decide_by_all_rules(request)?;
        // A sub-task gets a token, or more than public addresses, only where its parent would.
        Ok(Permit {
            token: own
                .token
                .filter(|token| parents.token.as_ref() == Some(token)),
            reach: if own.reach == parents.reach {
                own.reach
            } else {
                Reach::Public
            },
            ..own
        })
    }

    /// Leaves out the parent, the headers, `ask` and the labels.
    pub(crate) fn decide_by_own_rules(&self, request: &RequestLine) -> Result<Permit, Denial> {
        let covering = || {
            self.http
                .iter()
                .enumerate()
                .filter(|(_, rule)| rule.judge(request).is_ok())
        };
        let (index, _) = covering()
            .next()
            .ok_or_else(|| self.explain_refusal(request))?;
        let is_private = covering().any(|(_, rule)| rule.private);
        Ok(self.permit(Some(index), reach_of(&request.origin, is_private)))
    }

    /// The denial of a request that no rule covers. It names the rule that came nearest, and most
    /// often has a fix.
    pub fn explain_refusal(&self, request: &RequestLine) -> Denial {
        if request
            .origin
            .address()
            .is_some_and(|address| !Reach::Private.includes(address))
        {
            // No fix: a guest must not get a rule for the metadata service written for it.
            return Denial::guarded(
                request.to_string(),
                "no [[http]] rule covers it, and it is a link-local or special address",
            );
        }
        let misses = self
            .http
            .iter()
            .filter_map(|rule| Some((rule.judge(request).err()?, rule)));
        // `max_by_key` takes the last of equals, so reversing picks the first in the policy.
        let nearest = misses.rev().max_by_key(|(mismatch, _)| *mismatch);
        let reason = match nearest {
            None | Some((Mismatch::Host, _)) => "no [[http]] rule covers it".to_owned(),
            Some((mismatch, rule)) => {
                let part = match mismatch {
                    Mismatch::Host | Mismatch::Scheme => {
                        format!("the scheme {}", request.origin.scheme.name())
                    }
                    Mismatch::Port => format!("port {}", request.origin.port),
                    Mismatch::Method => {
                        format!("the method {}", request.methods.join(" overridden to "))
                    }
                    Mismatch::Path if request.overrides_path => {
                        "a header that overrides the path".to_owned()
                    }
                    Mismatch::Path => "that path".to_owned(),
                    Mismatch::Excluded => "that path, which it excludes".to_owned(),
                    Mismatch::NotGit => {
                        "a write that is not git's own, since it has `push`".to_owned()
                    }
                };
                format!("the [[http]] rule for {} does not cover {part}", rule.host)
            }
        };
        // A rule for it would undo what the exclusion, or `push`, is for.
        if nearest.is_some_and(|(mismatch, _)| mismatch >= Mismatch::Excluded) {
            return Denial::guarded(request.to_string(), reason);
        }
        // Where the author has narrowed this host to some paths, the fix stays as narrow.
        let by_path = nearest
            .is_some_and(|(mismatch, rule)| mismatch >= Mismatch::Method && rule.paths.is_some());
        Denial::guarded(request.to_string(), reason)
            .with_fix("http", HttpRule::allowing(request, by_path))
    }
}

#[warn(missing_docs)]
impl Denial {
    /// The denial of a permitted request whose name resolved only to addresses out of its reach,
    /// such as `address`.
    #[doc(hidden)]
    pub fn address(request: &RequestLine, address: IpAddr) -> Self {
        let host = &request.origin.host;
        if !Reach::Private.includes(address) {
            let reason = format!(
                "{host} resolves to {address}, a link-local or special address that no name may \
                 reach"
            );
            return Self::guarded(request.to_string(), reason).telling(Told::NotTheAddress);
        }
        Self::guarded(
            request.to_string(),
            format!("{host} resolves to {address}, which is not a public address"),
        )
        .telling(Told::NotTheAddress)
        .with_fix(
            "http",
            HttpRule {
                private: true,
                ..HttpRule::allowing(request, true)
            },
        )
    }
}
