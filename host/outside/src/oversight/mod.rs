//! What every way out of a session answers to.

mod approval;
mod labels;

use crate::audit::Recorder;
pub use approval::{Approvals, Approver, Desk, NewQuestion, Question, TERMINAL};
pub use labels::Labels;
use std::sync::Arc;
use wasmhost_policy::Policy;
use wasmhost_protocol::control::Control;

/// The parts of one session that the HTTP client and the tools share. Cheap to clone.
#[derive(Clone)]
pub struct Oversight {
    pub policy: Policy,
    pub control: Arc<Control>,
    pub recorder: Arc<Recorder>,
    pub labels: Arc<Labels>,
    pub approvals: Arc<Approvals>,
}
