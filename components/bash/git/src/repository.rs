//! Finding a repository, and what every command needs of it.

use crate::{
    config::{self, Config},
    files,
    store::Store,
    system::{Kind, system},
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::{BString, ByteSlice};
use gix_actor::Signature;
use gix_date::Time;
use std::{env, fs};

/// Where git was started, and the settings on its command line.
pub struct Start {
    pub directory: String,
    pub settings: Config,
}

pub struct Repository {
    /// The top of the working tree.
    pub top: String,
    pub directory: String,
    /// It has `HEAD` and the index.
    pub git_dir: String,
    /// It has all else. It differs in a linked worktree.
    pub common_dir: String,
    pub config: Config,
    pub store: Store,
}

impl Start {
    /// For a command that also works outside a repository.
    pub fn config(&self) -> Result<Config> {
        let global = Config::read(&config::global_path())?;
        Ok(Config([global.0, self.settings.0.clone()].concat()))
    }

    pub fn is_in_repository(&self) -> bool {
        self.top().is_some()
    }

    pub fn repository(&self) -> Result<Repository> {
        let top = (self.top())
            .context("not a git repository (or any of the parent directories): .git")?;
        let entry = files::join(top, ".git");
        let git_dir = match files::kind(&entry) {
            Some(Kind::File) => follow(&entry, top)?,
            _ => entry,
        };
        self.open(top, git_dir)
    }

    pub fn open(&self, top: &str, git_dir: String) -> Result<Repository> {
        let common = files::text(&format!("{git_dir}/commondir"))?;
        let common_dir = files::absolute(&git_dir, common.trim_end());
        let mut settings = Vec::new();
        let own = format!("{common_dir}/config");
        for path in [
            config::global_path(),
            own,
            config::session_path(&common_dir),
        ] {
            settings.extend(Config::read(&path)?.0);
        }
        let config = Config([settings, self.settings.0.clone()].concat());
        for (key, usual) in [("objectformat", "sha1"), ("refstorage", "files")] {
            let value = config.get(&format!("extensions.{key}")).unwrap_or(usual);
            ensure!(
                value == usual,
                "the sandbox's git cannot read a repository that uses {value}"
            );
        }
        Ok(Repository {
            top: top.to_owned(),
            directory: self.directory.clone(),
            store: Store::open(&common_dir)?,
            git_dir,
            common_dir,
            config,
        })
    }

    fn top(&self) -> Option<&str> {
        files::ancestors(&self.directory).find(|top| files::exists(&files::join(top, ".git")))
    }
}

impl Repository {
    /// The working directory from the top, with a slash at its end unless it is the top.
    pub fn prefix(&self) -> String {
        let inside = self.directory[self.top.len()..].trim_start_matches('/');
        if inside.is_empty() {
            String::new()
        } else {
            format!("{inside}/")
        }
    }

    /// The path from the top of what the user has typed.
    pub fn inside(&self, typed: &str) -> Result<BString> {
        let path = files::absolute(&self.directory, typed) + "/";
        match path.strip_prefix(&files::join(&self.top, "")) {
            Some(inside) => Ok(inside.trim_end_matches('/').into()),
            None => bail!("{typed}: '{typed}' is outside repository at '{}'", self.top),
        }
    }

    /// `path` as it would be typed in the working directory.
    pub fn relative(&self, path: &[u8]) -> BString {
        let prefix = self.prefix();
        let shared = (prefix.as_bytes().split_inclusive(|byte| *byte == b'/'))
            .zip(path.split_inclusive(|byte| *byte == b'/'))
            .take_while(|(ours, theirs)| ours == theirs);
        let shared: usize = shared.map(|(name, _)| name.len()).sum();
        let up = "../".repeat(prefix[shared..].matches('/').count());
        match [up.as_bytes(), &path[shared..]].concat() {
            here if here.is_empty() => "./".into(),
            path => path.into(),
        }
    }

    pub fn absolute(&self, path: &[u8]) -> String {
        files::join(&self.top, &path.to_str_lossy())
    }

    /// Lets a command fail before it has touched the working tree.
    pub fn require_writable(&self) -> Result<()> {
        let path = format!("{}/index.lock", self.git_dir);
        let made = fs::File::create_new(&path).and_then(|_| fs::remove_file(&path));
        made.map_err(|cause| files::failed("create", &path, cause))
    }

    /// For the rest of the session.
    pub fn set(&self, key: &str, value: Option<&str>) -> Result<()> {
        Config::change(&config::session_path(&self.common_dir), key, value)
    }

    /// `role` is `author` or `committer`.
    pub fn signature(&self, role: &str) -> Result<Signature> {
        let variable =
            |part: &str| env::var(format!("GIT_{role}_{part}").to_ascii_uppercase()).ok();
        let setting = |part: &str, default: &str| {
            let keys = [role, "user"].map(|section| format!("{section}.{part}"));
            let set = keys.iter().find_map(|key| self.config.get(key));
            variable(part).unwrap_or_else(|| set.unwrap_or(default).to_owned())
        };
        Ok(Signature {
            name: setting("name", "wasmhost").into(),
            email: setting("email", "wasmhost@localhost").into(),
            time: variable("date").map_or(Ok(Time::now_utc()), |date| parse_date(&date))?,
        })
    }
}

pub fn parse_date(text: &str) -> Result<Time> {
    let now = Time::now_utc().to_zoned_datetime().ok();
    gix_date::parse(text, now).map_err(|_| anyhow!("invalid date format: {text}"))
}

/// The directory that a `.git` file names. It names it by the host's path, so the guest's is looked for
/// under each mount.
fn follow(file: &str, top: &str) -> Result<String> {
    let text = files::text(file)?;
    let named = (text.trim_end().strip_prefix("gitdir: "))
        .with_context(|| format!("invalid gitfile format: {file}"))?;
    let named = files::absolute(top, named);
    let mut places = vec![named.clone()];
    let mut roots = system().mounts();
    roots.extend(files::ancestors(top).map(str::to_owned));
    let last = named
        .rfind("/worktrees/")
        .or(named.rfind("/modules/"))
        .unwrap_or(0);
    for (start, _) in named.match_indices('/').filter(|(start, _)| *start <= last) {
        places.extend(
            roots
                .iter()
                .map(|root| files::join(root, &named[start + 1..])),
        );
    }
    let found = places
        .into_iter()
        .find(|place| files::exists(&format!("{place}/HEAD")));
    found.with_context(|| {
        format!(
            "{top} is a linked worktree or a submodule, and the repository that holds it is not granted: \
             add a [[dir]] for that repository to the policy"
        )
    })
}
