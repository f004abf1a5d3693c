//! What the server has done, for Prometheus. No label's value is a guest's or a client's choice, but a
//! caller's name.

use crate::cli::server::Reply;
use http::{HeaderValue, header};
use http_body_util::{BodyExt, Full};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use rmcp::model::CallToolResult;
use std::time::Duration;

type Labels = Vec<(&'static str, String)>;

pub(super) struct Metrics {
    registry: Registry,
    calls: Family<Labels, Counter>,
    seconds: Histogram,
    denials: Family<Labels, Counter>,
    refused: Family<Labels, Counter>,
    running: Family<Labels, Gauge>,
    sessions: Family<Labels, Gauge>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let (calls, denials, refused) = <(Family<_, _>, Family<_, _>, Family<_, _>)>::default();
        let (running, sessions) = <(Family<_, _>, Family<_, _>)>::default();
        let seconds = Histogram::new(exponential_buckets(0.005, 4.0, 9));
        let mut registry = Registry::with_prefix("wasmhost");
        registry.register(
            "calls",
            "Calls that have ended",
            Family::<Labels, Counter>::clone(&calls),
        );
        registry.register("call_seconds", "How long calls took", seconds.clone());
        registry.register(
            "denials",
            "Denials that callers were told of",
            Family::<Labels, Counter>::clone(&denials),
        );
        registry.register(
            "refused_requests",
            "Requests that were not let in",
            Family::<Labels, Counter>::clone(&refused),
        );
        registry.register(
            "running_calls",
            "Calls that are running",
            Family::<Labels, Gauge>::clone(&running),
        );
        registry.register(
            "open_sessions",
            "Sessions of steps that are open",
            Family::<Labels, Gauge>::clone(&sessions),
        );
        Self {
            registry,
            calls,
            seconds,
            denials,
            refused,
            running,
            sessions,
        }
    }

    /// Without a result, the caller was over its quota.
    pub(super) fn count_call(
        &self,
        caller: Option<&str>,
        tool: &str,
        result: Option<&CallToolResult>,
        took: Duration,
    ) {
        let outcome = match result.map(|result| result.is_error) {
            None => "busy",
            Some(Some(true)) => "error",
            Some(_) => "ok",
        };
        let labels = vec![
            named(caller),
            ("tool", tool.to_owned()),
            ("result", outcome.to_owned()),
        ];
        self.calls.get_or_create(&labels).inc();
        self.seconds.observe(took.as_secs_f64());
        let denials = result.and_then(|it| it.structured_content.as_ref()?["denials"].as_array());
        self.denials
            .get_or_create(&vec![named(caller)])
            .inc_by(denials.map_or(0, Vec::len) as u64);
    }

    pub(super) fn count_refusal(&self, reason: &str) {
        self.refused
            .get_or_create(&vec![("reason", reason.to_owned())])
            .inc();
    }

    pub(super) fn note_load(&self, caller: Option<&str>, calls: usize, sessions: usize) {
        self.running
            .get_or_create(&vec![named(caller)])
            .set(calls as i64);
        self.sessions
            .get_or_create(&vec![named(caller)])
            .set(sessions as i64);
    }

    pub(super) fn reply(&self) -> Reply {
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a string takes any text");
        let mut reply = Reply::new(Full::from(text).boxed());
        let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
        reply
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
        reply
    }
}

/// The encoder escapes nothing, and a JWT's subject can be any text.
fn named(caller: Option<&str>) -> (&'static str, String) {
    const SPECIAL: &percent_encoding::AsciiSet =
        &percent_encoding::CONTROLS.add(b'"').add(b'\\').add(b'%');
    let name = percent_encoding::utf8_percent_encode(caller.unwrap_or_default(), SPECIAL);
    ("caller", name.to_string())
}
