//! Proving that a suggested policy allows nothing that its original does not. The guest chose much
//! of the suggestion's text.

use super::{Grants, narrow::compare};
use crate::{
    error::{Error, ErrorKind, Result},
    files::{DirGrant, Patterns, is_within},
    http::HttpRule,
    narrowing::{Narrowed, Rejected, require},
    text::visible,
    tokens::TokenGrant,
};
use std::collections::BTreeMap;

impl Grants {
    /// Fails if this policy allows anything that `original` does not. `roots` are the real paths of
    /// the original's `[[dir]]` grants.
    pub fn require_within(&self, original: &Self, roots: &[String]) -> Result<()> {
        let Some(wider) = self.excess_over(original, roots) else {
            return Ok(());
        };
        let message = format!(
            "the suggestion would allow more than the session's policy: {}",
            visible(&wider)
        );
        Err(Error::new(ErrorKind::Input, message)
            .with_help("keep that policy, and narrow it by hand"))
    }

    /// The first thing that this allows and `original` does not.
    fn excess_over(&self, original: &Self, roots: &[String]) -> Option<String> {
        let is_kept = |own: &DirGrant| self.dirs.iter().any(|grant| grant.mount == own.mount);
        if let Some(index) = dropped_guard(
            roots,
            &original.dirs.iter().map(is_kept).collect::<Vec<_>>(),
        ) {
            return Some(format!(
                "what the grant for {} guards",
                original.dirs[index].mount
            ));
        }
        if let Some((guard, header)) = original.refusal_lost_by(&self.http, &self.tokens) {
            return Some(format!("the header {header} to {}", guard.host));
        }
        let dirs = || {
            self.dirs
                .iter()
                .try_for_each(|grant| require_dir_within(grant, original))
        };
        compare(original, self)
            .and_then(|()| dirs())
            .err()
            .map(|rejected| match rejected {
                Rejected::Wider(asked, _) => asked,
                Rejected::Mistaken(_) => "a rule that cannot be compared".to_owned(),
            })
    }

    /// A header that this policy refuses and `rules` would send, with the rule whose token refuses
    /// it. `tokens` are those that `rules` name.
    pub(crate) fn refusal_lost_by(
        &self,
        rules: &[HttpRule],
        tokens: &BTreeMap<String, TokenGrant>,
    ) -> Option<(&HttpRule, &String)> {
        let mut refusals = self.http.iter().flat_map(|guard| {
            refused_by(guard, &self.tokens)
                .iter()
                .map(move |header| (guard, header))
        });
        refusals.find(|(guard, header)| {
            let is_refused = |rule: &HttpRule| {
                rules
                    .iter()
                    .filter(|kept| refused_by(kept, tokens).contains(header))
                    .any(|kept| {
                        rule.host.hosts_are_within(&kept.host)
                            || guard.host.hosts_are_within(&kept.host)
                    })
            };
            rules
                .iter()
                .any(|rule| rule.host.shares_a_host(&guard.host) && !is_refused(rule))
        })
    }
}

/// The index of a grant that is not kept although it overlaps one that is. Its patterns, labels and
/// access guard the kept one too, so dropping it could widen that.
pub(crate) fn dropped_guard(roots: &[String], is_kept: &[bool]) -> Option<usize> {
    let grants = || roots.iter().zip(is_kept);
    grants().position(|(root, is_kept)| {
        !is_kept
            && grants().any(|(other, is_kept)| {
                *is_kept && (is_within(root, other) || is_within(other, root))
            })
    })
}

fn refused_by<'a>(rule: &HttpRule, tokens: &'a BTreeMap<String, TokenGrant>) -> &'a [String] {
    rule.token
        .as_ref()
        .and_then(|name| tokens.get(name))
        .map_or(&[], |token| &token.refuse_headers)
}

