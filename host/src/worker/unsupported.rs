//! Systems other than Linux have no workers, and their sessions say so.
//!
//! This mirrors the interface of `worker/mod.rs`, so that callers need no `cfg`. The enums have no
//! variants, which proves that their methods are never called.

use crate::isolation::{Settings, WallKind};
use std::{
    fs::File,
    io,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
};
use wasmhost_inside::Binary;
use wasmhost_outside::home::Home;
use wasmhost_policy::{Denial, Error, ErrorKind, Result};
use wasmhost_protocol::{
    confinement::Confinement,
    control::Control,
    seam::{Built, FileSetup, Finished, Outside, Setup, Surface},
};

/// Compiled code that only a worker may load.
#[expect(dead_code, reason = "no worker reads it")]
#[derive(Clone, Copy)]
pub(crate) struct Code<'a> {
    pub(crate) file: &'a File,
    pub(crate) surface: &'a Surface,
    pub(crate) is_interpreter: bool,
}

pub(crate) enum Workers {}
pub(crate) enum Worker {}
pub(crate) enum Spare {}

#[cfg(feature = "cli")]
pub(crate) struct OwnProcess;

#[cfg(feature = "cli")]
impl OwnProcess {
    pub(crate) fn claim() -> Self {
        Self
    }
}

pub(crate) fn survive_file_size_limit() {}

pub(crate) fn trusted_paths(_: &Home) -> Vec<PathBuf> {
    Vec::new()
}

#[cfg(feature = "cli")]
pub(crate) fn prepare_wall(
    kind: WallKind,
    _: Option<&std::path::Path>,
    _: &Home,
    _: &dyn Fn(&str),
) -> Result<()> {
    Err(no_wall(kind))
}

fn no_wall(kind: WallKind) -> Error {
    kind.lacking(
        "only Linux has it",
        "run wasmhost in a virtual machine with Linux",
    )
}

#[cfg(feature = "cli")]
impl Spare {
    pub(crate) fn started() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) async fn dismiss(&self) {
        match *self {}
    }
}

impl Workers {
    pub(crate) fn start(
        settings: &Settings,
        _: &Home,
        _: Option<Arc<Spare>>,
    ) -> Result<Option<Self>> {
        settings.wall.map_or(Ok(None), |kind| Err(no_wall(kind)))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn expect(&self, _: Code) {
        match *self {}
    }

    pub(crate) async fn dismiss_spare(&self) {
        match *self {}
    }

    pub(crate) fn keep_in_memory(_: &[u8]) -> Result<File> {
        Err(Error::new(ErrorKind::Host, "only Linux has workers"))
    }

    pub(crate) fn compile(&self, _: &Binary, _: &AtomicBool) -> Result<Result<Built, Denial>> {
        match *self {}
    }

    pub(crate) async fn prepare(
        &self,
        _: Code<'_>,
        _: &[&File],
        _: &FileSetup,
        _: &Control,
    ) -> io::Result<(Worker, Confinement)> {
        match *self {}
    }
}

impl Worker {
    pub(crate) async fn run(
        self,
        _: Setup,
        _: Arc<Control>,
        _: Arc<dyn Outside>,
        _: bool,
        _: &tokio_util::task::TaskTracker,
    ) -> Finished {
        match self {}
    }
}
