//! Parses the expression of `find`.

use crate::{
    sys::files,
    tools::{
        chmod,
        format::{OWNER, OWNER_ID},
        options::number,
        pattern::{Pattern, Syntax, translate},
        tool::{About, Done, Stop, Tool, usage},
    },
};
use chrono::{NaiveDate, NaiveDateTime};
use std::{cmp::Ordering, time::Duration};

const KNOWN: &str = "-name -iname -path -ipath -lname -regex -iregex -regextype -type -xtype -size -empty -mtime -mmin \
    -atime -amin -ctime -cmin -newer -newermt -perm -executable -readable -writable -links -samefile -user -group \
    -maxdepth -mindepth -depth -prune -quit -true -false -print -print0 -printf -delete -exec -execdir -not -a -o";

pub enum Expression {
    Always(bool),
    Not(Box<Self>),
    /// `-a`, `-o` or `,`, by its last character.
    Joined(char, Box<[Self; 2]>),
    /// A shell pattern, on the `n`ame, the `p`ath or a `l`ink's text, and whether it ignores case.
    Fits(char, String, bool),
    Regex(Pattern),
    /// The letters, and whether it is about what a link leads to.
    Type(String, bool),
    /// With the size of a unit.
    Size(Bound, u64),
    /// Which time, by its letter, and the seconds in a unit.
    Age(char, Bound, u64),
    Newer(Duration),
    /// `=` for exactly these bits, `-` for all of them and `/` for any.
    Mode(char, u32),
    Links(Bound),
    Same(u64),
    Empty,
    Print(String),
    Delete,
    Prune,
    Quit,
    /// Whether it runs in the file's directory.
    Run(Vec<String>, bool),
    /// `-exec … +`, by its index among the batches.
    Gather(usize),
}

#[derive(Clone, Copy)]
pub struct Bound(pub Ordering, pub f64);

pub struct Plan {
    pub expression: Expression,
    pub depths: (usize, usize),
    pub is_depth_first: bool,
    /// The command of each `-exec … +`.
    pub batches: Vec<Vec<String>>,
}

struct Parser<'a> {
    tool: &'a Tool<'a>,
    args: &'a [String],
    plan: Plan,
    /// `None` is Emacs's.
    syntax: Option<Syntax>,
    has_action: bool,
}

pub fn parse(tool: &Tool<'_>, args: &[String]) -> Done<Plan> {
    let plan = Plan {
        expression: Expression::Always(true),
        depths: (0, usize::MAX),
        is_depth_first: false,
        batches: Vec::new(),
    };
    let mut parser = Parser {
        tool,
        args,
        plan,
        syntax: None,
        has_action: false,
    };
    let mut expression = if args.is_empty() {
        Expression::Always(true)
    } else {
        parser.joined(',')?
    };
    if !parser.args.is_empty() {
        return usage("you have too many ')'");
    }
    if !parser.has_action {
        expression = Expression::Joined(
            'a',
            Box::new([expression, Expression::Print("%p\n".into())]),
        );
    }
    Ok(Plan {
        expression,
        ..parser.plan
    })
}

impl<'a> Parser<'a> {
    fn joined(&mut self, operator: char) -> Done<Expression> {
        let part = |parser: &mut Self| match operator {
            ',' => parser.joined('o'),
            'o' => parser.joined('a'),
            _ => parser.primary(),
        };
        let mut left = part(self)?;
        loop {
            match (operator, self.args.first().map(String::as_str)) {
                (',', Some(",")) | ('o', Some("-o" | "-or")) | ('a', Some("-a" | "-and")) => {
                    self.args = &self.args[1..]
                }
                ('a', Some(word)) if !matches!(word, "," | "-o" | "-or" | ")") => {}
                _ => return Ok(left),
            }
            left = Expression::Joined(operator, Box::new([left, part(self)?]));
        }
    }