/// A sub-task's patterns need no comparing, because its parent's are asked too. A suggestion has no
/// parent to ask, so it has to keep the original's patterns itself.
fn require_dir_within(grant: &DirGrant, original: &Grants) -> Narrowed<()> {
    let DirGrant {
        path,
        mount,
        access,
        hide,
        protect,
        flow,
        guarded_parents: _,
        git,
        commits,
    } = grant;
    let covers = |own: &DirGrant| {
        (path, mount) == (&own.path, &own.mount)
            && *access <= own.access
            && keeps(hide, &own.hide)
            && keeps(protect, &own.protect)
            && *commits <= own.commits
            && git.lines() == own.git.lines()
            && flow.labels == own.flow.labels
            && flow
                .accepted()
                .iter()
                .all(|label| own.flow.accepted().contains(label))
    };
    require(
        original.dirs.iter().any(covers),
        format!("the directory {mount}"),
        "",
    )
}

/// Whether `patterns` still match all that `original` does. The last line that matches decides, so
/// the original's lines must be there, with no exception after them.
fn keeps(patterns: &Patterns, original: &Patterns) -> bool {
    let lines = patterns.lines();
    let last_exception = lines
        .iter()
        .rposition(|line| line.starts_with('!'))
        .map_or(0, |at| at + 1);
    (last_exception..=lines.len()).any(|end| lines[..end].ends_with(original.lines()))
}

#[cfg(test)]
mod tests {
    use crate::grants::Policy;

    #[test]
    fn a_refused_header_stays_refused_on_each_host_that_is_left() {
        let policy = |text: &str| text.parse::<Policy>().unwrap();
        let guard = "[token.a]\nenv = 'A'\nrefuse_headers = ['X-Sudo']\n[[http]]\nhost = \
                     '*.a.test'\ntoken = 'a'\n";
        let [near, far] =
            ["x.a.test:8443", "b.test"].map(|host| format!("[[http]]\nhost = '{host}'\n"));
        let original = policy(&format!("{guard}{near}{far}"));
        let is_within = |text: &str| {
            policy(text)
                .grants()
                .require_within(original.grants(), &[])
                .is_ok()
        };
        assert!(is_within(&far) && is_within(&format!("{guard}{near}")));
        assert!(is_within(&format!("{}{near}", guard.replace('*', "x"))));
        assert!(!is_within(&format!("{}{near}", guard.replace('*', "y"))));
        assert!(!is_within(&near) && !is_within(&guard.replace("X-Sudo", "X-Other")));
    }

    #[test]
    fn a_grant_may_go_only_with_all_that_it_overlaps() {
        let roots = ["/w", "/w/a", "/x"].map(String::from);
        let policy = |kept: &[usize]| {
            let entry =
                |at: &usize| format!("[[dir]]\npath = '{}'\nmount = '/m{at}'\n", roots[*at]);
            kept.iter()
                .map(entry)
                .collect::<String>()
                .parse::<Policy>()
                .unwrap()
        };
        let original = policy(&[0, 1, 2]);
        let is_within = |kept: &[usize]| {
            policy(kept)
                .grants()
                .require_within(original.grants(), &roots)
                .is_ok()
        };
        assert!(is_within(&[0, 1]) && is_within(&[2]));
        assert!(!is_within(&[0]) && !is_within(&[1, 2]));
    }

    #[test]
    fn a_directory_may_only_lose_access() {
        let policy = |keys: &str| {
            format!("[[dir]]\npath = '/g'\n{keys}")
                .parse::<Policy>()
                .unwrap()
        };
        let original = policy("access = 'write'\nhide = ['.env']");
        let is_within = |keys: &str| {
            policy(keys)
                .grants()
                .require_within(original.grants(), &["/g".into()])
                .is_ok()
        };
        assert!(is_within("hide = ['/*', '!/a', '.env', '/token']"));
        for wider in [
            "",
            "hide = ['.env', '!/.env']",
            "hide = ['.env']\nprotect = ['/*', '!/.git']",
            "hide = ['.env']\naccepts = ['a']",
        ] {
            assert!(!is_within(wider), "{wider}");
        }
    }
}
