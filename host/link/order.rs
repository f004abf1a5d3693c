//! For build scripts: has the linker put the functions of a start side by side. Scattered, they
//! cost each process about a hundred more page faults.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

/// `targets` is `bins` or `cdylib`.
pub fn order_functions(targets: &str) -> io::Result<()> {
    if variable("PROFILE") != "release" {
        return Ok(());
    }
    let sections: String = (include_str!("startup-functions.txt").lines())
        .map(|name| format!("*(.text.{name} .text.unlikely.{name})\n"))
        .collect();
    let out_dir = PathBuf::from(variable("OUT_DIR"));
    let script = out_dir.join("order.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.first : {{\n{sections}}} }} INSERT BEFORE .text;\n"),
    )?;
    let flag = format!("-T{}", script.display());
    if linker_takes(&flag, &out_dir)? {
        println!("cargo::rustc-link-arg-{targets}={flag}");
    }
    Ok(())
}

/// Some linkers, such as mold and Apple's, cannot read such a script.
fn linker_takes(flag: &str, out_dir: &Path) -> io::Result<bool> {
    fs::write(out_dir.join("empty.rs"), "fn main() {}")?;
    let trial = Command::new(variable("RUSTC"))
        .arg(out_dir.join("empty.rs"))
        .args(["--target", &variable("TARGET"), "--out-dir"])
        .arg(out_dir)
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'))
        .arg(format!("-Clink-arg={flag}"))
        .output()?;
    Ok(trial.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
