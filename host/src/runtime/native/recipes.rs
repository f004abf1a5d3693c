//! The recipes that wasmhost carries, in `components/native/recipes`.

use crate::assets;
use serde::Deserialize;
use std::{collections::BTreeMap, sync::LazyLock};
use wasmhost_outside::packages::Buildable;
use wasmhost_protocol::digest;

/// The directory of assets with the builder and the recipes.
pub(super) const ASSETS: &str = "native";
pub(super) const BUILDER: &str = "native/builder";
/// Every other recipe needs it.
const RUNTIME: &str = "runtime";

static RECIPES: LazyLock<BTreeMap<&str, Recipe>> = LazyLock::new(|| {
    let read = |(path, bytes): (&'static str, &[u8])| {
        let name = path
            .strip_prefix("recipes/")?
            .strip_suffix("/recipe.toml")?;
        let recipe = toml::from_slice(bytes).expect("a test reads every recipe");
        Some((name, Recipe { name, ..recipe }))
    };
    assets::under(ASSETS).filter_map(read).collect()
});

/// What the host has to know of one. The builder reads the rest.
#[derive(Deserialize)]
pub(super) struct Recipe {
    #[serde(skip)]
    pub(super) name: &'static str,
    pub(super) version: String,
    /// Of one processor.
    pub(super) minutes: f64,
    #[serde(default)]
    needs: Vec<String>,
    /// It is a library for other recipes, which no policy names.
    #[serde(default)]
    library: bool,
    #[serde(default)]
    optional: bool,
    #[serde(default)]
    built_with: Vec<String>,
    #[serde(default)]
    pub(super) import_ahead: Vec<String>,
    #[serde(default)]
    pub(super) on_start: Vec<String>,
    #[serde(default)]
    source: BTreeMap<String, String>,
}

/// Those that a policy can name.
pub(crate) fn buildable() -> &'static [Buildable] {
    static ALL: LazyLock<Vec<Buildable>> = LazyLock::new(|| {
        let packages = RECIPES.values().filter(|recipe| !recipe.library);
        let describe = |recipe: &Recipe| Buildable {
            name: recipe.name.to_owned(),
            version: recipe.version.clone(),
            hash: format!("sha256:{}", recipe.source["sha256"]),
            fingerprint: recipe.fingerprint(),
            is_in_registry: recipe
                .source
                .get("pypi")
                .is_some_and(|name| name == recipe.name),
            is_optional: recipe.optional,
            built_with: recipe.built_with.clone(),
        };
        packages.map(describe).collect()
    });
    &ALL
}

pub(super) fn all() -> impl Iterator<Item = &'static Recipe> {
    RECIPES.values()
}

/// The recipes of these names, each after all that it needs. The order of `names` does not matter.
pub(super) fn with_needs(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<&'static Recipe> {
    fn add(recipe: &'static Recipe, ordered: &mut Vec<&'static Recipe>) {
        if !ordered.iter().any(|known| known.name == recipe.name) {
            recipe.needs().for_each(|need| add(need, ordered));
            ordered.push(recipe);
        }
    }
    let mut found = Vec::new();
    (names.into_iter()).for_each(|name| add(&RECIPES[name.as_ref()], &mut found));
    found.sort_by_key(|recipe| recipe.name);
    let mut ordered = Vec::new();
    (found.into_iter()).for_each(|recipe| add(recipe, &mut ordered));
    ordered
}

impl Recipe {
    pub(super) fn needs(&self) -> impl Iterator<Item = &'static Recipe> {
        let runtime = (self.name != RUNTIME).then_some(RUNTIME);
        let names = runtime
            .into_iter()
            .chain(self.needs.iter().map(|name| &**name));
        names.map(|name| &RECIPES[name])
    }

    /// Changes with anything that its build reads.
    fn fingerprint(&self) -> String {
        static OWN: LazyLock<BTreeMap<&str, String>> = LazyLock::new(|| {
            let of = |name| assets::fingerprint(&[BUILDER, &format!("{ASSETS}/recipes/{name}")]);
            RECIPES.keys().map(|name| (*name, of(name))).collect()
        });
        let all = with_needs([self.name]).into_iter();
        digest::sha256(String::from_iter(all.map(|each| &*OWN[each.name])).as_bytes())[..16].into()
    }

    /// The name of the file that its build gives: a wheel, or an archive of a library.
    pub(super) fn product(&self) -> String {
        format!("{}-{}-{}.zip", self.name, self.version, self.fingerprint())
    }
}

/// Such as `numpy 2.5.5`.
impl std::fmt::Display for Recipe {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}
