//! `find`. It visits a directory's entries in the order of their names.

mod expression;

use super::{
    format::{self, OWNER, OWNER_ID},
    glob::fits,
    pattern::next,
    tool::{About, Done, Stop, Tool, base_name, join, parent, usage},
    xargs::MAX_COMMAND_BYTES,
};
use crate::sys::{
    executor,
    files::{self, Kind, Status},
};
use bashkit::graft::Launch;
use expression::{Bound, Expression, Plan};
use std::{cmp::Ordering, sync::OnceLock, time::Duration};

struct Finder<'a> {
    plan: &'a Plan,
    follows: bool,
    now: OnceLock<Duration>,
    /// The names that wait for each `-exec … +`, and their bytes.
    gathered: Vec<(Vec<String>, usize)>,
    /// The directories on the way here, if links are followed.
    above: Vec<u64>,
    has_quit: bool,
}

struct Found<'a> {
    root: &'a str,
    name: String,
    path: String,
    kind: Kind,
    depth: usize,
    /// Only asked for when a test needs it.
    status: OnceLock<Status>,
    is_pruned: bool,
}

pub async fn find(tool: &mut Tool<'_>) -> Done {
    let args = tool.call.args;
    let (flags, args) = args.split_at(
        args.iter()
            .take_while(|arg| matches!(arg.as_str(), "-H" | "-L" | "-P"))
            .count(),
    );
    let is_root = |arg: &&String| !arg.starts_with('-') && *arg != "(" && *arg != "!";
    let (roots, args) = args.split_at(args.iter().take_while(is_root).count());
    let (plan, links) = (
        expression::parse(tool, args)?,
        flags.last().map_or("-P", String::as_str),
    );
    let mut finder = Finder {
        plan: &plan,
        follows: links == "-L",
        now: OnceLock::new(),
        gathered: vec![Default::default(); plan.batches.len()],
        above: Vec::new(),
        has_quit: false,
    };
    for root in roots
        .iter()
        .map(String::as_str)
        .chain(roots.is_empty().then_some("."))
    {
        let path = tool.path(root);
        let done =
            match files::status(&path, links != "-P").or_else(|_| files::status(&path, false)) {
                Ok(status) => {
                    let (name, kind) = (root.to_owned(), status.kind);
                    finder
                        .visit(
                            tool,
                            Found {
                                root,
                                name,
                                path,
                                kind,
                                depth: 0,
                                status: status.into(),
                                is_pruned: false,
                            },
                        )
                        .await
                }
                Err(error) => usage(format!("‘{root}’: {error}")),
            };
        tool.go_on(done).await?;
    }
    for batch in 0..plan.batches.len() {
        finder.run_batch(tool, batch).await?;
    }
    Ok(())
}

