//! Figures and tables that a guest displays.

use crate::support::{WRITABLE, interpreters::sandbox_for};
use serde_json::json;
use std::fs;
use wasmhost::{Language, Report, Task};

const PICTURE: &str = "class Picture:
    def __init__(self, rest=b''): self.rest = rest
    def _repr_png_(self): return b'\\x89PNG\\r\\n\\x1a\\n' + self.rest
";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";
const SHOW: &str = "from wit_world.imports.outputs import show\n";

#[test]
fn the_command_saves_them_and_the_report_and_the_log_have_them() {
    let sandbox = sandbox_for("py");
    let source =
        format!("{PICTURE}{SHOW}display(Picture(), 'text', [1])\nshow('text/csv', b'a,b')");
    let run = sandbox
        .script("py", "", &source)
        .exits(0)
        .prints("text\n[1]\n");
    assert_eq!(
        run.report["outputs"],
        json!([{ "mime": "image/png", "data": "iVBORw0KGgo=" }, { "mime": "text/csv", "data": "a,b" }])
    );
    let report: Report = serde_json::from_value(run.report.clone()).unwrap();
    assert_eq!(report.outputs[0].data, PNG);
    let beside_log = report
        .audit
        .with_extension("")
        .join(format!("{}-1.png", run.session()));
    assert_eq!(fs::read(&beside_log).unwrap(), PNG);
    assert_eq!(
        run.log_text().matches("wasmhost:display/outputs").count(),
        2
    );
    sandbox
        .wasmhost(&["audit", "verify", run.session()])
        .exits(0);
    run.says(&format!("saved {}", beside_log.display()));

    let script = sandbox.path("script.py");
    let run = sandbox
        .exec(&script, WRITABLE, &["--outputs", "work/new"])
        .finish()
        .exits(0);
    assert_eq!(
        sandbox.read(&format!("work/new/{}-2.csv", run.session())),
        "a,b"
    );
    let run = sandbox
        .exec(&script, "", &["--outputs", "script.py/under"])
        .finish();
    run.exits(125).prints("").says("--outputs");
}

#[test]
fn a_guest_cannot_redirect_where_they_are_saved_nor_lose_them() {
    let sandbox = sandbox_for("py");
    sandbox.write("work/locked/kept", "");
    let swap = "import os\nos.rmdir('out')\nos.symlink('locked', 'out')\n";
    sandbox.write("script.py", format!("{SHOW}{swap}show('text/csv', b'a,b')"));
    let policy = format!("{WRITABLE}\nprotect = ['locked']");
    let run = sandbox
        .exec(
            &sandbox.path("script.py"),
            &policy,
            &["--outputs", "work/out"],
        )
        .finish()
        .exits(0);
    let name = format!("{}-1.csv", run.session());
    assert!(sandbox.path("work/out").is_symlink() && !sandbox.has(&format!("work/locked/{name}")));
    let beside_log =
        std::path::Path::new(run.report["audit"].as_str().unwrap()).with_file_name(name);
    assert_eq!(fs::read(&beside_log).unwrap(), b"a,b");
    run.says("warning: cannot save outputs to")
        .says(&format!("saved {}", beside_log.display()));
}

#[test]
fn only_what_can_hold_no_script_is_displayed() {
    let source = format!(
        "{SHOW}for mime, data in [('text/html', b'<b>'), ('image/svg+xml', b'<svg/>'),
                   ('image/png', b'<script>'), ('text/csv', b'\\xff'), ('image/jpeg', b'\\xff\\xd8\\xff')]:
    try: show(mime, data)
    except Exception as refusal: print(refusal.value.partition(' of ')[0])"
    );
    let run = sandbox_for("py").script("py", "", &source).exits(0).prints(
        "\"text/html\" is not one\n\"image/svg+xml\" is not one\n\
         the data is not image/png\nthe data is not text/csv\n",
    );
    assert_eq!(
        run.report["outputs"],
        json!([{ "mime": "image/jpeg", "data": "/9j/" }])
    );
}

#[test]
fn they_count_against_the_limit_on_output_however_small() {
    let sandbox = sandbox_for("py");
    for (count, bytes, kept, status) in [(2, 4000, 2, 0), (3, 4000, 2, 124), (99, 0, 10, 124)] {
        let source = format!("{PICTURE}for _ in range({count}): display(Picture(bytes({bytes})))");
        let run = sandbox
            .script("py", "limits.output = '10KiB'", &source)
            .exits(status);
        assert_eq!(run.report["outputs"].as_array().unwrap().len(), kept);
        assert_eq!(run.report["limit"] == "output", status != 0);
    }
}

#[test]
fn a_sub_tasks_go_to_its_parent() {
    let child = format!("{PICTURE}display(Picture())");
    let parent = format!("import wasmhost\nprint(wasmhost.run_task(code={child:?}).outputs)");
    let run = sandbox_for("py").script("py", "subtasks.max = 1", &parent);
    let run = run
        .exits(0)
        .prints("[{'mime': 'image/png', 'data': 'iVBORw0KGgo='}]\n");
    assert_eq!(run.report["outputs"], json!([]));
}

#[tokio::test]
async fn a_step_has_what_it_and_its_processes_display_and_its_value_if_that_is_a_picture() {
    let sandbox = sandbox_for("py");
    let host = sandbox.host();
    let python = host.interpreter(Language::Python).await.unwrap();
    let mut session = (host.open(Task::new(&python, &Default::default())).await).unwrap();
    let in_child = format!("{PICTURE}display(Picture(b'c'))");
    let in_child = format!("import subprocess\n_ = subprocess.run(['python', '-c', {in_child:?}])");
    for (source, shown) in [
        (PICTURE, ""),
        ("Picture", ""),
        ("display(Picture(b'a'))\nPicture(b'b')", "ab"),
        ("1", ""),
        (&in_child, "c"),
        ("display(Picture(b'd'))\nexit()", "d"),
    ] {
        let step = session.run(source).await.unwrap();
        let ends = step.outputs.iter().flat_map(|each| &each.data[PNG.len()..]);
        assert_eq!(Vec::from_iter(ends.copied()), shown.as_bytes(), "{step:?}");
    }
}
