//! Systems other than Linux have no workers, and their sessions say so.

use crate::{
    Confinement, Denial, Result,
    control::Control,
    isolation::Settings,
    program::{Built, Source},
    seam::{FileSetup, Finished, Outside, Setup, Surface},
};
use std::{fs::File, io, sync::Arc};

pub(crate) enum Workers {}
pub(crate) enum Worker {}

impl Workers {
    pub(crate) fn start(_: &Settings) -> Result<Option<Self>> {
        Ok(None)
    }

    pub(crate) fn keep_in_memory(_: &[u8]) -> Result<File> {
        Err(crate::Error::new(crate::ErrorKind::Host, "only Linux has workers"))
    }

    pub(crate) fn compile(&self, _: &Source) -> Result<Result<Built, Denial>> {
        match *self {}
    }

    pub(crate) async fn prepare(
        &self,
        _: &File,
        _: bool,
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