impl Finder<'_> {
    async fn visit(&mut self, tool: &mut Tool<'_>, mut found: Found<'_>) -> Done {
        let (plan, is_directory) = (self.plan, found.kind == Kind::Directory);
        let identity = (self.follows && is_directory)
            .then(|| files::identity(&found.path, true).ok())
            .flatten();
        if identity.is_some_and(|identity| self.above.contains(&identity)) {
            return usage(format!("File system loop detected at ‘{}’", found.name));
        }
        let is_tested = found.depth >= plan.depths.0;
        if is_tested && !plan.is_depth_first && !self.has_quit {
            self.test(tool, &plan.expression, &mut found).await?;
        }
        if is_directory && found.depth < plan.depths.1 && !found.is_pruned && !self.has_quit {
            executor::pace().await;
            let entries = files::list(&found.path).about(format!("‘{}’", found.name))?;
            self.above.extend(identity);
            for files::Entry { name, mut kind } in entries {
                let (path, name) = (join(&found.path, &name), join(&found.name, &name));
                if self.follows && kind == Kind::Link {
                    kind = files::status(&path, true).map_or(kind, |status| status.kind);
                }
                let below = Found {
                    name,
                    path,
                    kind,
                    depth: found.depth + 1,
                    status: OnceLock::new(),
                    ..found
                };
                let done = Box::pin(self.visit(tool, below)).await;
                tool.go_on(done).await?;
            }
            self.above.retain(|above| Some(*above) != identity);
        }
        if is_tested && plan.is_depth_first && !self.has_quit {
            self.test(tool, &plan.expression, &mut found).await?;
        }
        Ok(())
    }

    async fn test(
        &mut self,
        tool: &mut Tool<'_>,
        expression: &Expression,
        found: &mut Found<'_>,
    ) -> Done<bool> {
        match expression {
            Expression::Not(inner) => return Ok(!Box::pin(self.test(tool, inner, found)).await?),
            Expression::Joined(operator, parts) => {
                let left = Box::pin(self.test(tool, &parts[0], found)).await?;
                let goes_on = !self.has_quit && (*operator == ',' || left == (*operator == 'a'));
                return if goes_on {
                    Box::pin(self.test(tool, &parts[1], found)).await
                } else {
                    Ok(left)
                };
            }
            Expression::Print(wanted) => match format::fill(wanted, true, |rest| found.field(rest))
            {
                Ok(text) => tool.print(text).await?,
                Err(error) => {
                    self.has_quit = true;
                    return Err(Stop::Error(error));
                }
            },
            Expression::Delete if found.name == "." => {}
            Expression::Delete => {
                let remove = if found.kind == Kind::Directory {
                    files::remove_directory
                } else {
                    files::remove_file
                };
                remove(&found.path).about(format!("cannot delete ‘{}’", found.name))?;
            }
            Expression::Prune => found.is_pruned = true,
            Expression::Quit => self.has_quit = true,
            Expression::Run(words, is_local) => {
                let name = if *is_local {
                    join(".", base_name(&found.name))
                } else {
                    found.name.clone()
                };
                let words = words.iter().map(|word| word.replace("{}", &name)).collect();
                let directory = is_local.then(|| tool.path(parent(&found.name)).into());
                tool.flush().await?;
                return Ok(tool
                    .call
                    .launch(Launch {
                        words,
                        directory,
                        ..Launch::default()
                    })
                    .await
                    == 0);
            }
            Expression::Gather(batch) => {
                let (names, bytes) = &mut self.gathered[*batch];
                names.push(found.name.clone());
                *bytes += found.name.len() + 1;
                if *bytes > MAX_COMMAND_BYTES {
                    self.run_batch(tool, *batch).await?;
                }
            }
            test => return self.holds(test, found),
        }
        Ok(true)
    }

    fn holds(&self, test: &Expression, found: &Found<'_>) -> Done<bool> {
        let within = |value: u64, Bound(side, bound)| (value as f64).total_cmp(&bound) == side;
        Ok(match test {
            Expression::Always(holds) => *holds,
            Expression::Fits('l', ..) if found.kind != Kind::Link => false,
            Expression::Fits(part, pattern, ignores_case) => {
                let text = match part {
                    'n' => base_name(&found.name),
                    'p' => &found.name,
                    _ => &files::read_link(&found.path).unwrap_or_default(),
                };
                if *ignores_case {
                    fits(pattern, &text.to_lowercase())
                } else {
                    fits(pattern, text)
                }
            }
            Expression::Regex(pattern) => pattern.is_match(found.name.as_bytes())?,
            Expression::Type(letters, follows) => {
                letters.contains(format::type_letter(if *follows {
                    found.target_kind()
                } else {
                    found.kind
                }))
            }
            Expression::Size(bound, unit) => within(found.status().size.div_ceil(*unit), *bound),
            Expression::Age(which, bound, unit) => {
                let age = self
                    .now
                    .get_or_init(format::now)
                    .saturating_sub(found.time(*which));
                // Days are rounded down and minutes up, except below a bound.
                match (*unit, bound.0) {
                    (_, Ordering::Less) | (60, Ordering::Greater) => {
                        (age.as_secs_f64() / *unit as f64).total_cmp(&bound.1) == bound.0
                    }
                    (60, _) => within(age.as_secs() / unit + 1, *bound),
                    _ => within(age.as_secs() / unit, *bound),
                }
            }
            Expression::Newer(time) => found.status().modified > *time,
            Expression::Mode('=', bits) => found.mode() == *bits,
            Expression::Mode('-', bits) => found.mode() & bits == *bits,
            Expression::Mode(_, bits) => found.mode() & bits != 0 || *bits == 0,
            Expression::Links(bound) => within(found.status().links, *bound),
            Expression::Same(identity) => {
                files::identity(&found.path, self.follows).ok() == Some(*identity)
            }
            Expression::Empty if found.kind == Kind::Directory => {
                files::list(&found.path).is_ok_and(|it| it.is_empty())
            }
            Expression::Empty => found.kind == Kind::File && found.status().size == 0,
            _ => unreachable!("it is an action"),
        })
    }

    async fn run_batch(&mut self, tool: &mut Tool<'_>, batch: usize) -> Done {
        let (names, _) = std::mem::take(&mut self.gathered[batch]);
        if !names.is_empty() {
            tool.flush().await?;
            let words = [&self.plan.batches[batch][..], &names].concat();
            tool.status |= i32::from(
                tool.call
                    .launch(Launch {
                        words,
                        ..Launch::default()
                    })
                    .await
                    != 0,
            );
        }
        Ok(())
    }
}

