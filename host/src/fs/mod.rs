//! The guest's filesystem: the granted directories, with its own changes laid over them.
//!
//! The tree lives in memory and grows as the guest looks at things, so a session starts in the same
//! time whatever the size of its grants. Written bytes go to the staging directory. Real directories
//! are only ever read; [`View::edits`] says what a commit would have to do to them.

mod content;
mod descriptor;
mod edits;
mod error;
mod flow;
mod handles;
mod listing;
mod loan;
mod lookup;
mod merge;
mod mutate;
mod preopens;
mod rename;
mod resolve;
mod status;
mod streams;
mod tree;
mod whole_file;

pub(crate) use descriptor::Descriptor;
pub(crate) use error::FsError;
pub(crate) use listing::Listing;
pub(crate) use loan::Loan;

use crate::{
    control::Control,
    entry::{Edit, Identity},
    policy::{Denial, FileRules, SCRATCH_ROOT},
    seam::{FileSetup, Outside},
};
use error::FsResult;
use handles::Handles;
use parking_lot::Mutex;
use std::{collections::HashSet, sync::Arc};
use tree::Tree;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

/// One session's filesystem, shared by its descriptors and streams.
#[derive(Clone)]
pub(crate) struct Filesystem(Arc<Mutex<View>>);

struct View {
    tree: Tree,
    handles: Handles,
    rules: Arc<FileRules>,
    hidden: Vec<Identity>,
    sends_absolute_paths: bool,
    /// In a sub-task, what its ancestors had changed. Its own sub-tasks have to see that too.
    borrowed: Vec<Edit>,
    /// Hashes of names that the guest found free, to notice when someone else takes one.
    seen_free: HashSet<u64>,
    staged_bytes: u64,
    entries_created: u64,
    listing_bytes: u64,
    name_bytes: u64,
    is_changed: bool,
    /// The guest is gone, and its edits have been handed out.
    is_closed: bool,
    control: Arc<Control>,
    outside: Arc<dyn Outside>,
}

impl Filesystem {
    pub(crate) fn new(
        setup: FileSetup,
        control: Arc<Control>,
        outside: Arc<dyn Outside>,
    ) -> std::io::Result<Self> {
        let mut tree = Tree::default();
        let mut handles = Handles::new(setup.staging, setup.stager, setup.opener);
        for (path, dir) in setup.roots {
            handles.add_root(tree.add_root(path, &dir.dir_metadata()?), dir);
        }
        if setup.rules.grants().iter().any(|(root, _)| root == SCRATCH_ROOT) {
            tree.add_scratch();
        }
        let mut view = View {
            sends_absolute_paths: setup.sends_absolute_paths,
            tree,
            handles,
            rules: setup.rules,
            hidden: setup.hidden,
            seen_free: HashSet::new(),
            staged_bytes: 0,
            entries_created: 0,
            listing_bytes: 0,
            name_bytes: 0,
            is_changed: false,
            is_closed: false,
            borrowed: Vec::new(),
            control,
            outside,
        };
        if let Some(shelf) = setup.shelf {
            view.borrow(setup.lent, shelf)
                .map_err(|_| std::io::Error::other("the files of its parent cannot be read"))?;
        }
        Ok(Self(Arc::new(Mutex::new(view))))
    }

    /// The mount of the first grant.
    pub(crate) fn working_directory(&self) -> Option<String> {
        self.0
            .lock()
            .rules
            .grants()
            .first()
            .filter(|(root, _)| root != SCRATCH_ROOT)
            .map(|(_, grant)| grant.mount.clone())
    }

    pub(crate) fn mounts(&self) -> Vec<String> {
        self.0.lock().rules.grants().iter().map(|(_, grant)| grant.mount.clone()).collect()
    }

    /// How the view differs from the real directories, parents before their children.
    ///
    /// If that is too much to hold, the session is stopped and there are none.
    pub(crate) fn edits(&self) -> Vec<Edit> {
        let mut view = self.0.lock();
        view.is_closed = true;
        view.edits().unwrap_or_default()
    }
}

impl View {
    /// Records `denial`, and gives the error that the guest gets for it.
    fn refuse(&self, denial: Denial, code: ErrorCode) -> FsError {
        self.outside.record_denial(denial);
        code.into()
    }

    fn enforce(&self, decision: Result<(), Denial>) -> FsResult<()> {
        decision.map_err(|denial| self.refuse(denial, ErrorCode::NotPermitted))
    }
}
