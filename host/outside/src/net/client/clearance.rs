//! From a guest's request to one that may be sent: judged, approved if need be, and on record.

use super::Client;
use crate::{
    net::{
        exchange::Exchange, headers, proxy::Proxy, push::Push, upload::Upload, whole_body,
        whole_body::Share,
    },
    oversight::NewQuestion,
    tokens::Outgoing,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header, request::Parts};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use std::sync::Arc;
use wasmhost_policy::{Asking, Denial, Permit, RequestLine, Scheme, Transport};
use wasmhost_protocol::{
    record,
    record::{AddressCheck, QuestionKind, Record},
    seam,
    seam::{HttpFailure, Timeouts},
};

/// A request that the policy allows, on the conditions in its permit.
pub(super) struct Judged {
    line: Arc<RequestLine>,
    permit: Permit,
    request: seam::Request,
    /// The whole body, once it has been read for a credential that signs it.
    signed_body: Option<Bytes>,
    /// What its body has turned out to ask, if it is a git push.
    push: Option<Push>,
    /// The MCP server that the host is sending it to.
    server: Option<String>,
}

impl Judged {
    pub(super) fn is_a_push(&self) -> bool {
        self.permit.branches.apply()
    }
}

/// A request that the policy allows, that is on record, and that has its final headers.
pub(super) struct Cleared {
    pub(super) line: Arc<RequestLine>,
    pub(super) permit: Permit,
    /// `None` for a direct connection.
    pub(super) proxy: Option<Proxy>,
    pub(super) head: Parts,
    /// The guest's `content-length`, which is not among the headers of `head`.
    pub(super) declared_length: Option<u64>,
    pub(super) timeouts: Timeouts,
    pub(super) exchange: Exchange,
}

impl Client {
    /// Asks the policy, and logs any denial. No name has been resolved yet, since even a look-up
    /// could carry data out.
    pub(super) fn judge(&self, mut request: seam::Request) -> Result<Judged, HttpFailure> {
        let grants = self.oversight.policy.grants();
        let seam::Request {
            method,
            scheme,
            authority,
            path_and_query,
            headers,
            ..
        } = &request;
        let judged = RequestLine::parse(method, scheme, authority, path_and_query, headers)
            .and_then(|line| {
                let permit = grants.decide_http(&line)?;
                grants.decide_http_flow(&line, &self.oversight.labels.held())?;
                Ok((Arc::new(line), permit))
            });
        let (line, permit) = judged.map_err(|denial| self.deny(denial))?;
        if request.body.size_hint().exact().is_none() {
            // The guest may yet learn something, and write it into this body.
            let (oversight, line) = (self.oversight.clone(), line.clone());
            request.body = whole_body::guard(request.body, move || {
                let decision = oversight
                    .policy
                    .grants()
                    .decide_http_flow(&line, &oversight.labels.held());
                decision
                    .map_err(|denial| oversight.recorder.deny(denial))
                    .is_ok()
            });
        }
        Ok(Judged {
            line,
            permit,
            request,
            signed_body: None,
            push: None,
            server: None,
        })
    }

    /// The call that it is for has been judged, so it needs no rule, and meets no label or person.
    pub(super) fn judge_for_server(
        &self,
        server: &str,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Option<Judged> {
        let transport = &self
            .oversight
            .policy
            .grants()
            .servers
            .get(server)?
            .transport;
        let Transport::Http {
            url,
            token,
            private,
        } = transport
        else {
            return None;
        };
        let request = seam::Request {
            method: method.to_string(),
            scheme: url.origin.scheme.name().to_owned(),
            authority: url.origin.authority(),
            path_and_query: url.path_and_query.clone(),
            headers,
            body: Full::new(body)
                .map_err(|never| match never {})
                .boxed_unsync(),
            timeouts: Timeouts::default(),
        };
        let line = RequestLine::parse(
            &request.method,
            &request.scheme,
            &request.authority,
            &request.path_and_query,
            &request.headers,
        );
        Some(Judged {
            line: Arc::new(line.ok()?),
            permit: Permit::of_the_host(&url.origin, token.clone(), *private),
            request,
            signed_body: None,
            push: None,
            server: Some(server.to_owned()),
        })
    }

    /// Reads the whole body, so that nothing of a push leaves before all its refs are allowed.
    pub(super) async fn judge_push(&self, judged: &mut Judged) -> Result<Share<'_>, HttpFailure> {
        let (body, share) = self.waiting.read_whole(&mut judged.request).await?;
        let push = Push::judge(&judged.request.headers, &body, &judged.permit.branches);
        let refuse = |reason| self.deny(Denial::guarded(judged.line.to_string(), reason));
        judged.push = Some(push.map_err(refuse)?);
        Ok(share)
    }

