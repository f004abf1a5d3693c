//! Whether a guest may install packages, and who has to agree.

use super::Grants;
use crate::{
    approval::Asking,
    denial::Denial,
    flow::Mark,
    packages::{OnInstall, Registry, Requirement},
};
use std::collections::BTreeMap;

impl Grants {
    /// Decides whether a session that holds `held` may install `wanted`. Every policy above it has
    /// to agree. A name can carry data to a registry, so labels close this as any way out.
    pub fn decide_install(
        &self,
        registry: Registry,
        wanted: &[Requirement],
        held: &[Mark],
    ) -> Result<Option<Asking>, Denial> {
        let target = || describe_install(registry, wanted);
        let mut asks = false;
        for grants in self.lineage() {
            let Some(packages) = &grants.packages else {
                return Err(
                    Denial::guarded(target(), "the policy has no [packages] table")
                        .with_table_fix("packages", BTreeMap::from([(registry, wanted)])),
                );
            };
            if !packages.may_install() {
                // The table is there, so nothing can be added to the end of the policy.
                let is_replaced =
                    |old: &&Requirement| wanted.iter().any(|new| new.name == old.name);
                let kept = packages.declared(registry).iter();
                let all = kept.filter(|old| !is_replaced(old)).chain(wanted);
                let list = toml::Value::from(Vec::from_iter(all.map(|each| each.text.clone())));
                return Err(Denial::guarded(
                    target(),
                    format!(
                        "packages.on_install is \"deny\"; to allow it, write under [packages]: \
                         {registry} = {list}"
                    ),
                ));
            }
            if let Some(mark) = packages.flow.closed_by(held, grants.parent().is_some()) {
                return Err(Denial::flow(target(), "[packages]", mark));
            }
            asks |= packages.on_install == OnInstall::Ask;
        }
        Ok(asks
            .then_some(Asking::Install)
            .or_else(|| self.asking(Vec::new())))
    }
}

/// An install in one line, for a denial or a question.
pub fn describe_install(registry: Registry, wanted: &[Requirement]) -> String {
    let texts = Vec::from_iter(wanted.iter().map(|each| &*each.text));
    let plural = if texts.len() == 1 { "" } else { "s" };
    format!(
        "install the {registry} package{plural} {}",
        texts.join(", ")
    )
}
