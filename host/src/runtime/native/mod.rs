//! Python packages with native code. It is compiled to WebAssembly, and linked into an interpreter of
//! its own, since a guest can load no code while it runs.
//!
//! `recipes` say what can be built, and `builder` builds each once. `rewrite` prepares the libraries
//! for linking, with `library` and `exceptions`, and `addresses` lets there be more of them.
//! `transfer` takes the results to another machine. No guest starts any of this.

mod addresses;
mod builder;
mod exceptions;
mod library;
mod recipes;
mod rewrite;
#[cfg(test)]
mod tests;
#[cfg(feature = "cli")]
mod transfer;

use super::{BUILD_STEPS, Runtime, Runtimes, WIT, build, install, load_usable};
use crate::{
    assets,
    program::{Compiler, Program},
};
use anyhow::Context;
use builder::Builder;
use recipes::Recipe;
pub(crate) use recipes::buildable;
use std::{
    fs,
    path::{Path, PathBuf},
};
use wasmhost_outside::home;
use wasmhost_policy::{Error, ErrorKind, Result, text};
use wasmhost_protocol::digest;

/// Linking and compiling take this much of one processor, and more for each minute of the recipes'.
const LINK_MINUTES: f64 = 2.0;
const LINK_SHARE: f64 = 0.1;

const EXTRACT: &str = "import sys, zipfile; zipfile.ZipFile(sys.argv[1]).extractall(sys.argv[2])";

impl Runtimes {
    /// The Python that has the packages of these `names`. It is compiled if need be, but never built.
    /// It blocks.
    pub(crate) fn load_with(&self, names: &[String], compiler: &Compiler) -> Result<Program> {
        if let Some(interpreter) = self.loaded_with(names) {
            return Ok(interpreter);
        }
        let path = self.linked_path(&recipes::with_needs(names));
        if !path.exists() {
            return Err(not_built(names));
        }
        // Held while it is compiled, so that this happens once.
        let _alone = self.linking.lock();
        let interpreter = load_usable(compiler, &path)?;
        let mut linked = self.linked.lock();
        Ok(linked.entry(names.to_vec()).or_insert(interpreter).clone())
    }

    /// The same, if it is ready. This never blocks.
    pub(crate) fn loaded_with(&self, names: &[String]) -> Option<Program> {
        self.linked.lock().get(names).cloned()
    }

    pub(crate) fn wheel_of(&self, name: &str) -> Result<PathBuf> {
        let recipe = recipes::all().find(|recipe| recipe.name == name);
        let path = recipe.map(|recipe| self.products().join(recipe.product()));
        (path.filter(|path| path.exists())).ok_or_else(|| not_built(&[name.to_owned()]))
    }

    /// Builds what is missing of these packages and of their interpreter. It blocks.
    pub(crate) fn build_native(
        &self,
        names: &[String],
        compiler: &Compiler,
        progress: &dyn Fn(&str),
    ) -> Result<()> {
        let (recipes, products) = (recipes::with_needs(names), self.products());
        let linked = self.linked_path(&recipes);
        let is_missing = |recipe: &&Recipe| !products.join(recipe.product()).exists();
        if linked.exists() && !recipes.iter().any(is_missing) {
            return Ok(());
        }
        let lock = self.lock(recipes::ASSETS, progress)?;
        self.home.require_place_to_build()?;
        let unusable = |cause| home::unusable(&products, cause);
        fs::create_dir_all(&products).map_err(unusable)?;
        let missing = Vec::from_iter(recipes.iter().copied().filter(is_missing));
        let builder = (!missing.is_empty()).then(|| Builder::new(&products, &lock));
        let builder = builder.transpose()?;
        if !linked.exists() || builder.is_some() {
            progress(&forecast(names, &recipes, &missing));
        }
        for (index, recipe) in missing.iter().enumerate() {
            let place = format!("{recipe} ({} of {})", index + 1, missing.len());
            let builder = builder.as_ref().expect("something is missing");
            builder.build(recipe, &|step| progress(&format!("{place}: {step}")))?;
        }
        if !linked.exists() {
            let dir = products.join("work-link");
            _ = fs::remove_dir_all(&dir);
            progress("linking them into an interpreter");
            gather(&recipes, &products, &dir.join("native")).map_err(|cause| {
                Error::new(
                    ErrorKind::Host,
                    format!("cannot link the packages: {cause:#}"),
                )
                .with_help(format!(
                    "to build them again, delete {}",
                    products.display()
                ))
            })?;
            let component = build::build(Runtime::Python, &dir, &|_| ())?;
            home::write_atomically(&linked, &component).map_err(unusable)?;
        }
        self.tidy();
        self.load_with(names, compiler).map(drop)
    }