    /// The token of `judged`, if that has to be renewed before it is cleared.
    pub(super) fn stale_token(&self, judged: &Judged) -> Option<String> {
        judged
            .permit
            .token
            .as_ref()
            .filter(|name| self.tokens.is_due(name))
            .cloned()
    }

    /// Whether a person has to be asked before `judged` is cleared. If an earlier yes covers it,
    /// this logs that.
    pub(super) fn must_ask(&self, Judged { line, permit, .. }: &Judged) -> bool {
        let is_settled = |asking| {
            scope(line, asking).is_some_and(|scope| {
                self.oversight
                    .approvals
                    .recalls(QuestionKind::Request, &line.to_string(), &scope)
            })
        };
        permit
            .conditions
            .asking
            .as_ref()
            .is_some_and(|asking| !is_settled(asking))
    }

    /// Asks a person. It reads the whole body first, so that what is sent is what was shown.
    pub(super) async fn approve(&self, mut judged: Judged) -> Result<Judged, HttpFailure> {
        let Judged {
            line,
            permit,
            request,
            push,
            ..
        } = &mut judged;
        let Some(asking) = &permit.conditions.asking else {
            return Ok(judged);
        };
        let (body, _held) = self.waiting.read_whole(request).await?;

        let mut shown = headers::outgoing(&request.headers, &line.origin.authority());
        if let Some(grant) = permit
            .token
            .as_ref()
            .and_then(|name| self.oversight.policy.grants().tokens.get(name))
        {
            // The token will replace a header of this name, so the guest's own is not shown.
            shown.remove(&grant.header);
        }
        let head = json!({ "method": line.method, "url": line.url(), "headers": headers::pairs(&shown), "token": permit.token });
        let pushed = push.clone().filter(|push| !push.moves.is_empty());
        let branches = pushed
            .iter()
            .flat_map(|push| &push.moves)
            .map(|moved| &*moved.branch);
        let summary = match Vec::from_iter(branches).join(", ") {
            none if none.is_empty() => line.to_string(),
            branches => format!("{line}, which pushes {branches}"),
        };
        let cancel = self.oversight.control.cancellation().child_token();
        let _unwanted = cancel.clone().drop_guard();
        let commits = match pushed {
            Some(push) => Some(
                tokio::task::spawn_blocking(move || push.describe(&cancel))
                    .await
                    .map_err(|_| HttpFailure::Terminated)?,
            ),
            None => None,
        };
        let asked = NewQuestion {
            kind: QuestionKind::Request,
            summary,
            reason: asking.reason(),
            scope: scope(line, asking),
            content_bytes: commits
                .as_ref()
                .map_or(body.len(), |commits| commits.to_string().len()),
            details: Box::new(move || match commits {
                Some(commits) => with_push(head, commits),
                None => with_body(head, &body),
            }),
        };
        self.oversight
            .approvals
            .ask(asked)
            .await
            .map_err(|unapproved| {
                let grants = self.oversight.policy.grants();
                // Where no rule covers the request, the usual denial says which one would.
                self.deny(if permit.rule.is_some() {
                    unapproved
                } else {
                    grants.explain_refusal(line)
                })
            })?;
        Ok(judged)
    }

    pub(super) fn signs_body(&self, judged: &Judged) -> bool {
        judged
            .permit
            .token
            .as_ref()
            .is_some_and(|name| self.tokens.signs_body(name, &judged.request.headers))
    }

