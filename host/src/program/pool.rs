//! Memories, tables and stacks that are mapped once for the whole process, and wiped between sessions.
//!
//! A program's first session does without, so a short command never pays for the pool. So does a session that finds
//! it full, and a program that does not fit it.

use super::{cache, compile::engine_config};
use crate::gate::{Linked, MAX_TABLE_ELEMENTS};
use std::{
    path::PathBuf,
    sync::{
        LazyLock, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};
use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::{Enabled, Engine, PoolingAllocationConfig};

const PLACES: u32 = 64;
/// For each place.
const MEMORIES: u32 = 2;
const TABLES: u32 = 4;
const INSTANCES: u32 = 32;
/// Up to here, zeroing costs less than faulting the pages in again.
const KEPT_RESIDENT_BYTES: usize = 64 << 10;

/// `None` where the address space cannot be reserved.
static POOL: LazyLock<Option<Engine>> = LazyLock::new(pooling_engine);
static FREE: Semaphore = Semaphore::const_new(PLACES as usize);

/// A program's code in this process.
pub(crate) struct Loaded {
    plain: Linked,
    /// In the cache, if that took it.
    path: Option<PathBuf>,
    has_run: AtomicBool,
    pooled: OnceLock<Option<Linked>>,
}

impl Loaded {
    pub(super) fn new(plain: Linked, path: Option<PathBuf>) -> Box<Self> {
        Box::new(Self { plain, path, has_run: false.into(), pooled: OnceLock::new() })
    }

    /// The permit has to outlive the store.
    pub(crate) fn for_a_session(&self) -> (&Linked, Option<SemaphorePermit<'static>>) {
        let load = || {
            Linked::new(&cache::map_code(POOL.as_ref()?, self.path.as_ref()?).ok()?, self.plain.is_preview1)
                .ok()
        };
        let pooled =
            self.has_run.swap(true, Relaxed).then(|| self.pooled.get_or_init(load).as_ref()).flatten();
        match pooled.and_then(|pooled| Some((pooled, FREE.try_acquire().ok()?))) {
            Some((pooled, place)) => (pooled, Some(place)),
            None => (&self.plain, None),
        }
    }
}

fn pooling_engine() -> Option<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(PLACES)
        .total_stacks(PLACES)
        .total_memories(PLACES * MEMORIES)
        .total_tables(PLACES * TABLES)
        .total_core_instances(PLACES * INSTANCES)
        .max_memories_per_component(MEMORIES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .max_core_instances_per_component(INSTANCES)
        .max_component_instance_size(16 << 20)
        .table_elements(MAX_TABLE_ELEMENTS)
        .table_keep_resident(KEPT_RESIDENT_BYTES)
        .async_stack_keep_resident(KEPT_RESIDENT_BYTES)
        // It has let one instance see another's memory before.
        .pagemap_scan(Enabled::No);
    Engine::new(engine_config().async_stack_zeroing(true).allocation_strategy(pool)).ok()
}
