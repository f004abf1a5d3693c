//! The directories that a guest starts with, and their names.

use super::{Descriptor, Filesystem, FsResult};
use crate::policy::relative;

impl Filesystem {
    /// C libraries know no working directory but `/`, and send what matches no mount to the preopen `.`.
    /// So the first grant appears under that name too, and the mounts below it under their relative names.
    /// With no grant at all, `stand_in` puts a `.` there that refuses everything.
    ///
    /// A guest that sets its own working directory needs none of that, and always gets the stand-in as `/`.
    pub(crate) fn preopens(&self, stand_in: bool) -> FsResult<Vec<(Descriptor, String)>> {
        let (rules, is_absolute) = {
            let view = self.0.lock();
            (view.rules.clone(), view.sends_absolute_paths)
        };
        let mounts = || rules.grants().iter().map(|(_, grant)| grant.mount.as_str()).enumerate();
        let Some((_, first)) = mounts().next() else {
            return Ok(Vec::from_iter(stand_in.then(|| (Descriptor::stand_in(self), ".".to_owned()))));
        };
        let is_free = |name: &str| !mounts().any(|(_, mount)| mount.strip_prefix('/') == Some(name));
        let aliases = mounts().filter_map(|(route, mount)| {
            Some((route, relative(mount, first).filter(|name| !is_absolute && is_free(name))?))
        });
        let preopen = |(route, name): (usize, &str)| {
            Ok((
                Descriptor::of_grant(self, route, name.is_empty())?,
                if name.is_empty() { "." } else { name }.to_owned(),
            ))
        };
        let root = (is_absolute && is_free("")).then(|| Ok((Descriptor::stand_in(self), "/".to_owned())));
        mounts().chain(aliases).map(preopen).chain(root).collect()
    }
}
