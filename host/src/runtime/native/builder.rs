//! Running the builder, which is in `components/native/builder`, on one recipe after another.

use super::recipes::{self, ASSETS, BUILDER, Recipe};
use crate::{
    assets,
    runtime::build::{last_lines, run},
};
use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use wasmhost_outside::machine::package_managers;
use wasmhost_policy::{Error, ErrorKind, Result, text};

const ELSEWHERE: &str =
    "or take what another machine has built, with `wasmhost packages build --out` and `--from`";

pub(super) struct Builder<'a> {
    /// It outlasts a build that fails or is cut short, so that the next goes on from there.
    work: PathBuf,
    products: &'a Path,
    /// Each process of the build holds it, so one that outlives wasmhost is waited for.
    lock: &'a File,
}

impl<'a> Builder<'a> {
    /// Fails unless this machine can compile.
    pub(super) fn new(products: &'a Path, lock: &'a File) -> Result<Self> {
        let lacks = |what: &str, remedy: &str| {
            let message = format!("cannot build native packages: it needs {what}");
            Error::new(ErrorKind::Host, message).with_help(format!("{remedy}, {ELSEWHERE}"))
        };
        if !cfg!(target_os = "linux") {
            return Err(lacks("Linux", "run it in a container"));
        }
        run(products, &["micromamba", "--version"]).map_err(|_| {
            let what = "`micromamba`, which fetches its tools from conda-forge";
            lacks(what, "install it")
        })?;
        Ok(Self {
            work: products.join(format!("work-{}", assets::fingerprint(&[BUILDER]))),
            products,
            lock,
        })
    }

    /// Puts the recipe's product in place. Those of the recipes that it needs must be there.
    pub(super) fn build(&self, recipe: &Recipe, progress: &dyn Fn(&str)) -> Result<()> {
        let unusable = |cause| Error::io(ErrorKind::Host, "build in", &self.work, cause);
        self.write_sources().map_err(unusable)?;
        self.install_tools(progress)?;
        let log = self.work.join(format!("{}.log", recipe.name));
        let mut needed = recipes::with_needs([recipe.name]);
        needed.pop();
        let mut child = Command::new(self.work.join("tools/bin/python"))
            .args(["-E", "-s", "-B", "builder/main.py", "."])
            .arg(self.products.join(recipe.product()))
            .arg(format!("recipes/{}", recipe.name))
            .args(needed.iter().map(|each| self.products.join(each.product())))
            .env("PATH", package_managers::search_path())
            .current_dir(&self.work)
            .stdin(self.lock.try_clone().map_err(unusable)?)
            .stdout(Stdio::piped())
            .stderr(File::create(&log).map_err(unusable)?)
            .spawn()
            .map_err(unusable)?;
        let lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        (lines.map_while(io::Result::ok)).for_each(|line| progress(&text::inert(&line)));
        if child.wait().map_err(unusable)?.success() {
            return Ok(());
        }
        let printed = last_lines(&fs::read(&log).map_err(unusable)?);
        let message = format!("cannot build {recipe}:{printed}");
        Err(Error::new(ErrorKind::Host, message).with_help(format!(
            "see {}; the same command goes on from here, {ELSEWHERE}",
            log.display()
        )))
    }

    fn write_sources(&self) -> io::Result<()> {
        // A file that is written again would be compiled again.
        let is_new =
            |(path, bytes): &(PathBuf, &[u8])| !fs::read(path).is_ok_and(|old| old == *bytes);
        let files = assets::under(ASSETS).map(|(path, bytes)| (self.work.join(path), bytes));
        (files.filter(is_new)).try_for_each(|(path, bytes)| assets::write(&path, bytes))
    }

    fn install_tools(&self, progress: &dyn Fn(&str)) -> Result<()> {
        let done = self.work.join("tools.done");
        if done.exists() {
            return Ok(());
        }
        progress("fetching the build's tools");
        _ = fs::remove_dir_all(self.work.join("tools"));
        let create = "micromamba create --yes --quiet --root-prefix=./conda --prefix=./tools \
                      --override-channels --channel=conda-forge --file=builder/conda.txt";
        run(&self.work, &Vec::from_iter(create.split(' '))).map_err(|cause| {
            Error::new(
                ErrorKind::Host,
                format!("cannot build native packages: {cause}"),
            )
            .with_help(format!(
                "check that micromamba reaches conda-forge, {ELSEWHERE}"
            ))
        })?;
        fs::write(&done, "").map_err(|cause| Error::io(ErrorKind::Host, "write", &done, cause))
    }
}
