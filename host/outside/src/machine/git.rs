//! What git would run or obey beside `.git`, by its own settings. Git itself is never run for this.
//!
//! A setting counts whatever overrides it and whatever its `includeIf` asks, since either can
//! change later.

use super::real_path::trace;
use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
};

/// Git gives up on includes that are nested deeper than this.
const MAX_INCLUDE_DEPTH: usize = 10;
const MAX_QUOTING_DEPTH: usize = 4;
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Each bad line costs a parse of the whole file. A file with this many is ignored.
const MAX_BAD_LINES: usize = 64;

/// The entries that make up a git directory.
#[rustfmt::skip]
pub(crate) const GIT_ENTRIES: [&str; 13] = [
    "HEAD", "commondir", "config", "hooks", "index", "info", "logs", "modules", "objects", "packed-refs", "refs",
    "shallow", "worktrees",
];
/// The last part of each key that names a file or a directory which git trusts.
const PATH_KEYS: [&str; 6] = [
    "hookspath",
    "templatedir",
    "attributesfile",
    "allowedsignersfile",
    "sslcainfo",
    "sslcapath",
];
/// The same for keys that hold a command, beside those that end in `cmd` or `command`.
#[rustfmt::skip]
const COMMAND_KEYS: [&str; 24] = [
    "askpass", "browser", "clean", "difffilter", "driver", "editor", "external", "fsmonitor", "gitproxy", "helper",
    "httpd", "packobjectshook", "pager", "path", "process", "program", "receivepack", "recentobjectshook",
    "smtpserver", "smudge", "textconv", "tunnel", "uploadpack", "viewer",
];

/// A word with one of these endings is taken for a file, even if there is none yet.
const SCRIPT_ENDINGS: [&str; 5] = [".sh", ".py", ".js", ".pl", ".rb"];

/// The settings that hold in every repository: the system's, the user's and the environment's.
pub struct UserSettings(Settings);

/// The settings of one repository.
pub struct Repository {
    top: PathBuf,
    /// Its own git directory, and the one that it shares with other worktrees.
    git_dirs: [PathBuf; 2],
    settings: Settings,
}

#[derive(Default, Clone)]
struct Settings {
    /// Each place that git reads them from, also where there is no file yet.
    files: BTreeSet<PathBuf>,
    values: Vec<Setting>,
}

/// One `key = value`, with `section` and `key` in lower case. Its subsection is not kept.
#[derive(Clone)]
struct Setting {
    section: String,
    key: String,
    value: String,
}

impl UserSettings {
    /// Reads them afresh. A file that is missing or unreadable gives no settings, and no error.
    pub fn read() -> Self {
        let named = |variable| {
            env::var_os(variable)
                .filter(|path| !path.is_empty())
                .map(PathBuf::from)
        };
        let at_home = |name| env::home_dir().map(|home| home.join(name));
        let files = [
            Some("/etc/gitconfig".into()),
            named("GIT_CONFIG_SYSTEM"),
            named("GIT_CONFIG_GLOBAL"),
            at_home(".gitconfig"),
            at_home(".config/git/config"),
            named("XDG_CONFIG_HOME").map(|dir| dir.join("git/config")),
        ];
        let mut settings = Settings::default();
        files
            .into_iter()
            .flatten()
            .for_each(|file| settings.read(file, 0));
        let pair = |index| {
            Some((
                env::var(format!("GIT_CONFIG_KEY_{index}")).ok()?,
                env::var(format!("GIT_CONFIG_VALUE_{index}")).ok()?,
            ))
        };
        for (name, value) in (0..).map_while(pair) {
            settings.add(Setting::named(&name, value), Path::new("/"), 0);
        }
        Self(settings)
    }

    /// What git obeys wherever it runs, such as in a repository that is not granted.
    pub(crate) fn obeyed(&self) -> Vec<PathBuf> {
        self.0.obeyed(Path::new("/"))
    }

    /// The repository whose working tree starts at `top`, if there is one.
    pub(crate) fn repository(&self, top: &Path) -> Option<Repository> {
        let entry = top.join(".git");
        entry.symlink_metadata().ok()?;
        let pointed_to = |file: &Path, prefix: &str| {
            Some(PathBuf::from(
                read_text(file)?
                    .strip_prefix(prefix)?
                    .trim_end_matches(['\r', '\n']),
            ))
        };
        // In a linked worktree or a submodule, `.git` is a file that names the git directory.
        let own = pointed_to(&entry, "gitdir: ").map_or(entry, |dir| top.join(dir));
        let common =
            pointed_to(&own.join("commondir"), "").map_or_else(|| own.clone(), |dir| own.join(dir));
        let mut settings = self.0.clone();
        [common.join("config"), own.join("config.worktree")]
            .into_iter()
            .for_each(|file| settings.read(file, 0));
        Some(Repository {
            top: top.to_owned(),
            git_dirs: [own, common],
            settings,
        })
    }

