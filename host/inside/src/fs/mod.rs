//! The guest's filesystem: the granted directories, with its own changes laid over them.
//!
//! The tree lives in memory and grows as the guest looks at things, so a session starts in the same
//! time whatever the size of its grants. Written bytes go to the staging directory. Real
//! directories are only ever read; [`View::edits`] says what a commit would have to do to them.
//!
//! A call arrives at a `descriptor`. `resolve` follows its path, and `lookup` brings each real
//! entry on the way into the `tree`. `mutate`, `rename` and `content` make the change once the
//! policy allows it, and `handles` holds the host's open files. At the end, `edits` compares the
//! tree with what the guest first saw. A sub-task gets the staged files through `loan`, and gives
//! its own back through `merge`. `packages` shows the store's files, and `checkpoint` puts the
//! view on a recording.
//!
//! Paths here are the host's real ones unless they are called the guest's. A `route` is the index
//! of the grant that the guest came through, which matters because grants can overlap.

mod checkpoint;
mod content;
mod crossing;
mod descriptor;
mod edits;
mod error;
mod flow;
mod for_caller;
mod handles;
mod listing;
mod loan;
mod lookup;
mod merge;
mod modes;
mod mutate;
mod packages;
mod preopens;
mod programs;
mod rename;
mod resolve;
mod status;
mod tree;
mod whole_file;

pub(crate) use checkpoint::SavedFiles;
pub(crate) use descriptor::{Descriptor, FileStream, SavedDescriptor, flag_bits, flags_of};
pub(crate) use error::FsError;
use error::FsResult;
use handles::Handles;
pub(crate) use listing::Listing;
pub(crate) use loan::Loan;
use parking_lot::{Mutex, MutexGuard};
pub(crate) use programs::Candidate;
use std::{
    collections::{BTreeSet, HashSet},
    convert::Infallible,
    sync::Arc,
};
use tree::{NodeId, Tree};
use wasmhost_policy::{Denial, FileRules, OfferedNames, is_scratch, split};
use wasmhost_protocol::{
    control::Control,
    disk::Area,
    entry::Edit,
    seam::{FileSetup, Notice, Outside},
};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

const SHOW_EVERY_NS: u64 = 1_000_000_000;
/// How much each node adds to the wait between showings, since finding the edits visits them all.
const NS_PER_NODE: u64 = 200_000;

/// One session's filesystem as one of its processes sees it. Descriptors and streams each have a
/// copy.
#[derive(Clone)]
pub(crate) struct Filesystem {
    view: Arc<Mutex<View>>,
    habits: PathHabits,
    /// `None` for the session's own program, which starts in the first grant.
    directory: Option<Arc<str>>,
}

/// How a process means its paths. Neither gives it any more access.
#[derive(Clone, Copy)]
struct PathHabits {
    /// It keeps a working directory of its own, as wasmhost's interpreters do.
    sends_absolute_paths: bool,
    /// `..` goes up from any directory, though WASI keeps a path below the one that it starts in.
    climbs: bool,
}

/// All the state behind a `Filesystem`. Its methods are spread over this module's files.
struct View {
    tree: Tree,
    handles: Handles,
    rules: Arc<FileRules>,
    /// The store's directory of sets, if the guest may install.
    package_sets: Option<NodeId>,
    /// Those of the process whose call is being served.
    habits: PathHabits,
    /// In a sub-task, what its ancestors had changed. Its own sub-tasks have to see that too.
    borrowed: Vec<Edit>,
    /// Hashes of names that the guest found free, to notice when someone else takes one.
    seen_free: HashSet<(NodeId, u64)>,
    /// The names that earlier denials offered to grant, which each later fix has to repeat.
    offered: OfferedNames,
    /// What counts against `limits.disk`: the logical size of all staged files.
    staged_bytes: u64,
    /// What counts against `limits.files`. Removing an entry gives nothing back.
    entries_created: u64,
    /// The host memory that open listings take.
    listing_bytes: u64,
    /// The host memory that the names and link targets of new entries take.
    name_bytes: u64,
    /// The files that a process had open to write when it was killed. One that is opened to write
    /// again is taken to be mended.
    cut_short: BTreeSet<NodeId>,
    /// What is closed now belonged to a process that was killed.
    is_cutting_short: bool,
    /// Until this is set, there are no edits and the tree need not be searched for any.
    is_changed: bool,
    /// Something has changed since the outside was last shown the edits.
    has_news: bool,
    /// The guest is gone, and its edits have been handed out.
    is_closed: bool,
    control: Arc<Control>,
    outside: Arc<dyn Outside>,
}

