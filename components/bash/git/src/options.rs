//! A command's options, as git spells them.

use anyhow::{Context, Result};

/// Each option goes by the first of its names in the command's list.
#[derive(Clone, Default)]
pub struct Options {
    given: Vec<(&'static str, Option<String>)>,
    /// Before any `--`.
    pub operands: Vec<String>,
    /// After `--`, if there is one.
    pub paths: Option<Vec<String>>,
}

impl Options {
    /// `lists` have words such as `a|all`, `m|message=` for one that takes a value, and `u|untracked?`
    /// for one that may have it attached. `#` stands for a number such as `-5`.
    pub fn parse(command: &str, lists: &[&'static str], args: &[String]) -> Result<Self> {
        let specs = Vec::from_iter(lists.iter().flat_map(|list| list.split_whitespace()));
        let find = |wanted: &str| {
            let names = |spec: &'static str| spec.trim_end_matches(['=', '?']).split('|');
            let spec = specs
                .iter()
                .find(|spec| names(spec).any(|name| name == wanted))?;
            Some((names(spec).next()?, spec.chars().last()?))
        };
        let (mut options, mut args) = (Self::default(), args.iter());
        while let Some(arg) = args.next() {
            if arg == "--" {
                options.paths = Some(args.cloned().collect());
                break;
            }
            let (mut rest, is_long) = match (arg.strip_prefix("--"), arg.strip_prefix('-')) {
                (Some(rest), _) => (rest, true),
                (_, Some(number)) if number.parse::<usize>().is_ok() && find("#").is_some() => {
                    options.given.push(("#", Some(number.to_owned())));
                    continue;
                }
                (_, Some(rest)) if !rest.is_empty() => (rest, false),
                _ => {
                    options.operands.push(arg.clone());
                    continue;
                }
            };
            while let Some(first) = rest.chars().next() {
                let (name, attached) = match rest.split_once('=') {
                    Some((name, value)) if is_long => (name, Some(value)),
                    None if is_long => (rest, None),
                    _ => {
                        let (name, value) = rest.split_at(first.len_utf8());
                        (name, Some(value).filter(|value| !value.is_empty()))
                    }
                };
                let known = find(name).filter(|(_, takes)| {
                    !is_long || (name.len() > 1 && (attached.is_none() || "=?".contains(*takes)))
                });
                let Some((key, takes)) = known else {
                    if ["h", "help"].contains(&name) {
                        say!(
                            "git {command} has these options in the sandbox:\n{}",
                            usage(&specs)
                        );
                        return Err(crate::output::Exit(129).into());
                    }
                    fail!(
                        129,
                        "error: the sandbox's `git {command}` has no option `{arg}`. It has:\n{}",
                        usage(&specs)
                    );
                };
                rest = "";
                let value = match (takes, attached) {
                    ('=', None) => match args.next() {
                        Some(value) => Some(value.as_str()),
                        None => fail!(129, "error: option `{name}' requires a value"),
                    },
                    ('=' | '?', _) => attached,
                    _ => {
                        rest = attached.unwrap_or_default();
                        None
                    }
                };
                options.given.push((key, value.map(str::to_owned)));
            }
        }
        Ok(options)
    }

    pub fn has(&self, key: &str) -> bool {
        self.given.iter().any(|(given, _)| *given == key)
    }

    /// Which of the space-separated `keys` was given last.
    pub fn last_of(&self, keys: &str) -> Option<&'static str> {
        let mut given = self.keys().rev();
        given.find(|given| keys.split(' ').any(|key| key == *given))
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &'static str> {
        self.given.iter().map(|(key, _)| *key)
    }

    pub fn values<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a str> {
        let given = self.given.iter().filter(move |(given, _)| *given == key);
        given.filter_map(|(_, value)| value.as_deref())
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.values(key).last()
    }

    pub fn number(&self, key: &str) -> Result<Option<usize>> {
        let parse = |text: &str| {
            text.parse()
                .ok()
                .context(format!("'{text}': not an integer"))
        };
        self.value(key).map(parse).transpose()
    }

    /// For a command that takes only paths, with `--` or without.
    pub fn all_operands(&self) -> Vec<String> {
        let paths = self.paths.iter().flatten();
        self.operands.iter().chain(paths).cloned().collect()
    }
}

fn usage(specs: &[&str]) -> String {
    let spell = |spec: &&str| {
        let names = spec.trim_end_matches('?').split('|');
        let spelt = names.map(|name| match name.trim_end_matches('=') {
            "#" => "-<number>".to_owned(),
            letter if letter.len() == 1 => format!("-{letter}"),
            _ => format!("--{name}"),
        });
        Vec::from_iter(spelt).join("|")
    };
    format!("    {}", Vec::from_iter(specs.iter().map(spell)).join(" "))
}
