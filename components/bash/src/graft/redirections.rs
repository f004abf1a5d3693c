//! Opens what a command's redirections name, before it runs.

use super::{
    super::Interpreter,
    Fd, Opening, descriptor_named,
    running::{quoted, within},
    system, to_bytes,
};
use crate::{
    ExecResult, Result,
    parser::{Redirect, RedirectKind},
};
use std::sync::Arc;

/// The first that `{name}>file` may be given.
const FIRST_NAMED_FD: i32 = 10;

/// What the descriptors were before a command's redirections.
#[derive(Default)]
pub(super) struct Undo(Vec<(i32, Option<Fd>)>);

impl Interpreter {
    pub(super) fn fd(&self, number: i32) -> Option<Fd> {
        self.graft.fds.get(&number).cloned()
    }

    /// Returns what was there.
    pub(super) fn set_fd(&mut self, number: i32, stream: Option<Fd>) -> Option<Fd> {
        let fds = Arc::make_mut(&mut self.graft.fds);
        match stream {
            Some(stream) => fds.insert(number, stream),
            None => fds.remove(&number),
        }
    }

    pub(super) fn undo(&mut self, undo: Undo) {
        for (number, stream) in undo.0.into_iter().rev() {
            self.set_fd(number, stream);
        }
    }

    /// Returns the command's result if one of them fails. Those to files are added to `line`.
    pub(super) async fn redirect(
        &mut self,
        redirects: &[Redirect],
        line: &mut String,
        undo: &mut Undo,
    ) -> Result<Option<ExecResult>> {
        let mut targets = Vec::new();
        for redirect in redirects {
            let one = std::slice::from_ref(redirect);
            let split = match self.resolve_split_redirect_targets(one).await? {
                Ok(split) => split,
                Err(failed) => {
                    targets.push(Err(failed));
                    break;
                }
            };
            let word = &split.as_deref().unwrap_or(one)[0].target;
            let target = self.expand_word(word).await?;
            if let Some(error) = self.pending_arith_abort() {
                return Err(error);
            }
            if let Some(message) = self.nounset_error.take() {
                return Ok(Some(self.expansion_error_result(message)));
            }
            line.extend(shown(redirect, &quoted(&target)).map(|shown| format!(" {shown}")));
            targets.push(Ok(target));
        }
        let running = self.running(line.trim_start().to_owned(), false);
        within(running, async {
            for (redirect, target) in redirects.iter().zip(targets) {
                let target = match target {
                    Ok(target) => target,
                    Err(failed) => return Ok(Some(failed)),
                };
                if let Err(message) = self.redirect_one(redirect, target, undo) {
                    return Ok(Some(ExecResult::err(self.diag(message + "\n"), 1)));
                }
            }
            Ok(None)
        })
        .await
    }

    fn redirect_one(
        &mut self,
        redirect: &Redirect,
        mut target: String,
        undo: &mut Undo,
    ) -> std::result::Result<(), String> {
        use RedirectKind::*;
        let reads = matches!(
            redirect.kind,
            Input | HereDoc | HereDocStrip | HereString | DupInput | ReadWrite
        );
        let mut number = redirect.fd.unwrap_or(i32::from(!reads));
        let mut takes_stderr = redirect.kind == OutputBoth;
        let mut moved = None;
        let stream = match redirect.kind {
            HereDoc | HereDocStrip | HereString => {
                if redirect.kind == HereString {
                    target.push('\n');
                }
                Some(system().buffer(to_bytes(target.as_bytes()).into()))
            }
            DupInput | DupOutput if target == "-" => None,
            DupInput | DupOutput => match target.strip_suffix('-').unwrap_or(&target).parse() {
                Ok(from) if from == number && redirect.fd_var.is_none() => return Ok(()),
                Ok(from) => {
                    moved = target.ends_with('-').then_some(from);
                    Some((self.fd(from)).ok_or(format!("{from}: Bad file descriptor"))?)
                }
                Err(_) if !reads && number == 1 && !target.is_empty() => {
                    takes_stderr = true;
                    Some(self.open(&target, Output)?)
                }
                Err(_) => return Err(format!("{target}: ambiguous redirect")),
            },
            kind => Some(self.open(&target, kind)?),
        };
        if let Some(name) = &redirect.fd_var {
            if stream.is_some() {
                number = self.free_fd(FIRST_NAMED_FD..);
                self.set_variable(name.clone(), number.to_string());
            } else {
                number = (self.expand_variable(name).parse())
                    .map_err(|_| format!("{name}: ambiguous redirect"))?;
            }
            // It outlives the command.
            self.set_fd(number, stream);
            return Ok(());
        }
        if takes_stderr {
            undo.0.push((2, self.set_fd(2, stream.clone())));
        }
        undo.0.push((number, self.set_fd(number, stream)));
        if let Some(from) = moved {
            self.set_fd(from, None);
        }
        Ok(())
    }

    pub(super) fn free_fd(&self, mut among: impl Iterator<Item = i32>) -> i32 {
        among
            .find(|number| !self.graft.fds.contains_key(number))
            .unwrap_or(i32::MAX)
    }

    fn open(&self, target: &str, kind: RedirectKind) -> std::result::Result<Fd, String> {
        let missing = || format!("{target}: No such file or directory");
        if let Some(number) = descriptor_named(target) {
            return self.fd(number).ok_or_else(missing);
        }
        let (mut how, _) = opening(kind)
            .filter(|_| !target.is_empty())
            .ok_or_else(missing)?;
        let keeps_files = self
            .scoped
            .variables
            .get("SHOPT_C")
            .is_some_and(|on| on == "1");
        if how == Opening::Truncate && kind != RedirectKind::Clobber && keeps_files {
            how = Opening::Fresh;
        }
        let path = self.cwd.join(target);
        (system().open(&path.to_string_lossy(), how)).map_err(|error| match error.kind() {
            std::io::ErrorKind::AlreadyExists => {
                format!("{target}: cannot overwrite existing file")
            }
            _ => format!("{target}: {error}"),
        })
    }
}

/// As it is logged, if it is to or from a file.
pub(super) fn shown(redirect: &Redirect, target: &str) -> Option<String> {
    let number = redirect.fd.map(|fd| fd.to_string()).unwrap_or_default();
    Some(format!("{number}{} {target}", opening(redirect.kind)?.1))
}

fn opening(kind: RedirectKind) -> Option<(Opening, &'static str)> {
    use RedirectKind::*;
    Some(match kind {
        Output | Clobber => (Opening::Truncate, ">"),
        OutputBoth => (Opening::Truncate, "&>"),
        Append => (Opening::Append, ">>"),
        Input => (Opening::Read, "<"),
        ReadWrite => (Opening::ReadWrite, "<>"),
        HereDoc | HereDocStrip | HereString | DupInput | DupOutput => return None,
    })
}
