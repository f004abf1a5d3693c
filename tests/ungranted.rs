//! Paths outside the grants: looking troubles nobody, and a fix allows what was tried and little
//! more.

use crate::support::{WRITABLE, interpreters::sandbox_for};

#[test]
fn looking_for_an_optional_file_is_no_denial() {
    let python = "import os
print([os.path.exists(path) for path in ('/pytest.ini', '/etc/tool/tool.cfg', '../setup.cfg', \
                  '/proc/cpuinfo')])
try: open('/.editorconfig')
except FileNotFoundError: print('none')";
    let javascript = "const fs = require('fs');
console.log(['/.mocharc.js', '/etc/tool', '/node_modules/a'].some(fs.existsSync));
try { fs.readFileSync('/package.json') } catch (error) { console.log(error.code) }";
    for (extension, source, printed) in [
        ("py", python, "[False, False, False, False]\nnone\n"),
        ("js", javascript, "false\nENOENT\n"),
    ] {
        let run = sandbox_for(extension)
            .script(extension, WRITABLE, source)
            .exits(0)
            .prints(printed);
        assert_eq!(run.stderr, "");
    }
}

#[test]
fn the_fixes_of_a_run_parse_together_and_grant_only_what_was_tried() {
    let sandbox = sandbox_for("py");
    ["data/a", "out/old"]
        .iter()
        .for_each(|name| sandbox.write(name, name));
    let source = format!(
        "import os
def attempt(path, mode='r'):
    try: return bool(open(path, mode))
    except OSError: return False
print([attempt(path) for path in ('/etc/passwd', '/etc/group', '/data/a')], attempt('/out/new', \
         'w'))
attempt('/top', 'w'); attempt('/etc/ssl/openssl.cnf'); attempt('{}')
print(sorted(os.listdir('/etc')) if os.path.exists('/etc') else None)",
        sandbox.path("work/a").display()
    );
    let refused = sandbox
        .script("py", WRITABLE, &source)
        .prints("[False, False, False] False\nNone\n");
    let fixes: String = refused
        .denials()
        .iter()
        .filter_map(|denial| denial["fix"].as_str())
        .collect();
    sandbox
        .script("py", &format!("{WRITABLE}{fixes}"), &source)
        .prints("[True, True, True] True\n['group', 'passwd']\n");
}

#[test]
fn the_directory_above_the_home_lists_it() {
    let run = sandbox_for("py").script("py", "", "import os; print(os.listdir('/home'))");
    assert!(run.prints("['guest']\n").denials().is_empty());
}

#[test]
fn a_script_has_a_home_that_is_never_committed() {
    let source =
        "import os; print(os.listdir('/home/guest')); open('/home/guest/.rc', 'w').write('x')";
    let sandbox = sandbox_for("py");
    for _ in 0..2 {
        assert!(
            sandbox
                .script("py", WRITABLE, source)
                .exits(0)
                .prints("[]\n")
                .report["commit"]
                .is_null()
        );
    }
}
