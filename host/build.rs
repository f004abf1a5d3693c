//! Lists the files under `assets/`, so that an installed wasmhost carries them.

#[path = "link/order.rs"]
mod order;

use std::{
    env, fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    path::{Path, PathBuf},
};

fn main() -> io::Result<()> {
    order::order_functions("bins")?;
    let mut files = Vec::new();
    collect(Path::new("assets"), &mut files)?;
    files.sort();
    let name = |path: &PathBuf| format!("{}\n", path.iter().skip(1).collect::<PathBuf>().display());
    let entry = |path: &PathBuf| {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(fs::read(path)?);
        Ok(format!(
            "(include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?})), {hash}),\n"
        ))
    };
    let out_dir = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(
        Path::new(&out_dir).join("assets.rs"),
        format!(
            "({:?}, &[\n{}])",
            files.iter().map(name).collect::<String>(),
            files.iter().map(entry).collect::<io::Result<String>>()?
        ),
    )
}

/// Follows links: most of `assets/` is links into the repository, which `cargo package` turns into
/// copies.
fn collect(dir: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    println!("cargo::rerun-if-changed={}", dir.display());
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if !path.is_dir() {
            files.push(path);
        } else if !["node_modules", "__pycache__"]
            .iter()
            .any(|built| path.ends_with(built))
        {
            collect(&path, files)?;
        }
    }
    Ok(())
}