    fn products(&self) -> PathBuf {
        self.home.built.join(recipes::ASSETS)
    }

    fn linked_path(&self, recipes: &[&Recipe]) -> PathBuf {
        self.products().join(linked_name(recipes))
    }

    /// Deletes the tools, which take gigabytes, and what another wasmhost built long ago.
    fn tidy(&self) {
        let (products, linked) = (self.products(), linked_prefix());
        let current = Vec::from_iter(recipes::all().map(Recipe::product));
        for name in home::names_in(&products).into_iter().flatten() {
            let path = products.join(&name);
            if path.is_dir() {
                _ = fs::remove_dir_all(path);
            } else if !name.starts_with(&linked) && !current.contains(&name) {
                install::remove_if_old(&path);
            }
        }
    }
}

fn linked_prefix() -> String {
    let sources = assets::fingerprint(&[Runtime::Python.name(), WIT, recipes::ASSETS]);
    format!("python-{sources}{BUILD_STEPS}-")
}

fn linked_name(recipes: &[&Recipe]) -> String {
    let names = Vec::from_iter(recipes.iter().map(|recipe| recipe.name)).join(" ");
    let names = &digest::sha256(names.as_bytes())[..16];
    format!("{}{names}.wasm", linked_prefix())
}

fn not_built(names: &[String]) -> Error {
    let message = format!("the native code of {} is not built yet", names.join(", "));
    Error::new(ErrorKind::NotInstalled, message)
        .with_help("run `wasmhost packages build --policy FILE`, or call `Host::build_packages`")
}

fn forecast(names: &[String], all: &[&Recipe], missing: &[&Recipe]) -> String {
    let minutes = |recipes: &[&Recipe]| recipes.iter().map(|each| each.minutes).sum::<f64>();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // A part of each build uses one processor, however many there are.
    let share = 0.1 + 0.9 / cores as f64;
    let total = (minutes(missing) + LINK_MINUTES + LINK_SHARE * minutes(all)) * share;
    format!(
        "building {} for the sandbox takes about {}, once. If it is stopped, it goes on from there",
        names.join(", "),
        text::count(total.ceil() as usize, "minute"),
    )
}

/// Fills `dir` for the interpreter's build, where `extensions.py` finds it.
fn gather(recipes: &[&Recipe], products: &Path, dir: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(dir)?;
    for recipe in recipes {
        python(EXTRACT, &[&products.join(recipe.product()), dir])?;
    }
    let mut paths = Vec::new();
    find_libraries(dir, &mut paths)?;
    paths.sort();
    let contents = paths.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let names = paths.iter().map(|path| path.file_name()?.to_str());
    let names: Vec<_> = (names.collect::<Option<_>>()).context("a name is not UTF-8")?;
    let files = Vec::from_iter(
        names
            .iter()
            .copied()
            .zip(contents.iter().map(Vec::as_slice)),
    );
    let mut rewritten = rewrite::rewrite(&files)?;
    let pooled = addresses::pool(&mut rewritten)?;
    fs::write(dir.join("lib/libaddresses.abi3.so"), pooled)?;
    for ((path, name), bytes) in paths.iter().zip(&names).zip(rewritten) {
        // componentize-py links only what is named as an extension.
        let is_plain = name.matches('.').count() == 1;
        fs::write(
            path.with_extension(if is_plain { "abi3.so" } else { "so" }),
            bytes,
        )?;
    }
    let joined = |list: fn(&Recipe) -> &Vec<String>| {
        Vec::from_iter(recipes.iter().flat_map(|recipe| list(recipe).clone()))
    };
    let plan = serde_json::json!({
        "import_ahead": joined(|recipe| &recipe.import_ahead),
        "on_start": joined(|recipe| &recipe.on_start),
    });
    Ok(fs::write(dir.join("plan.json"), plan.to_string())?)
}

fn python(source: &str, paths: &[&Path]) -> anyhow::Result<()> {
    let paths = paths.iter().map(std::path::absolute);
    let paths = paths.collect::<Result<Vec<_>, _>>()?;
    let mut command = vec!["python3", "-I", "-S", "-c", source];
    command.extend(paths.iter().filter_map(|path| path.to_str()));
    Ok(build::run(Path::new("/"), &command)?)
}

fn find_libraries(dir: &Path, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            find_libraries(&path, found)?;
        } else if path.extension().is_some_and(|extension| extension == "so") {
            found.push(path);
        }
    }
    Ok(())
}
