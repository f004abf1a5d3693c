//! [`FileRules`] as plain data, for a worker.

use super::{
    dirs::{DirGrant, Intent},
    names::Patterns,
    rules::FileRules,
};
use crate::flow::Flow;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A session's rules, and then each of its ancestors'.
#[derive(Serialize, Deserialize)]
pub struct PortableRules(Vec<Level>);

#[derive(Serialize, Deserialize)]
struct Level {
    grants: Vec<Grant>,
    hidden: Vec<String>,
    protected: Vec<String>,
    obeyed: Vec<String>,
    /// For each grant, the index of the parent's grant that it lies in. Empty with no parent.
    routes: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
struct Grant {
    root: String,
    path: std::path::PathBuf,
    mount: String,
    is_writable: bool,
    commits: bool,
    /// The lines of `hide`, `protect`, `guarded_parents` and `git`, in that order.
    patterns: [Vec<String>; 4],
    labels: Vec<String>,
    accepts: Option<Vec<String>>,
}

impl FileRules {
    pub fn to_portable(&self) -> PortableRules {
        let grant = |(root, grant): &(String, DirGrant)| Grant {
            root: root.clone(),
            path: grant.path.clone(),
            mount: grant.mount.clone(),
            is_writable: grant.is_writable(),
            commits: grant.commits,
            patterns: [
                &grant.hide,
                &grant.protect,
                &grant.guarded_parents,
                &grant.git,
            ]
            .map(|patterns| patterns.lines().to_vec()),
            labels: grant.flow.labels.clone(),
            accepts: grant.flow.accepts.clone(),
        };
        let level = |rules: &Self| Level {
            grants: rules.grants.iter().map(grant).collect(),
            hidden: rules.hidden.clone(),
            protected: rules.protected.clone(),
            obeyed: rules.obeyed.clone(),
            routes: rules
                .parent
                .as_ref()
                .map(|(_, routes)| routes.clone())
                .unwrap_or_default(),
        };
        PortableRules(self.lineage().map(level).collect())
    }

    /// Whether reading some file in the grants is refused, or sets a label. The kernel can enforce
    /// neither, so a worker then has to ask the host for each file.
    pub fn guards_reading(&self) -> bool {
        let labels = |(_, grant): &(String, DirGrant)| !grant.flow.labels.is_empty();
        self.lineage()
            .any(|rules| rules.hides_anything() || rules.grants.iter().any(labels))
    }

    /// Whether some directory of this session, or of an ancestor, sets `label`.
    pub fn has_label(&self, label: &str) -> bool {
        self.lineage()
            .flat_map(|rules| &rules.grants)
            .any(|(_, grant)| grant.flow.labels.iter().any(|known| known == label))
    }

    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |rules| rules.parent())
    }
}

impl PortableRules {
    /// Compiles the patterns again. `None` if one of them does not compile, or there are no rules.
    pub fn into_rules(self) -> Option<FileRules> {
        let grant = |Grant {
                         root,
                         path,
                         mount,
                         is_writable,
                         commits,
                         patterns,
                         labels,
                         accepts,
                     }| {
            let [hide, protect, guarded_parents, git] =
                patterns.map(|lines| Patterns::new(lines).ok());
            let (access, flow) = (
                if is_writable {
                    Intent::Write
                } else {
                    Intent::Read
                },
                Flow { labels, accepts },
            );
            Some((
                root,
                DirGrant {
                    path,
                    mount,
                    access,
                    commits,
                    hide: hide?,
                    protect: protect?,
                    flow,
                    guarded_parents: guarded_parents?,
                    git: git?,
                },
            ))
        };
        // From the last level, because each session's rules hold those of its parent.
        self.0.into_iter().try_rfold(
            None,
            |parent: Option<FileRules>,
             Level {
                 grants,
                 hidden,
                 protected,
                 obeyed,
                 routes,
             }| {
                let grants = grants.into_iter().map(grant).collect::<Option<_>>()?;
                Some(Some(FileRules {
                    grants,
                    hidden,
                    protected,
                    obeyed,
                    parent: parent.map(|parent| (Arc::new(parent), routes)),
                }))
            },
        )?
    }
}
