//! Checks for the fuzzer.

use super::{
    Lock,
    archive::{Room, unpack},
    layout::{FILES, finish_npm_package},
};
use std::{
    fs,
    path::{Component, Path},
};

/// A lock that loads names no place outside its set, and is the same once it is saved.
pub fn lock(bytes: &[u8], scratch: &Path) {
    let path = scratch.join("task.lock");
    fs::write(&path, bytes).unwrap();
    let Ok(lock) = Lock::load(&path) else { return };
    for pin in &lock.packages {
        let mut steps = Path::new(pin.place()).components();
        assert!(steps.all(|step| matches!(step, Component::Normal(_))));
    }
    lock.save(&path).unwrap();
    assert_eq!(Lock::load(&path).unwrap().built(), lock.built());
}

/// Each entry is `|`, the byte of its type, its name, `:` and its content. Only files and directories
/// come out, and only inside the package.
pub fn archive(bytes: &[u8], scratch: &Path) {
    let mut tar = tar::Builder::new(Vec::new());
    for (kind, entry) in (bytes.split(|byte| *byte == b'|')).filter_map(<[u8]>::split_first) {
        let mut parts = entry.splitn(2, |byte| *byte == b':');
        let [name, content] = [(); 2].map(|()| parts.next().unwrap_or_default());
        let mut header = tar::Header::new_gnu();
        (header.as_old_mut().name.iter_mut().zip(name)).for_each(|(to, from)| *to = *from);
        header.set_entry_type(tar::EntryType::new(*kind));
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content).unwrap();
    }
    let top = tempfile::tempdir_in(scratch).unwrap();
    let package = top.path().join("package");
    if unpack(
        &tar.into_inner().unwrap()[..],
        &package.join(FILES),
        &Room::new(1 << 20),
    )
    .is_ok()
    {
        _ = finish_npm_package(&package);
    }
    assert_eq!(fs::read_dir(&top).unwrap().count(), 1);
    require_plain(&package);
}

fn require_plain(path: &Path) {
    let metadata = path.symlink_metadata().unwrap();
    assert!(metadata.is_file() || metadata.is_dir());
    for entry in fs::read_dir(path).into_iter().flatten() {
        require_plain(&entry.unwrap().path());
    }
}
