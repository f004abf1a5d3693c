//! Starting a worker in QEMU's `microvm`. The machine has no disk and no network: its devices are a
//! port that leads to the socket, and a console for its last words.

use super::{
    Lack, Purpose,
    executable::{self, Executable},
    find, initramfs,
};
use crate::{isolation::EMULATE_VARIABLE, worker::entry};
use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    process::Command,
};
use wasmhost_policy::describe_io;

pub(super) const PROGRAM: &str = "qemu-system-x86_64";
/// In the prepared directory, with `vmlinuz` and `modules`.
pub(super) const KERNEL_DIR: &str = "kernel";
/// For the machine's kernel, and the files that it starts with.
const OWN_BYTES: u64 = 128 << 20;

pub(in crate::worker) struct Qemu {
    program: PathBuf,
    /// Where `prepare` has unpacked it, if it is not the system's.
    root: Option<PathBuf>,
    kernel: PathBuf,
    initramfs: File,
    variables: Vec<String>,
    pub(super) is_emulated: bool,
}

impl Qemu {
    pub(super) fn open(prepared: &Path, is_emulated: bool) -> Result<Self, Lack> {
        let lack = |what: &str, help: &str| Lack {
            what: what.to_owned(),
            help: help.to_owned(),
        };
        if !cfg!(target_arch = "x86_64") {
            return Err(lack("it is only for x86-64", "use `gvisor`"));
        }
        let (program, root) = find(PROGRAM, prepared).ok_or_else(|| {
            lack(
                "there is no qemu-system-x86_64 on PATH",
                "run `wasmhost isolation prepare microvm`, after `apt-get install qemu-system-x86` if you can",
            )
        })?;
        let kernel = prepared.join(KERNEL_DIR).join("vmlinuz");
        if !kernel.is_file() {
            return Err(lack(
                "it has no kernel",
                "run `wasmhost isolation prepare microvm`",
            ));
        }
        if !is_emulated && let Err(cause) = File::options().read(true).write(true).open("/dev/kvm")
        {
            return Err(lack(
                &format!("cannot open /dev/kvm: {}", describe_io(&cause)),
                &format!(
                    "join the group `kvm`, or use `gvisor`; for tests alone, set {EMULATE_VARIABLE}=1"
                ),
            ));
        }
        let executable = Executable::own()?;
        Ok(Self {
            initramfs: initramfs::build(&executable, &kernel.with_file_name("modules"))?,
            variables: executable.variables,
            program,
            root,
            kernel,
            is_emulated,
        })
    }

    pub(super) fn command(&self, Purpose { role, memory_bytes }: Purpose) -> io::Result<Command> {
        let (accelerator, cpu) = if self.is_emulated {
            ("tcg", "max")
        } else {
            ("kvm", "host")
        };
        let cores = match role {
            "compiler" => std::thread::available_parallelism()
                .map_or(1, usize::from)
                .min(16),
            _ => 1,
        };
        let memory = memory_bytes.min(physical_memory() / 2)
            + OWN_BYTES
            + 2 * self.initramfs.metadata()?.len();
        // Under emulation the kernel often fails to measure the counter, which is this processor's.
        let clock = number_after("bogomips", "/proc/cpuinfo").filter(|_| self.is_emulated);
        let clock = clock.map(|twice_mhz| {
            format!(
                "tsc_early_khz={:.0} tsc=reliable no_timer_check",
                twice_mhz * 500.0
            )
        });
        let clock = clock.unwrap_or_default();
        // The kernel passes the settings that it does not know to the first process, as variables.
        let settings = format!(
            "console=ttyS0 loglevel=0 edd=off panic=-1 reboot=t {clock} rdinit={} {} {}=\"{role} machine\"",
            executable::PROGRAM,
            self.variables.join(" "),
            entry::VARIABLE,
        );
        let mut command = Command::new(&self.program);
        command
            .env_clear()
            .args(["-machine", "microvm", "-accel", accelerator, "-cpu", cpu])
            .args([
                "-smp",
                &cores.to_string(),
                "-m",
                &format!("{}M", memory >> 20),
            ])
            .args([
                "-nodefaults",
                "-no-user-config",
                "-no-reboot",
                "-nic",
                "none",
                "-display",
                "none",
            ])
            .args([
                "-sandbox",
                "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
            ])
            .args([
                "-chardev",
                "socket,id=host,fd=0",
                "-device",
                "virtio-serial-device,max_ports=2",
            ])
            .args([
                "-device",
                "virtserialport,chardev=host",
                "-serial",
                "file:/proc/self/fd/2",
            ])
            .args([
                "-initrd",
                "/proc/self/fd/1",
                "-append",
                &settings,
                "-kernel",
            ])
            .arg(&self.kernel)
            .stdout(self.initramfs.try_clone()?);
        if let Some(root) = &self.root {
            let libraries =
                ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(|it| root.join(it));
            command.env("QEMU_MODULE_DIR", libraries[0].join("qemu"));
            command.env(
                "LD_LIBRARY_PATH",
                std::env::join_paths(libraries).map_err(io::Error::other)?,
            );
            for firmware in ["usr/share/qemu", "usr/share/seabios"] {
                command.arg("-L").arg(root.join(firmware));
            }
        }
        Ok(command)
    }
}

fn physical_memory() -> u64 {
    number_after("MemTotal", "/proc/meminfo").map_or(8 << 30, |kibibytes| (kibibytes as u64) << 10)
}

fn number_after(key: &str, listing: &str) -> Option<f64> {
    let listing = std::fs::read_to_string(listing).ok()?;
    let line = listing.lines().find(|line| line.starts_with(key))?;
    line.split_once(':')?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
