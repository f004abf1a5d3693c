//! The sandbox's git prints what real git does, and leaves the same repository.

use super::{committing, on_host, with_repository};
use crate::support::{Sandbox, WRITABLE, interpreters::sandbox_for, seeded::seeded};
use proptest::{collection::vec, prelude::*, sample::select};

const PEOPLE: &str = "export GIT_AUTHOR_NAME=A GIT_AUTHOR_EMAIL=a@example.org GIT_COMMITTER_NAME=C \
                      GIT_COMMITTER_EMAIL=c@example.org; mkdir repo; cd repo\n";
const NAMES: [&str; 8] = [
    "a", "b.txt", "d/a", "d/e/f.py", "d.txt", "x y", "é", "i.log",
];
const LINES: [&str; 8] = [
    "",
    "def f():",
    "    return 1",
    "    if x:",
    "        y()",
    "}",
    "# a note",
    "x = 2",
];

/// Runs each of `lines` on both sides. git words its errors anew now and then, so those are not compared.
fn assert_same<'a>(lines: impl IntoIterator<Item = &'a str>) {
    let run = |(number, line): (usize, &str)| {
        let (time, shown) = (
            1_700_000_000 + number * 90_000,
            shlex::try_quote(line).unwrap(),
        );
        format!(
            "echo {shown}; export GIT_COMMITTER_DATE='{time} +0130' GIT_AUTHOR_DATE='{time} -0500'\n{line}\necho \"[$?]\"\n"
        )
    };
    let script = PEOPLE.to_owned() + &String::from_iter(lines.into_iter().enumerate().map(run));
    let (ours, theirs) = (sandbox_for("sh"), Sandbox::new());
    let real = theirs
        .spawn(
            theirs
                .tool("bash")
                .args(["-c", &format!("cd work; {script}")]),
        )
        .finish();
    let run = ours.bash(&committing(), &script).exits(0);
    let mut pairs = run.stdout.lines().zip(real.stdout.lines());
    if let Some(place) = pairs.position(|(ours, theirs)| ours != theirs) {
        let around = |text: &str| {
            Vec::from_iter(text.lines().skip(place.saturating_sub(12)).take(20)).join("\n")
        };
        panic!(
            "ours:\n{}\n\ngit's:\n{}\n\n{}",
            around(&run.stdout),
            around(&real.stdout),
            run.stderr
        );
    }
    assert_eq!(run.stdout, real.stdout);
    assert_eq!(run.report["commit"], "applied", "{}", run.stderr);
    let state = "cd repo; git fsck --strict --no-dangling 2>&1; git status -sb; git ls-files -s; git show-ref --head || :";
    assert_eq!(on_host(&ours, state), on_host(&theirs, state));
}

/// A line goes on until its quotes are closed.
fn lines_of(text: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    text.trim_end().split(move |next| {
        is_quoted ^= next == '\'';
        next == '\n' && !is_quoted
    })
}

#[test]
fn editing_and_committing() {
    assert_same(lines_of(include_str!("lines/editing.txt")));
}

#[test]
fn branches_history_and_stashes() {
    assert_same(lines_of(include_str!("lines/history.txt")));
}

fn edit() -> impl Strategy<Value = String> {
    let name = || select(&NAMES[..]).prop_map(|name| format!("'{name}'"));
    let text = |most| vec(select(&LINES[..]), 0..most).prop_map(|lines| lines.join("\\n") + "\\n");
    let if_file =
        |name: &str, line: String| format!("if [ -f {name} ] && [ ! -L {name} ]; then {line}; fi");
    prop_oneof![
        2 => (name(), text(30), 1..99).prop_map(|(name, text, first)| {
            format!("mkdir -p d/e; rm -f {name}; {{ seq {first} {}; printf '{text}'; }} > {name}", first + 20)
        }),
        4 => (name(), text(4), 1..40, 0..3).prop_map(move |(name, text, kept, cut)| {
            let lines = format!("head -n {kept} {name}; printf '{text}'; tail -n +{} {name}", kept + cut + 1);
            if_file(&name, format!("{{ {lines}; }} > ../new; cat ../new > {name}"))
        }),
        1 => (name(), select(&["+", "-"][..])).prop_map(move |(name, sign)| if_file(&name, format!("chmod {sign}x {name}"))),
        1 => name().prop_map(|name| format!("rm -f {name}")),
        1 => name().prop_map(|name| format!("mkdir -p d/e; rm -f {name}; ln -s absent {name}")),
        2 => (name(), name()).prop_map(move |(from, to)| if_file(&from, format!("mkdir -p d/e; mv {from} ../moved; rm -f {to}; mv ../moved {to}"))),
        2 => select(&["git add -A", "git add -u", "git commit -qam next > /dev/null", "git reset -q"][..]).prop_map(str::to_owned),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 8, ..seeded(12) })]

    #[test]
    fn status_and_diff_after_random_edits_modes_and_renames(rounds in vec(vec(edit(), 1..8), 6)) {
        let start = "git init -q -b main; echo '*.log' > .gitignore; mkdir d; seq 40 > a; seq 30 60 > d/a; \
                     git add .; git commit -qm first";
        let compare = "git status; git status -s; git diff; git diff --cached; git diff HEAD --stat --summary";
        let rounds = rounds.iter().flat_map(|edits| edits.iter().map(String::as_str).chain([compare]));
        assert_same([start].into_iter().chain(rounds));
    }
}

