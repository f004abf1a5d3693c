//! Committing where users do: under signals, in a container's image, on NFS and on a full disk.

use crate::support::{Run, Sandbox, Server, WRITABLE, assert_has, guests::guest, tree::snapshot};
use rustix::process::Signal;
use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
};

const REVIEW: &str = "changes.commit = 'review'\n[[dir]]\npath = './work'\naccess = 'write'\n";

/// flock(2) on NFS: an exclusive lock needs a file that is open for writing, and a directory's is
/// not seen by another client. Here each process is a client.
const NFS_FLOCK: &str = r#"
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
int flock(int fd, int how) {
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode)) return 0;
    int refused = how & LOCK_EX ? O_RDONLY : how & LOCK_SH ? O_WRONLY : -1;
    if ((fcntl(fd, F_GETFL) & O_ACCMODE) == refused) { errno = EBADF; return -1; }
    return syscall(SYS_flock, fd, how);
}"#;

const COUNT_ALLOCATIONS: &str = r#"
#include <stdio.h>
void *__libc_malloc(size_t size);
static long count;
void *malloc(size_t size) { count++; return __libc_malloc(size); }
__attribute__((destructor)) static void report(void) { fprintf(stderr, "%ld", count); }"#;

fn on_nfs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("nfs.c", NFS_FLOCK);
    sandbox
        .spawn(
            sandbox
                .tool("cc")
                .args(["-shared", "-fPIC", "-o", "nfs.so", "nfs.c"]),
        )
        .finish()
        .exits(0);
    let library = sandbox.path("nfs.so");
    sandbox.with_env("LD_PRELOAD", library)
}

/// Runs shell `lines` with mounts of their own. `wasmhost` and `$probe` are at hand.
fn with_mounts(sandbox: &Sandbox, lines: &str) -> Run {
    let lines = format!("probe=$1; wasmhost() {{ \"$0\" \"$@\"; }}\n{lines}");
    let mut command = sandbox.tool("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "bash",
        "-ec",
        &lines,
        env!("CARGO_BIN_EXE_wasmhost"),
    ]);
    sandbox.spawn(command.arg(guest("probe"))).finish()
}

fn wait_until(is_so: impl Fn() -> bool) {
    while !is_so() {
        std::thread::yield_now();
    }
}

#[test]
fn one_signal_during_apply_leaves_all_or_none_and_says_which() {
    for (signal, is_swapping) in [
        (Signal::INT, false),
        (Signal::INT, true),
        (Signal::TERM, true),
    ] {
        let sandbox = Sandbox::new();
        (0..3000).for_each(|index| sandbox.write(&format!("work/{index}"), "old"));
        let held = sandbox.probe(REVIEW, "many . 3000 new");
        let applying = sandbox.spawn(sandbox.command().args(["changes", "apply", "last"]));
        let is_building = || sandbox.has(&format!("work/.wasmhost-tmp-{}-0.new", held.session()));
        wait_until(|| sandbox.read("work/0") == "new" || (!is_swapping && is_building()));
        let run = applying.signal(signal).finish();
        let expected = if run.status == Some(0) { "new" } else { "old" };
        assert!(
            run.stdout.contains("applied 3000") || run.stderr.contains("nothing was applied"),
            "{run:?}"
        );
        assert!((0..3000).all(|index| sandbox.read(&format!("work/{index}")) == expected));
        assert_eq!(
            (
                snapshot(&sandbox.path("work")).len(),
                sandbox.state("journal").len()
            ),
            (3000, 0)
        );
    }
}

#[test]
fn a_signal_while_waiting_for_the_directory_applies_nothing() {
    let sandbox = Sandbox::new();
    let lock = File::open(sandbox.path("work")).unwrap();
    lock.lock().unwrap();
    let running = sandbox.start_probe(WRITABLE, "write a x");
    wait_until(|| !sandbox.state("held").is_empty());
    let run = running.signal(Signal::TERM).finish().exits(143);
    assert_eq!(
        [&run.report["outcome"], &run.report["commit"]],
        ["cancelled", "held"]
    );

    let applying = sandbox.spawn(sandbox.command().args(["changes", "apply", "last"]));
    wait_until(|| sandbox.state("sessions").len() == 2);
    applying
        .signal(Signal::TERM)
        .finish()
        .exits(143)
        .says("nothing was applied");
    assert!(!sandbox.has("work/a"));
    drop(lock);
    sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
}

#[test]
fn a_name_that_a_listing_showed_free_is_not_overwritten() {
    for (then, commit) in [
        ("write notes.md mine", "conflict"),
        ("write t mine; mv t notes.md", "conflict"),
        ("mkdir d; write d/notes.md mine", "conflict"),
        ("ls .; write notes.md mine", "applied"),
        ("read notes.md; write notes.md mine", "applied"),
    ] {
        let sandbox = Sandbox::new().with_files(&["a"]);
        let running = sandbox
            .start_probe(WRITABLE, &format!("ls .; wait; {then}"))
            .expect("a\n");
        ["work/notes.md", "work/d/notes.md"]
            .iter()
            .for_each(|name| sandbox.write(name, "theirs"));
        assert_eq!(running.finish().report["commit"], commit, "{then}");
        assert_eq!(
            sandbox.read("work/notes.md") == "theirs",
            commit == "conflict"
        );
    }
}

