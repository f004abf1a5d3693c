//! The directories that a guest starts with, and their names.

use super::{Filesystem, descriptor::Descriptor, error::FsResult};
use wasmhost_policy::relative;

impl Filesystem {
    /// By the rules alone, so that it tells nothing of what is there.
    pub(crate) fn would_hide(&self, path: &str) -> bool {
        let rules = &self.view().rules;
        let found = rules
            .locate(path)
            .filter(|_| wasmhost_policy::could_be_real(path));
        found.is_some_and(|(route, inside)| {
            let real = wasmhost_policy::join(&rules.grants()[route].0, inside);
            rules
                .decide_visible(Some(route), &real, false, wasmhost_policy::Intent::Read)
                .is_err()
        })
    }

    /// Each grant under its mount, and under any other name that a guest needs.
    ///
    /// C libraries know no working directory but `/`, and send what matches no mount to the preopen
    /// `.`. So the working directory appears under that name too, and the mounts below it under
    /// their relative names. With no grant at all, `stand_in` puts a `.` there that refuses
    /// everything.
    ///
    /// A guest that sets its own working directory needs none of those names. It gets a stand-in as
    /// `/`, unless a grant is mounted there.
    pub(crate) fn preopens(&self, stand_in: bool) -> FsResult<Vec<(Descriptor, String)>> {
        let (rules, is_absolute) = (self.view().rules.clone(), self.habits.sends_absolute_paths);
        let mounts = || {
            rules
                .grants()
                .iter()
                .map(|(_, grant)| grant.mount.as_str())
                .enumerate()
        };
        let Some((_, first)) = mounts().next() else {
            return Ok(Vec::from_iter(
                stand_in.then(|| (Descriptor::stand_in(self, "/"), ".".to_owned())),
            ));
        };
        let start = self.directory.as_deref().unwrap_or(first);
        let is_free =
            |name: &str| !mounts().any(|(_, mount)| mount.strip_prefix('/') == Some(name));
        let aliases = mounts().filter_map(|(route, mount)| {
            Some((
                route,
                relative(mount, start).filter(|name| !is_absolute && is_free(name))?,
            ))
        });
        let preopen = |(route, name): (usize, &str)| {
            Ok((
                Descriptor::of_grant(self, route, name.is_empty())?,
                if name.is_empty() { "." } else { name }.to_owned(),
            ))
        };
        let root = (is_absolute && is_free(""))
            .then(|| Ok((Descriptor::stand_in(self, "/"), "/".to_owned())));
        let needs_dot = !is_absolute && is_free("") && mounts().all(|(_, mount)| mount != start);
        let dot = needs_dot.then(|| {
            Ok((
                Descriptor::of_working_directory(self, start)?,
                ".".to_owned(),
            ))
        });
        mounts()
            .chain(aliases)
            .map(preopen)
            .chain(root)
            .chain(dot)
            .collect()
    }
}