#[test]
fn it_reads_a_packed_repository_and_restores_a_file_with_only_a_plain_grant() {
    let sandbox = with_repository();
    on_host(
        &sandbox,
        "git tag -am Tagged v1 HEAD~; git gc -q --aggressive; git update-index --index-version 4; echo x >> b.txt",
    );
    let line = "git log -p --decorate; git show v1; git blame src/a.txt; git status; git diff; git grep -n 31";
    let read = sandbox.bash("[[dir]]\npath = './work'", line).exits(0);
    assert!(read.prints(&on_host(&sandbox, line)).denials().is_empty());

    let restored = sandbox.bash(
        WRITABLE,
        "rm src/a.txt; git checkout -- b.txt; git restore src; git reset --hard -q",
    );
    assert!(restored.exits(0).denials().is_empty());
    assert_eq!(on_host(&sandbox, "git status -s"), "");
}

#[test]
fn it_commits_in_a_shallow_clone_and_in_a_linked_worktree() {
    let sandbox = with_repository();
    on_host(
        &sandbox,
        "git clone -q --depth 1 file://$PWD ../shallow; git worktree add -q ../linked -b side",
    );
    let grant = |dir: &str| committing().replace("./work", dir);
    let line = "echo c > c.txt; git add c.txt; git commit -qm Three; git log --format=%s";
    sandbox
        .bash(&grant("./shallow"), line)
        .exits(0)
        .prints("Three\nTwo\n");
    sandbox
        .bash(&grant("./linked"), line)
        .exits(128)
        .says("add a [[dir]] for that repository");
    let both = grant("./linked") + &grant("./work/.git");
    sandbox
        .bash(&both, &format!("{line}; git switch main"))
        .exits(128)
        .says("another worktree");
    sandbox
        .bash(&both, line)
        .exits(0)
        .prints("Three\nTwo\nOne\n");
    for dir in ["shallow", "linked"] {
        let state = on_host(
            &sandbox,
            &format!("cd ../{dir}; git fsck --strict; git status -s; git log -1 --format=%s"),
        );
        assert_eq!(state, "Three\n");
    }
}

#[test]
fn a_patch_needs_no_last_newline_and_one_with_crlf_says_so() {
    let apply = |change| {
        let line = format!(
            "echo new >> b.txt; git diff > /tmp/p; git restore b.txt; {change} /tmp/p | git apply && tail -n1 b.txt"
        );
        with_repository().bash(WRITABLE, &line)
    };
    apply("head -c -1").prints("new\n");
    apply("sed 's/$/\\r/'").exits(1).says("saved with CRLF");
}

#[test]
fn what_it_lacks_fails_aloud() {
    let sandbox = with_repository();
    sandbox
        .bash(WRITABLE, "git rebase main")
        .exits(1)
        .says("'rebase' is not in the sandbox's git");
    sandbox
        .bash(WRITABLE, "git diff --word-diff")
        .exits(129)
        .says("no option `--word-diff`");
    sandbox
        .bash(&committing(), "git commit --allow-empty")
        .exits(128)
        .says("no editor");
    let filtered = "echo '*.key filter=crypt' > .gitattributes; echo plain > a.key; git add a.key";
    sandbox
        .bash(&committing(), filtered)
        .exits(128)
        .says("runs no filters");
}
