//! Compiled code in a worker, which gets each file of it from the host.

use super::socket::{Code, HostSocket};
use crate::{
    code::{copy_code, map_code},
    gate::{Library, Linked, Runnable},
};
use parking_lot::Mutex;
use std::{
    collections::{HashMap, hash_map::Entry},
    os::fd::AsRawFd,
    sync::Arc,
};
use wasmhost_protocol::seam::Launch;
use wasmtime::{Engine, Result};

pub(super) struct WorkersLibrary {
    engine: Engine,
    host: Arc<HostSocket>,
    /// By the digest of the program.
    loaded: Mutex<HashMap<String, Arc<Linked>>>,
}

impl WorkersLibrary {
    pub(super) fn new(engine: Engine, host: Arc<HostSocket>) -> Self {
        Self {
            engine,
            host,
            loaded: Mutex::default(),
        }
    }
}

impl Library for WorkersLibrary {
    fn code(&self, launch: &Launch) -> Result<Runnable> {
        let linked = match self.loaded.lock().entry(launch.program.clone()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                let code = self.host.code(&launch.program)?;
                place
                    .insert(Arc::new(load(&self.engine, &code, launch.is_preview1)?))
                    .clone()
            }
        };
        Ok(Runnable::outside_the_pool(&linked))
    }
}

pub(super) fn load(engine: &Engine, code: &Code, is_preview1: bool) -> Result<Linked> {
    let component = match code {
        // wasmtime maps code by its path, and the worker was given only a descriptor.
        Code::File(file) => map_code(
            engine,
            format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref(),
        ),
        Code::Bytes(bytes) => copy_code(engine, bytes),
    };
    Linked::new(&component?, is_preview1)
}
