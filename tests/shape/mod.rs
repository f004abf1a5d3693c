//! The layers that `docs/architecture.md` draws.

mod imports;

use imports::Crate;
use std::{collections::BTreeSet, path::Path, process::Command};

const CRATES: [(&str, &str); 5] = [
    ("wasmhost-policy", "policy/src"),
    ("wasmhost-protocol", "protocol/src"),
    ("wasmhost-inside", "inside/src"),
    ("wasmhost-outside", "outside/src"),
    ("wasmhost", "src"),
];

/// Every package that `package` is built from, with any feature, its tests included.
fn built_from(package: &str) -> BTreeSet<String> {
    let output = Command::new(env!("CARGO"))
        .args([
            "tree",
            "--locked",
            "--all-features",
            "--prefix=none",
            "--format={p}",
        ])
        .args(["--package", package])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let listing = String::from_utf8(output.stdout).unwrap();
    listing
        .lines()
        .skip(1)
        .filter_map(|line| Some(line.split(' ').next()?.to_owned()))
        .collect()
}

fn read(dir: &str) -> Crate {
    Crate::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(dir))
}

#[test]
fn each_crate_depends_only_on_those_below_it_and_two_know_wasmtime() {
    for (package, below, knows_wasmtime) in [
        ("wasmhost-policy", &[][..], false),
        ("wasmhost-protocol", &["policy"], false),
        ("wasmhost-outside", &["policy", "protocol"], false),
        ("wasmhost-inside", &["policy", "protocol"], true),
        (
            "wasmhost",
            &["inside", "outside", "policy", "protocol"],
            true,
        ),
    ] {
        let all = built_from(package);
        let ours: Vec<_> = all
            .iter()
            .filter(|name| name.starts_with("wasmhost"))
            .map(|name| name.trim_start_matches("wasmhost-"))
            .collect();
        assert_eq!(ours, below, "{package}");
        assert_eq!(
            all.iter().any(|name| name.starts_with("wasmtime")),
            knows_wasmtime,
            "{package}"
        );
    }
}

#[test]
fn the_policy_does_no_io() {
    let all = built_from("wasmhost-policy");
    assert!(
        !all.contains("tokio") && !all.contains("cap-std"),
        "{all:?}"
    );
    let is_io = |path: &String| {
        [
            "std::fs",
            "std::process",
            "std::env::var",
            "std::env::current_dir",
            "std::net::Tcp",
            "std::net::Udp",
            "std::net::ToSocketAddrs",
        ]
        .iter()
        .any(|start| path.starts_with(start))
    };
    assert_eq!(read("policy/src").paths().find(is_io), None);
    assert!(read("outside/src").paths().any(|path| is_io(&path)));
}

#[test]
fn no_modules_form_a_cycle() {
    for (package, dir) in CRATES {
        assert_eq!(read(dir).cycle(), None, "in {package}");
    }
}

#[test]
fn a_cycle_is_found_however_it_is_spelt() {
    let cycle = |b: &str| {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("a")).unwrap();
        for (file, text) in [
            (
                "lib.rs",
                "mod a; mod b; pub use a::{Renamed as A}; struct Top;",
            ),
            ("a/mod.rs", "mod deep; pub use deep::Deep as Renamed;"),
            ("a/deep.rs", "use crate::b::B; pub struct Deep(B);"),
            ("b.rs", b),
        ] {
            std::fs::write(dir.path().join(file), text).unwrap();
        }
        Crate::read(dir.path()).cycle()
    };
    for b in [
        "use crate::a::Renamed;",
        "use super::{a, Top};",
        "use crate::A;",
        "use crate::a::*;",
        "fn f() { crate::a::g() }",
        "fn f() { println!(\"{}\", crate::a::g()) }",
        "mod inner { use super::super::a; }",
    ] {
        assert_eq!(cycle(b).as_deref(), Some("a -> b -> a"), "{b}");
    }
    assert_eq!(
        cycle("use super::Top; #[cfg(test)] mod tests { use crate::a; }"),
        None
    );
}
