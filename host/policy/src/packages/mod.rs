//! `[packages]`: what is there when a guest starts, and what it may install.

mod requirement;

use crate::{
    flow::Flow,
    narrowing::{Narrowed, require},
    reader::{Field, Parsed},
    units::{exact_duration, parse_age, serialize_duration},
};
pub use requirement::{Registry, Requirement};
use serde::Serialize;
use std::{path::PathBuf, time::Duration};

/// In one list of a policy, and in one install.
pub const MAX_REQUIREMENTS: usize = 1000;

const DEFAULT_MIN_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Debug, Clone, Serialize)]
pub struct PackageSettings {
    python: Vec<Requirement>,
    npm: Vec<Requirement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<PathBuf>,
    #[serde(serialize_with = "serialize_duration")]
    pub min_age: Duration,
    pub(crate) on_install: OnInstall,
    /// It sets no label: what a registry serves is no secret of the session's.
    #[serde(flatten)]
    pub(crate) flow: Flow,
}

/// What becomes of a guest's own install. The narrowest comes first.
#[derive(Debug, Default, Clone, Copy, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnInstall {
    #[default]
    Deny,
    Ask,
    Allow,
}

impl PackageSettings {
    /// A sub-task's `min_age` is by default that of its `parent`.
    pub(crate) fn read(field: &Field, parent: Option<&Self>) -> Parsed<Self> {
        let table = field.table(&["python", "npm", "lock", "min_age", "on_install", "accepts"])?;
        let choices = [
            ("deny", OnInstall::Deny),
            ("ask", OnInstall::Ask),
            ("allow", OnInstall::Allow),
        ];
        Ok(Self {
            python: table.or_default("python", |list| read_list(&list, Registry::Python))?,
            npm: table.or_default("npm", |list| read_list(&list, Registry::Npm))?,
            lock: table.optional("lock", |path| path.path())?,
            min_age: table
                .optional("min_age", |age| age.parse(parse_age))?
                .unwrap_or(parent.map_or(DEFAULT_MIN_AGE, |parent| parent.min_age)),
            on_install: table.or_default("on_install", |word| word.choice(&choices))?,
            flow: Flow::read(&table)?,
        })
    }

    pub fn declared(&self, registry: Registry) -> &[Requirement] {
        match registry {
            Registry::Python => &self.python,
            Registry::Npm => &self.npm,
        }
    }

    /// Whether a guest could come to have more than is declared.
    pub fn may_install(&self) -> bool {
        self.on_install != OnInstall::Deny
    }

    /// Refuses all in a sub-task's table that `parent` lacks, labels apart.
    pub(crate) fn require_within(&self, parent: Option<&Self>) -> Narrowed<()> {
        self.require_declared(parent)?;
        self.require_terms_within(parent)
    }

    pub(crate) fn require_declared(&self, parent: Option<&Self>) -> Narrowed<()> {
        for registry in Registry::ALL {
            let held = parent.map_or(&[][..], |parent| parent.declared(registry));
            for asked in self.declared(registry) {
                require(
                    held.iter().any(|held| asked.is_within(held)),
                    format!("the {registry} package {}", asked.text),
                    "its parent's policy does not declare it; give its name alone, or as that does",
                )?;
            }
        }
        Ok(())
    }

    pub(crate) fn require_terms_within(&self, parent: Option<&Self>) -> Narrowed<()> {
        let Self {
            python: _,
            npm: _,
            // A sub-task's packages are a part of its parent's, however those were chosen.
            lock: _,
            min_age,
            on_install,
            flow: _,
        } = self;
        require(
            *on_install <= parent.map_or(OnInstall::Deny, |parent| parent.on_install),
            "a wider packages.on_install",
            "its parent may not install so freely",
        )?;
        let held = parent.map_or(Duration::ZERO, |parent| parent.min_age);
        require(
            *min_age >= held,
            format!("packages.min_age of {}", exact_duration(*min_age)),
            format!("its parent's is {}", exact_duration(held)),
        )
    }
}

fn read_list(list: &Field, registry: Registry) -> Parsed<Vec<Requirement>> {
    if list.items().len() > MAX_REQUIREMENTS {
        return Err(list.mistake(
            "is too long",
            format!("give at most {MAX_REQUIREMENTS} packages"),
        ));
    }
    let mut names = Vec::new();
    list.list(|item| {
        let requirement = item.parse(|text| Requirement::parse(registry, text))?;
        if names.contains(&requirement.name) {
            return Err(item.mistake(
                format!("names {} twice", requirement.name),
                "give each package once",
            ));
        }
        names.push(requirement.name.clone());
        Ok(requirement)
    })
}