    fn take(&mut self, after: &str) -> Done<&'a str> {
        let (first, rest) = self
            .args
            .split_first()
            .ok_or(Stop::Error(format!("missing argument to `{after}'")))?;
        self.args = rest;
        Ok(first)
    }

    fn primary(&mut self) -> Done<Expression> {
        use Expression::*;
        let word = self.take("an operator")?;
        self.has_action |= word.starts_with("-print")
            || word.starts_with("-exec") && word != "-executable"
            || word == "-delete";
        Ok(match word {
            "(" => {
                let inner = self.joined(',')?;
                self.take("(")?;
                inner
            }
            "!" | "-not" => Not(Box::new(self.primary()?)),
            "-true" | "-false" => Always(word == "-true"),
            "-maxdepth" | "-mindepth" | "-depth" | "-regextype" => {
                self.setting(word).map(|()| Always(true))?
            }
            "-name" | "-path" | "-wholename" | "-lname" | "-iname" | "-ipath" | "-iwholename"
            | "-ilname" => {
                let (pattern, ignores_case) = (self.take(word)?, word.starts_with("-i"));
                let part = word
                    .trim_start_matches(['-', 'i'])
                    .replace("whole", "p")
                    .remove(0);
                Fits(
                    part,
                    if ignores_case {
                        pattern.to_lowercase()
                    } else {
                        pattern.to_owned()
                    },
                    ignores_case,
                )
            }
            "-regex" | "-iregex" => {
                let text = self.take(word)?;
                let emacs = || {
                    translate(
                        &text
                            .replace('+', r"\+")
                            .replace('?', r"\?")
                            .replace(r"\\+", "+"),
                        Syntax::Basic,
                        false,
                    )
                };
                let source = self
                    .syntax
                    .map_or_else(emacs, |syntax| translate(text, syntax, false))?;
                Regex(Pattern::compile(
                    &format!(
                        "(?s{})^(?:{source})$",
                        if word == "-iregex" { "i" } else { "" }
                    ),
                    false,
                )?)
            }
            "-type" | "-xtype" => match self.take(word)? {
                letters
                    if letters
                        .split(',')
                        .all(|it| it.len() == 1 && "bcdflps".contains(it)) =>
                {
                    Type(letters.into(), word == "-xtype")
                }
                letters => return usage(format!("Unknown argument to {word}: {letters}")),
            },
            "-size" => {
                let text = self.take(word)?;
                let units = [
                    ('c', 1),
                    ('w', 2),
                    ('b', 512),
                    ('k', 1 << 10),
                    ('M', 1 << 20),
                    ('G', 1 << 30),
                ];
                let unit = units
                    .iter()
                    .find_map(|(letter, unit)| Some((text.strip_suffix(*letter)?, *unit)));
                let (count, unit) = unit.unwrap_or((text, 512));
                Size(bound(count)?, unit)
            }
            "-mtime" | "-atime" | "-ctime" | "-mmin" | "-amin" | "-cmin" => Age(
                word.as_bytes()[1].into(),
                bound(self.take(word)?)?,
                if word.ends_with("min") { 60 } else { 86400 },
            ),
            "-newer" => {
                let name = self.take(word)?;
                Newer(
                    files::status(&self.tool.path(name), false)
                        .about(format!("‘{name}’"))?
                        .modified,
                )
            }
            "-newermt" => Newer(date(self.take(word)?)?),
            "-samefile" => {
                let name = self.take(word)?;
                Same(files::identity(&self.tool.path(name), false).about(format!("‘{name}’"))?)
            }
            "-perm" => {
                let text = self.take(word)?;
                let rule = text.chars().next().filter(|rule| matches!(rule, '-' | '/'));
                Mode(
                    rule.unwrap_or('='),
                    chmod::apply(&text[usize::from(rule.is_some())..], 0, false, 0)?,
                )
            }
            "-readable" => Mode('/', 0o400),
            "-writable" => Mode('/', 0o200),
            "-executable" => Mode('/', 0o111),
            "-links" => Links(bound(self.take(word)?)?),
            "-user" | "-group" => self
                .take(word)
                .map(|name| Always(name == OWNER || name == OWNER_ID.to_string()))?,
            "-empty" => Empty,
            "-print" => Print("%p\n".into()),
            "-print0" => Print("%p\0".into()),
            "-printf" => Print(self.take(word)?.into()),
            "-delete" => self.setting("-depth").map(|()| Delete)?,
            "-prune" => Prune,
            "-quit" => Quit,
            "-exec" | "-execdir" => self.command(word)?,
            "--help" | "--version" => {
                return Err(Stop::Answer(format!("The predicates here are: {KNOWN}")));
            }
            _ if word.starts_with('-') => {
                return usage(format!(
                    "unknown predicate `{word}'\nThose here are: {KNOWN}"
                ));
            }
            _ => return usage(format!("paths must precede expression: `{word}'")),
        })
    }

    fn setting(&mut self, word: &str) -> Done {
        match word {
            "-mindepth" => self.plan.depths.0 = number(self.take(word)?)?,
            "-maxdepth" => self.plan.depths.1 = number(self.take(word)?)?,
            "-depth" => self.plan.is_depth_first = true,
            _ => {
                self.syntax = match self.take(word)? {
                    "emacs" => None,
                    "posix-basic" | "sed" | "grep" => Some(Syntax::Basic),
                    "posix-extended" | "posix-egrep" | "egrep" => Some(Syntax::Extended),
                    other => {
                        return usage(format!(
                            "-regextype {other} is not supported here. Use posix-extended"
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn command(&mut self, word: &str) -> Done<Expression> {
        let mut words = vec![self.take(word)?.to_owned()];
        loop {
            match self.take(word)? {
                ";" => return Ok(Expression::Run(words, word == "-execdir")),
                "+" if words.len() > 1 && words.last().is_some_and(|last| last == "{}") => break,
                other => words.push(other.to_owned()),
            }
        }
        if word == "-execdir" {
            return usage(r"-execdir … + is not supported here. End it with \;");
        }
        words.pop();
        self.plan.batches.push(words);
        Ok(Expression::Gather(self.plan.batches.len() - 1))
    }
}

fn bound(text: &str) -> Done<Bound> {
    Ok(match text.split_at_checked(1) {
        Some(("+", count)) => Bound(Ordering::Greater, number(count)?),
        Some(("-", count)) => Bound(Ordering::Less, number(count)?),
        _ => Bound(Ordering::Equal, number(text)?),
    })
}

fn date(text: &str) -> Done<Duration> {
    let forms = ["%F %T", "%FT%T", "%F %R"];
    let time = forms
        .iter()
        .find_map(|form| NaiveDateTime::parse_from_str(text, form).ok());
    let time = time.or_else(|| {
        NaiveDate::parse_from_str(text, "%F")
            .ok()?
            .and_hms_opt(0, 0, 0)
    });
    let time = time.ok_or(Stop::Error(
        "-newermt takes YYYY-MM-DD [HH:MM[:SS]] here. For an age, use -mmin".into(),
    ))?;
    Ok(Duration::from_secs(time.and_utc().timestamp().max(0) as u64))
}
