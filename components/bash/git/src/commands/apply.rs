//! `git apply`.

use crate::{
    config::Config,
    files,
    options::Options,
    repository::Start,
    system::Kind,
    tree::{EXECUTABLE, FILE, Item, LINK},
    worktree::Worktree,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::{BString, ByteSlice};
use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchKind, PatchSet};
use std::{collections::BTreeMap, io::Read};

pub const OPTIONS: &[&str] = &["check R|reverse index cached p= v|verbose q|quiet whitespace="];

/// A file's mode and content.
type Version = (u32, Vec<u8>);

struct Applying<'a> {
    worktree: Worktree<'a>,
    options: &'a Options,
    /// What each path is to have, once every patch has been seen to fit.
    results: BTreeMap<BString, Option<Version>>,
}

pub fn run(start: &Start, options: &Options) -> Result<()> {
    let stages = options.last_of("index cached").is_some();
    let repository = match start.is_in_repository() || stages {
        true => start.repository()?,
        false => Start {
            settings: Config::default(),
            directory: start.directory.clone(),
        }
        .open(&start.directory, files::join(&start.directory, ".git"))?,
    };
    let whitespace = options.value("whitespace").unwrap_or("nowarn");
    ensure!(
        ["nowarn", "warn"].contains(&whitespace),
        "the sandbox's git has no --whitespace={whitespace}"
    );
    let mut applying = Applying {
        worktree: Worktree::open(&repository)?,
        options,
        results: BTreeMap::new(),
    };
    let operands = options.all_operands();
    for typed in operands
        .iter()
        .map(String::as_str)
        .chain(operands.is_empty().then_some("-"))
    {
        let mut text = Vec::new();
        match typed {
            "-" => drop(std::io::stdin().read_to_end(&mut text)?),
            _ => text = files::read(&files::absolute(&start.directory, typed))?,
        }
        // A patch says in words that a file has no newline at its end.
        text.extend((!text.ends_with(b"\n")).then_some(b'\n'));
        applying.read(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))?;
    }
    if options.has("check") {
        Ok(())
    } else {
        applying.write(stages)
    }
}

