//! From a guest's request to one that may be sent: judged, approved if need be, and on record.

use super::{Client, exchange::Exchange, headers, proxy::Proxy, upload::Upload, whole_body};
use crate::{
    QuestionKind,
    approval::Matter,
    policy::{Asking, Permit, RequestLine, Scheme},
    seam::{self, HttpFailure, Timeouts},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderValue, Method, header, request::Parts};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use std::sync::Arc;

/// A request that the policy allows, on the conditions in its permit.
pub(super) struct Judged {
    line: Arc<RequestLine>,
    permit: Permit,
    request: seam::Request,
}

/// A request that the policy allows, that is on record, and that has its final headers.
pub(super) struct Cleared {
    pub(super) line: Arc<RequestLine>,
    pub(super) permit: Permit,
    pub(super) proxy: Option<Proxy>,
    pub(super) head: Parts,
    pub(super) declared_length: Option<u64>,
    pub(super) timeouts: Timeouts,
    pub(super) exchange: Exchange,
}

impl Client {
    pub(super) fn judge(&self, mut request: seam::Request) -> Result<Judged, HttpFailure> {
        let grants = self.oversight.policy.grants();
        let seam::Request { method, scheme, authority, path_and_query, headers, .. } = &request;
        let judged =
            RequestLine::parse(method, scheme, authority, path_and_query, headers).and_then(|line| {
                let permit = grants.decide_http(&line)?;
                grants.decide_http_flow(&line, &self.oversight.labels.held())?;
                Ok((Arc::new(line), permit))
            });
        let (line, permit) = judged.map_err(|denial| self.deny(denial))?;
        if request.body.size_hint().exact().is_none() {
            // The guest may yet learn something, and write it into this body.
            let (oversight, line) = (self.oversight.clone(), line.clone());
            request.body = whole_body::guard(request.body, move || {
                let decision = oversight.policy.grants().decide_http_flow(&line, &oversight.labels.held());
                decision.map_err(|denial| oversight.trail.deny(denial)).is_ok()
            });
        }
        Ok(Judged { line, permit, request })
    }

    /// Whether a person has to be asked before `judged` is cleared.
    pub(super) fn must_ask(&self, Judged { line, permit, .. }: &Judged) -> bool {
        let is_settled = |asking| {
            scope(line, asking).is_some_and(|scope| {
                self.oversight.desk.recalls(QuestionKind::Request, &line.to_string(), &scope)
            })
        };
        permit.conditions.asking.as_ref().is_some_and(|asking| !is_settled(asking))
    }

    /// Reads the whole body first, so that what is sent is what was shown.
    pub(super) async fn approve(&self, mut judged: Judged) -> Result<Judged, HttpFailure> {
        let Judged { line, permit, request } = &mut judged;
        let Some(asking) = &permit.conditions.asking else { return Ok(judged) };
        let declared = seam::content_length(&request.headers)?;
        let (body, _held) = self.waiting.collect(std::mem::take(&mut request.body), declared).await?;
        request.body = Full::new(body.clone()).map_err(|never| match never {}).boxed_unsync();

        let mut shown =
            headers::outgoing(&request.headers, &line.origin.authority(), permit.host_gets_a_token);
        if let Some(grant) =
            permit.token.as_ref().and_then(|name| self.oversight.policy.grants().tokens.get(name))
        {
            shown.remove(&grant.header);
        }
        let head = json!({ "method": line.method, "url": line.url(), "headers": headers::pairs(&shown), "token": permit.token });
        let matter = Matter {
            kind: QuestionKind::Request,
            summary: line.to_string(),
            reason: asking.reason(),
            scope: scope(line, asking),
            content_bytes: body.len(),
            details: Box::new(move || with_body(head, &body)),
        };
        self.oversight.desk.ask(matter).await.map_err(|unapproved| {
            let grants = self.oversight.policy.grants();
            self.deny(if permit.rule.is_some() { unapproved } else { grants.explain_refusal(line) })
        })?;
        Ok(judged)
    }

