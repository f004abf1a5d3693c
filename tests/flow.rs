//! Labels: what sets one, and what it closes.

use crate::support::{
    Sandbox, Server, WRITABLE, assert_has, guests::guest, interpreters::sandbox_for,
};
use serde_json::{Value, json};
use std::convert::Infallible;
use wasmhost::{Task, Tool};

const SECRET: &str = "[[dir]]\npath = './secret'\nlabel = 'secret'\n";
const ACCEPTS: &str = "accepts = ['secret']\n";

fn with_secret(sandbox: Sandbox) -> Sandbox {
    sandbox.write("secret/key", "k");
    sandbox.write("secret/sub/deep", "d");
    sandbox
}

#[test]
fn anything_learnt_from_a_labelled_directory_marks_the_session() {
    let sandbox = with_secret(Sandbox::new());
    let labels = |policy: &str, script| sandbox.probe(policy, script).report["labels"].clone();
    for script in [
        "read /secret/key",
        "ls /secret",
        "stat /secret/key",
        "stat /secret/absent",
        "write /secret/key x",
    ] {
        assert_eq!(
            labels(&format!("{WRITABLE}{SECRET}"), script),
            json!(["secret"]),
            "{script}"
        );
    }
    assert_eq!(
        labels(&format!("{WRITABLE}{SECRET}"), "write a x; ls /work"),
        json!([])
    );

    sandbox.symlink("../secret/key", "work/link");
    let around = format!(
        "[[dir]]\npath = '.'\nmount = '/all'\n[[dir]]\npath = './secret/sub'\nmount = \
         '/inner'\n{SECRET}"
    );
    for script in [
        "read /all/secret/key",
        "read /all/work/link",
        "read /inner/deep",
        "ls /all/secret",
    ] {
        assert_eq!(labels(&around, script), json!(["secret"]), "{script}");
    }
    let outside = sandbox.probe(&around, "ls /all/work; mtime /all/secret; mtime /secret");
    assert_eq!(
        (&*outside.stdout, &outside.report["labels"]),
        ("a link\n0\n0\n", &json!([]))
    );
}

#[test]
fn a_script_that_only_starts_in_a_labelled_directory_is_not_marked() {
    for (extension, source) in [
        (
            "py",
            "import traceback, urllib.request\ntry: x = (1 / 0)\nexcept Exception: \
             traceback.print_exc()\nprint(1)",
        ),
        ("js", "require('fs'); console.log(1)"),
    ] {
        let run = with_secret(sandbox_for(extension))
            .script(extension, SECRET, source)
            .prints("1\n");
        assert_eq!(run.report["labels"], json!([]), "{extension}");
    }
}

#[test]
fn a_label_closes_each_rule_that_does_not_accept_it() {
    let (sandbox, server) = (with_secret(Sandbox::new()), Server::ok());
    let script = format!(
        "http GET {0}; read /secret/key; http GET {0}",
        server.origin
    );
    let closed = sandbox
        .probe(&format!("{SECRET}{}", server.rule()), &script)
        .prints("200 ok\nk\nerror: HttpRequestDenied\n");
    assert_eq!(
        (
            closed.records("label").len(),
            &closed.records("label")[0]["source"]
        ),
        (1, &json!("read /secret/key"))
    );
    sandbox
        .probe(&format!("{SECRET}{}{ACCEPTS}", server.rule()), &script)
        .prints("200 ok\nk\n200 ok\n");
    sandbox
        .probe_with(
            &["--label", "other"],
            &format!("{SECRET}{}{ACCEPTS}", server.rule()),
            &script,
        )
        .says("the label `other`, which the session holds from: its caller");
    sandbox
        .probe_with(&["--label", "two words"], "", "")
        .exits(125)
        .says("is not the name of a label");
}

#[test]
fn a_labelled_rule_marks_under_every_spelling_and_stays_open_itself() {
    let (sandbox, private, public) = (Sandbox::new(), Server::ok(), Server::ok());
    let policy = format!(
        "{0}{0}methods = ['GET']\npaths = ['/payroll/**']\nlabel = 'hr'\n{1}",
        private.rule(),
        public.rule()
    );
    let then_publish = |first: &str| {
        let (method, path) = first.split_once(' ').unwrap();
        sandbox.probe(
            &policy,
            &format!(
                "http {method} {}; http GET {}",
                private.url(path),
                public.origin
            ),
        )
    };
    assert!(then_publish("GET /news").denials().is_empty());
    for first in [
        "GET /payroll/a",
        "HEAD /payroll/a",
        "GET /PayRoll/a",
        "GET //payroll/a",
        "GET /%70ayroll%2Fa",
        "GET /payroll%3Bx/a",
    ] {
        then_publish(first).says("does not accept the label `hr`");
    }
    sandbox
        .probe(
            &policy,
            &format!("http GET {0}; http GET {0}", private.url("/payroll/a")),
        )
        .prints("200 ok\n200 ok\n");
    assert_eq!(public.requests().len(), 1);
}

