//! Systems other than Linux have no workers, and their sessions say so.
//!
//! This mirrors the interface of `worker/mod.rs`, so that callers need no `cfg`. The enums have no
//! variants, which proves that their methods are never called.

use crate::isolation::Settings;
use std::{
    fs::File,
    io,
    sync::{Arc, atomic::AtomicBool},
};
use wasmhost_inside::Binary;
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

#[cfg(feature = "cli")]
impl Spare {
    pub(crate) fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn fill(&self) {
        match *self {}
    }

    pub(crate) async fn dismiss(&self) {
        match *self {}
    }
}

impl Workers {
    pub(crate) fn start(_: &Settings, _: Option<Arc<Spare>>) -> Result<Option<Self>> {
        Ok(None)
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
