//! Other people's Python packages, from a grant.

use crate::support::{
    Run, Sandbox, WRITABLE, assert_has,
    interpreters::sandbox_for,
    packages::{sdist, succeed, vendored},
};

const PYTEST: &str =
    "pytest==9.2.0 iniconfig==2.3.1 packaging==26.4 pluggy==1.7.0 pygments==2.21.1";

fn with_packages(sandbox: &Sandbox, requirements: &str, source: &str) -> Run {
    let vendor = format!(
        "[[dir]]\npath = '{}'\nmount = '/vendor'",
        vendored(requirements).display()
    );
    let settings = "env.PYTHONPATH = '/vendor'\nlimits = { fuel = 'unlimited', timeout = '20m' }";
    let run = sandbox.script("py", &format!("{settings}\n{WRITABLE}{vendor}"), source);
    assert!(
        run.denials().is_empty() && !run.stderr.contains("warning"),
        "{}{}",
        run.stdout,
        run.stderr
    );
    run
}

#[test]
fn pytest_runs_the_suite_of_toolz_with_no_flags_as_cpython_does() {
    let sandbox = sandbox_for("py");
    succeed(
        sandbox
            .tool("tar")
            .args(["-x", "--strip-components=1", "-C", "work", "-f"])
            .arg(sdist("toolz", "1.2.0")),
    );
    let run = with_packages(
        &sandbox,
        PYTEST,
        "import pytest, sys; sys.exit(pytest.main())",
    );
    // What CPython 3.14 gives.
    assert_has(run.exits(0).stdout, "= 193 passed in ");
}

#[test]
fn pytests_fixtures_capture_and_cache_work() {
    let sandbox = sandbox_for("py");
    sandbox.write("work/pytest.ini", "[pytest]\nfaulthandler_timeout = 600");
    sandbox.write(
        "work/test_it.py",
        "import logging, os, sys
def test_capture(capfd):
    for _ in range(1100): print(end='', flush=True, file=sys.__stdout__)
    print('a'); os.write(1, b'b'); os.write(2, b'c'); print('d', file=sys.__stdout__)
    assert capfd.readouterr() == ('a\\nbd\\n', 'c') and os.read(0, 1) == b''
def test_files(tmp_path, capsys, caplog, monkeypatch):
    monkeypatch.chdir(tmp_path); open('a', 'w').close(); logging.warning('w')
    assert (os.listdir(tmp_path), capsys.readouterr(), caplog.messages) == (['a'], ('', ''), ['w'])
def test_fails():
    os.write(1, b'shown with the failure')
    assert [1, 2] == [1, 3]",
    );
    let first = with_packages(&sandbox, PYTEST, "import pytest; pytest.main()").stdout;
    for part in [
        "1 failed, 2 passed in ",
        "At index 1 diff: 2 != 3",
        "-\nshown with the failure",
    ] {
        assert_has(&first, part);
    }
    let again = with_packages(
        &sandbox,
        PYTEST,
        "import pytest; pytest.main(['--last-failed'])",
    )
    .stdout;
    assert_has(again, "rerun previous 1 failure");
}

#[test]
fn packages_that_import_what_the_sandbox_lacks_work() {
    let requirements = "sympy==1.14.0 mpmath==1.3.0 networkx==3.7 black==26.12.0 click==8.5.1 \
                        mypy_extensions==1.2.0 packaging==26.4 pathspec==1.1.1 \
                        platformdirs==4.16.0 pytokens==0.4.1 dill==0.4.1 tqdm==4.70.2 \
                        coverage==7.18.0";
    let source = "import sympy, networkx, black, dill, io, tqdm
print(sympy.factor('x**2 - 1'), networkx.shortest_path(networkx.path_graph(3), 0, 2))
print(dill.loads(dill.dumps(lambda: 7))(), sum(tqdm.tqdm(range(4), file=io.StringIO())))
import contextlib, coverage, threading
with contextlib.ExitStack() as stack: stack.enter_context(threading.Lock())
open('measured.py', 'w').write('def unused():\\n    return 1')
measure = coverage.Coverage(source=['.'], data_file=None)
with measure.collect(): import measured
print(measure.analysis('measured.py')[2])
print(black.format_str(\"x=( 'a' )\", mode=black.Mode()), end='')";
    with_packages(&sandbox_for("py"), requirements, source)
        .exits(0)
        .prints("(x - 1)*(x + 1) [0, 1, 2]\n7 6\n[2]\nx = \"a\"\n");
}
