//! Stops one commit at each of its steps, by an error and by a kill, and checks what recovery
//! leaves.

use super::{
    apply::apply,
    disk::Disk,
    held::{read_plan, set_rest},
    item::Item,
    plan::Plan,
    recover::recover_all,
    staging::{REST_FILE, Staging},
};
use crate::audit::StateDir;
use cap_std::{ambient_authority, fs::Dir};
use std::{
    cell::Cell,
    collections::BTreeMap,
    fs, io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::Command,
};
use wasmhost_policy::{FileRules, Policy, Reserved};
use wasmhost_protocol::{
    entry::{Content, Edit, Entry, Source, Stamp, Times},
    report::Commit,
};

const SESSION: &str = "00000000000000000000";
const OLD: [(&str, &str); 8] = [
    ("a/changed", "old"),
    ("a/deleted", "old"),
    ("a/dir-to-file/in", "old"),
    ("a/file-to-dir", "old"),
    ("a/kept", "old"),
    ("a/moving/deep/in", "moved"),
    ("b/changed", "old"),
    ("b/link", "old"),
];
const NEW: [(&str, &str); 9] = [
    ("a/added", "new"),
    ("a/changed", "new"),
    ("a/dir-to-file", "new"),
    ("a/file-to-dir/in", "new"),
    ("a/hard-link", "new"),
    ("a/kept", "old"),
    ("b/changed", "new"),
    ("b/link", "new"),
    ("b/moved/in", "moved"),
];

/// Two grants in the `OLD` state, and held changes that make them `NEW`.
struct Scene {
    root: PathBuf,
    state: StateDir,
}

impl Scene {
    fn create() -> (tempfile::TempDir, Self) {
        let dir = tempfile::tempdir().unwrap();
        let scene = Self::open(&dir.path().canonicalize().unwrap());
        for (name, text) in OLD {
            fs::create_dir_all(scene.real(name).parent().unwrap()).unwrap();
            fs::write(scene.real(name), text).unwrap();
        }
        if std::env::var_os("CRASH_ON_OVERLAY").is_some() {
            let mount = "mv real lower; mkdir real upper work
                         mount -t overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work \
                         none real";
            assert!(
                Command::new("sh")
                    .args(["-ec", mount])
                    .current_dir(&scene.root)
                    .status()
                    .unwrap()
                    .success()
            );
        }
        scene.hold();
        (dir, scene)
    }

