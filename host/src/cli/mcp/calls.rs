//! One call of one tool, on a task of its own so that it can outlast a request.

use super::{
    Server,
    arguments::{parse, wrong},
    catalog::{self, BASH, CLOSE, Entry, JAVASCRIPT, PYTHON, SEARCH},
    file_tools::FileTool,
    for_model, result,
    route::{Asked, Route},
};
use crate::{
    cli::runtime,
    program::{Language, Program},
    session::Task,
};
use rmcp::{
    ErrorData,
    model::{CallToolResult, ContentBlock},
};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};
use wasmhost_outside::machine;
use wasmhost_policy::{Result, text};

/// How long a call waits for a place on a busy server. A client is not told when a call that it has
/// cancelled is over, so its next call may arrive while that one still has the place.
pub(super) const WAIT_FOR_A_PLACE: Duration = Duration::from_secs(1);

/// A call that is running. Dropping it stops the guest.
pub(super) struct Call {
    pub(super) finished: JoinHandle<CallToolResult>,
    pub(super) questions: mpsc::UnboundedReceiver<Asked>,
    _cancel: DropGuard,
}

/// What a call's session takes from its request.
pub(super) struct Caller {
    pub(super) route: Route,
    pub(super) cancel: CancellationToken,
    trigger: String,
    traceparent: String,
}

