//! Where a path of the operator's really leads, and what decides that.

use std::{
    fs,
    path::{Path, PathBuf},
};
use wasmhost_policy::{TEMP_PREFIX, join};

/// As in Linux. It ends a loop of links.
const MAX_LINKS_FOLLOWED: usize = 40;

/// The real path of each of `paths`, and each link on the way to them: all that has to be protected
/// for their sake.
pub(crate) fn with_links(paths: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
    let mut all = Vec::new();
    for path in paths.into_iter().collect::<std::collections::BTreeSet<_>>() {
        let real = trace(&path, &mut all);
        all.push(real);
    }
    all
}

/// The real path of `path`, which need not exist. Each link on the way is added to `links`, because
/// whoever replaces one decides what the path means next time.
pub fn trace(path: &Path, links: &mut Vec<String>) -> String {
    let steps = |path: &Path| {
        path.components()
            .rev()
            .map(|step| PathBuf::from(step.as_os_str()))
            .collect::<Vec<_>>()
    };
    let mut pending = steps(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
    let (mut real, mut followed) = (PathBuf::new(), 0);
    while let Some(step) = pending.pop() {
        if step == Path::new("..") {
            // A link in place of this directory would change where `..` leads. Protecting a name
            // inside the directory keeps it from being replaced.
            links.push(join(&real.to_string_lossy(), TEMP_PREFIX));
            real.pop();
        } else if step != Path::new(".") {
            real.push(step);
            if let Some(target) = fs::read_link(&real)
                .ok()
                .filter(|_| followed < MAX_LINKS_FOLLOWED)
            {
                links.push(real.to_string_lossy().into_owned());
                followed += 1;
                real.pop();
                pending.extend(steps(&target));
            }
        }
    }
    real.to_string_lossy().into_owned()
}
