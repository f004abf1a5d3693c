//! Where each package's files go in a set, and which of them are commands.
//!
//! An unpacked package is a directory with its `files`, and perhaps `notes` on what was left out.

use super::{
    archive::{BLOCK_BYTES, Refusal, Room, blame},
    lock::{Lock, Pin},
    shown,
};
use cap_std::fs::{Dir, OpenOptions};
use serde_json::Value;
use std::{
    collections::{HashMap, HashSet},
    fs,
    io::{self, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Component, Path, PathBuf},
};
use wasmhost_policy::{PACKAGE_MOUNTS, Registry};

pub(super) const FILES: &str = "files";
const NOTES: &str = "notes";
/// What a second name for a file is charged. It is more than it takes, to bound the time too.
const NAME_BYTES: u64 = 2048;
const MAX_COMMANDS: usize = 1000;
const INSTALL_SCRIPTS: [&str; 3] = ["preinstall", "install", "postinstall"];
/// A larger `package.json` is taken for none.
const MAX_MANIFEST_BYTES: u64 = 4 << 20;

/// Fills the empty directory `set` with second names for the files in `unpacked`. One archive can
/// be in a lock thousands of times, so each name is taken from `room` before it is made.
pub(super) fn assemble(
    lock: &Lock,
    unpacked: &Path,
    set: &Path,
    room: &Room,
) -> Result<(), Refusal> {
    let [local, modules] = PACKAGE_MOUNTS.map(|(name, _)| set.join(name));
    for bin in [local.join("bin"), modules.join(".bin")] {
        fs::create_dir_all(bin).map_err(blame)?;
    }
    for pin in &lock.packages {
        let target = match pin.registry {
            Registry::Python => local.clone(),
            Registry::Npm => modules.join(pin.place()),
        };
        link_all(&unpacked.join(pin.key()).join(FILES), &target, room)?;
    }
    // The symbolic links come last, so that nothing is made through one. Of two commands with one
    // name, that of a package which was asked for wins.
    let requested = HashSet::<_>::from_iter(lock.requested(Registry::Npm).map(|each| each.name));
    let is_at_top =
        |pin: &&Pin| pin.registry == Registry::Npm && !pin.place().contains("/node_modules/");
    let mut at_top = Vec::from_iter(lock.packages.iter().filter(is_at_top));
    at_top.sort_by_key(|pin| !requested.contains(pin.place()));
    let mut known = HashMap::new();
    for pin in at_top {
        let read = |key: &String| commands(&unpacked.join(key).join(FILES));
        for (name, file) in known.entry(pin.key()).or_insert_with_key(read) {
            room.take(2 * BLOCK_BYTES)?;
            let file = Path::new(pin.place()).join(file);
            let link =
                |target: PathBuf, dir: PathBuf| unless_taken(symlink(target, dir.join(&name)));
            link(Path::new("..").join(&file), modules.join(".bin"))?;
            if requested.contains(pin.place()) {
                link(
                    Path::new("../../../node_modules").join(&file),
                    local.join("bin"),
                )?;
            }
        }
    }
    Ok(())
}

/// A file that a package has there is shared with other sets, so it is never written to.
pub(super) fn add_patterns(set: &Dir, patterns: &[u8]) -> io::Result<()> {
    match set.open_with(
        "local/patterns",
        OpenOptions::new().write(true).create_new(true),
    ) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        file => file?.write_all(patterns),
    }
}

/// Does what npm would after unpacking, but for running anything.
pub(super) fn finish_npm_package(package: &Path) -> io::Result<()> {
    let files = package.join(FILES);
    for (_, file) in commands(&files) {
        fs::set_permissions(files.join(file), fs::Permissions::from_mode(0o755))?;
    }
    let manifest = manifest(&files);
    let has_script = |name: &&str| manifest["scripts"][name].is_string();
    let note = if files.join("binding.gyp").exists() {
        "it has native code, which the sandbox cannot build or run"
    } else if INSTALL_SCRIPTS.iter().any(has_script) {
        "its install script was not run"
    } else {
        return Ok(());
    };
    fs::write(package.join(NOTES), note)
}

/// What was left out of `pin`, a sentence for each thing.
pub(super) fn notes_on(pin: &Pin, unpacked: &Path) -> Vec<String> {
    let stored = fs::read_to_string(unpacked.join(pin.key()).join(NOTES)).unwrap_or_default();
    let lacking = pin.lacks.first().map(|first| {
        format!("it relies on native packages, such as {first}, which the sandbox cannot run")
    });
    let notes = stored.lines().take(4).chain(lacking.as_deref());
    notes
        .map(|note| format!("{pin}: {}", shown(note)))
        .collect()
}

/// Of two packages with one file, the first keeps it.
fn link_all(source: &Path, target: &Path, room: &Room) -> Result<(), Refusal> {
    room.take(BLOCK_BYTES)?;
    fs::create_dir_all(target).map_err(blame)?;
    for entry in fs::read_dir(source).map_err(Refusal::Disk)? {
        let entry = entry.map_err(Refusal::Disk)?;
        let (source, target) = (entry.path(), target.join(entry.file_name()));
        if entry.file_type().map_err(Refusal::Disk)?.is_dir() {
            link_all(&source, &target, room)?;
            continue;
        }
        room.take(NAME_BYTES)?;
        match fs::hard_link(&source, &target) {
            // Other sessions have used up its names, which must not make this one fail.
            Err(cause) if cause.kind() == io::ErrorKind::TooManyLinks => {
                room.take(entry.metadata().map_err(Refusal::Disk)?.len())?;
                fs::copy(source, target).map_err(Refusal::Disk)?;
            }
            linked => unless_taken(linked)?,
        }
    }
    Ok(())
}

fn unless_taken(made: io::Result<()>) -> Result<(), Refusal> {
    made.or_else(|cause| match cause.kind() {
        io::ErrorKind::AlreadyExists => Ok(()),
        _ => Err(blame(cause)),
    })
}

/// The name and the file of each command of an npm package. One that leads out of it is none.
fn commands(files: &Path) -> Vec<(String, PathBuf)> {
    let manifest = manifest(files);
    let named: Vec<(&str, &Value)> = match &manifest["bin"] {
        Value::Object(map) => map.iter().map(|(name, file)| (&**name, file)).collect(),
        only => vec![(manifest["name"].as_str().unwrap_or_default(), only)],
    };
    let command = |(name, file): (&str, &Value)| {
        let name = name.rsplit('/').next()?;
        let steps = Path::new(file.as_str()?).components();
        let file: PathBuf = steps.filter(|step| *step != Component::CurDir).collect();
        let stays_inside = (file.components()).all(|step| matches!(step, Component::Normal(_)));
        let is_name = name.len() <= 255 && Registry::Npm.is_name(name.trim_start_matches('_'));
        (is_name && stays_inside && files.join(&file).is_file()).then(|| (name.to_owned(), file))
    };
    named
        .into_iter()
        .take(MAX_COMMANDS)
        .filter_map(command)
        .collect()
}

fn manifest(files: &Path) -> Value {
    let path = files.join("package.json");
    let is_small = fs::metadata(&path).is_ok_and(|file| file.len() <= MAX_MANIFEST_BYTES);
    let text = is_small.then(|| fs::read_to_string(path).ok()).flatten();
    text.and_then(|text| serde_json::from_str(text.trim_start_matches('\u{feff}')).ok())
        .unwrap_or_default()
}
