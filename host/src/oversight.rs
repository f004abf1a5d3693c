//! What every way out of a session answers to.

use crate::{Policy, approval::Desk, audit::Trail, control::Control, labels::Labels};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Oversight {
    pub(crate) policy: Policy,
    pub(crate) control: Arc<Control>,
    pub(crate) trail: Arc<Trail>,
    pub(crate) labels: Arc<Labels>,
    pub(crate) desk: Arc<Desk>,
}
