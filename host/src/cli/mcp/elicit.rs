//! Putting a call's questions to the client's user.
//!
//! Before protocol 2026-07-28 the server sends a request. From then on the call returns its
//! question, and the client repeats it with the answer, so the session waits here behind a handle.

use super::{Server, calls::Call, random_id, result, route::Reply};
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServiceError,
    model::{
        CallToolResponse, ElicitRequest, ElicitRequestParams, InputRequest, InputRequiredResult,
        InputResponses, ProtocolVersion, ServerRequest,
    },
    service::{PeerRequestOptions, RequestContext},
};
use serde_json::{Value, json};
use std::{collections::HashMap, sync::Arc, time::Duration};
use wasmhost_outside::oversight::Question;
use wasmhost_policy::{Error, ErrorKind, text};
use wasmhost_protocol::record::Answer;

/// The name of the one input that a call asks its client for.
const KEY: &str = "approval";
const CANNOT_ASK: &str =
    "this MCP client cannot ask its user; start the server with --approver COMMAND";
/// After `approval.timeout`, how long the result of the call still waits for its client.
const GRACE: Duration = Duration::from_secs(60);

/// Calls whose client has been sent a question, by their handles. Each has the fingerprint of its
/// request, and the way to answer.
#[derive(Default)]
pub(super) struct Parked(Mutex<HashMap<String, (String, Call, Reply)>>);

impl Parked {
    /// Passes on the client's answer, and returns the call. A handle is good once, and only for the
    /// call that it was given to.
    pub(super) fn resume(
        &self,
        handle: &str,
        fingerprint: &str,
        responses: Option<InputResponses>,
    ) -> Result<Call, ErrorData> {
        let (_, call, reply) = self
            .0
            .lock()
            .remove(handle)
            .filter(|(expected, ..)| expected == fingerprint)
            .ok_or_else(|| {
                ErrorData::invalid_params(
                    "this requestState has expired, or belongs to another call",
                    None,
                )
            })?;
        // A missing answer counts as a no.
        let response = responses.and_then(|mut responses| responses.remove(KEY));
        _ = reply.send(Ok(read_answer(&response.unwrap_or_default())));
        Ok(call)
    }
}

/// Waits for the result of `call`, or for a question that the client has to come back with.
pub(super) async fn attend(
    server: &Arc<Server>,
    mut call: Call,
    fingerprint: String,
    context: &RequestContext<RoleServer>,
) -> CallToolResponse {
    let capability = context
        .client_capabilities()
        .and_then(|capabilities| capabilities.elicitation);
    // A client that names no mode at all can show forms.
    let can_ask = capability.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
    let returns_questions = context
        .protocol_version()
        .is_some_and(|version| version >= ProtocolVersion::V_2026_07_28);
    loop {
        let (question, mut reply) = tokio::select! {
            finished = &mut call.finished => return finished.unwrap_or_else(|_| result::refusal("wasmhost failed; please report this as a bug")).into(),
            Some(asked) = call.questions.recv() => asked,
            () = context.ct.cancelled() => return result::refusal("the call was cancelled").into(),
        };
        // The session gave up on this question while it was in the queue.
        if reply.is_closed() {
            continue;
        }
        let Some(form) = form(&question).filter(|_| can_ask) else {
            _ = reply.send(Err(Error::new(ErrorKind::Host, CANNOT_ASK)));
            continue;
        };
        // The question can show labelled data to the client, just as a result can.
        server.labels.lock().extend(question.labels);
        if returns_questions {
            return park(server, (fingerprint, call, reply), form);
        }
        match ask(context, form, &mut reply).await {
            Ok(None) => {}
            Ok(Some(answer)) => _ = reply.send(Ok(answer)),
            Err(cause) => {
                _ = reply.send(Err(Error::new(
                    ErrorKind::Host,
                    format!("the client failed to ask: {cause}"),
                )
                .caused_by(cause)))
            }
        }
    }
}

/// Asks by a request to the client. A question that nobody waits for any more is withdrawn, so that
/// the client stops showing it, and the answer is then `None`.
async fn ask(
    context: &RequestContext<RoleServer>,
    form: ElicitRequestParams,
    reply: &mut Reply,
) -> Result<Option<Answer>, ServiceError> {
    let request = ServerRequest::ElicitRequest(ElicitRequest::new(form));
    let mut asked = context
        .peer
        .send_cancellable_request(request, PeerRequestOptions::no_options())
        .await?;
    let why = tokio::select! {
        response = &mut asked.rx => {
            return Ok(Some(read_answer(&json!(response.map_err(|_| ServiceError::TransportClosed)??))));
        }
        () = reply.closed() => "the time for an answer has passed",
        () = context.ct.cancelled() => "the call was cancelled",
    };
    asked.cancel(Some(why.to_owned())).await.map(|()| None)
}

/// Keeps the call under a new handle, and returns its question to the client.
fn park(
    server: &Arc<Server>,
    waiting: (String, Call, Reply),
    form: ElicitRequestParams,
) -> CallToolResponse {
    let Ok(handle) = random_id() else {
        return result::refusal("the system gives no randomness").into();
    };
    server.parked.0.lock().insert(handle.clone(), waiting);
    // The client may never come back. Removing the call drops it, which stops its guest.
    let (server, expiring) = (server.clone(), handle.clone());
    tokio::spawn(async move {
        tokio::time::sleep(
            server
                .policy
                .grants()
                .approval
                .timeout
                .saturating_add(GRACE),
        )
        .await;
        server.parked.0.lock().remove(&expiring);
    });
    let requests = [(
        KEY.to_owned(),
        InputRequest::Elicitation(ElicitRequest::new(form)),
    )]
    .into();
    InputRequiredResult::new(Some(requests), Some(handle)).into()
}

fn form(question: &Question) -> Option<ElicitRequestParams> {
    let mut fields =
        json!({ "approve": { "type": "boolean", "title": "Allow it", "default": true } });
    if let Some(scope) = &question.scope {
        let description = text::visible(scope);
        fields["for_session"] = json!({ "type": "boolean", "title": "And for the rest of this session", "description": description, "default": false });
    }
    // A client may render Markdown, in which the guest could hide text or load an image. So the
    // text goes in a fence that is longer than any run of backticks in it.
    let text = question.to_string();
    let fence = "`".repeat(
        text.split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or(0)
            .max(2)
            + 1,
    );
    let message = format!("{fence}\n{text}\n{fence}");
    serde_json::from_value(json!({ "mode": "form", "message": message, "requestedSchema": { "type": "object", "properties": fields } })).ok()
}

/// Accepting the form is a yes, unless `approve` is there and is anything but true.
fn read_answer(response: &Value) -> Answer {
    let content = &response["content"];
    if response["action"] != "accept"
        || !matches!(content["approve"], Value::Null | Value::Bool(true))
    {
        Answer::No
    } else if content["for_session"] == true {
        Answer::Session
    } else {
        Answer::Once
    }
}