    fn open(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            state: StateDir::open(Some(root.join("state"))).unwrap(),
        }
    }

    fn real(&self, name: &str) -> PathBuf {
        self.root.join("real").join(name)
    }

    fn hold(&self) {
        let (disk, path) = (Disk::new().unwrap(), |name: &str| {
            self.real(name).display().to_string()
        });
        let stamp = |name: &str| {
            disk.stat(&path(name))
                .unwrap()
                .map(|metadata| Stamp::of(&metadata))
        };
        let edit = |name: &str, content: Option<Content>| {
            let from = "a/moving/deep/in";
            let source = (content == Some(Content::Unchanged)).then(|| Source {
                path: path(from),
                stamp: stamp(from).unwrap(),
            });
            Edit {
                path: path(name),
                before: stamp(name),
                after: content.map(|content| Entry {
                    content,
                    source,
                    times: Times::default(),
                    mode: None,
                }),
            }
        };
        let written = [
            ("a/added", 0),
            ("a/hard-link", 0),
            ("a/changed", 1),
            ("a/dir-to-file", 2),
            ("a/file-to-dir/in", 3),
            ("b/changed", 4),
        ];
        let mut edits = written
            .map(|(name, blob)| edit(name, Some(Content::Staged(blob))))
            .to_vec();
        edits.extend(
            [
                "a/deleted",
                "a/dir-to-file/in",
                "a/moving",
                "a/moving/deep",
                "a/moving/deep/in",
            ]
            .map(|name| edit(name, None)),
        );
        edits.extend(["a/file-to-dir", "b/moved"].map(|name| edit(name, Some(Content::Dir))));
        edits.extend([
            edit("b/moved/in", Some(Content::Unchanged)),
            edit("b/link", Some(Content::Link("changed".into()))),
        ]);
        edits.sort_by(|a, b| a.path.cmp(&b.path));

        let policy: Policy = "dir = [{ path = 'a', access = 'write' }, { path = 'b', access = \
                              'write' }]"
            .parse()
            .unwrap();
        let rules = FileRules::new(
            ["a", "b"]
                .map(path)
                .into_iter()
                .zip(policy.grants().dirs.clone())
                .collect(),
            &Reserved::default(),
        );
        let items = edits
            .into_iter()
            .map(|edit| Item::new(edit, &rules))
            .collect();
        let mut staging = Staging::create(&self.state.home, SESSION).unwrap();
        let staged = staging.open_dir().unwrap();
        (0..5).for_each(|blob| staged.write(blob.to_string(), "new").unwrap());
        fs::write(self.root.join("patch"), "").unwrap();
        let plan = Plan::new(SESSION, None, items, &disk, &staged).unwrap();
        staging.add_plan(&plan, &self.root.join("patch")).unwrap();
        staging.hold(&self.state.home, SESSION).unwrap();
    }

    fn plan(&self) -> Plan {
        read_plan(&self.state.home, SESSION).unwrap().unwrap()
    }

    /// Applies the changes, with `hook` told the number of each step. Returns whether that claimed
    /// success.
    fn commit(&self, hook: impl Fn(usize) -> io::Result<()> + 'static) -> bool {
        let steps = Cell::new(0);
        let disk = Disk::with_hook(Box::new(move || hook(steps.replace(steps.get() + 1)))).unwrap();
        let held = self.state.home.held.join(SESSION);
        let staged = Dir::open_ambient_dir(&held, ambient_authority()).unwrap();
        let takes_all = !held.join(REST_FILE).exists();
        apply(
            &self.state,
            &self.plan().part(|item| takes_all || !is_kept_back(item)),
            &staged,
            &disk,
            false,
            &Default::default(),
        )
        .is_ok()
    }

    /// Commits in a child process that is killed at `step`. With `failing`, that step fails first,
    /// so the kill lands in the undoing. Returns false if the child ran out of steps before the
    /// kill.
    fn kill_at(&self, step: usize, failing: Option<usize>) -> bool {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child
            .args([
                "--exact",
                "commit::crash_tests::a_kill_at_any_step_leaves_all_old_or_all_new",
            ])
            .env("CRASH_ROOT", &self.root);
        let output = child
            .env(
                "CRASH_AT",
                format!("{step} {}", failing.unwrap_or(usize::MAX)),
            )
            .output()
            .unwrap();
        assert!(
            output.status.success() || output.status.signal() == Some(9),
            "{output:?}"
        );
        !output.status.success()
    }

    /// Each file, and each empty directory, so that no stray entry goes unseen.
    fn tree(&self) -> BTreeMap<String, String> {
        let (mut found, mut pending) = (BTreeMap::new(), vec![self.real("")]);
        while let Some(path) = pending.pop() {
            let children: Vec<_> = fs::read_dir(&path)
                .into_iter()
                .flatten()
                .map(|entry| entry.unwrap().path())
                .collect();
            if children.is_empty() {
                found.insert(
                    path.strip_prefix(self.real(""))
                        .unwrap()
                        .display()
                        .to_string(),
                    fs::read_to_string(&path).unwrap_or_default(),
                );
            }
            pending.extend(children);
        }
        found
    }

    /// Recovers, and returns whether the tree is new. If it is old, the changes must still be good
    /// to apply.
    #[track_caller]
    fn recovers_to_new(&self) -> bool {
        assert!(
            recover_all(&self.state)
                .unwrap()
                .iter()
                .all(|recovery| recovery.notes.is_empty())
        );
        let is_held = self.state.home.held.join(SESSION).exists();
        if is_held {
            assert_eq!(self.tree(), as_map(&OLD));
            assert!(self.commit(|_| Ok(())));
        }
        assert_eq!(self.tree(), as_map(&NEW));
        for dir in [
            &self.state.home.journal,
            &self.state.home.held,
            &self.state.home.staging,
        ] {
            assert_eq!(fs::read_dir(dir).unwrap().count(), 0, "{dir:?}");
        }
        !is_held
    }
}