enum Target {
    Script(Language),
    Close,
    Files(FileTool),
    Search,
    /// With the function to call, or `None` to run it as a command.
    Program(Program, Option<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScriptArguments {
    code: String,
    stdin: Option<String>,
    session: Option<String>,
    typescript: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CloseArguments {
    session: String,
    discard: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SearchArguments {
    query: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CommandArguments {
    args: Option<Vec<String>>,
    stdin: Option<String>,
}

impl Server {
    /// Starts a call of the tool `name`. Only an unknown name is an error of the protocol. Whatever
    /// else goes wrong is in the call's result, where the model can read it.
    pub(super) async fn start(
        self: &Arc<Self>,
        name: &str,
        arguments: Map<String, Value>,
        trigger: String,
        traceparent: String,
    ) -> Result<Call, ErrorData> {
        let target = self.find(name).await?;
        let ((sender, questions), cancel) =
            (mpsc::unbounded_channel(), self.stopping.child_token());
        let (server, caller) = (
            self.clone(),
            Caller {
                route: Route::new(sender),
                cancel: cancel.clone(),
                trigger,
                traceparent,
            },
        );
        let (name, started) = (name.to_owned(), Instant::now());
        let finished = tokio::spawn(async move {
            let count = |result: Option<&CallToolResult>| {
                (server.metrics).count_call(
                    server.caller.as_deref(),
                    &name,
                    result,
                    started.elapsed(),
                )
            };
            // A session can be closed even on a busy server, since that may be what frees a place.
            let is_close = matches!(target, Target::Close);
            let patience = if is_close {
                Duration::ZERO
            } else {
                WAIT_FOR_A_PLACE
            };
            let place = tokio::time::timeout(patience, server.places.clone().acquire_owned());
            let place = caller.cancel.run_until_cancelled(place).await;
            if !matches!(place, Some(Ok(Ok(_)))) && !is_close {
                count(None);
                let running = text::count(server.max_calls, "call");
                return result::refusal(format!(
                    "The server is busy: it runs {running} at a time. Nothing ran; try again when \
                     one has finished."
                ));
            }
            let result = server.perform(target, arguments.into(), caller).await;
            let result = result.unwrap_or_else(|error| result::refusal(for_model::error(&error)));
            count(Some(&result));
            result
        });
        Ok(Call {
            finished,
            questions,
            _cancel: cancel.drop_guard(),
        })
    }

    /// A task under the server's policy. It starts with every label that the client has been given,
    /// since the client may have put what it read into this call.
    fn task(&self, program: &Program, caller: &Caller) -> Task {
        let approver = self
            .approver
            .clone()
            .unwrap_or_else(|| caller.route.approver());
        let mut task = Task::new(program, &self.policy)
            .trigger(&caller.trigger)
            .traceparent(&caller.traceparent)
            .approver(approver)
            .labels(self.labels.lock().clone());
        (task.guarded, task.caller) = (self.guarded.clone(), self.caller.clone());
        task
    }

    /// The same for code of the client's, which can use the server's components too.
    pub(super) async fn script_task(&self, program: &Program, caller: &Caller) -> Task {
        let components = self.components.clone().await;
        let mut task = self.task(program, caller);
        task.offered = components
            .iter()
            .map(|entry| entry.offered.clone())
            .collect();
        task
    }

    /// Installs interpreters on first use, as `exec` does.
    pub(super) async fn install(&self, language: Language, code: &str) -> Result<()> {
        self.packages.clone().await;
        let host = self.host.clone();
        let is_ready =
            |language: Language| host.services.runtimes.loaded(language.into()).is_some();
        if is_ready(language)
            && (language != Language::Bash
                || (is_ready(Language::Python) && is_ready(Language::JavaScript)))
        {
            return Ok(());
        }
        let code = code.to_owned();
        machine::blocking(move || runtime::install_for(&host, language, &code)).await
    }

    async fn find(&self, name: &str) -> Result<Target, ErrorData> {
        match name {
            PYTHON if self.offers_scripts => return Ok(Target::Script(Language::Python)),
            JAVASCRIPT if self.offers_scripts => return Ok(Target::Script(Language::JavaScript)),
            BASH if self.offers_scripts => return Ok(Target::Script(Language::Bash)),
            CLOSE if self.offers_scripts => return Ok(Target::Close),
            _ => {}
        }
        let components = self.components.clone().await;
        let found = components.iter().find(|entry| entry.tool.name == name);
        let program = found.map(|Entry { offered, .. }| {
            let function = offered.function.as_ref().map(|it| it.name.clone());
            Target::Program(offered.program.clone(), function)
        });
        // A component keeps its name, also if one of these has the same.
        let files = FileTool::ALL.into_iter().find(|tool| tool.name() == name);
        let own = files
            .map(Target::Files)
            .or((name == SEARCH).then_some(Target::Search));
        (program.or(own.filter(|_| self.offers_scripts))).ok_or_else(|| {
            ErrorData::invalid_params(
                format!(
                    "there is no tool `{}`; tools/list shows them",
                    text::shorten(name, 128)
                ),
                None,
            )
        })
    }

    async fn perform(
        &self,
        target: Target,
        arguments: Value,
        caller: Caller,
    ) -> Result<CallToolResult> {
        let mut task = match target {
            Target::Close => {
                let CloseArguments { session, discard } = parse(arguments)?;
                return self
                    .close_session(&session, discard == Some(true), &caller)
                    .await;
            }
            Target::Files(tool) => return self.use_files(tool, arguments, &caller).await,
            Target::Search => {
                let SearchArguments { query } = parse(arguments)?;
                let found = catalog::search(&self.script_tools.clone().await, &query);
                return Ok(CallToolResult::success(vec![ContentBlock::text(found)]));
            }
            Target::Script(language) => {
                let ScriptArguments {
                    code,
                    stdin,
                    session,
                    typescript,
                } = parse(arguments)?;
                let language = if typescript == Some(true) && language == Language::JavaScript {
                    Language::TypeScript
                } else {
                    language
                };
                // Models fill in optional arguments with nothing.
                let [stdin, session] =
                    [stdin, session].map(|text| text.filter(|text| !text.is_empty()));
                self.install(language, &code).await?;
                match session {
                    Some(_) if stdin.is_some() => {
                        return Err(wrong("a step has no stdin; put the data in its code"));
                    }
                    Some(session) => return self.run_step(&session, language, code, &caller).await,
                    None => self
                        .script_task(&self.host.load_source(language, code).await?, &caller)
                        .await
                        .stdin(stdin.unwrap_or_default()),
                }
            }
            Target::Program(program, Some(function)) => {
                self.task(&program, &caller).call(function, arguments)
            }
            Target::Program(program, None) => {
                let CommandArguments { args, stdin } = parse(arguments)?;
                self.task(&program, &caller)
                    .args(args.unwrap_or_default())
                    .stdin(stdin.unwrap_or_default())
            }
        };
        // The policy's timeout is for a whole conversation, and nobody would wait that long for this.
        task.is_one_step = true;
        let report = self
            .host
            .run(task.cancel_on(caller.cancel.cancelled_owned()))
            .await?;
        Ok(self.answer(&report))
    }
}
