//! Building an interpreter from the sources that wasmhost carries.
//!
//! The language's own package manager downloads the pinned packages that it needs.

use super::{
    Runtime, flatten,
    tune::{Hot, tune},
};
use crate::assets;
use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};
use wasmhost_inside::to_component;
use wasmhost_outside::machine::package_managers;
use wasmhost_policy::{Error, ErrorKind, Result, describe_io, text};

/// How much of a failed command's output the error repeats, from its end.
const LINES_SHOWN: usize = 15;

/// A program that the build needs, and how to tell that it will do.
struct Prerequisite {
    name: &'static str,
    check: &'static [&'static str],
    remedy: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BuildError {
    #[error("it needs {0}")]
    Needs(&'static str),
    #[error("cannot run `{command}`: {}", describe_io(source))]
    NotRun {
        command: String,
        source: std::io::Error,
    },
    #[error("`{command}` failed:{last_lines}")]
    Failed { command: String, last_lines: String },
    #[error("{}", describe_io(.0))]
    NoResult(#[source] std::io::Error),
    #[error("{0:#}")]
    Unlinkable(#[source] anyhow::Error),
}

struct Steps {
    download: &'static [&'static str],
    build: &'static [&'static str],
}

const PYTHON: [Prerequisite; 2] = [
    Prerequisite {
        name: "Python 3.9 or later, as `python3`",
        check: &[
            "python3",
            "-I",
            "-S",
            "-c",
            "import sys; sys.exit(sys.version_info < (3, 9))",
        ],
        remedy: "install it",
    },
    Prerequisite {
        name: "pip",
        check: &[
            "python3",
            "-E",
            "-S",
            "-B",
            "registry_settings.py",
            "--version",
        ],
        remedy: "install it (on Debian, `apt install python3-pip`)",
    },
];
const NODE: [Prerequisite; 2] = [
    Prerequisite {
        name: "Node.js 20 or later, as `node`",
        check: &[
            "node",
            "-e",
            "process.exit(+(parseInt(process.versions.node) < 20))",
        ],
        remedy: "install it",
    },
    Prerequisite {
        name: "npm",
        check: &["npm", "--version"],
        remedy: "install it (on Debian, `apt install npm`)",
    },
];

const RUST: [Prerequisite; 1] = [Prerequisite {
    name: "Rust, with `cargo`",
    check: &["cargo", "--version"],
    remedy: "install it with rustup, and run `rustup target add wasm32-wasip2`",
}];

const RUST_STEPS: Steps = Steps {
    download: &[
        "cargo",
        "fetch",
        "--locked",
        "--manifest-path=builder/Cargo.toml",
    ],
    build: &[
        "cargo",
        "run",
        "--quiet",
        "--locked",
        "--manifest-path=builder/Cargo.toml",
    ],
};

/// `-I -S` leave out the machine's `PYTHON*` variables, packages and `.pth` files.
const PYTHON_STEPS: Steps = Steps {
    download: &["python3", "-I", "-S", "download.py"],
    build: &["python3", "-I", "-S", "build.py"],
};
const NODE_STEPS: Steps = Steps {
    // Each flag overrides the operator's setting of the same name, which could change what is
    // installed. The settings that are left to the operator are those for reaching a registry.
    download: &[
        "npm",
        "ci",
        // Without the prefix, a package.json further up could claim this one as its workspace.
        "--prefix=.",
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--omit=dev",
        "--include=optional",
        "--no-global",
        "--location=project",
        "--no-dry-run",
        "--no-workspaces",
        "--no-engine-strict",
        "--package-lock",
        "--no-package-lock-only",
        "--install-strategy=hoisted",
        "--os=",
        "--cpu=",
        "--libc=",
    ],
    build: &["node", "build/main.js"],
};
/// Variables that are removed, because each can put other code in place of what the lock file pins.
const NODE_OVERRIDES: [&str; 2] = ["NODE_PATH", "ESBUILD_BINARY_PATH"];

/// Returns the component. `dir` is scratch space.
pub(super) fn build(runtime: Runtime, dir: &Path, progress: &dyn Fn(&str)) -> Result<Vec<u8>> {
    for (path, bytes) in runtime.sources() {
        assets::write(&dir.join(path), bytes)
            .map_err(|cause| Error::io(ErrorKind::Host, "write to", dir, cause))?;
    }
    let failed = |cause: BuildError| {
        Error::new(
            ErrorKind::Host,
            format!("cannot build the {} interpreter: {cause}", runtime.name()),
        )
        .caused_by(cause)
    };
    let offline = format!(
        "or supply one that was built elsewhere: wasmhost runtime install {} --from FILE",
        runtime.name()
    );
    let (prerequisites, steps) = match runtime {
        Runtime::Python => (&PYTHON[..], PYTHON_STEPS),
        Runtime::JavaScript => (&NODE[..], NODE_STEPS),
        Runtime::Bash => (&RUST[..], RUST_STEPS),
    };
    for needed in prerequisites {
        run(dir, needed.check).map_err(|_| {
            failed(BuildError::Needs(needed.name))
                .with_help(format!("{}, {offline}", needed.remedy))
        })?;
    }

    progress("downloading its pinned packages");
    run(dir, steps.download).map_err(|why| {
        failed(why).with_help(format!(
            "check that the package manager reaches its registry, {offline}"
        ))
    })?;

    progress(match runtime {
        Runtime::Python | Runtime::JavaScript => "building it",
        Runtime::Bash => "building it, which takes a few minutes",
    });
    run(dir, steps.build).map_err(failed)?;
    let read = |path| fs::read(dir.join(path)).map_err(|cause| failed(BuildError::NoResult(cause)));
    let built = read("interpreter.wasm")?;
    let component = match runtime {
        Runtime::Python => {
            let (objects, hot) = (
                read("src/_sandbox/objects.bin")?,
                read("hot-functions.txt")?,
            );
            flatten::flatten(&built, &objects, Hot::Named(&String::from_utf8_lossy(&hot)))
        }
        Runtime::JavaScript => componentize(&built, &dir.join("wit")),
        Runtime::Bash => Ok(built),
    };
    component.map_err(|cause| failed(BuildError::Unlinkable(cause)))
}

/// QuickJS comes as a WASI 0.1 module, to which the build has added the imports of `wit`.
fn componentize(module: &[u8], wit: &Path) -> anyhow::Result<Vec<u8>> {
    let mut module = tune(module, Hot::Everywhere)?;
    let mut resolve = wit_parser::Resolve::new();
    let (package, _) = resolve.push_dir(wit)?;
    let world = resolve.select_world(&[package], Some("imports"))?;
    wit_component::embed_component_metadata(
        &mut module,
        &resolve,
        world,
        wit_component::StringEncoding::UTF8,
    )?;
    to_component(&module).map_err(|cause| anyhow::anyhow!("{cause:?}"))
}

/// Runs `command` in `dir`. Its output is shown only if it fails.
pub(super) fn run(dir: &Path, command: &[&str]) -> Result<(), BuildError> {
    let name = command[..command.len().min(4)].join(" ");
    let mut process = Command::new(command[0]);
    for variable in NODE_OVERRIDES {
        process.env_remove(variable);
    }
    let output = process
        .args(&command[1..])
        .current_dir(dir)
        .env("PATH", package_managers::search_path())
        .env("RUST_BACKTRACE", "0")
        .env("NODE_OPTIONS", package_managers::node_options())
        .stdin(Stdio::null())
        .output();
    let output = output.map_err(|source| BuildError::NotRun {
        command: name.clone(),
        source,
    })?;
    if output.status.success() {
        return Ok(());
    }
    Err(BuildError::Failed {
        command: name,
        last_lines: last_lines(&[output.stdout, output.stderr].concat()),
    })
}

/// The end of what a failed command printed, each line after a break and an indent.
pub(super) fn last_lines(printed: &[u8]) -> String {
    let lines: Vec<_> = String::from_utf8_lossy(printed)
        .lines()
        .map(|line| format!("\n    {}", text::inert(&text::shorten(line, 300))))
        .collect();
    lines[lines.len().saturating_sub(LINES_SHOWN)..].concat()
}