#[test]
fn a_request_that_was_opened_before_the_read_is_cut_off() {
    let (sandbox, server) = (with_secret(Sandbox::new()), Server::ok());
    let script = format!("http POST {} late=/secret/key", server.origin);
    sandbox
        .probe(&format!("{SECRET}{}", server.rule()), &script)
        .prints("error: HttpRequestDenied\n")
        .says("the label `secret`");
    let asking = format!("{SECRET}{}ask = true", server.rule());
    sandbox
        .probe_with(&["--approver", "true"], &asking, &script)
        .prints("error: HttpRequestDenied\n");
    assert!(server.requests().is_empty());

    sandbox
        .probe(&format!("{SECRET}{}{ACCEPTS}", server.rule()), &script)
        .prints("200 ok\n");
    assert_eq!(server.requests()[0].body(), "k");
}

#[test]
fn a_label_closes_a_directory_to_every_change_also_of_a_file_opened_before() {
    let script = "keep log; put before; read /secret/key; put after; cut; write new x; mkdir d; \
                  touch a 5; mv a b; ln b c; symlink b e; rm b";
    let sandbox = with_secret(Sandbox::new().with_files(&["a"]));
    let closed = sandbox
        .probe(&format!("{WRITABLE}{SECRET}"), script)
        .says("denied write /work/log: the [[dir]] grant for /work does not accept");
    assert_eq!(
        (closed.report["changes"].clone(), sandbox.read("work/log")),
        (
            json!([{ "path": "/work/log", "kind": "added" }]),
            "before".to_owned()
        )
    );

    assert!(
        sandbox
            .probe(&format!("{WRITABLE}{ACCEPTS}{SECRET}"), script)
            .prints("k\n")
            .denials()
            .is_empty()
    );
}

#[test]
fn a_file_is_closed_by_any_name_that_it_has() {
    let policy = format!("{WRITABLE}[[dir]]\npath = './safe'\naccess = 'write'\n{ACCEPTS}{SECRET}");
    for (before, after) in [
        ("keep /safe/a; mv /safe/a /work/a", "put x"),
        ("mkdir /safe/d; keep /safe/d/a; mv /safe/d /work/d", "put x"),
        ("keep /safe/a; ln /safe/a /work/a", "append /safe/a x"),
        ("keep /safe/a; ln /safe/a /work/a", "touch /safe/a 5"),
    ] {
        let sandbox = with_secret(Sandbox::new());
        sandbox.write("safe/.keep", "");
        let run = sandbox
            .probe(
                &policy,
                &format!("{before}; read /secret/key; {after}; write /safe/b x"),
            )
            .says("denied write /work/");
        assert!(
            run.stdout.starts_with("k\nerror") && run.denials().len() == 1 && sandbox.has("safe/b"),
            "{run:?}"
        );
    }
}

#[test]
fn a_scripts_tmp_stays_open_and_leads_nowhere() {
    let source = "import os\nopen('/tmp/a', 'w').write(open('/secret/key').read())\ntry: \
                  os.rename('/tmp/a', '/work/a')\nexcept PermissionError as e: print(e)";
    let run = with_secret(sandbox_for("py"))
        .script("py", &format!("{WRITABLE}{SECRET}"), source)
        .exits(0);
    assert_has(&run.stdout, "does not accept the label `secret`");
    assert_eq!(run.report["changes"], json!([]));
}

