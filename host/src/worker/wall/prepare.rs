//! Fetching what a wall needs from Debian's packages, which apt checks against their signatures.
//! They are unpacked into the cache and not installed, so this needs no root.

use super::{gvisor, places_of, prepared_dir, qemu};
use crate::isolation::WallKind;
use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;
use wasmhost_outside::home::Home;
use wasmhost_policy::{Error, ErrorKind, Result, describe_io, text};

const KERNEL_PACKAGE: &str = "linux-image-cloud-amd64";
const DRIVERS: [&str; 4] = ["virtio", "virtio_ring", "virtio_mmio", "virtio_console"];

/// The system's sources of packages, with lists of its own, since only root can update the system's.
struct Apt<'a> {
    lists: TempDir,
    /// Where it works.
    dir: &'a Path,
}

/// Fetches the newest of each thing that the system lacks. `kernel` takes the place of Debian's.
pub(crate) fn prepare(
    kind: WallKind,
    kernel: Option<&Path>,
    home: &Home,
    tell: &dyn Fn(&str),
) -> Result<()> {
    let dir = prepared_dir(home);
    let (program, package) = match kind {
        WallKind::Gvisor => (gvisor::PROGRAM, "runsc"),
        WallKind::Microvm { .. } => (qemu::PROGRAM, "qemu-system-x86"),
    };
    let failed = |what: &str, cause: io::Error, help: &str| {
        let message = format!(
            "cannot get {what}: {}",
            text::shorten(&describe_io(&cause), 2000)
        );
        Error::new(ErrorKind::Host, message)
            .with_help(format!("on other systems than Debian, {help}"))
    };
    if !places_of(program).iter().any(|place| place.is_file()) {
        tell(&format!(
            "unpacking {package}; `apt-get install {package}` would keep it up to date"
        ));
        Apt::update(&dir)
            .and_then(|apt| apt.unpack_program(package))
            .and_then(|root| put_in_place(root, &dir.join(program)))
            .map_err(|cause| failed(package, cause, &format!("put {program} on PATH")))?;
    }
    if matches!(kind, WallKind::Microvm { .. }) {
        tell(if kernel.is_some() {
            "copying the kernel"
        } else {
            "unpacking Debian's kernel"
        });
        let help = "give --kernel one that has virtio-mmio and virtio-console built in";
        gather_kernel(kernel, &dir)
            .and_then(|gathered| put_in_place(gathered, &dir.join(qemu::KERNEL_DIR)))
            .map_err(|cause| failed("a kernel", cause, help))?;
    }
    Ok(())
}

fn gather_kernel(given: Option<&Path>, dir: &Path) -> io::Result<TempDir> {
    let gathered = scratch(dir)?;
    let (kernel, modules) = (
        gathered.path().join("vmlinuz"),
        gathered.path().join("modules"),
    );
    fs::create_dir(&modules)?;
    if let Some(given) = given {
        return fs::copy(given, kernel).map(|_| gathered);
    }
    let apt = Apt::update(dir)?;
    let needs = run(apt.command("apt-cache").args(["depends", KERNEL_PACKAGE]))?;
    let image = needs
        .split_whitespace()
        .skip(1)
        .find(|word| word.starts_with("linux-image-"));
    let image = image.ok_or_else(|| io::Error::other(format!("apt knows no {KERNEL_PACKAGE}")))?;
    let root = apt.unpack(&[image])?;
    for file in files_under(root.path())? {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("vmlinuz") {
            fs::copy(&file, &kernel)?;
        } else if name
            .split_once(".ko")
            .is_some_and(|(driver, _)| DRIVERS.contains(&driver))
        {
            fs::copy(&file, modules.join(&*name))?;
        }
    }
    Ok(gathered)
}

impl<'a> Apt<'a> {
    fn update(dir: &'a Path) -> io::Result<Self> {
        let apt = Self {
            lists: scratch(dir)?,
            dir,
        };
        run(apt.command("apt-get").arg("update")).map(|_| apt)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = system_command(program);
        for setting in ["Dir::State::Lists", "Dir::Cache"] {
            command.arg(format!("-o{setting}={}", self.lists.path().display()));
        }
        command
    }

    /// With each package that it needs, and that is not installed.
    fn unpack_program(&self, package: &str) -> io::Result<TempDir> {
        let plan = run(self.command("apt-get").args([
            "install",
            "--simulate",
            "--no-install-recommends",
            package,
        ]))?;
        let needed = plan
            .lines()
            .filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        self.unpack(&Vec::from_iter(needed.chain([package])))
    }

    fn unpack(&self, packages: &[&str]) -> io::Result<TempDir> {
        let (downloads, root) = (scratch(self.dir)?, scratch(self.dir)?);
        run(self
            .command("apt-get")
            .arg("download")
            .args(packages)
            .current_dir(&downloads))?;
        for package in files_under(downloads.path())? {
            run(system_command("dpkg-deb")
                .arg("--extract")
                .arg(package)
                .arg(root.path()))?;
        }
        Ok(root)
    }
}

fn put_in_place(made: TempDir, place: &Path) -> io::Result<()> {
    _ = fs::remove_dir_all(place);
    fs::rename(made.path(), place)
}

fn scratch(dir: &Path) -> io::Result<TempDir> {
    fs::create_dir_all(dir)?;
    tempfile::tempdir_in(dir)
}

fn files_under(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir)? {
        match entry? {
            entry if entry.file_type()?.is_dir() => files.extend(files_under(&entry.path())?),
            entry => files.push(entry.path()),
        }
    }
    Ok(files)
}

/// Not by the operator's `PATH`, where a guest may have written.
fn system_command(program: &str) -> Command {
    let mut command = Command::new(Path::new("/usr/bin").join(program));
    command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
    command
}

/// Its stdout.
fn run(command: &mut Command) -> io::Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = (command.env("LC_ALL", "C").output())
        .map_err(|cause| io::Error::other(format!("{name}: {}", describe_io(&cause))))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(format!(
            "{name}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}
