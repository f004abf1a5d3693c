//! Flow for directories, decided on real paths so that it holds through links and overlapping
//! grants.

use super::{
    dirs::Intent,
    names::fold,
    paths::{is_scratch, is_within},
    rules::FileRules,
};
use crate::{denial::Denial, flow::Mark};

impl FileRules {
    /// The labels that learning anything inside the directory `path` sets.
    pub fn labels_at(&self, path: &str) -> Vec<&str> {
        // Folded, so that another spelling of a labelled directory still sets its label.
        self.labels_where(&|root| is_within(&fold(path), &fold(root)))
    }

    /// Decides whether a session that holds `held` may change what is at `path`. The `accepts` that
    /// counts is that of the innermost grant.
    pub fn decide_flow(
        &self,
        route: Option<usize>,
        path: &str,
        held: &[Mark],
    ) -> Result<(), Denial> {
        self.closed_by(path, held).map_or(Ok(()), |mark| {
            let mount = self.guest_path(route, self.root_of(path).unwrap_or(path));
            let target = Intent::Write.on(&self.guest_path(route, path));
            Err(Denial::flow(
                target,
                &format!("the [[dir]] grant for {mount}"),
                mark,
            ))
        })
    }

    /// The labels of each grant, here or in an ancestor, whose real path satisfies `holds`.
    fn labels_where(&self, holds: &dyn Fn(&str) -> bool) -> Vec<&str> {
        let own = self
            .grants()
            .iter()
            .filter(|(root, grant)| !grant.flow.labels.is_empty() && holds(root));
        let inherited = self
            .parent()
            .map(|parent| parent.labels_where(holds))
            .unwrap_or_default();
        own.flat_map(|(_, grant)| grant.flow.labels.iter().map(String::as_str))
            .chain(inherited)
            .collect()
    }

    /// The first of `held` that forbids a change at `path`, by these rules or by an ancestor's.
    pub(crate) fn closed_by<'a>(&self, path: &str, held: &'a [Mark]) -> Option<&'a Mark> {
        // What is never committed is no way out.
        if held.is_empty() || is_scratch(path) {
            return None;
        }
        // Not folded: another spelling may well be another directory.
        let (innermost, carried) = (
            self.root_of(path),
            self.labels_where(&|root| is_within(path, root)),
        );
        // Data may be written wherever reading it back would set its label again.
        let admits = |label: &str| {
            carried.contains(&label)
                || self.grants().iter().any(|(root, grant)| {
                    Some(root.as_str()) == innermost
                        && grant.is_writable()
                        && grant.flow.admits(label, self.parent().is_some())
                })
        };
        held.iter()
            .find(|mark| !admits(&mark.label))
            .or_else(|| self.parent()?.closed_by(path, held))
    }
}
