//! Exact versions and hashes: what a resolver chose, and the file that keeps it.

use super::{buildable::Buildable, unusable};
use crate::{home, machine::files};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::Path,
};
use wasmhost_policy::{Error, ErrorKind, PackageSettings, Registry, Requirement, Result};
use wasmhost_protocol::digest;

const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 16 << 20;
const MAX_PACKAGES: usize = 20_000;
const HEADING: &str = "# Written by `wasmhost packages lock`. Run that again to change it.\n";
const LOCK_AGAIN: &str = "run `wasmhost packages lock --policy FILE`";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: u64,
    /// What was asked for.
    requirements: BTreeMap<Registry, Vec<String>>,
    #[serde(rename = "package", default)]
    pub packages: Vec<Pin>,
}

/// One archive, and where it goes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub registry: Registry,
    pub name: String,
    pub version: String,
    /// `sha256:` or `sha512:`, and the digest of the archive in hex.
    pub hash: String,
    /// A wheel's name, since one release can have several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) file: Option<String>,
    /// A recipe builds it from the source that has `hash`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) built: bool,
    /// That recipe's fingerprint. It is in no lock file, which has to outlast a change to the recipe.
    #[serde(skip_serializing_if = "Option::is_none")]
    recipe: Option<String>,
    /// Its path under `node_modules`, if that is not its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<String>,
    /// The places of the packages that it depends on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    needs: Vec<String>,
    /// The native packages that it would have had on a real machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) lacks: Vec<String>,
}

impl Lock {
    /// Fails unless every text that becomes a path or an argument is harmless as one.
    pub(super) fn new(
        requirements: BTreeMap<Registry, Vec<String>>,
        mut packages: Vec<Pin>,
    ) -> Result<Self, String> {
        if packages.len() > MAX_PACKAGES {
            return Err(format!("it has more than {MAX_PACKAGES} packages"));
        }
        if let Some(pin) = packages.iter().find(|pin| !pin.is_valid()) {
            return Err(format!("the entry for {:?} is not valid", pin.name));
        }
        packages.sort_by(|a, b| (a.registry, a.place()).cmp(&(b.registry, b.place())));
        Ok(Self {
            format: FORMAT,
            requirements,
            packages,
        })
    }

    pub fn load(path: &Path) -> Result<Self> {
        let with_repair = |error: Error| error.with_help(LOCK_AGAIN);
        let damaged = |why: &str| {
            let message = format!("{} is not a lock file: {why}", path.display());
            with_repair(Error::new(ErrorKind::Policy, message))
        };
        let bytes = files::read_bounded(path, "lock file", MAX_BYTES, ErrorKind::Policy)
            .map_err(with_repair)?;
        let text = files::decode_text(&bytes)
            .map_err(|line| damaged(&format!("line {line} is not UTF-8")))?;
        let unreadable = |cause: toml::de::Error| damaged(cause.message());
        let table: toml::Table = text.parse().map_err(unreadable)?;
        // By itself first, so that a later format is not reported as damage.
        if let Some(format) = table.get("format").and_then(toml::Value::as_integer) {
            home::require_format(path, format as u64, FORMAT)?;
        }
        let read: Self = table.try_into().map_err(unreadable)?;
        Self::new(read.requirements, read.packages).map_err(|why| damaged(&why))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let mut lasting = self.clone();
        (lasting.packages.iter_mut()).for_each(|pin| pin.recipe = None);
        let text = toml::to_string(&lasting).expect("a lock holds only text and one number");
        home::write_atomically(path, [HEADING, &text].concat().as_bytes())
            // It belongs with a project's other files, and holds no secret.
            .and_then(|file| file.set_permissions(Permissions::from_mode(0o644)))
            .map_err(|cause| Error::io(ErrorKind::Policy, "write the lock file", path, cause))
    }