#[test]
fn directories_of_a_container_image_can_be_removed_moved_and_replaced() {
    let sandbox = Sandbox::new();
    ["gone/deep/a", "moving/deep/b", "to-file/c"]
        .iter()
        .for_each(|name| sandbox.write(&format!("lower/{name}"), name));
    fs::create_dir(sandbox.path("lower/empty")).unwrap();
    sandbox.write("task.toml", WRITABLE);
    let lines = "mkdir upper scratch; mount -t overlay -o \
                 userxattr,lowerdir=lower,upperdir=upper,workdir=scratch none work
        wasmhost exec $probe -p task.toml -- rmtree gone \\; rmdir empty \\; mv moving moved \\; \
                 rmtree to-file \\; write to-file x
        find work -mindepth 1 | sort; umount work; rm -r scratch";
    with_mounts(&sandbox, lines)
        .exits(0)
        .prints("work/moved\nwork/moved/deep\nwork/moved/deep/b\nwork/to-file\n");
}

#[test]
fn held_changes_can_be_discarded_on_a_full_disk() {
    let sandbox = Sandbox::new();
    sandbox.write("task.toml", REVIEW);
    let lines = "mkdir small; mount -t tmpfs -o size=16m,mode=700 none small; ln -s \
                 ../state/cache small/cache
        export WASMHOST_HOME=$PWD/small; wasmhost exec $probe -p task.toml -- fill big 9
        cat /dev/zero > small/filler || wasmhost changes discard last
        ls small/held; wasmhost audit verify last > /dev/null";
    with_mounts(&sandbox, lines)
        .exits(0)
        .prints("discarded 1 change\n");
}

#[test]
fn on_nfs_one_client_leaves_the_live_staging_of_another_alone() {
    let sandbox = on_nfs();
    let stage = || {
        sandbox
            .start_probe(WRITABLE, "write a hi; print ready; wait")
            .expect("ready")
    };
    let alive = stage();
    stage().signal(Signal::KILL).finish();
    sandbox.wasmhost(&["changes", "recover"]).exits(0);
    assert_eq!(sandbox.state("staging").len(), 1);
    alive.finish().exits(0);
    assert_eq!(sandbox.read("work/a"), "hi");
}

#[test]
fn on_nfs_commits_take_turns_and_none_is_taken_for_dead() {
    let sandbox = on_nfs();
    sandbox.probe(WRITABLE, "many . 2000 old").exits(0);
    let committing = sandbox.start_probe(WRITABLE, "many . 2000 new");
    wait_until(|| sandbox.read("work/0") == "new");
    sandbox
        .wasmhost(&["changes", "recover"])
        .exits(0)
        .prints("there is nothing to recover\n");
    committing.finish().exits(0);
}

#[test]
fn on_nfs_a_failed_revocation_is_tried_again() {
    let (sandbox, server) = (on_nfs(), Server::ok());
    sandbox.write_program("issue", "echo t0ken-0123456789");
    sandbox.write_program("revoke", "test -e up && cat > revoked");
    let policy = format!(
        "token.t = {{ command = ['./issue'], revoke = ['./revoke'] }}\n{}token = 't'",
        server.rule()
    );
    sandbox.probe(&policy, &format!("http GET {}", server.origin));
    sandbox.write("up", "");
    sandbox.wasmhost(&["token", "revoke"]).exits(0);
    assert_has(sandbox.read("revoked"), "t0ken-0123456789");
}

#[test]
fn a_temporary_file_that_a_killed_process_left_in_the_journal_is_removed() {
    let sandbox = Sandbox::new();
    sandbox.probe("", "").exits(0);
    ["dead", "live"]
        .iter()
        .for_each(|name| sandbox.write(&format!("state/journal/.tmp{name}"), "{"));
    let live = File::open(sandbox.path("state/journal/.tmplive")).unwrap();
    live.lock().unwrap();
    sandbox.probe("", "").exits(0);
    assert_eq!(sandbox.state("journal"), [".tmplive"]);
}

/// Listing a directory allocates for each name in it, so the count shows how often that is done.
#[test]
fn the_work_of_renaming_files_to_another_case_grows_with_their_number() {
    let sandbox = Sandbox::new();
    sandbox.write("count.c", COUNT_ALLOCATIONS);
    sandbox
        .spawn(
            sandbox
                .tool("cc")
                .args(["-shared", "-fPIC", "-o", "count.so", "count.c"]),
        )
        .finish()
        .exits(0);
    let allocations = |files: usize| {
        (0..files).for_each(|index| sandbox.write(&format!("work/{files}/F{index}"), "x"));
        let moves: String = (0..files)
            .map(|index| format!("mv {files}/F{index} {files}/f{index}; "))
            .collect();
        sandbox.probe(REVIEW, &moves).exits(0);
        let mut apply = sandbox.command();
        apply
            .args(["changes", "apply", "last"])
            .env("LD_PRELOAD", sandbox.path("count.so"));
        sandbox
            .spawn(&mut apply)
            .finish()
            .exits(0)
            .stderr
            .parse::<u64>()
            .unwrap()
    };
    let (few, many) = (allocations(50), allocations(500));
    assert!(many < 12 * few, "{few}, {many}");
}

#[test]
fn a_moved_directory_does_not_change_the_mode_of_one_that_someone_has_made_since() {
    let sandbox = Sandbox::new().with_files(&["a/f"]);
    let set_mode = |name, mode| {
        fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(mode)).unwrap()
    };
    set_mode("work/a", 0o707);
    sandbox.probe(REVIEW, "mv a b").exits(0);
    sandbox.write("work/b/private", "x");
    set_mode("work/b", 0o750);
    sandbox
        .wasmhost(&["changes", "apply", "last"])
        .exits(125)
        .says("created by someone else");
    sandbox
        .wasmhost(&["changes", "apply", "last", "--force"])
        .exits(0);
    assert_eq!(
        sandbox
            .path("work/b")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
}
