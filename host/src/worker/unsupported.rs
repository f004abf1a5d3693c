//! Systems other than Linux have no workers, and their sessions say so.

use crate::{
    Confinement, Denial, Program, Result,
    control::Control,
    isolation::Settings,
    program::{Built, Source},
    seam::{FileSetup, Finished, Outside, Setup, Surface},
};
use std::{fs::File, io, sync::Arc};

pub(crate) enum Workers {}
pub(crate) enum Worker {}
pub(crate) enum Spare {}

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
    pub(crate) fn expect(&self, _: &Program) {
        match *self {}
    }

    pub(crate) async fn dismiss_spare(&self) {
        match *self {}
    }

    pub(crate) fn keep_in_memory(_: &[u8]) -> Result<File> {
        Err(crate::Error::new(crate::ErrorKind::Host, "only Linux has workers"))
    }

    pub(crate) fn compile(&self, _: &Source) -> Result<Result<Built, Denial>> {
        match *self {}
    }

    pub(crate) async fn prepare(
        &self,
        _: &Program,
        _: &File,
        _: &Surface,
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
