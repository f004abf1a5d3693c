//! A policy's `[[http]]` rules against a ceiling's.

use super::{Comparison, require_labels};
use crate::{
    flow::Flow,
    http::HttpRule,
    narrowing::{Narrowed, require},
};
use serde_json::json;

impl Comparison<'_> {
    pub(super) fn compare_rule(&self, rule: &HttpRule) -> Narrowed<()> {
        let (subject, theirs) = (rule.to_string(), &self.ceiling.http);
        let bare = HttpRule {
            flow: Flow::default(),
            ..rule.clone()
        };
        bare.require_within(theirs, false)?;
        self.require_closed(&subject, &rule.flow, |label| {
            let open = theirs.iter().filter(|it| it.flow.admits(label, false));
            let without_token = HttpRule {
                token: None,
                ..bare.clone()
            };
            (without_token.require_within(&Vec::from_iter(open.cloned()), false)).is_ok()
        })?;
        for guard in theirs.iter().filter(|guard| guard.could_concern(rule)) {
            // Of all that `rule` allows and `guard` concerns, each of these concerns the whole.
            let heirs = || {
                let all = self.policy.http.iter();
                all.filter(|own| rule.is_within(own) || guard.is_within(own))
            };
            require(
                !guard.ask || self.asks(heirs().any(|own| own.ask)),
                &subject,
                format!("the ceiling says ask = true for {guard}"),
            )?;
            require_labels(&subject, &guard.flow, |label| {
                heirs().any(|own| own.flow.labels.contains(label))
            })?;
            // Only the first rule that covers a request gives it a token.
            let is_shadowed = rule.token.is_some() && guard.token != rule.token;
            let earlier = theirs.iter().take_while(|it| !std::ptr::eq(*it, guard));
            require(
                !is_shadowed
                    || bare
                        .require_within(&Vec::from_iter(earlier.cloned()), false)
                        .is_ok()
                    || self.is_overruled(rule, guard),
                format!("{subject}, with a token"),
                format!("the ceiling's rule for {guard} comes first, and does not send it"),
            )?;
        }
        self.compare_pushes(rule, &bare)
    }

    /// A person can allow what no rule covers, so a rule that guards must not be left out.
    pub(super) fn compare_askable(&self) -> Narrowed<()> {
        let terms = |rule: &HttpRule| {
            json!(HttpRule {
                token: None,
                ..rule.clone()
            })
        };
        let mut guards = self.ceiling.http.iter().filter(|it| {
            it.push.is_some() || it.excluded().next().is_some() || !it.flow.labels.is_empty()
        });
        guards.try_for_each(|guard| {
            require(
                !self.policy.approval.asks_when_denied()
                    || self
                        .policy
                        .http
                        .iter()
                        .any(|own| terms(own) == terms(guard)),
                "on_denied = \"ask\"",
                format!("a person could get round the ceiling's rule for {guard}, so repeat that"),
            )
        })
    }

    /// Whether an earlier rule of the policy takes all of `guard`'s requests from `rule`.
    fn is_overruled(&self, rule: &HttpRule, guard: &HttpRule) -> bool {
        let mut earlier = (self.policy.http.iter()).take_while(|it| !std::ptr::eq(*it, rule));
        earlier.any(|own| guard.is_within(own) && own.push.is_none())
    }

    /// At a host where the ceiling has `push`, only such rules let a push through.
    fn compare_pushes(&self, rule: &HttpRule, bare: &HttpRule) -> Narrowed<()> {
        let guards = self.ceiling.http.iter();
        let guards = guards.filter(|it| it.push.is_some() && it.host.overlaps(&rule.host));
        if rule.push.is_some() && guards.clone().next().is_some() {
            let alike = guards.filter(|it| it.token == rule.token || rule.token.is_none());
            return bare.require_within(&Vec::from_iter(alike.cloned()), false);
        }
        let others = Vec::from_iter(
            self.ceiling
                .http
                .iter()
                .filter(|it| it.push.is_none())
                .cloned(),
        );
        for guard in guards.filter(|_| !rule.only_reads()) {
            let is_kept = self.policy.http.iter().any(|own| {
                own.push.is_some()
                    && (guard.host.is_within(&own.host) || rule.host.is_within(&own.host))
            });
            require(
                is_kept && bare.require_within(&others, false).is_ok(),
                rule.to_string(),
                format!("the ceiling has `push` for {guard}, so the policy needs that too"),
            )?;
        }
        Ok(())
    }
}