    /// The repositories whose working trees hold `dir`, innermost first.
    pub fn repositories_around(&self, dir: &Path) -> impl Iterator<Item = Repository> {
        dir.ancestors().filter_map(|top| self.repository(top))
    }
}

impl Repository {
    /// What git runs or trusts here: files and directories, which need not exist, and may be named
    /// through links.
    pub(crate) fn obeyed(&self) -> Vec<PathBuf> {
        // A worktree can lie inside a bare repository, whose own entries are then protected one by
        // one.
        let own_entries = |dir: &PathBuf| match trace(dir, &mut Vec::new()) {
            real if self.top.starts_with(&real) => GIT_ENTRIES.map(|name| dir.join(name)).to_vec(),
            _ => vec![dir.clone(), dir.join("info/attributes")],
        };
        [
            self.places_to_run()
                .flat_map(|dir| self.settings.obeyed(&dir))
                .collect(),
            self.git_dirs.iter().flat_map(own_entries).collect(),
            self.hooks(),
        ]
        .concat()
    }

    /// Each hook, with the files that its text names. They are not protected: most are the
    /// project's own.
    pub fn files_named_by_hooks(&self) -> impl Iterator<Item = (PathBuf, Vec<PathBuf>)> {
        self.hooks().into_iter().map(|hook| {
            let text = read_text(&hook).unwrap_or_default();
            let lines = text
                .lines()
                .filter(|line| !line.trim_start().starts_with('#'));
            let named = lines
                .flat_map(|line| files_named_by(line, &self.top))
                .filter(|file| file.is_file());
            (hook, named.collect())
        })
    }

    /// The top of its working tree, its own git directory, and the one that its worktrees share.
    pub fn into_places(self) -> (PathBuf, [PathBuf; 2]) {
        (self.top, self.git_dirs)
    }

    /// The files of attributes that hold for the whole of its working tree.
    pub(crate) fn attributes_files(&self) -> Vec<PathBuf> {
        let named = self
            .settings
            .values_of("attributesfile")
            .map(|it| &*it.value);
        let usual = ["/etc/gitattributes", "~/.config/git/attributes"];
        let by_variable =
            env::var_os("XDG_CONFIG_HOME").map(|dir| Path::new(&dir).join("git/attributes"));
        let files = named.chain(usual).map(|path| locate(path, &self.top));
        files
            .chain(by_variable)
            .chain([self.git_dirs[1].join("info/attributes")])
            .collect()
    }

    /// The paths in its index. There are none if that cannot be read.
    pub fn tracked_files(&self) -> Vec<String> {
        let path = self.git_dirs[0].join("index");
        let index = path
            .is_file()
            .then(|| gix_index::File::at(path, crate::git::HASH, true, Default::default()));
        let paths = |index: gix_index::File| {
            index
                .entries()
                .iter()
                .map(|it| it.path(&index).to_string())
                .collect()
        };
        index.and_then(Result::ok).map(paths).unwrap_or_default()
    }

    pub(crate) fn names_objects_by_sha256(&self) -> bool {
        self.settings
            .values_of("objectformat")
            .any(|Setting { section, value, .. }| {
                section == "extensions" && value.eq_ignore_ascii_case("sha256")
            })
    }

    /// Where relative settings start. Git runs the hooks of a push in the git directory, and each
    /// linked worktree has its own.
    fn places_to_run(&self) -> impl Iterator<Item = PathBuf> {
        let worktrees = fs::read_dir(self.git_dirs[1].join("worktrees"));
        [self.top.clone(), self.git_dirs[1].clone()]
            .into_iter()
            .chain(
                worktrees
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.path()),
            )
    }

    /// The hook files that exist. They are listed one by one, because each could be a link into the
    /// working tree.
    fn hooks(&self) -> Vec<PathBuf> {
        let chosen = self.settings.values_of("hookspath").flat_map(|setting| {
            self.places_to_run()
                .flat_map(|dir| hook_dirs(&setting.value, &dir))
        });
        let dirs = chosen.chain([self.git_dirs[1].join("hooks")]);
        let entries = dirs.flat_map(|dir| fs::read_dir(dir).into_iter().flatten().flatten());
        entries
            .map(|entry| entry.path())
            .filter(|hook| hook.extension().is_none_or(|end| end != "sample"))
            .collect()
    }
}

