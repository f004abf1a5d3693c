//! A script sees and sets modes, and a commit gives other users no more than they had.

use crate::support::{Sandbox, WRITABLE, assert_has, interpreters::sandbox_for};
use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
};

fn with_modes(extension: &str) -> Sandbox {
    let sandbox = sandbox_for(extension).with_files(&["key", "tool", "plain", "private/key"]);
    for (name, mode) in [
        ("key", 0o600),
        ("tool", 0o755),
        ("plain", 0o644),
        ("private/key", 0o600),
        ("private", 0o700),
    ] {
        fs::set_permissions(
            sandbox.path("work").join(name),
            fs::Permissions::from_mode(mode),
        )
        .unwrap();
    }
    sandbox
}

fn modes(sandbox: &Sandbox, names: &str) -> String {
    let mode = |name| {
        format!(
            "{:o}",
            sandbox.path("work").join(name).metadata().unwrap().mode() & 0o7777
        )
    };
    names.split(' ').map(mode).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_copy_keeps_its_mode_and_the_executable_bit_is_seen_set_and_shown() {
    let python = "import os, shutil
shutil.copy2('key', 'key2'); shutil.copy('tool', 'tool2'); shutil.copytree('private', 'private2')
print(os.access('tool', os.X_OK), os.access('plain', os.X_OK), oct(os.fstat(os.open('key', \
                  os.O_RDONLY)).st_mode))
os.chmod('plain', os.stat('plain').st_mode | 0o111)
os.close(os.open('made', os.O_CREAT | os.O_WRONLY, 0o600))
os.umask(0o077); os.mkdir('masked')";
    let javascript = "const fs = require('fs');
fs.copyFileSync('key', 'key2'); fs.copyFileSync('tool', 'tool2'); fs.cpSync('private', 'private2', \
                      { recursive: true });
const runs = (name) => { try { fs.accessSync(name, fs.constants.X_OK); return 'True' } catch { \
                      return 'False' } };
console.log(runs('tool'), runs('plain'), '0o' + fs.fstatSync(fs.openSync('key')).mode.toString(8));
fs.chmodSync('plain', fs.statSync('plain').mode | 0o111);
fs.writeFileSync('made', '', { mode: 0o600 });
process.umask(0o077); fs.mkdirSync('masked');";
    for (extension, source) in [("py", python), ("js", javascript)] {
        let sandbox = with_modes(extension);
        let written = sandbox
            .path("work/plain")
            .metadata()
            .unwrap()
            .modified()
            .unwrap();
        sandbox
            .script(extension, WRITABLE, source)
            .exits(0)
            .prints("True False 0o100600\n");
        assert_eq!(
            modes(
                &sandbox,
                "key2 tool2 private2 private2/key plain made masked"
            ),
            "600 755 700 600 755 600 700"
        );
        assert_eq!(
            sandbox
                .path("work/plain")
                .metadata()
                .unwrap()
                .modified()
                .unwrap(),
            written
        );
        let diff = sandbox.wasmhost(&["changes", "show", "last"]).stdout;
        for part in [
            "b/plain\nold mode 100644\nnew mode 100755",
            "b/tool2\nnew file mode 100755",
            "# key2 gets the mode 600",
        ] {
            assert_has(&diff, part);
        }
    }
}

#[test]
fn no_mode_gives_others_more_access_or_gets_past_a_guard() {
    let sandbox = with_modes("py");
    let source = "import os
for name in ('key', 'plain', 'private'): os.chmod(name, 0o6777)
os.chmod('tool', 0o700); os.chmod('tool', 0o755)";
    let run = sandbox.script("py", WRITABLE, source).exits(0);
    assert_eq!(modes(&sandbox, "key plain private tool"), "700 755 700 755");
    assert_eq!(run.report["changes"].as_array().unwrap().len(), 2);
    for policy in [
        format!("{WRITABLE}protect = ['tool']"),
        "dir.path = './work'".to_owned(),
    ] {
        sandbox
            .script("py", &policy, "import os; os.chmod('tool', 0o600)")
            .exits(1)
            .says("PermissionError");
    }
    sandbox
        .script(
            "py",
            &format!("{WRITABLE}hide = ['tool']"),
            "import os; os.chmod('tool', 0o600)",
        )
        .says("FileNotFoundError");
    assert_eq!(modes(&sandbox, "tool"), "755");
}

#[test]
fn modes_pass_between_a_session_and_its_subtask() {
    let sandbox = with_modes("py");
    let source = "import os, wasmhost
open('key', 'a').write('x')
code = \"import os, shutil; shutil.copy('key', 'copy'); os.chmod('plain', 0o755)\"
assert wasmhost.run_task(code=code, policy={'dir': [{'path': '/work', 'access': \
                  'write'}]}).succeeded
print(oct(os.stat('copy').st_mode))";
    sandbox
        .script("py", &format!("subtasks.max = 1\n{WRITABLE}"), source)
        .exits(0)
        .prints("0o100600\n");
    assert_eq!(modes(&sandbox, "key copy plain"), "600 600 755");
}