    /// The body counts against the session's limits for as long as the [`Share`] is kept.
    pub(super) async fn read_for_signing(
        &self,
        judged: &mut Judged,
    ) -> Result<Share<'_>, HttpFailure> {
        let (body, share) = self.waiting.read_whole(&mut judged.request).await?;
        judged.signed_body = Some(body);
        Ok(share)
    }

    /// Counts the request, attaches its token, and hands its record to the operating system.
    /// Nothing may be resolved or sent before this has succeeded.
    pub(super) fn clear(&self, judged: Judged) -> Result<(Cleared, seam::Body), HttpFailure> {
        let Judged {
            line,
            permit,
            request,
            ..
        } = &judged;
        let declared_length = seam::content_length(&request.headers)?;
        let proxy = self
            .network
            .proxies
            .route(&line.origin)
            .map_err(|failure| {
                self.exchanges.recorder.warn(failure.detail);
                failure.code
            })?;
        let head = self
            .build_head(&judged, proxy.as_ref())
            .ok_or(HttpFailure::Protocol)?;

        let exchange = self.exchanges.open(line.url())?;
        let record = record::Request {
            id: exchange.id,
            method: line.method.clone(),
            url: line.url(),
            headers: headers::logged(&head.headers),
            rule: permit.rule,
            server: judged.server.clone(),
            token: permit.token.clone(),
            proxy: proxy.as_ref().map(|proxy| proxy.origin.to_string()),
            push: judged
                .push
                .iter()
                .flat_map(|push| push.moves.clone())
                .collect(),
            address_check: if proxy.is_some() {
                AddressCheck::Unchecked
            } else {
                AddressCheck::Checked
            },
        };
        let announced = self.exchanges.recorder.announce(Record::Request(record));
        let head_bytes =
            line.method.len() + line.path_and_query.len() + headers::size(&head.headers);
        announced
            .and_then(|()| exchange.charge(head_bytes))
            .map_err(|stopped| exchange.fail(stopped.into()))?;
        let Judged {
            line,
            permit,
            request,
            ..
        } = judged;
        Ok((
            Cleared {
                line,
                permit,
                proxy,
                head,
                declared_length,
                timeouts: request.timeouts,
                exchange,
            },
            request.body,
        ))
    }

    fn build_head(
        &self,
        Judged {
            line,
            permit,
            request,
            signed_body,
            push: _,
            server: _,
        }: &Judged,
        proxy: Option<&Proxy>,
    ) -> Option<Parts> {
        // A proxy forwards plain HTTP itself, and needs the whole URL. HTTPS goes through a tunnel.
        let forwarding = proxy.filter(|_| line.origin.scheme == Scheme::Http);
        let target = if forwarding.is_some() {
            line.url()
        } else {
            line.path_and_query.clone()
        };
        let (mut head, ()) = http::Request::builder()
            .method(&*line.method)
            .uri(target)
            .body(())
            .ok()?
            .into_parts();
        head.headers = headers::outgoing(&request.headers, &line.origin.authority());
        if !self.secrets().is_empty() {
            // A compressed answer could echo a token past the scrubber.
            head.headers.insert(
                header::ACCEPT_ENCODING,
                HeaderValue::from_static("identity"),
            );
        }
        if let Some(token) = &permit.token {
            let request = Outgoing {
                line,
                headers: &mut head.headers,
                body: signed_body.as_deref(),
            };
            self.tokens
                .credential(token, &self.oversight.recorder)?
                .attach(request);
        }
        // This header is added after the credential has seen the request. The proxy takes it off,
        // and the server must get exactly what was signed.
        if let Some(credentials) = forwarding.and_then(|proxy| proxy.credentials.clone()) {
            head.headers
                .insert(header::PROXY_AUTHORIZATION, credentials);
        }
        Some(head)
    }
}

impl Cleared {
    /// The request to send, framed for `upload`. It can be made again for a second try.
    pub(super) fn request(&self, upload: Upload) -> http::Request<Upload> {
        let mut head = self.head.clone();
        let expects_body = matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        match upload.length {
            Some(0) if !expects_body && self.declared_length.is_none() => None,
            Some(length) => head.headers.insert(header::CONTENT_LENGTH, length.into()),
            None => head.headers.insert(
                header::TRANSFER_ENCODING,
                HeaderValue::from_static("chunked"),
            ),
        };
        http::Request::from_parts(head, upload)
    }
}

/// What a yes for the rest of the session covers.
fn scope(line: &RequestLine, asking: &Asking) -> Option<String> {
    Some(match asking {
        Asking::Install => return None,
        // A header overrides the path, so the URL does not say what a yes would cover.
        Asking::Ungranted if line.overrides_path => return None,
        Asking::Always => format!("each {} that is not marked with `ask`", line.without_path()),
        Asking::Marked(rules) => {
            format!(
                "each {} under the rule for {}",
                line.without_path(),
                rules.join(", and for ")
            )
        }
        Asking::Ungranted => format!("each {}, with any query and body", line.without_query()),
    })
}

fn with_push(mut details: Value, push: Value) -> Value {
    details["push"] = push;
    details
}

fn with_body(mut details: Value, body: &Bytes) -> Value {
    // JSON spends six bytes on a control character, so text with many of them goes as base64.
    let is_text = |text: &&str| {
        text.bytes()
            .filter(|byte| *byte < b' ' && !byte.is_ascii_whitespace())
            .count()
            <= 64 + text.len() / 8
    };
    match str::from_utf8(body).ok().filter(is_text) {
        Some(text) => details["body"] = text.into(),
        None => details["body_base64"] = BASE64_STANDARD.encode(body).into(),
    }
    details
}