fn as_map(files: &[(&str, &str)]) -> BTreeMap<String, String> {
    let owned = |(name, text): &(&str, &str)| (name.to_string(), text.to_string());
    files.iter().map(owned).collect()
}

fn is_kept_back(item: &Item) -> bool {
    item.edit.path.ends_with("a/deleted")
}

fn full_disk_if(fails: bool) -> io::Result<()> {
    if fails {
        Err(io::ErrorKind::StorageFull.into())
    } else {
        Ok(())
    }
}

fn count_steps() -> usize {
    let ((_dir, scene), steps) = (Scene::create(), std::rc::Rc::new(Cell::new(0)));
    let counter = steps.clone();
    assert!(scene.commit(move |step| full_disk_if(counter.replace(step + 1) != step)));
    assert!(scene.recovers_to_new() && steps.get() > 40);
    steps.get()
}

/// The last step at which stopping undoes the commit: every swap is made, and none is final.
fn last_undone_step() -> usize {
    let is_undone = |step: &usize| {
        let ((_dir, scene), step) = (Scene::create(), *step);
        !scene.commit(move |now| full_disk_if(now == step))
    };
    (0..count_steps()).rev().find(is_undone).unwrap()
}

#[test]
fn an_error_at_any_step_leaves_all_old_or_all_new_and_says_which() {
    for step in 0..count_steps() {
        for lasts in [false, true] {
            let (_dir, scene) = Scene::create();
            let claimed =
                scene.commit(move |now| full_disk_if(now == step || (lasts && now > step)));
            assert_eq!(scene.recovers_to_new(), claimed, "step {step}");
        }
    }
}

#[test]
fn a_kill_at_any_step_leaves_all_old_or_all_new() {
    // `Scene::kill_at` runs this same test as its child, with these variables set.
    if let (Ok(root), Ok(at)) = (std::env::var("CRASH_ROOT"), std::env::var("CRASH_AT")) {
        return die_committing(
            root.as_ref(),
            at.split(' ')
                .map(|number| number.parse().unwrap())
                .collect(),
        );
    }
    let outcomes: Vec<bool> = (0..count_steps())
        .map(|step| {
            let (_dir, scene) = Scene::create();
            assert!(scene.kill_at(step, None));
            scene.recovers_to_new()
        })
        .collect();
    assert!(
        outcomes.is_sorted() && !outcomes[0] && outcomes[outcomes.len() - 1],
        "one point decides: {outcomes:?}"
    );
}

#[test]
fn a_kill_while_a_part_is_applied_leaves_the_right_changes_held() {
    let mut partly = as_map(&NEW);
    partly.insert("a/deleted".to_owned(), "old".to_owned());
    let killed = (0..).take_while(|step| {
        let (_dir, scene) = Scene::create();
        let (home, rest) = (&scene.state.home, scene.plan().part(is_kept_back));
        set_rest(home, SESSION, Some(&rest)).unwrap();
        let was_killed = scene.kill_at(*step, None);
        recover_all(&scene.state).unwrap();
        let is_applied = scene.plan().items.len() == 1;
        let expected = if is_applied { &partly } else { &as_map(&OLD) };
        assert_eq!(scene.tree(), *expected, "step {step}");
        set_rest(home, SESSION, None).unwrap();
        assert!(scene.commit(|_| Ok(())) && scene.recovers_to_new());
        was_killed
    });
    assert!(killed.count() > 40);
}

