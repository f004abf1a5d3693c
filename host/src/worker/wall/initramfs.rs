//! The whole filesystem of a virtual machine: this program, and the kernel's drivers.
//!
//! It is a cpio archive in the form that the kernel's `buffer-format.rst` describes.

use super::executable::Executable;
use rustix::fs::{MemfdFlags, SealFlags};
use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
};
use wasmhost_inside::worker::MODULES;

const DIRECTORY: u32 = 0o040_755;
const PROGRAM: u32 = 0o100_755;

/// A sealed file in memory, which all of a host's machines start from.
pub(super) fn build(executable: &Executable, modules: &Path) -> io::Result<File> {
    let mut files = Vec::new();
    for part in &executable.parts {
        files.push((part.inside.clone(), part.file.try_clone()?));
    }
    for module in fs::read_dir(modules)? {
        let module = module?;
        files.push((
            Path::new(MODULES).join(module.file_name()),
            File::open(module.path())?,
        ));
    }
    let holders = files
        .iter()
        .flat_map(|(path, _)| path.ancestors().skip(1).map(PathBuf::from));
    let directories =
        BTreeSet::from_iter(holders.chain(["/dev", "/proc", MODULES].map(PathBuf::from)));

    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut archive = File::from(rustix::fs::memfd_create("wasmhost-initramfs", flags)?);
    for directory in directories {
        append(&mut archive, &directory, DIRECTORY, io::empty().take(0))?;
    }
    for (path, file) in files {
        append(
            &mut archive,
            &path,
            PROGRAM,
            (&file).take(file.metadata()?.len()),
        )?;
    }
    append(&mut archive, "TRAILER!!!".as_ref(), 0, io::empty().take(0))?;
    let seals = SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE;
    rustix::fs::fcntl_add_seals(&archive, seals)?;
    Ok(archive)
}

fn append(
    archive: &mut File,
    path: &Path,
    mode: u32,
    mut bytes: io::Take<impl Read>,
) -> io::Result<()> {
    let name = path.as_os_str().as_encoded_bytes();
    let (size, name_size) = (bytes.limit(), name.len() as u64 + 1);
    // The inode, mode, owner, group, links, time, size, four numbers of devices, and a checksum.
    let fields = [0, mode.into(), 0, 0, 1, 0, size, 0, 0, 0, 0, name_size, 0];
    let head = String::from_iter(fields.map(|field| format!("{field:08x}")));
    let align = |archive: &mut File| {
        let padding = archive.stream_position()?.wrapping_neg() % 4;
        archive.write_all(&[0; 3][..padding as usize])
    };
    archive.write_all(&[b"070701", head.as_bytes(), name, b"\0"].concat())?;
    align(archive)?;
    io::copy(&mut bytes, archive)?;
    align(archive)
}
