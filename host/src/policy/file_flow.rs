//! Flow for directories, decided on real paths so that it holds through links and overlapping grants.

use super::{Denial, FileRules, Intent, Mark, SCRATCH_ROOT, fold, is_within};

impl FileRules {
    /// The labels that learning anything inside the directory `path` sets.
    pub(crate) fn labels_at(&self, path: &str) -> Vec<&str> {
        self.labels_where(&|root| is_within(&fold(path), &fold(root)))
    }

    /// Decides whether a session that holds `held` may change what is at `path`. The innermost grant does.
    pub(crate) fn decide_flow(&self, route: Option<usize>, path: &str, held: &[Mark]) -> Result<(), Denial> {
        self.closed_by(path, held).map_or(Ok(()), |mark| {
            let mount = self.guest_path(route, self.root_of(path).unwrap_or(path));
            let target = Intent::Write.on(&self.guest_path(route, path));
            Err(Denial::flow(target, &format!("the [[dir]] grant for {mount}"), mark))
        })
    }

    fn labels_where(&self, holds: &dyn Fn(&str) -> bool) -> Vec<&str> {
        let own = self.grants().iter().filter(|(root, grant)| !grant.flow.labels.is_empty() && holds(root));
        let inherited = self.parent().map(|parent| parent.labels_where(holds)).unwrap_or_default();
        own.flat_map(|(_, grant)| grant.flow.labels.iter().map(String::as_str)).chain(inherited).collect()
    }

    pub(super) fn closed_by<'a>(&self, path: &str, held: &'a [Mark]) -> Option<&'a Mark> {
        // A script's `/tmp` is never committed, so it is no way out.
        if held.is_empty() || is_within(path, SCRATCH_ROOT) {
            return None;
        }
        // Not folded: another spelling may well be another directory.
        let (innermost, carried) = (self.root_of(path), self.labels_where(&|root| is_within(path, root)));
        let admits = |label: &str| {
            carried.contains(&label)
                || self.grants().iter().any(|(root, grant)| {
                    Some(root.as_str()) == innermost
                        && grant.is_writable()
                        && grant.flow.admits(label, self.parent().is_some())
                })
        };
        held.iter().find(|mark| !admits(&mark.label)).or_else(|| self.parent()?.closed_by(path, held))
    }
}
