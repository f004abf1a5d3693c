//! Links: which are followed, and where one that is committed may lead.

use crate::support::{Sandbox, WRITABLE, interpreters::sandbox_for};

#[test]
fn a_link_is_followed_into_any_grant_under_the_rules_of_its_target() {
    let sandbox = Sandbox::new().with_files(&["d/a"]);
    ["data/b", "data/.env", "elsewhere/c"]
        .iter()
        .for_each(|name| sandbox.write(name, name));
    sandbox.symlink("data", "alias");
    sandbox.symlink(sandbox.path("work/d/a"), "work/absolute");
    sandbox.symlink(sandbox.path("data"), "work/far");
    sandbox.symlink(sandbox.path("alias/b"), "work/aliased");
    sandbox.symlink("../../data/b", "work/d/near");
    sandbox.symlink("../elsewhere/../data/b", "work/detour");
    let policy = format!(
        "{WRITABLE}[[dir]]\npath = 'alias'\nmount = '/mnt/in'\nhide = ['.env']\nlabel = \
         'private'\n"
    );
    sandbox
        .probe(
            &policy,
            "append absolute x; read d/a; read far/b; read d/near; read aliased; ls far",
        )
        .prints("d/ax\ndata/b\ndata/b\ndata/b\nb\n");
    let run = sandbox
        .probe(
            &policy,
            "read far/.env; write d/near x; read far/../elsewhere/c; read detour; write new x",
        )
        .prints(&format!(
            "error: NotFound\n{}",
            "error: PermissionDenied\n".repeat(4)
        ));
    assert_eq!(run.report["labels"][0], "private");
    sandbox
        .probe(WRITABLE, "read far/b; read d/near")
        .prints(&"error: PermissionDenied\n".repeat(2));
}

#[test]
fn a_link_leads_a_subtask_no_further_than_its_own_grants() {
    let sandbox = Sandbox::new().with_files(&["in/a", "secret"]);
    sandbox.symlink("../secret", "work/in/up");
    sandbox.symlink(sandbox.path("work/secret"), "work/in/absolute");
    let read_under = |dir: &str| {
        let steps = serde_json::json!([{ "read": "/work/in/up" }, { "read": "/work/in/absolute" }]);
        let run = serde_json::json!([{ "run": { "policy": format!("[[dir]]\npath = '{dir}'"), "steps": steps } }]);
        sandbox
            .sdk(&format!("subtasks.max = 1\n{WRITABLE}"), run)
            .result()[0]["result"]
            .clone()
    };
    assert_eq!(read_under("/work"), serde_json::json!(["secret", "secret"]));
    assert!(
        read_under("/work/in")
            .as_array()
            .unwrap()
            .iter()
            .all(|read| read != "secret")
    );
}

#[test]
fn a_script_sees_links_and_parents_in_its_own_terms() {
    let sandbox = sandbox_for("py").with_files(&["a"]);
    sandbox.write("data/b", "b");
    sandbox.symlink(sandbox.path("data/b"), "work/absolute");
    sandbox.symlink("../data", "work/relative");
    sandbox.symlink(sandbox.path("script.py"), "work/out");
    let source = "import os
print(os.readlink('absolute'), os.path.realpath('relative/b'), open('../mnt/in/b').read(), \
                  os.path.exists('out'))
os.symlink('/work/a', '/tmp/mine')
print(open('/tmp/mine').read(), sorted(os.listdir('..')), os.listdir('/mnt'))";
    let run = sandbox
        .script(
            "py",
            &format!("{WRITABLE}[[dir]]\npath = 'data'\nmount = '/mnt/in'"),
            source,
        )
        .prints("/mnt/in/b /mnt/in/b b False\na ['home', 'mnt', 'tmp', 'work'] ['in']\n");
    assert!(run.denials().is_empty(), "{run:?}");
    sandbox
        .script("py", WRITABLE, "import os; os.rename('out', '/tmp/l')")
        .exits(1)
        .says("cannot be moved");
    let source = "import os; os.symlink('/etc', '/tmp/l'); os.rename('/tmp/l', 'l')";
    sandbox
        .script("py", WRITABLE, source)
        .exits(1)
        .says("could lead out of its grant");
}

#[test]
fn no_committed_link_leads_to_what_is_hidden_by_any_route() {
    let guard = "hide = ['keys/', '/config/.env']";
    for step in [
        "symlink keys a",
        "symlink keys/k a",
        "symlink users a",
        "symlink users/k a",
        "symlink config a",
        "symlink . a",
        "symlink .. public/a",
        "symlink holder a",
        "symlink b a; symlink config/.env b",
    ] {
        let sandbox =
            Sandbox::new().with_files(&["keys/k", "config/.env", "public/ok", "holder/deep/ok"]);
        sandbox.symlink("keys", "work/users");
        sandbox.symlink("../../config/.env", "work/holder/deep/env");
        let run = sandbox.probe(&format!("{WRITABLE}{guard}"), step);
        assert!(
            !run.denials().is_empty()
                && !sandbox.path("work/a").exists()
                && !sandbox.has("work/public/a"),
            "{step}"
        );
        sandbox
            .probe(&format!("{WRITABLE}{guard}"), "symlink public fine")
            .exits(0)
            .prints("");
        sandbox.probe(
            &format!("changes.commit = 'review'\n{WRITABLE}"),
            &format!("rm a; {step}"),
        );
        sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
    }
}
