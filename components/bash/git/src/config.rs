//! Settings. A repository's own file never changes, so what is set for one is kept in the session's home.

use crate::files;
use anyhow::{Context, Result, ensure};
use gix_config::{File, file::Metadata};

/// In the order in which they were read, so that the last counts.
#[derive(Clone, Default)]
pub struct Config(pub Vec<(String, String)>);

impl Config {
    pub fn read(path: &str) -> Result<Self> {
        let Some(bytes) = files::read_if_any(path)? else {
            return Ok(Self::default());
        };
        let file = File::from_bytes_no_includes(&bytes, Metadata::api(), Default::default())
            .with_context(|| format!("bad config file {path}"))?;
        let mut settings = Vec::new();
        for section in file.sections() {
            let header = section.header();
            let sub = header.subsection_name().map(|sub| format!(".{sub}"));
            let start = format!("{}{}", header.name(), sub.unwrap_or_default());
            for (name, value) in section.body() {
                settings.push((normal(&format!("{start}.{name}")), value.to_string()));
            }
        }
        Ok(Self(settings))
    }

    pub fn write(&self, path: &str) -> Result<()> {
        let mut file = File::new(Metadata::api());
        for (key, value) in &self.0 {
            file.set_raw_value(key.as_str(), value.as_str())?;
        }
        files::write(path, file.to_bstring())
    }

    /// Changes one setting in the file at `path`. `None` removes it.
    pub fn change(path: &str, key: &str, value: Option<&str>) -> Result<()> {
        ensure!(key.contains('.'), "key does not contain a section: {key}");
        let (mut config, key) = (Self::read(path)?, normal(key));
        config.0.retain(|(known, _)| *known != key);
        config.0.extend(value.map(|value| (key, value.to_owned())));
        config.write(path)
    }

    pub fn add(&mut self, key: &str, value: &str) {
        self.0.push((normal(key), value.to_owned()));
    }

    pub fn all(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        let key = normal(key);
        let found = self.0.iter().filter(move |(known, _)| *known == key);
        found.map(|(_, value)| value.as_str())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).last()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        let value = self.get(key)?.to_ascii_lowercase();
        Some(!matches!(&*value, "false" | "no" | "off" | "0"))
    }
}

pub fn global_path() -> String {
    files::join(&home(), ".gitconfig")
}

/// Where the session keeps the settings of the repository in `git_dir`.
pub fn session_path(git_dir: &str) -> String {
    format!("{}/.config/git/repositories{git_dir}.config", home())
}

pub fn home() -> String {
    std::env::var("HOME").unwrap_or_else(|_| "/home/guest".to_owned())
}

/// Only a subsection keeps its case.
fn normal(key: &str) -> String {
    let (start, end) = (key.find('.').unwrap_or(0), key.rfind('.').unwrap_or(0));
    let [section, name] = [&key[..start], &key[end..]].map(str::to_ascii_lowercase);
    format!("{section}{}{name}", &key[start..end])
}