#[tokio::test]
async fn a_tool_sets_labels_and_is_closed_by_them() {
    let sandbox = Sandbox::new();
    let (host, tool) = (sandbox.host(), |name| {
        Tool::new(name, |_: Value| async { Ok::<_, Infallible>("done") })
    });
    let probe = host.load(guest("sdk_probe")).await.unwrap();
    let run = async |mail_keys: &str, given: &[&str]| {
        let policy = format!(
            "[[tool]]\nname = 'inbox'\nlabel = 'secret'\n[[tool]]\nname = 'mail'\n{mail_keys}"
        )
        .parse()
        .unwrap();
        let steps = ["mail", "inbox", "inbox", "mail"].map(|name| json!({ "call": [[name, {}]] }));
        let task = Task::new(&probe, &policy)
            .call("steps", json!({ "steps": steps }))
            .labels(given.iter().copied());
        host.run(task.tool(tool("inbox")).tool(tool("mail")))
            .await
            .unwrap()
    };
    let closed = run("", &[]).await;
    let answers = closed.result.unwrap();
    assert_eq!([&answers[0][0], &answers[2][0]], ["done", "done"]);
    assert_has(
        answers[3][0].as_str().unwrap(),
        "the label `secret`, which the session holds from: call the tool inbox",
    );
    assert_eq!(closed.labels, ["secret"]);
    assert_eq!(run("", &["secret"]).await.denials[0].count, 2);
    assert!(run(ACCEPTS, &[]).await.denials.is_empty());
}

#[test]
fn labels_pass_both_ways_between_a_parent_and_its_subtask() {
    let (sandbox, server) = (with_secret(Sandbox::new()), Server::ok());
    let policy = |rule_keys| format!("subtasks.max = 1\n{SECRET}{}{rule_keys}", server.rule());
    let (read, get) = (
        json!({ "read": "/secret/key" }),
        json!({ "get": server.origin }),
    );
    let up = json!([{ "run": { "policy": "[[dir]]\npath = '/secret'", "steps": [read] } }, get]);
    let down = json!([read, { "run": { "policy": server.rule(), "steps": [get] } }]);
    for steps in [&up, &down] {
        let run = sandbox
            .sdk(&policy(""), steps.clone())
            .says("does not accept the label `secret`");
        assert_eq!(
            (&run.report["labels"], run.records("label").len()),
            (&json!(["secret"]), 1)
        );
    }
    assert_eq!(server.connections(), 0);
    for steps in [up, down] {
        assert!(sandbox.sdk(&policy(ACCEPTS), steps).denials().is_empty());
    }
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_subtask_cannot_accept_more_than_its_parent_or_invent_a_label() {
    let (sandbox, server) = (with_secret(Sandbox::new()), Server::ok());
    let policy = format!(
        "subtasks.max = 1\n{WRITABLE}{SECRET}{}[[tool]]\nname = 't'",
        server.rule()
    );
    for (theirs, why) in [
        (format!("{}{ACCEPTS}", server.rule()), "does not accept it"),
        (
            format!("[[dir]]\npath = '/work'\naccess = 'write'\n{ACCEPTS}"),
            "does not accept it",
        ),
        (
            format!("[[tool]]\nname = 't'\n{ACCEPTS}"),
            "does not accept it",
        ),
        (
            format!("{}label = 'mine'", server.rule()),
            "no policy above it has that label",
        ),
        (
            "approval.on_denied = 'ask'".to_owned(),
            "the operator decides",
        ),
    ] {
        sandbox
            .sdk(
                &policy,
                json!([{ "run": { "policy": theirs, "steps": [] } }]),
            )
            .says(why);
    }
    let carrying = json!({ "policy": format!("{}label = 'secret'", server.rule()), "steps": [{ "get": server.origin }] });
    sandbox
        .sdk(
            &policy,
            json!([{ "read": "/secret/key" }, { "run": carrying }]),
        )
        .says("does not accept the label");
    assert_eq!(server.connections(), 0);

    let probing = json!([{ "run": { "policy": "[[dir]]\npath = '/secret/absent'", "steps": [] } }]);
    assert_eq!(
        sandbox.sdk(&policy, probing).report["labels"],
        json!(["secret"])
    );
    assert_eq!(
        sandbox
            .sdk(&policy, json!([{ "run": { "steps": [] } }]))
            .result()[0]["outcome"],
        "exited"
    );
}

#[test]
fn another_spelling_of_a_labelled_directory_does_not_carry_its_label() {
    let sandbox = Sandbox::new().with_files(&["secret/key"]);
    let policy = format!(
        "{WRITABLE}[[dir]]\npath = './work/secret'\nmount = '/secret'\naccess = 'write'\nlabel = \
         'secret'"
    );
    let run = sandbox.probe(
        &policy,
        "read /secret/key; mkdir /work/SECRET; mkdir /work/secret.; write /secret/copy x",
    );
    assert_eq!(
        run.report["changes"],
        json!([{ "path": "/secret/copy", "kind": "added" }])
    );
}