    /// What `settings` declare and all that it needs. Fails if this lock was not made for that.
    pub fn part_for(&self, settings: &PackageSettings) -> Result<Self> {
        let by_place: HashMap<_, _> = (self.packages.iter())
            .map(|pin| ((pin.registry, pin.place()), pin))
            .collect();
        let lacks = |what: &str| {
            let message = format!("the lock file is out of date: it lacks {what:?}");
            Error::new(ErrorKind::Policy, message).with_help(LOCK_AGAIN)
        };
        let (mut requirements, mut pending) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for registry in Registry::ALL {
            let locked: HashMap<_, _> = (self.requested(registry))
                .map(|locked| (locked.name.clone(), locked))
                .collect();
            for wanted in settings.declared(registry) {
                let locked = locked.get(&wanted.name).filter(|own| wanted.is_within(own));
                let text = locked.ok_or_else(|| lacks(&wanted.text))?.text.clone();
                requirements.entry(registry).or_default().push(text);
                pending.push((registry, wanted.name.as_str()));
            }
        }
        let mut kept = BTreeSet::new();
        while let Some(key @ (registry, place)) = pending.pop() {
            let pin = by_place.get(&key).ok_or_else(|| lacks(place))?;
            if kept.insert(key) {
                pending.extend(pin.needs.iter().map(|place| (registry, place.as_str())));
            }
        }
        Ok(Self {
            format: FORMAT,
            requirements,
            packages: kept.iter().map(|key| by_place[key].clone()).collect(),
        })
    }

    /// The names of the packages whose native code its interpreter needs, sorted.
    pub fn built(&self) -> Vec<String> {
        let built = self.packages.iter().filter(|pin| pin.built);
        built.map(|pin| pin.name.clone()).collect()
    }

    /// Fails unless one of `recipes` is for each package that has to be built.
    pub(super) fn with_recipes(mut self, recipes: &[Buildable]) -> Result<Self> {
        for pin in &mut self.packages {
            let is_for_it = |recipe: &&Buildable| {
                (&recipe.name, &recipe.version, &recipe.hash)
                    == (&pin.name, &pin.version, &pin.hash)
            };
            let recipe = recipes.iter().filter(|_| pin.built).find(is_for_it);
            if pin.built && recipe.is_none() {
                let message = format!("the lock file has {pin}, which this wasmhost cannot build");
                return Err(unusable(&message).with_help(LOCK_AGAIN));
            }
            pin.recipe = recipe.map(|recipe| recipe.fingerprint.clone());
        }
        Ok(self)
    }

    /// What was asked for, as opposed to what that needs.
    pub(super) fn requested(&self, registry: Registry) -> impl Iterator<Item = Requirement> {
        let texts = self.requirements.get(&registry).into_iter().flatten();
        texts.flat_map(move |text| Requirement::parse(registry, text))
    }

    /// The name of its set in the store.
    pub(super) fn id(&self) -> String {
        digest::sha256(serde_json::json!(self).to_string().as_bytes())
    }
}

impl Pin {
    pub(super) fn built_by(recipe: &Buildable) -> Self {
        Self {
            registry: Registry::Python,
            name: recipe.name.clone(),
            version: recipe.version.clone(),
            hash: recipe.hash.clone(),
            file: None,
            built: true,
            recipe: None,
            place: None,
            needs: Vec::new(),
            lacks: Vec::new(),
        }
    }

    pub(super) fn place(&self) -> &str {
        self.place.as_ref().unwrap_or(&self.name)
    }

    /// The name of its archive among the downloads, and of its files in the store.
    pub(super) fn key(&self) -> String {
        match &self.recipe {
            Some(fingerprint) => format!("built-{fingerprint}"),
            None => self.hash.replace(':', "-"),
        }
    }

    fn is_valid(&self) -> bool {
        let is_word = |word: &str| {
            word.len() <= 255
                && word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && (word.chars()).all(|c| c.is_ascii_alphanumeric() || "._-+!".contains(c))
        };
        let (algorithm, digits) = match self.registry {
            Registry::Python => ("sha256:", 64),
            Registry::Npm => ("sha512:", 128),
        };
        let is_digest = |hex: &str| {
            hex.len() == digits && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
        };
        let mut names = self.place().split("/node_modules/").chain([&*self.name]);
        names.all(|name| self.registry.is_name(name))
            && is_word(&self.version)
            && self.hash.strip_prefix(algorithm).is_some_and(is_digest)
            && match (self.registry, self.built, self.file.as_deref()) {
                (_, false, Some(file)) => is_word(file),
                (Registry::Npm, false, None) | (Registry::Python, true, None) => true,
                _ => false,
            }
    }
}

/// Such as `pytest 9.0.1`.
impl std::fmt::Display for Pin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}