impl Filesystem {
    /// Starts with only the roots in the tree, and for a sub-task its parent's edits over them.
    pub(crate) fn new(
        setup: FileSetup,
        control: Arc<Control>,
        outside: Arc<dyn Outside>,
    ) -> std::io::Result<Self> {
        let mut tree = Tree::default();
        let areas = Vec::from_iter(setup.areas());
        let dir_of = |wanted: Area| Some(areas.iter().find(|(area, _)| *area == wanted)?.1.clone());
        let mut handles = Handles::new(
            dir_of(Area::Staging),
            setup.stager,
            setup.opener,
            setup.hidden,
        );
        for (area, dir) in &areas {
            if let Area::Root(path) = area {
                handles.add_root(
                    tree.add_root(path.clone(), dir.status()?.stamp),
                    dir.clone(),
                );
            }
        }
        for (root, _) in setup
            .rules
            .grants()
            .iter()
            .filter(|(root, _)| is_scratch(root))
        {
            tree.add_scratch(split(root).1);
        }
        let habits = PathHabits {
            sends_absolute_paths: setup.sends_absolute_paths,
            climbs: setup.sends_absolute_paths,
        };
        let mut view = View {
            habits,
            tree,
            handles,
            rules: setup.rules,
            package_sets: None,
            seen_free: HashSet::new(),
            offered: OfferedNames::default(),
            staged_bytes: 0,
            entries_created: 0,
            listing_bytes: 0,
            name_bytes: 0,
            cut_short: BTreeSet::new(),
            is_cutting_short: false,
            is_changed: false,
            has_news: false,
            is_closed: false,
            borrowed: Vec::new(),
            control,
            outside,
        };
        if let Some(set) = dir_of(Area::Packages) {
            view.mount_packages(set)?;
        }
        if let Some(sets) = dir_of(Area::PackageSets) {
            view.package_sets = Some(view.add_store(sets)?);
        }
        if let Some(lent_dir) = dir_of(Area::Lent) {
            view.borrow(setup.lent, lent_dir)
                .map_err(|_| std::io::Error::other("the files of its parent cannot be read"))?;
        }
        Ok(Self {
            view: Arc::new(Mutex::new(view)),
            habits,
            directory: None,
        })
    }

    /// The same files, for a process that starts in the guest's `directory`.
    pub(crate) fn for_process(&self, directory: &str, is_interpreter: bool) -> Self {
        Self {
            view: self.view.clone(),
            habits: PathHabits {
                sends_absolute_paths: is_interpreter,
                climbs: true,
            },
            directory: Some(directory.into()),
        }
    }

    /// Where the process started. For the session's own program that is the mount of the first
    /// grant, and `None` if there are only a script's private directories, or no grants at all.
    pub(crate) fn working_directory(&self) -> Option<String> {
        if let Some(directory) = &self.directory {
            return Some(directory.to_string());
        }
        self.view()
            .rules
            .grants()
            .first()
            .filter(|(root, _)| !is_scratch(root))
            .map(|(_, grant)| grant.mount.clone())
    }

    /// Drops what a killed process had open, and notes the files that it was writing.
    pub(crate) fn cut_short<T>(&self, descriptors: T) {
        self.view().is_cutting_short = true;
        drop(descriptors);
        self.view().is_cutting_short = false;
    }

    /// The name of a file that a commit would apply, and that a killed process left half written.
    pub(crate) fn half_written(&self) -> Option<String> {
        let view = self.view();
        let tree = &view.tree;
        let is_real = |dir: &&NodeId| tree.path(**dir).is_some_and(|path| !is_scratch(&path));
        // Where it is now counts, since it may have been moved to or from `/tmp`.
        let (node, dir) = view
            .cut_short
            .iter()
            .filter(|node| tree[**node].is_written || tree[**node].is_new())
            .find_map(|node| Some((*node, *tree[*node].holders.iter().find(is_real)?)))?;
        let (name, _) = tree.dir(dir).children().find(|(_, child)| *child == node)?;
        Some(name.to_owned())
    }

    /// The guest's path for each grant, a script's private directories included.
    pub(crate) fn mounts(&self) -> Vec<String> {
        self.view()
            .rules
            .grants()
            .iter()
            .map(|(_, grant)| grant.mount.clone())
            .collect()
    }

    /// Shows the outside the edits so far, if there is anything new in them. Returns the number of
    /// nodes in the tree as a measure of that work, or 0 if nothing was shown.
    pub(crate) async fn show_edits(&self) -> usize {
        let (outside, edits, size) = {
            let mut view = self.view();
            let is_due = std::mem::take(&mut view.has_news) && view.shows_edits();
            (
                view.outside.clone(),
                is_due.then(|| view.edits().ok()).flatten(),
                view.tree.len(),
            )
        };
        let Some(edits) = edits else { return 0 };
        outside.show_edits(edits).await;
        size
    }

    /// Shows the edits about every second, and less often the more files the guest has touched. It
    /// never returns, so it can be raced against the guest.
    pub(crate) async fn keep_showing_edits(&self) -> Infallible {
        let (control, mut size) = (self.view().control.clone(), 0);
        while self.view().shows_edits() {
            control
                .sleep_until(control.charged_ns() + SHOW_EVERY_NS + size as u64 * NS_PER_NODE)
                .await;
            size = self.show_edits().await;
        }
        std::future::pending().await
    }

    /// How the view differs from the real directories, parents before their children. This closes
    /// the view: no sub-task's edits are merged afterwards.
    ///
    /// If the edits are too much to hold, the session is stopped and there are none.
    pub(crate) fn edits(&self) -> Vec<Edit> {
        let mut view = self.view();
        view.is_closed = true;
        view.edits().unwrap_or_default()
    }

    fn view(&self) -> MutexGuard<'_, View> {
        let mut view = self.view.lock();
        view.habits = self.habits;
        view
    }
}

impl View {
    fn note_change(&mut self) {
        (self.is_changed, self.has_news) = (true, true);
    }

    /// Whether this session ever shows its edits. A sub-task does not: its edits become its
    /// parent's, and are shown with those.
    fn shows_edits(&self) -> bool {
        self.rules.can_change_real_files() && !self.rules.is_for_a_subtask()
    }

    /// Records `denial`, and gives the error that the guest gets for it.
    fn refuse(&self, denial: Denial, code: ErrorCode) -> FsError {
        // The refusal holds even if the log cannot take it.
        _ = self.outside.tell(Notice::Denial(denial));
        code.into()
    }

    fn enforce(&self, decision: Result<(), Denial>) -> FsResult<()> {
        decision.map_err(|denial| self.refuse(denial, ErrorCode::NotPermitted))
    }
}
