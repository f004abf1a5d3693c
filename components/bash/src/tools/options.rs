//! A tool's arguments, read as GNU's getopt does. A flag that the tool lacks is an error that lists those it has.
//!
//! A spec has a word for each option, such as `n|lines=`. The first name is the one that the tool asks for. `=`
//! takes a value, and `?` only one that is attached. The word `#` accepts `-5`, and `+` ends the options at the
//! first operand.

use super::tool::{Done, Stop, usage};
use std::str::FromStr;

#[derive(Default)]
pub struct Options {
    /// In the order in which they were given. The value is empty if there is none.
    pub given: Vec<(&'static str, String)>,
    pub operands: Vec<String>,
}

#[derive(Clone, Copy)]
struct Known {
    names: &'static str,
    suffix: Option<char>,
}

impl Options {
    pub fn parse(spec: &'static str, args: &[String]) -> Done<Self> {
        let has = |wanted| spec.split_whitespace().any(|word| word == wanted);
        let (mut options, mut args) = (Self::default(), args.iter());
        while let Some(arg) = args.next() {
            if arg == "--" {
                break;
            } else if let Some(long) = arg.strip_prefix("--") {
                let (name, attached) = long
                    .split_once('=')
                    .map_or((long, None), |(a, b)| (a, Some(b)));
                let option = find(spec, name, true)?;
                let value = match (option.suffix, attached) {
                    (None, Some(_)) => {
                        return usage(format!("option '--{name}' doesn't allow an argument"));
                    }
                    (Some('='), None) => match args.next() {
                        Some(value) => value,
                        None => return usage(format!("option '--{name}' requires an argument")),
                    },
                    (_, attached) => attached.unwrap_or_default(),
                };
                options.given.push((option.name(), value.to_owned()));
            } else if let Some(mut rest) = arg.strip_prefix('-').filter(|rest| !rest.is_empty()) {
                while let Some(flag) = rest.chars().next() {
                    if flag.is_ascii_digit() && has("#") {
                        let digits = rest
                            .find(|c: char| !c.is_ascii_digit())
                            .unwrap_or(rest.len());
                        options.given.push(("#", rest[..digits].to_owned()));
                        rest = &rest[digits..];
                        continue;
                    }
                    let option = find(spec, &rest[..flag.len_utf8()], false)?;
                    rest = &rest[flag.len_utf8()..];
                    let value = match option.suffix {
                        None => "",
                        Some('=') if rest.is_empty() => match args.next() {
                            Some(value) => value,
                            None => {
                                return usage(format!("option requires an argument -- '{flag}'"));
                            }
                        },
                        Some(_) => std::mem::take(&mut rest),
                    };
                    options.given.push((option.name(), value.to_owned()));
                }
            } else {
                options.operands.push(arg.clone());
                if has("+") {
                    break;
                }
            }
        }
        options.operands.extend(args.cloned());
        Ok(options)
    }

    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    /// The last one.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.last_of(&[name]).map(|(_, value)| value)
    }

    pub fn values(&self, wanted: &'static str) -> impl Iterator<Item = &str> {
        (self.given.iter())
            .filter(move |(name, _)| *name == wanted)
            .map(|(_, value)| value.as_str())
    }

    /// Of options that replace each other, the one that holds.
    pub fn last_of(&self, names: &[&str]) -> Option<(&'static str, &str)> {
        let found = self
            .given
            .iter()
            .rev()
            .find(|(name, _)| names.contains(name));
        found.map(|(name, value)| (*name, value.as_str()))
    }

    /// The name of that one, or nothing.
    pub fn choice(&self, names: &[&str]) -> &'static str {
        self.last_of(names).map_or("", |(name, _)| name)
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Done<Option<T>> {
        self.value(name).map(number).transpose()
    }

    /// The operands, or else `default`.
    pub fn operands_or(&self, default: &str) -> Vec<String> {
        if self.operands.is_empty() {
            vec![default.to_owned()]
        } else {
            self.operands.clone()
        }
    }

    pub fn required_operands(&self) -> Done<&[String]> {
        if self.operands.is_empty() {
            usage("missing operand")
        } else {
            Ok(&self.operands)
        }
    }

    /// There is no terminal to colour for.
    pub fn refuse_color(&self) -> Done {
        match self.value("color") {
            None | Some("never" | "no" | "none" | "auto" | "tty" | "if-tty" | "") => Ok(()),
            Some(when) => usage(format!(
                "--color={when} is not supported here. Use --color=never"
            )),
        }
    }
}

pub fn number<T: FromStr>(text: &str) -> Done<T> {
    text.trim_start()
        .parse()
        .or_else(|_| usage(format!("invalid number: '{text}'")))
}

/// A number with a unit, such as `4K` or `1MB`.
pub fn size(text: &str) -> Done<u64> {
    let (digits, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let power = unit
        .get(..1)
        .and_then(|letter| "KMGT".find(&letter.to_uppercase()));
    let factor = match (power, unit.get(1..)) {
        _ if unit.is_empty() => 1,
        _ if unit == "b" => 512,
        (Some(power), Some("" | "iB")) => 1024u64.pow(power as u32 + 1),
        (Some(power), Some("B")) => 1000u64.pow(power as u32 + 1),
        _ => return usage(format!("invalid number: '{text}'")),
    };
    Ok(number::<u64>(digits)?.saturating_mul(factor))
}

impl Known {
    fn name(self) -> &'static str {
        self.names.split('|').next().unwrap_or_default()
    }
}

fn known(spec: &'static str) -> impl Iterator<Item = Known> {
    spec.split_whitespace()
        .filter(|word| *word != "+")
        .map(|word| Known {
            names: word.trim_end_matches(['=', '?']),
            suffix: word.chars().last().filter(|last| matches!(last, '=' | '?')),
        })
}

fn find(spec: &'static str, wanted: &str, is_long: bool) -> Done<Known> {
    let with = |fits: &dyn Fn(&str) -> bool| -> Vec<_> {
        let is_it = |name: &str| (name.len() > 1) == is_long && fits(name);
        known(spec)
            .filter(|option| option.names.split('|').any(is_it))
            .collect()
    };
    if let Some(option) = with(&|name| name == wanted).first() {
        return Ok(*option);
    }
    let all = known(spec).flat_map(|option| option.names.split('|'));
    let all = all.map(|name| format!("{}{name}", if name.len() > 1 { "--" } else { "-" }));
    let all = format!(
        "The options here are: {}",
        all.collect::<Vec<_>>().join(" ")
    );
    match (wanted, &with(&|name| name.starts_with(wanted))[..]) {
        ("help", _) => Err(Stop::Answer(all)),
        ("version", _) => Err(Stop::Answer("wasmhost's own, after GNU's".to_owned())),
        (_, [option]) => Ok(*option),
        _ if is_long => usage(format!("unrecognized option '--{wanted}'\n{all}")),
        _ => usage(format!("invalid option -- '{wanted}'\n{all}")),
    }
}
