//! Compiled code in a worker, which gets each file of it from the host.

use crate::{
    code::map_code,
    gate::{Library, Linked, Runnable},
};
use parking_lot::Mutex;
use std::{
    collections::{HashMap, hash_map::Entry},
    os::fd::{AsFd, AsRawFd},
    sync::Arc,
};
use wasmhost_protocol::seam::{Launch, Outside};
use wasmtime::{Engine, Result};

pub(super) struct WorkersLibrary {
    engine: Engine,
    outside: Arc<dyn Outside>,
    /// By the digest of the program.
    loaded: Mutex<HashMap<String, Arc<Linked>>>,
}

impl WorkersLibrary {
    pub(super) fn new(engine: Engine, outside: Arc<dyn Outside>) -> Self {
        Self {
            engine,
            outside,
            loaded: Mutex::default(),
        }
    }
}

impl Library for WorkersLibrary {
    fn code(&self, launch: &Launch) -> Result<Runnable> {
        let linked = match self.loaded.lock().entry(launch.program.clone()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                let file = self.outside.open_code(&launch.program)?;
                place
                    .insert(Arc::new(load(&self.engine, &file, launch.is_preview1)?))
                    .clone()
            }
        };
        Ok(Runnable::outside_the_pool(&linked))
    }
}

/// wasmtime maps code by its path, and the worker was given only a descriptor.
pub(super) fn load(engine: &Engine, code: &impl AsFd, is_preview1: bool) -> Result<Linked> {
    let path = format!("/proc/self/fd/{}", code.as_fd().as_raw_fd());
    Linked::new(&map_code(engine, path.as_ref())?, is_preview1)
}
