//! Why a worker has no cgroup. The report gives the text of each under `isolation.missing`.

use crate::isolation::CGROUP_VARIABLE;
use std::{io, path::PathBuf, sync::Arc};
use wasmhost_policy::describe_io;

/// The causes are in an `Arc` so that this can be cloned. It is found once for the process, and
/// reported for each of its workers.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("this system has no memory controller")]
    NoController,
    #[error("the memory controller is not delegated to {0}")]
    ControllerNotDelegated(PathBuf),
    #[error(
        "{dir} is not delegated to this user ({}); use `systemd-run --user --scope -p \
         Delegate=yes`, or a container that can write its cgroup",
        describe_io(source)
    )]
    NotDelegated {
        dir: PathBuf,
        source: Arc<io::Error>,
    },
    #[error("{0} is systemd's; give the unit `Delegate=yes`")]
    KeptBySystemd(PathBuf),
    #[error(
        "{0} holds a process other than the wasmhost command; set {variable}=. to let wasmhost move all of \
         them to a child cgroup",
        variable = CGROUP_VARIABLE
    )]
    Occupied(PathBuf),
    #[error("{dir} cannot be used: {}", describe_io(source))]
    Unusable {
        dir: PathBuf,
        source: Arc<io::Error>,
    },
    #[error("none can be made in {dir}: {}", describe_io(source))]
    NotMade {
        dir: PathBuf,
        source: Arc<io::Error>,
    },
    #[error("it cannot be set up: {}", describe_io(.0))]
    NotSetUp(#[source] Arc<io::Error>),
    #[error("its worker has ended")]
    WorkerEnded,
}