impl Found<'_> {
    fn status(&self) -> &Status {
        self.status.get_or_init(|| {
            files::status(&self.path, self.kind != Kind::Link).unwrap_or(Status::bare(self.kind))
        })
    }

    fn mode(&self) -> u32 {
        files::mode(&self.path, self.kind != Kind::Link)
    }

    fn target_kind(&self) -> Kind {
        let target = (self.kind == Kind::Link).then(|| files::status(&self.path, true).ok());
        target.flatten().map_or(self.kind, |status| status.kind)
    }

    fn time(&self, which: char) -> Duration {
        match which.to_ascii_lowercase() {
            'a' => self.status().accessed,
            'c' => self.status().changed,
            _ => self.status().modified,
        }
    }

    /// One directive of `-printf`.
    fn field(&self, rest: &mut &str) -> Option<String> {
        Some(match next(rest)? {
            'p' => self.name.clone(),
            'f' => base_name(&self.name).to_owned(),
            'h' => parent(&self.name).to_owned(),
            'H' => self.root.to_owned(),
            'P' => self.name[self.root.len()..]
                .trim_start_matches('/')
                .to_owned(),
            'd' => self.depth.to_string(),
            's' => self.status().size.to_string(),
            'b' => self.status().blocks().to_string(),
            'k' => self.status().blocks().div_ceil(2).to_string(),
            'n' => self.status().links.to_string(),
            'i' => files::identity(&self.path, false).ok()?.to_string(),
            'm' => format!("{:o}", self.mode()),
            'M' => format::permissions(self.kind, self.mode()),
            'y' => format::type_letter(self.kind).into(),
            'Y' => format::type_letter(self.target_kind()).into(),
            'l' => (self.kind == Kind::Link)
                .then(|| files::read_link(&self.path).ok())
                .flatten()
                .unwrap_or_default(),
            'u' | 'g' => OWNER.to_owned(),
            'U' | 'G' => OWNER_ID.to_string(),
            which @ ('a' | 'c' | 't') => format::time(self.time(which), "%a %b %e %T.%f0 %Y"),
            which @ ('A' | 'C' | 'T') => {
                let form = match next(rest)? {
                    '@' => "%s.%f0".to_owned(),
                    '+' => "%F+%T.%f0".to_owned(),
                    part @ ('S' | 'T') => format!("%{part}.%f0"),
                    part => format!("%{part}"),
                };
                format::time(self.time(which), &form)
            }
            _ => return None,
        })
    }
}