/// The child's side of [`Scene::kill_at`].
fn die_committing(root: &Path, steps: Vec<usize>) {
    Scene::open(root).commit(move |now| {
        if now == steps[0] {
            rustix::process::kill_process(
                rustix::process::getpid(),
                rustix::process::Signal::KILL,
            )?;
        }
        full_disk_if(now == steps[1])
    });
}

#[test]
fn a_kill_at_any_step_of_the_undoing_leaves_all_old() {
    let failing = last_undone_step();
    let killed = (failing + 1..).take_while(|step| {
        let (_dir, scene) = Scene::create();
        let was_killed = scene.kill_at(*step, Some(failing));
        assert!(!scene.recovers_to_new());
        was_killed
    });
    assert!(killed.count() > 15);
}

#[test]
fn recovery_keeps_an_edit_that_was_made_after_the_crash() {
    let (_dir, scene) = Scene::create();
    assert!(scene.kill_at(last_undone_step(), None));
    ["a/changed", "a/added", "a/deleted"]
        .iter()
        .for_each(|name| fs::write(scene.real(name), "the user's").unwrap());
    let recovery = recover_all(&scene.state).unwrap().remove(0);
    assert_eq!(
        (recovery.commit, recovery.notes.len()),
        (Commit::Held, 4),
        "the hard link to a/added is edited too"
    );
    let tree = scene.tree();
    assert_eq!(
        [&tree["a/changed"], &tree["a/added"], &tree["a/deleted"]],
        ["the user's"; 3]
    );
    assert_eq!(
        [
            &tree[&format!("a/changed.before-{SESSION}")],
            &tree["b/changed"]
        ],
        ["old"; 2]
    );
}

#[test]
fn an_edit_in_the_middle_of_the_commit_undoes_it() {
    let (_dir, scene) = Scene::create();
    let target = scene.real("b/changed");
    assert!(!scene.commit(move |step| if step == 5 {
        fs::write(&target, "the user's")
    } else {
        Ok(())
    }));
    let tree = scene.tree();
    assert_eq!(
        (
            tree.len(),
            tree["a/changed"].as_str(),
            tree["b/changed"].as_str()
        ),
        (OLD.len(), "old", "the user's")
    );
}

#[test]
fn recovery_waits_for_a_directory_that_is_missing() {
    let (_dir, scene) = Scene::create();
    assert!(scene.kill_at(last_undone_step(), None));
    fs::rename(scene.real("b"), scene.root.join("away")).unwrap();
    assert!(
        recover_all(&scene.state)
            .unwrap_err()
            .to_string()
            .contains("is missing")
    );
    fs::rename(scene.root.join("away"), scene.real("b")).unwrap();
    assert!(!scene.recovers_to_new());
}

#[test]
fn recovery_says_so_when_the_old_entries_have_been_cleaned_away() {
    let (_dir, scene) = Scene::create();
    assert!(scene.kill_at(last_undone_step(), None));
    let temporaries = fs::read_dir(scene.real("b"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    temporaries
        .filter(|path| path.extension().is_some_and(|end| end == "old"))
        .for_each(|path| fs::remove_file(path).unwrap());
    let said = recover_all(&scene.state).unwrap().remove(0).to_string();
    assert!(
        said.contains("b/changed could not be restored") && !said.contains("undone"),
        "{said}"
    );
}

/// No directory of an overlay's lower layer can be renamed.
#[cfg(target_os = "linux")]
#[test]
fn the_same_holds_in_a_container_image() {
    let scratch = tempfile::tempdir().unwrap();
    let unshared = || {
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount"])
            .env("TMPDIR", scratch.path())
            .env("CRASH_ON_OVERLAY", "1");
        command
    };
    let output = unshared()
        .arg(std::env::current_exe().unwrap())
        .arg("crash_tests::a_kill_at_any_step")
        .output()
        .unwrap();
    unshared()
        .args(["rm", "-rf"])
        .arg(scratch.path())
        .status()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("ok. 2 passed"),
        "{output:?}"
    );
}
