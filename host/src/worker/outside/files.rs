//! Opening a real file for a worker whose grants hide or label something. The kernel cannot tell those files from the
//! rest, so such a worker can open none itself.

use crate::{
    entry::{Stamp, could_be_real},
    nofollow,
    policy::{Intent, relative, split},
    seam::{FileSetup, Outside},
};
use rustix::io::Errno;
use std::{fs::File, io};

pub(super) fn open(files: &FileSetup, path: &str, outside: &dyn Outside) -> io::Result<File> {
    let FileSetup { rules, roots, hidden, .. } = files;
    let is_granted = could_be_real(path) && rules.root_of(path).is_some();
    let (dir_path, name) = split(path);
    let found = roots.iter().find_map(|(root, dir)| Some((dir, relative(dir_path, root)?)));
    let (root, inside) = found
        .filter(|_| is_granted && rules.decide_visible(None, path, false, Intent::Read).is_ok())
        .ok_or(Errno::NOENT)?;
    for label in rules.labels_at(dir_path) {
        outside.add_label(label, &Intent::Read.on(&rules.guest_path(None, path)));
    }
    let is_hidden =
        |metadata| if hidden.contains(&Stamp::of(&metadata).identity) { Err(Errno::NOENT) } else { Ok(()) };
    let mut dir = None;
    for step in inside.split('/').filter(|step| !step.is_empty()) {
        let inner = nofollow::open_dir(dir.as_ref().unwrap_or(&**root), step)?;
        is_hidden(inner.dir_metadata()?)?;
        dir = Some(inner);
    }
    let (file, metadata) = nofollow::open_file(dir.as_ref().unwrap_or(root), name)?;
    is_hidden(metadata)?;
    Ok(file)
}
