//! `packages build --out` and `--from`.

use super::{Runtimes, linked_name, load_usable, python, recipes};
use crate::program::Compiler;
use std::{fs, path::Path};
use wasmhost_outside::home;
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::digest;

/// Fails, with the entry's name, if one is damaged or would be unpacked outside its directory.
const CHECK: &str = "import sys, zipfile
archive = zipfile.ZipFile(sys.argv[1])
outside = (name for name in archive.namelist() if name.startswith('/') or '..' in name.split('/'))
sys.exit(next(outside, None) or archive.testzip())";

impl Runtimes {
    /// Copies these packages and their interpreter into `dir`, and gives the number of files.
    pub(crate) fn export_native(&self, names: &[String], dir: &Path) -> Result<usize> {
        let (files, linked) = files_for(names);
        let put = |file: &str, bytes: &[u8]| {
            // A guest may have put a link there.
            _ = fs::remove_file(dir.join(file));
            fs::write(dir.join(file), bytes)
        };
        let export = || {
            fs::create_dir_all(dir)?;
            if names.is_empty() {
                return Ok(0);
            }
            for file in &files {
                put(file, &fs::read(self.products().join(file))?)?;
            }
            let interpreter = fs::read(self.products().join(&linked))?;
            put(&linked, &interpreter)?;
            put(&sum_of(&linked), digest::sha256(&interpreter).as_bytes())?;
            Ok(files.len() + 2)
        };
        export().map_err(|cause| Error::io(ErrorKind::Input, "write to", dir, cause))
    }

    /// Takes these packages from `dir`, and their interpreter if it is there. It blocks.
    pub(crate) fn import_native(
        &self,
        names: &[String],
        dir: &Path,
        compiler: &Compiler,
    ) -> Result<()> {
        let (mut files, linked) = files_for(names);
        let (offered, products) = (home::names_in(dir)?, self.products());
        files.retain(|file| !products.join(file).exists());
        if let Some(file) = files.iter().find(|file| !offered.contains(file)) {
            let message = format!("{} lacks {file}", dir.display());
            return Err(Error::new(ErrorKind::Input, message).with_help(
                "make it with `packages build --out`, by this version of wasmhost and for a policy \
                 with these packages",
            ));
        }
        // A damaged file must not take the place of a build.
        let damaged = |file: &str, cause: anyhow::Error| {
            Error::new(ErrorKind::Input, format!("{file} is damaged: {cause}"))
                .with_help("copy it again")
        };
        for file in &files {
            python(CHECK, &[&dir.join(file)]).map_err(|cause| damaged(file, cause))?;
        }
        if offered.contains(&linked) && !products.join(&linked).exists() {
            check_sum(dir, &linked).map_err(|cause| damaged(&linked, cause))?;
            load_usable(compiler, &dir.join(&linked))?;
            files.push(linked);
        }
        let copy = |file: &String| {
            home::write_atomically(&products.join(file), &fs::read(dir.join(file))?).map(drop)
        };
        (fs::create_dir_all(&products).and_then(|()| files.iter().try_for_each(copy)))
            .map_err(|cause| home::unusable(&products, cause))
    }
}

/// The names of the packages' files, and of their interpreter's.
fn files_for(names: &[String]) -> (Vec<String>, String) {
    let recipes = recipes::with_needs(names);
    let products = recipes.iter().map(|recipe| recipe.product());
    (products.collect(), linked_name(&recipes))
}

/// An archive has checksums of its own, but a component has none.
fn sum_of(file: &str) -> String {
    format!("{file}.sha256")
}

fn check_sum(dir: &Path, file: &str) -> anyhow::Result<()> {
    let sum = digest::sha256_of(fs::File::open(dir.join(file))?)?;
    let expected = fs::read_to_string(dir.join(sum_of(file))).unwrap_or_default();
    anyhow::ensure!(
        sum == expected.trim(),
        "its digest is not in {}",
        sum_of(file)
    );
    Ok(())
}
