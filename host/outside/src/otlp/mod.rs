//! Sending logs to an OpenTelemetry collector, over OTLP/HTTP.

mod convert;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;

use crate::{audit::Exported, machine::variable, net::Network};
use bytes::Bytes;
use convert::{Converter, Signal};
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use std::time::Duration;
use wasmhost_policy::{Endpoint, Error, ErrorKind, Invalid, Result, text};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const BATCH_BYTES: usize = 1 << 20;
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub struct Collector {
    network: Network,
    endpoint: Endpoint,
    headers: HeaderMap,
    /// For each signal, the JSON of what is yet to be sent.
    batches: [String; 2],
    /// How often a request is tried while the collector is down or busy.
    tries: usize,
    warn: fn(String),
}

impl Collector {
    /// Without a `url`, it is that of OpenTelemetry's usual variable, as the headers are.
    pub fn new(
        network: Network,
        url: Option<&str>,
        tries: usize,
        warn: fn(String),
    ) -> Result<Self> {
        let given = url.map(Endpoint::parse).transpose().map_err(|invalid| {
            Error::new(ErrorKind::Input, "--endpoint is not a URL")
                .with_help("write one such as http://localhost:4318")
                .caused_by(invalid)
        })?;
        let endpoint = match given {
            Some(endpoint) => endpoint,
            None => variable("OTEL_EXPORTER_OTLP_ENDPOINT", Endpoint::parse)?.ok_or_else(|| {
                Error::new(ErrorKind::Input, "no collector is named").with_help(
                    "give --endpoint http://localhost:4318, or set OTEL_EXPORTER_OTLP_ENDPOINT",
                )
            })?,
        };
        let mut headers =
            variable("OTEL_EXPORTER_OTLP_HEADERS", parse_headers)?.unwrap_or_default();
        headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        );
        Ok(Self {
            network,
            endpoint,
            headers,
            batches: Default::default(),
            tries,
            warn,
        })
    }

    pub fn url(&self) -> String {
        self.endpoint.to_string().trim_end_matches('/').to_owned()
    }

    /// For messages. The rest of the URL can hold a token.
    pub fn origin(&self) -> String {
        let origin = &self.endpoint.origin;
        format!("{}://{}", origin.scheme.name(), origin.authority())
    }

    /// Some of it may wait for [`Self::flush`].
    pub async fn add(&mut self, session: &Exported, with_calls: bool) -> Result<()> {
        let mut converter = Converter::new(session);
        for record in session.records(with_calls) {
            let (log, span) = converter.convert(record?);
            self.push(Signal::Logs, log).await?;
            if let Some(span) = span {
                self.push(Signal::Traces, span).await?;
            }
        }
        for span in converter.finish() {
            self.push(Signal::Traces, span).await?;
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.send(Signal::Logs).await?;
        self.send(Signal::Traces).await
    }

    async fn push(&mut self, signal: Signal, item: Value) -> Result<()> {
        let batch = &mut self.batches[signal as usize];
        batch.extend([if batch.is_empty() { "" } else { "," }, &item.to_string()]);
        if batch.len() >= BATCH_BYTES {
            self.send(signal).await?;
        }
        Ok(())
    }

    async fn send(&mut self, signal: Signal) -> Result<()> {
        let items = std::mem::take(&mut self.batches[signal as usize]);
        if items.is_empty() {
            return Ok(());
        }
        let base = self.endpoint.path_and_query.trim_end_matches('/');
        let url = Endpoint {
            path_and_query: format!("{base}/v1/{}", signal.name()),
            ..self.endpoint.clone()
        };
        let (body, mut wait, mut tried) = (Bytes::from(signal.request(&items)), FIRST_WAIT, 0);
        while let Err((why, least_wait)) = self.post(&url, body.clone()).await {
            let message = format!("cannot send {} to {}: {why}", signal.name(), self.origin());
            tried += 1;
            let Some(least_wait) = least_wait.filter(|_| tried < self.tries) else {
                return Err(Error::new(ErrorKind::Host, message).with_help(
                    "nothing is lost; check that it takes OTLP's logs and traces over HTTP, usually on port 4318",
                ));
            };
            if tried == 1 {
                (self.warn)(format!("{message}; trying again"));
            }
            tokio::time::sleep(wait.max(least_wait)).await;
            wait = LONGEST_WAIT.min(wait * 2);
        }
        Ok(())
    }

    /// A failure comes with the least time to wait, unless trying again is of no use.
    async fn post(&self, url: &Endpoint, body: Bytes) -> Result<(), (String, Option<Duration>)> {
        let sending = self.network.exchange(
            Method::POST,
            url,
            self.headers.clone(),
            body,
            MAX_ANSWER_BYTES,
        );
        let answer = sending.await.map_err(|why| (why, Some(Duration::ZERO)))?;
        if !answer.status().is_success() {
            let is_busy = matches!(answer.status().as_u16(), 429 | 502..=504);
            let seconds = answer
                .headers()
                .get(header::RETRY_AFTER)
                .and_then(|it| it.to_str().ok()?.parse().ok());
            let wait = Duration::from_secs(seconds.unwrap_or(0).min(3600));
            return Err((
                format!("it answered {}", answer.status()),
                is_busy.then_some(wait),
            ));
        }
        let partial =
            &serde_json::from_slice::<Value>(answer.body()).unwrap_or_default()["partialSuccess"];
        let counts = ["rejectedLogRecords", "rejectedSpans"].map(|it| &partial[it]);
        if counts
            .iter()
            .any(|it| !it.is_null() && *it != 0 && *it != "0")
        {
            (self.warn)(format!(
                "the collector has rejected some: {}",
                text::shorten(&partial.to_string(), 500)
            ));
        }
        Ok(())
    }
}

/// No error quotes the text, which has secrets.
fn parse_headers(text: &str) -> Result<HeaderMap, Invalid> {
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value = HeaderValue::from_bytes(&Vec::from_iter(percent_decode_str(value.trim())));
        Some((name.trim().parse::<HeaderName>().ok()?, value.ok()?))
    };
    let headers: Option<_> = text
        .split(',')
        .filter(|it| !it.trim().is_empty())
        .map(header)
        .collect();
    headers.ok_or_else(|| {
        Invalid::new(
            "is not a list of headers",
            "write NAME=VALUE, with commas between them",
        )
    })
}
