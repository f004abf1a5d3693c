//! Memories, tables and stacks that are mapped once for the whole process, and wiped between
//! sessions.
//!
//! A program's first session does without, so a short command never pays for the pool. So does a
//! session that finds it full, and a program that does not fit it.

use super::map_code;
use crate::{
    compile::engine_config,
    gate::{Linked, MAX_TABLE_ELEMENTS, Runnable},
};
use std::{
    path::PathBuf,
    sync::{
        Arc, LazyLock, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};
use tokio::sync::Semaphore;
use wasmtime::{Enabled, Engine, PoolingAllocationConfig};

/// How many sessions the pool serves at once.
const PLACES: u32 = 64;
/// The memories, tables and core instances of each place. A program with more does not fit.
const MEMORIES: u32 = 2;
const TABLES: u32 = 4;
const INSTANCES: u32 = 32;
/// Up to here, zeroing costs less than faulting the pages in again.
const KEPT_RESIDENT_BYTES: usize = 64 << 10;

/// `None` where the address space cannot be reserved.
static POOL: LazyLock<Option<Engine>> = LazyLock::new(pooling_engine);
/// wasmtime fails an instantiation when its pool is full, so a place is claimed here first.
static FREE: Semaphore = Semaphore::const_new(PLACES as usize);

/// A program's code in this process.
pub struct Loaded {
    /// Linked for the engine that has no pool.
    plain: Arc<Linked>,
    /// The code's file in the cache, from which the pool's engine loads it. `None` if the cache did
    /// not take it.
    path: Option<PathBuf>,
    has_run: AtomicBool,
    /// Loaded for the second session. It holds `None` if the program cannot use the pool.
    pooled: OnceLock<Option<Arc<Linked>>>,
}

impl Loaded {
    /// Without a `path`, the program never uses the pool.
    pub fn new(plain: Linked, path: Option<PathBuf>) -> Box<Self> {
        Box::new(Self {
            plain: Arc::new(plain),
            path,
            has_run: false.into(),
            pooled: OnceLock::new(),
        })
    }

    /// The code for one process to run, with its place in the pool if it has one. It never waits
    /// for a place.
    pub fn for_a_process(&self) -> Runnable {
        let load = || {
            Linked::new(
                &map_code(POOL.as_ref()?, self.path.as_ref()?).ok()?,
                self.plain.is_preview1,
            )
            .ok()
            .map(Arc::new)
        };
        let pooled = self
            .has_run
            .swap(true, Relaxed)
            .then(|| self.pooled.get_or_init(load).as_ref())
            .flatten();
        match pooled.and_then(|pooled| Some((pooled, FREE.try_acquire().ok()?))) {
            Some((pooled, place)) => Runnable {
                linked: pooled.clone(),
                plain: self.plain.clone(),
                place: Some(place),
            },
            None => Runnable::outside_the_pool(&self.plain),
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
        // This feature of wasmtime has had a bug that let one instance see another's memory.
        .pagemap_scan(Enabled::No);
    Engine::new(
        engine_config()
            // Stacks are reused, and nothing of one session may be left for the next.
            .async_stack_zeroing(true)
            .allocation_strategy(pool),
    )
    .ok()
}
