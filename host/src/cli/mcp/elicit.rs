//! Putting a call's questions to the client's user.
//!
//! Before protocol 2026-07-28 the server sends a request. From then on the call returns its question, and the
//! client repeats it with the answer, so the session waits here behind a handle.

use super::{Server, calls::Call, random_id, result};
use crate::{Answer, Approver, Question};
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer,
    model::{
        CallToolResponse, ElicitRequest, ElicitRequestParams, InputRequest, InputRequiredResult,
        InputResponses, ProtocolVersion,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::sync::{mpsc, oneshot};

const KEY: &str = "approval";
const CANNOT_ASK: &str = "this MCP client cannot ask its user; start the server with --approver COMMAND";
/// After `approval.timeout`, how long the result of the call still waits for its client.
const GRACE: Duration = Duration::from_secs(60);

type Reply = oneshot::Sender<Result<Answer, String>>;
pub(super) type Asked = (Question, Reply);

/// Leads a session's questions to whichever call is running on it.
#[derive(Clone)]
pub(super) struct Route(Arc<Mutex<mpsc::UnboundedSender<Asked>>>);

/// Calls whose client has been sent a question, by their handles.
#[derive(Default)]
pub(super) struct Parked(Mutex<HashMap<String, (String, Call, Reply)>>);

impl Route {
    pub(super) fn new(to: mpsc::UnboundedSender<Asked>) -> Self {
        Self(Arc::new(Mutex::new(to)))
    }

    pub(super) fn follow(&self, other: &Self) {
        let to = other.0.lock().clone();
        *self.0.lock() = to;
    }

    pub(super) fn approver(&self) -> Approver {
        let route = self.clone();
        Approver::named("mcp client", move |question| {
            let (reply, answer) = oneshot::channel();
            _ = route.0.lock().send((question, reply));
            async { answer.await.unwrap_or_else(|_| Err("no call was waiting to ask it".to_owned())) }
        })
    }
}

impl Parked {
    /// A handle is good once, and only for the call that it was given to.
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
                ErrorData::invalid_params("this requestState has expired, or belongs to another call", None)
            })?;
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
    let capability = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    let can_ask = capability.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
    let returns_questions =
        context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28);
    loop {
        let (question, mut reply) = tokio::select! {
            finished = &mut call.finished => return finished.unwrap_or_else(|_| result::refusal("wasmhost failed; please report this as a bug")).into(),
            Some(asked) = call.questions.recv() => asked,
            () = context.ct.cancelled() => return result::refusal("the call was cancelled").into(),
        };
        if reply.is_closed() {
            continue;
        }
        let Some(form) = form(&question).filter(|_| can_ask) else {
            _ = reply.send(Err(CANNOT_ASK.to_owned()));
            continue;
        };
        server.labels.lock().extend(question.labels);
        if returns_questions {
            return park(server, (fingerprint, call, reply), form);
        }
        let response = tokio::select! {
            response = context.peer.create_elicitation(form) => response,
            () = reply.closed() => continue,
            () = context.ct.cancelled() => continue,
        };
        _ = reply.send(
            response
                .map(|response| read_answer(&json!(response)))
                .map_err(|cause| format!("the client failed to ask: {cause}")),
        );
    }
}

fn park(server: &Arc<Server>, waiting: (String, Call, Reply), form: ElicitRequestParams) -> CallToolResponse {
    let Ok(handle) = random_id() else { return result::refusal("the system gives no randomness").into() };
    server.parked.0.lock().insert(handle.clone(), waiting);
    let (server, expiring) = (server.clone(), handle.clone());
    tokio::spawn(async move {
        tokio::time::sleep(server.policy.grants().approval.timeout.saturating_add(GRACE)).await;
        server.parked.0.lock().remove(&expiring);
    });
    let requests = [(KEY.to_owned(), InputRequest::Elicitation(ElicitRequest::new(form)))].into();
    InputRequiredResult::new(Some(requests), Some(handle)).into()
}

fn form(question: &Question) -> Option<ElicitRequestParams> {
    let mut fields = json!({ "approve": { "type": "boolean", "title": "Allow it", "default": true } });
    if let Some(scope) = &question.scope {
        let description = crate::text::visible(scope);
        fields["for_session"] = json!({ "type": "boolean", "title": "And for the rest of this session", "description": description, "default": false });
    }
    // A client may render Markdown, in which the guest could hide text or load an image.
    let text = question.to_string();
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    let message = format!("{fence}\n{text}\n{fence}");
    serde_json::from_value(json!({ "mode": "form", "message": message, "requestedSchema": { "type": "object", "properties": fields } })).ok()
}

fn read_answer(response: &Value) -> Answer {
    let content = &response["content"];
    if response["action"] != "accept" || !matches!(content["approve"], Value::Null | Value::Bool(true)) {
        Answer::No
    } else if content["for_session"] == true {
        Answer::Session
    } else {
        Answer::Once
    }
}