    pub(super) fn clear(
        &self,
        Judged { line, permit, request }: Judged,
    ) -> Result<(Cleared, seam::Body), HttpFailure> {
        let declared_length = seam::content_length(&request.headers)?;
        let proxy = self.network.proxies.route(&line.origin).map_err(|failure| {
            self.ledger.trail.warn(failure.detail);
            failure.code
        })?;
        let head = self.build_head(&request, &line, &permit, proxy.as_ref()).ok_or(HttpFailure::Protocol)?;

        let exchange = self.ledger.open(line.url())?;
        let record = serde_json::json!({
            "id": exchange.id,
            "method": line.method,
            "url": line.url(),
            "headers": headers::logged(&head.headers),
            "rule": permit.rule,
            "token": permit.token,
            "proxy": proxy.as_ref().map(|proxy| proxy.origin.to_string()),
            "address_check": if proxy.is_some() { "unchecked" } else { "checked" },
        });
        let announced = self.ledger.trail.announce("request", &record);
        let head_bytes = line.method.len() + line.path_and_query.len() + headers::size(&head.headers);
        announced
            .and_then(|()| exchange.charge(head_bytes))
            .map_err(|stopped| exchange.fail(stopped.into()))?;
        Ok((
            Cleared { line, permit, proxy, head, declared_length, timeouts: request.timeouts, exchange },
            request.body,
        ))
    }

    fn build_head(
        &self,
        request: &seam::Request,
        line: &RequestLine,
        permit: &Permit,
        proxy: Option<&Proxy>,
    ) -> Option<Parts> {
        let forwarding = proxy.filter(|_| line.origin.scheme == Scheme::Http);
        let target = if forwarding.is_some() { line.url() } else { line.path_and_query.clone() };
        let (mut head, ()) =
            http::Request::builder().method(&*line.method).uri(target).body(()).ok()?.into_parts();
        head.headers =
            headers::outgoing(&request.headers, &line.origin.authority(), permit.host_gets_a_token);
        if let Some(credentials) = forwarding.and_then(|proxy| proxy.credentials.clone()) {
            head.headers.insert(header::PROXY_AUTHORIZATION, credentials);
        }
        if let Some(token) = &permit.token {
            let (name, value) = self.tokens.header(token, &self.oversight.trail)?;
            head.headers.remove(name.as_str().replace('-', "_"));
            head.headers.insert(name, value);
        }
        if !self.secrets().is_empty() {
            head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        Some(head)
    }
}

impl Cleared {
    pub(super) fn request(&self, upload: Upload) -> http::Request<Upload> {
        let mut head = self.head.clone();
        let expects_body = matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        match upload.length {
            Some(0) if !expects_body => None,
            Some(length) => head.headers.insert(header::CONTENT_LENGTH, length.into()),
            None => head.headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        };
        http::Request::from_parts(head, upload)
    }
}

/// What a yes for the rest of the session covers.
fn scope(line: &RequestLine, asking: &Asking) -> Option<String> {
    Some(match asking {
        Asking::Ungranted if line.overrides_path => return None,
        Asking::Always => format!("each {} that is not marked with `ask`", line.without_path()),
        Asking::Marked(rules) => {
            format!("each {} under the rule for {}", line.without_path(), rules.join(", and for "))
        }
        Asking::Ungranted => format!("each {}, with any query and body", line.without_query()),
    })
}

fn with_body(mut details: Value, body: &Bytes) -> Value {
    // JSON spends six bytes on a control character.
    let is_text = |text: &&str| {
        text.bytes().filter(|byte| *byte < b' ' && !byte.is_ascii_whitespace()).count() <= 64 + text.len() / 8
    };
    match str::from_utf8(body).ok().filter(is_text) {
        Some(text) => details["body"] = text.into(),
        None => details["body_base64"] = BASE64_STANDARD.encode(body).into(),
    }
    details
}