impl Applying<'_> {
    fn read(&mut self, text: &[u8]) -> Result<()> {
        let is_from_git = text.lines().any(|line| line.starts_with(b"diff --git "));
        let syntax = if is_from_git {
            ParseOptions::gitdiff()
        } else {
            ParseOptions::unidiff()
        };
        let mut patches = match PatchSet::parse_bytes(text, syntax).collect::<Result<Vec<_>, _>>() {
            Ok(patches) if !patches.is_empty() => patches,
            Ok(_) => fail!(128, "error: No valid patches in input"),
            Err(cause) => fail!(
                128,
                "error: corrupt patch: {cause}. Check the counts of lines in each @@, or use `patch`"
            ),
        };
        if self.options.has("R") {
            patches.reverse();
        }
        for patch in &patches {
            if let Err(cause) = self.take(patch, is_from_git) {
                let hint = match text.contains_str(" @@\r\n") {
                    true => "\nhint: the patch was saved with CRLF; remove that with `tr -d '\\r'`",
                    false => "",
                };
                fail!(1, "error: {cause:#}{hint}");
            }
        }
        Ok(())
    }

    fn take(&mut self, patch: &FilePatch<[u8]>, is_from_git: bool) -> Result<()> {
        let (repository, is_reversed) = (self.worktree.repository, self.options.has("R"));
        let is_whole = patch.operation().is_rename() || patch.operation().is_copy();
        let operation = patch.operation().strip_prefix(
            self.options
                .number("p")?
                .unwrap_or(1)
                .saturating_sub(is_whole.into()),
        );
        let mut names = match &operation {
            FileOperation::Delete(old) => [Some(old), None],
            FileOperation::Create(new) => [None, Some(new)],
            FileOperation::Modify { modified, .. } => [Some(modified); 2],
            FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => {
                [Some(from), Some(to)]
            }
        };
        if is_reversed {
            names.reverse();
        }
        let start = if is_from_git {
            String::new()
        } else {
            repository.prefix()
        };
        let [from, to] =
            names.map(|name| name.map(|name| BString::from([start.as_bytes(), name].concat())));
        let name = from.as_ref().or(to.as_ref()).cloned().unwrap_or_default();
        if self.options.has("v") {
            warn!("Checking patch {name}...");
        }
        if let Some(to) = to.as_ref().filter(|_| to != from)
            && self.version(to)?.is_some()
        {
            bail!("{to}: already exists in working directory");
        }
        let (mode, old) = match &from {
            Some(from) => self
                .version(from)?
                .with_context(|| format!("{from}: No such file or directory"))?,
            None => (FILE, Vec::new()),
        };
        let unfit = |cause: String| {
            anyhow!("patch failed: {name}: {cause}\nerror: {name}: patch does not apply")
        };
        let new = match patch.patch() {
            PatchKind::Text(text) if is_reversed => {
                diffy::apply_bytes(&old, &text.reverse()).map_err(|it| it.to_string())
            }
            PatchKind::Text(text) => diffy::apply_bytes(&old, text).map_err(|it| it.to_string()),
            PatchKind::Binary(binary) if is_reversed => {
                binary.apply_reverse(&old).map_err(|it| it.to_string())
            }
            PatchKind::Binary(binary) => binary.apply(&old).map_err(|it| it.to_string()),
        };
        let new = new.map_err(unfit)?;
        ensure!(
            to.is_some() || new.is_empty(),
            "{name}: removal patch leaves file contents"
        );
        let mode = match if is_reversed {
            patch.old_mode()
        } else {
            patch.new_mode()
        } {
            None => mode,
            Some(FileMode::Regular) => FILE,
            Some(FileMode::Executable) => EXECUTABLE,
            Some(FileMode::Symlink) => LINK,
            Some(FileMode::Gitlink) => bail!("{name}: the sandbox's git cannot patch a submodule"),
        };
        self.results.extend(
            from.filter(|_| is_reversed || !operation.is_copy())
                .map(|from| (from, None)),
        );
        self.results.extend(to.map(|to| (to, Some((mode, new)))));
        Ok(())
    }

    fn version(&self, path: &BString) -> Result<Option<Version>> {
        let worktree = &self.worktree;
        ensure!(
            !path
                .split_str("/")
                .any(|name| matches!(name, b"" | b"." | b".." | b".git")),
            "invalid path '{path}'"
        );
        if let Some(known) = self.results.get(path) {
            return Ok(known.clone());
        }
        if self.options.has("cached") {
            let read = |item: Item| {
                anyhow::Ok((
                    item.mode,
                    worktree.repository.store.read(item.id)?.data.to_vec(),
                ))
            };
            return worktree.index.get(path).map(read).transpose();
        }
        ensure!(
            !self.options.has("index") || worktree.is_clean(path)?,
            "{path}: does not match index"
        );
        let is_there = worktree
            .status(path)
            .is_some_and(|status| status.kind != Kind::Directory);
        let item = worktree.item(path)?.filter(|_| is_there);
        item.map(|item| Ok((item.mode, worktree.content(path, item.mode)?)))
            .transpose()
    }

    fn write(mut self, stages: bool) -> Result<()> {
        let repository = self.worktree.repository;
        if stages {
            repository.require_writable()?;
        }
        let mut results = Vec::from_iter(self.results);
        results.sort_by_key(|(_, version)| version.is_some());
        for (path, version) in results {
            match &version {
                _ if self.options.has("cached") => {}
                Some((mode, content)) => self.worktree.write_content(&path, *mode, content)?,
                None => self.worktree.remove(&path)?,
            }
            if stages {
                let store = |(mode, content): Version| {
                    repository
                        .store
                        .write(gix_object::Kind::Blob, &content)
                        .map(|id| Item { mode, id })
                };
                self.worktree
                    .index
                    .set(&path, version.map(store).transpose()?, None);
            }
            if self.options.has("v") {
                warn!("Applied patch {path} cleanly.");
            }
        }
        self.worktree.save()
    }
}