impl Settings {
    fn read(&mut self, file: PathBuf, depth: usize) {
        if depth > MAX_INCLUDE_DEPTH || !self.files.insert(file.clone()) {
            return;
        }
        for setting in read_text(&file).and_then(parse).unwrap_or_default() {
            self.add(setting, file.parent().unwrap_or(&file), depth);
        }
    }

    fn add(&mut self, setting: Setting, dir: &Path, depth: usize) {
        match (setting.section.as_str(), setting.key.as_str()) {
            _ if setting.value.is_empty() => {}
            ("include" | "includeif", "path") => self.read(locate(&setting.value, dir), depth + 1),
            _ => {
                for brought in settings_in(setting.value.trim_start_matches('!')) {
                    self.add(brought, dir, depth);
                }
                self.values.push(setting);
            }
        }
    }

    fn values_of(&self, key: &str) -> impl Iterator<Item = &Setting> {
        self.values.iter().filter(move |setting| setting.key == key)
    }

    /// The settings files, and the files that they name. Git runs commands at `top`.
    fn obeyed(&self, top: &Path) -> Vec<PathBuf> {
        let named = self
            .values
            .iter()
            .flat_map(|setting| match setting.key.as_str() {
                "hookspath" => hook_dirs(&setting.value, top),
                key if PATH_KEYS.contains(&key) => vec![locate(&setting.value, top)],
                _ => setting
                    .command()
                    .map(|line| files_named_by(&line, top))
                    .unwrap_or_default(),
            });
        self.files.iter().cloned().chain(named).collect()
    }
}

impl Setting {
    /// `name` is as on git's command line: a section, perhaps a subsection, and a key.
    fn named(name: &str, value: String) -> Self {
        let part = |part: Option<&str>| part.unwrap_or_default().to_lowercase();
        Self {
            section: part(name.split('.').next()),
            key: part(name.rsplit('.').next()),
            value,
        }
    }

    /// The line that git would run for this setting, if it holds one.
    fn command(&self) -> Option<String> {
        let Self {
            section,
            key,
            value,
        } = self;
        match (value.strip_prefix('!'), section.as_str()) {
            (Some(line), _) => Some(line.to_owned()),
            // Many options run a command, and git takes them bundled or cut short. So any word
            // but the first counts, and so does what follows each letter of a short option.
            (None, "alias") => {
                let words =
                    shlex::split(value).unwrap_or_else(|| vec![String::new(), value.clone()]);
                let attached = words
                    .iter()
                    .filter(|word| word.starts_with('-'))
                    .flat_map(|word| {
                        let letters = word[1..]
                            .bytes()
                            .take_while(u8::is_ascii_alphabetic)
                            .count();
                        (2..=letters + 1).map(|start| word[start..].to_owned())
                    });
                Some(
                    words
                        .iter()
                        .skip(1)
                        .cloned()
                        .chain(attached)
                        .collect::<Vec<_>>()
                        .join(" "),
                )
            }
            // A submodule's `path` is a place in the working tree, and not a program.
            (None, "submodule") => None,
            // Each key here is the name of a git command, and its value is the pager for that.
            (None, "pager") => Some(value.clone()),
            (None, _) => (key.ends_with("cmd")
                || key.ends_with("command")
                || COMMAND_KEYS.contains(&key.as_str()))
            .then(|| value.clone()),
        }
    }
}

/// The settings that a command brings, as in `git -c core.hooksPath=hk commit`.
fn settings_in(line: &str) -> Vec<Setting> {
    words_of(line, 0)
        .windows(2)
        .filter(|pair| pair[0] == "-c")
        .filter_map(|pair| pair[1].split_once('='))
        .filter(|(name, _)| !name.contains(char::is_whitespace))
        .flat_map(|(name, value)| {
            // After `$PWD` or `$(git rev-parse --show-toplevel)`, the rest starts at the top.
            let tail = value
                .split_once('/')
                .filter(|_| value.starts_with(['$', '`']));
            let values = std::iter::once(value).chain(tail.map(|(_, tail)| tail));
            values.map(|value| Setting::named(name, value.to_owned()))
        })
        .collect()
}

