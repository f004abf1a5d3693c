//! A server that the host runs. It has the operator's authority, but only the variables that it is given.

use super::{MAX_MESSAGE_BYTES, TOO_LARGE};
use crate::{
    audit::Recorder,
    command::{Command, Environment, own_environment},
    tokens::Tokens,
};
use futures::{StreamExt, stream::BoxStream};
use rmcp::{
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::async_rw::JsonRpcMessageCodec,
};
use std::{
    collections::BTreeMap,
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::{SetOnce, mpsc},
};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead, FramedWrite},
    sync::{CancellationToken, DropGuard},
};
use wasmhost_policy::{ServerVariable, text};
use wasmhost_protocol::record::Record;

/// What any program needs, and what it needs behind a proxy.
#[rustfmt::skip]
const USUAL_VARIABLES: [&str; 16] = [
    "HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TMPDIR", "USER", "SSL_CERT_DIR", "SSL_CERT_FILE",
    "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
];
/// What a request of the server's own counts for, since its answer waits until the server reads it.
const REQUEST_BYTES: usize = 64 << 10;
const KEPT_STDERR_BYTES: usize = 64 << 10;
const STDERR_GRACE: Duration = Duration::from_millis(100);

pub(super) type Pipes = (
    FramedWrite<ChildStdin, JsonRpcMessageCodec<ClientJsonRpcMessage>>,
    BoxStream<'static, ServerJsonRpcMessage>,
);

/// Dropping it kills the server, and all that it has started.
pub(super) struct Process {
    /// How much more it may write. Each request adds to that, so that it cannot keep the host busy.
    allowance: Arc<AtomicUsize>,
    /// Why it has ended, in words for the guest.
    ending: Arc<SetOnce<String>>,
    unwanted: DropGuard,
}

/// What names a path of the host, or comes from the server's stderr, goes to the report's warnings.
pub(super) fn start(
    name: &str,
    command: &Command,
    variables: &BTreeMap<String, ServerVariable>,
    tokens: &Arc<Tokens>,
    recorder: &Arc<Recorder>,
) -> Result<(Pipes, Process), String> {
    let not_started = |cause: String| {
        recorder.warn(format!("the MCP server `{name}` cannot start: {cause}"));
        "cannot start".to_owned()
    };
    let environment = environment(variables, tokens, recorder).map_err(not_started)?;
    let record = Record::Server {
        name: name.to_owned(),
        command: command.words.to_vec(),
    };
    recorder
        .announce(record)
        .map_err(|stopped| stopped.to_string())?;
    let spawned = command.spawn(&environment, Stdio::piped());
    let (mut child, descendants) = spawned.map_err(|cause| not_started(cause.to_string()))?;
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
        unreachable!("each stream is piped")
    };
    let (unwanted, (sender, mut receiver)) = (CancellationToken::new(), mpsc::channel(1));
    let process = Process {
        allowance: Arc::new(MAX_MESSAGE_BYTES.into()),
        ending: Arc::default(),
        unwanted: unwanted.clone().drop_guard(),
    };
    let (allowance, ending) = (process.allowance.clone(), process.ending.clone());
    let (name, recorder) = (name.to_owned(), recorder.clone());
    // In this order, since its descendants have to be killed before it is waited for.
    let mut running = (Some(descendants), child);
    tokio::spawn(async move {
        let said = tokio::spawn(last_words(stderr));
        let why = unwanted
            .run_until_cancelled(relay(stdout, &sender, &allowance))
            .await;
        drop(running.0.take());
        _ = running.1.wait().await;
        if let Some(why) = why.filter(|_| !sender.is_closed()) {
            let said = tokio::time::timeout(STDERR_GRACE, said).await;
            let mut said = said.ok().and_then(Result::ok).unwrap_or_default();
            recorder.secrets().scrub_text(&mut said);
            let said = said[said.ceil_char_boundary(said.len().saturating_sub(600))..].trim();
            let stderr = (!said.is_empty())
                .then(|| format!("; its stderr ends with: {}", text::visible(said)));
            recorder.warn(format!(
                "the MCP server `{name}` {why}{}",
                stderr.unwrap_or_default()
            ));
        }
        _ = ending.set(
            why.unwrap_or("broke the protocol, and was ended")
                .to_owned(),
        );
    });
    let messages = futures::stream::poll_fn(move |cx| receiver.poll_recv(cx));
    let pipes = (
        FramedWrite::new(stdin, Default::default()),
        messages.boxed(),
    );
    Ok((pipes, process))
}

impl Process {
    pub(super) fn is_running(&self) -> bool {
        !self.ending.initialized()
    }

    pub(super) fn expect_an_answer(&self) {
        self.allowance.fetch_add(MAX_MESSAGE_BYTES, Relaxed);
    }

    /// Kills it unless it ends by itself in time, and says why it has ended.
    pub(super) async fn end_within(&self, patience: Duration) -> String {
        _ = tokio::time::timeout(patience, self.ending.wait()).await;
        self.unwanted.token().cancel();
        self.ending.wait().await.clone()
    }
}

fn environment(
    variables: &BTreeMap<String, ServerVariable>,
    tokens: &Arc<Tokens>,
    recorder: &Recorder,
) -> Result<Environment, String> {
    let mut environment = own_environment();
    environment.retain(|name, _| USUAL_VARIABLES.iter().any(|usual| name == usual));
    for (name, variable) in variables {
        let value = match variable {
            ServerVariable::Literal(text) => text.into(),
            ServerVariable::Inherited { from } => {
                std::env::var_os(from).ok_or_else(|| format!("the variable {from} is not set"))?
            }
            ServerVariable::Token { token } => {
                let credential = tokens.credential(token, recorder);
                let secret = credential.as_ref().and_then(|it| it.secret());
                secret
                    .ok_or_else(|| format!("token `{token}` is not at hand"))?
                    .into()
            }
        };
        environment.insert(name.into(), value);
    }
    Ok(environment)
}

/// Passes on all but notifications, and lines that are no messages. Says why it has stopped.
async fn relay(
    stdout: ChildStdout,
    to: &mpsc::Sender<ServerJsonRpcMessage>,
    allowance: &AtomicUsize,
) -> &'static str {
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_MESSAGE_BYTES);
    let mut lines = FramedRead::new(stdout, codec);
    while let Some(line) = lines.next().await {
        let Ok(line) = line else { return TOO_LARGE };
        let message = serde_json::from_slice(&line).ok();
        let is_request = matches!(message, Some(ServerJsonRpcMessage::Request(_)));
        let cost = line.len().max(if is_request { REQUEST_BYTES } else { 256 });
        if allowance
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(cost))
            .is_err()
        {
            return "sent far more than it was asked for, and was ended";
        }
        if let Some(message) =
            message.filter(|it| !matches!(it, ServerJsonRpcMessage::Notification(_)))
        {
            _ = to.send(message).await;
        }
        tokio::task::consume_budget().await;
    }
    "has ended"
}

/// The end of all that it writes. A line that is cut is dropped, since half a token is not recognised.
async fn last_words(mut stderr: ChildStderr) -> String {
    let mut kept = Vec::new();
    while let Ok(1..) = stderr.read_buf(&mut kept).await {
        if kept.len() > 2 * KEPT_STDERR_BYTES {
            let line = memchr::memchr(b'\n', &kept[KEPT_STDERR_BYTES..]);
            kept.drain(..line.map_or(kept.len(), |end| KEPT_STDERR_BYTES + end));
        }
    }
    String::from_utf8_lossy(&kept).into_owned()
}
