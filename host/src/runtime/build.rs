//! Building an interpreter from the sources that wasmhost carries, with the language's own package manager.

use super::Runtime;
use crate::{Error, ErrorKind, Result, assets, error::describe_io, program, text};
use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

const LINES_SHOWN: usize = 15;

/// A program that the build needs, and how to tell that it will do.
struct Prerequisite {
    name: &'static str,
    check: &'static [&'static str],
    remedy: &'static str,
}

const PYTHON: [Prerequisite; 2] = [
    Prerequisite {
        name: "Python 3.9 or later, as `python3`",
        check: &["python3", "-c", "import sys; sys.exit(sys.version_info < (3, 9))"],
        remedy: "install it",
    },
    Prerequisite {
        name: "pip",
        check: &["python3", "-m", "pip", "--version"],
        remedy: "install it (on Debian, `apt install python3-pip`)",
    },
];
const NODE: [Prerequisite; 2] = [
    Prerequisite {
        name: "Node.js 20 or later, as `node`",
        check: &["node", "-e", "process.exit(+(parseInt(process.versions.node) < 20))"],
        remedy: "install it",
    },
    Prerequisite {
        name: "npm",
        check: &["npm", "--version"],
        remedy: "install it (on Debian, `apt install npm`)",
    },
];

const PIP: &[&str] = &[
    "python3",
    "-m",
    "pip",
    "install",
    "--require-hashes",
    "--no-deps",
    "--only-binary=:all:",
    "--no-compile",
    "--no-user",
    "--no-input",
];
/// The packages inside the interpreter are for its Python, not for the one that runs pip.
const FOR_GUEST: &[&str] =
    &["--python-version=3.14", "--platform=any", "--target=site", "--requirement=site-requirements.txt"];

/// Returns the component. `dir` is scratch space.
pub(super) fn build(runtime: Runtime, dir: &Path, progress: &dyn Fn(&str)) -> Result<Vec<u8>> {
    for (path, bytes) in runtime.sources() {
        assets::write(&dir.join(path), bytes)
            .map_err(|cause| Error::io(ErrorKind::Host, "write to", dir, &cause))?;
    }
    let failed = |why: String| {
        Error::new(ErrorKind::Host, format!("cannot build the {} interpreter: {why}", runtime.name()))
    };
    let offline = format!(
        "or supply one that was built elsewhere: wasmhost runtime install {} --from FILE",
        runtime.name()
    );
    for needed in if runtime == Runtime::Python { &PYTHON } else { &NODE } {
        run(dir, needed.check).map_err(|_| {
            failed(format!("it needs {}", needed.name)).with_help(format!("{}, {offline}", needed.remedy))
        })?;
    }

    progress("downloading its pinned packages");
    let downloaded = match runtime {
        Runtime::Python => {
            run(dir, &[PIP, &["--target=tools", "--requirement=build-requirements.txt"]].concat())
                .and_then(|()| run(dir, &[PIP, FOR_GUEST].concat()))
        }
        Runtime::JavaScript => run(
            dir,
            // Without the prefix, a package.json further up could claim this one as its workspace.
            &[
                "npm",
                "ci",
                "--prefix=.",
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--omit=dev",
                "--include=optional",
            ],
        ),
    };
    downloaded.map_err(|why| {
        failed(why).with_help(format!("check that the package manager reaches its registry, {offline}"))
    })?;

    progress("building it");
    run(dir, if runtime == Runtime::Python { &["python3", "build.py"] } else { &["node", "build/main.js"] })
        .map_err(failed)?;
    let read = |path| fs::read(dir.join(path)).map_err(|cause| failed(describe_io(&cause)));
    let built = read("interpreter.wasm")?;
    if runtime == Runtime::Python {
        super::flatten::flatten(&built, &read("src/_sandbox/objects.bin")?)
            .map_err(|cause| failed(format!("{cause:#}")))
    } else {
        componentize(built, &dir.join("wit")).map_err(failed)
    }
}

/// QuickJS comes as a WASI 0.1 module, to which the build has added the imports of `wit`.
fn componentize(mut module: Vec<u8>, wit: &Path) -> Result<Vec<u8>, String> {
    let mut resolve = wit_parser::Resolve::new();
    let world =
        resolve.push_dir(wit).and_then(|(package, _)| resolve.select_world(&[package], Some("imports")));
    world
        .and_then(|world| {
            wit_component::embed_component_metadata(
                &mut module,
                &resolve,
                world,
                wit_component::StringEncoding::UTF8,
            )
        })
        .map_err(|cause| format!("{cause:#}"))?;
    program::to_component(&module).map_err(|cause| format!("{cause:?}"))
}

/// The error has the end of what the command printed.
fn run(dir: &Path, command: &[&str]) -> Result<(), String> {
    let name = command[..command.len().min(3)].join(" ");
    let output = Command::new(command[0])
        .args(&command[1..])
        .current_dir(dir)
        .env("RUST_BACKTRACE", "0")
        .stdin(Stdio::null())
        .output();
    let output = output.map_err(|cause| format!("cannot run `{name}`: {}", describe_io(&cause)))?;
    if output.status.success() {
        return Ok(());
    }
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let lines: Vec<_> =
        printed.lines().map(|line| format!("\n    {}", text::inert(&text::shorten(line, 300)))).collect();
    Err(format!("`{name}` failed:{}", lines[lines.len().saturating_sub(LINES_SHOWN)..].concat()))
}