/// The words of `line`, and then those of each word, which could be a line for another shell.
fn words_of(line: &str, depth: usize) -> Vec<String> {
    let words = shlex::split(line).unwrap_or_default();
    let quoted = words
        .iter()
        .filter(|word| depth < MAX_QUOTING_DEPTH && word.contains(char::is_whitespace))
        .flat_map(|word| words_of(word, depth + 1));
    words.iter().cloned().chain(quoted).collect()
}

/// A line that cannot be parsed is left out. The other lines still count, because git will obey
/// them as soon as someone has mended that one.
fn parse(text: String) -> Option<Vec<Setting>> {
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    let events = (0..MAX_BAD_LINES).find_map(|_| {
        let parsed = gix_config::parse::Events::from_bytes(lines.concat().as_bytes(), None);
        parsed
            .map_err(|error| {
                lines
                    .get_mut(error.line_number() - 1)
                    .map(|line| *line = "\n")
            })
            .ok()
    })?;
    let file =
        gix_config::File::from_parse_events_no_includes(events, gix_config::file::Metadata::api());
    let settings = file.sections().flat_map(|section| {
        let name = section.header().name().to_string().to_lowercase();
        section.body().into_iter().map(move |(key, value)| Setting {
            section: name.clone(),
            key: key.to_lowercase(),
            value: value.to_string(),
        })
    });
    Some(settings.collect())
}

/// `None` for anything but a regular file of bounded size: reading a pipe could wait for ever.
fn read_text(file: &Path) -> Option<String> {
    fs::metadata(file)
        .ok()
        .filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}

/// The file that `path` means in a setting or a shell's line, where relative paths start at `dir`.
fn locate(path: &str, dir: &Path) -> PathBuf {
    let path = path.strip_prefix(":(optional)").unwrap_or(path);
    let home = |start: &str| match start {
        "~" | "$HOME" | "${HOME}" => env::home_dir(),
        _ => gix_config::path::interpolate::home_for_user(start.strip_prefix('~')?),
    };
    path.split_once('/')
        .and_then(|(start, rest)| Some(home(start)?.join(rest)))
        .unwrap_or_else(|| dir.join(path))
}

fn hook_dirs(setting: &str, top: &Path) -> Vec<PathBuf> {
    let dir = locate(setting, top);
    // Husky's hooks, in `_`, only run those of the same names in the directory above.
    let above = dir
        .parent()
        .filter(|above| dir.ends_with("_") && *above != top)
        .map(Path::to_owned);
    above.into_iter().chain([dir]).collect()
}

/// The files that a line for a shell names: those that exist, and paths that could be made.
fn files_named_by(line: &str, top: &Path) -> Vec<PathBuf> {
    // The line is split both as a shell would and at every separator, since a file that is missed
    // stays unprotected.
    let words = words_of(line, 0);
    let pieces = line.split(|c: char| c.is_whitespace() || ";|&<>()=`\"'".contains(c));
    // After `$(git rev-parse --show-toplevel)` or `$GIT_PREFIX`, the rest starts at the top.
    let tails = pieces
        .clone()
        .filter(|piece| piece.starts_with(['/', '$']))
        .filter_map(|piece| Some(piece.split_once('/')?.1));
    let names = words
        .iter()
        .map(String::as_str)
        .chain(pieces)
        .chain(tails)
        .filter(|name| !name.is_empty());
    let could_be_a_file = |name: &str, path: &Path| {
        let looks_like_one = !name.ends_with('/')
            && (name.contains('/') || SCRIPT_ENDINGS.iter().any(|end| name.ends_with(end)));
        path.is_file() || (looks_like_one && !Path::new(&trace(path, &mut Vec::new())).is_dir())
    };
    let paths =
        names.filter_map(|name| Some(locate(name, top)).filter(|path| could_be_a_file(name, path)));
    paths.collect::<BTreeSet<_>>().into_iter().collect()
}

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing {
    /// Whatever a file of settings holds, a `-c` in it brings one with a plain name. No file is read.
    pub fn git_settings(text: &str) {
        for setting in super::parse(text.to_owned()).unwrap_or_default() {
            for brought in super::settings_in(&setting.command().unwrap_or(setting.value)) {
                assert!(!brought.key.contains(char::is_whitespace));
            }
        }
    }
}
