//! What crosses to JavaScript: JSON, with any bytes and any handle beside it.

use napi::{Env, JsObject, bindgen_prelude::External};
use serde::Serialize;
use serde_json::{Value, json};
use std::any::Any;
use wasmhost::{Denial, Report, Step};

#[derive(Default)]
pub(crate) struct Output {
    pub(crate) json: Value,
    buffers: Vec<Vec<u8>>,
    handle: Option<Attach>,
}

type Attach = Box<dyn FnOnce(&mut JsObject) -> napi::Result<()> + Send>;

impl Output {
    pub(crate) fn of(value: impl Serialize) -> Self {
        Self {
            json: json!(value),
            ..Self::default()
        }
    }

    pub(crate) fn with_bytes(mut self, bytes: Vec<u8>) -> Self {
        self.buffers.push(bytes);
        self
    }

    /// JavaScript owns `value` from here, and drops it when it collects the handle.
    pub(crate) fn with_handle(mut self, value: impl Any + Send) -> Self {
        self.handle = Some(Box::new(|to| to.set("handle", External::new(value))));
        self
    }

    pub(crate) fn into_object(self, env: &Env) -> napi::Result<JsObject> {
        let mut object = env.create_object()?;
        // napi would make a slice of an empty buffer's null pointer.
        let copy = |bytes: &Vec<u8>| match bytes.is_empty() {
            true => Ok(None),
            false => Ok(Some(env.create_buffer_copy(bytes)?.into_raw())),
        };
        let buffers: napi::Result<Vec<_>> = self.buffers.iter().map(copy).collect();
        object.set("json", self.json.to_string())?;
        object.set("buffers", buffers?)?;
        if let Some(attach) = self.handle {
            attach(&mut object)?;
        }
        Ok(object)
    }
}

impl From<Report> for Output {
    fn from(report: Report) -> Self {
        Self::of(facts(&report))
            .with_bytes(report.stdout)
            .with_bytes(report.stderr)
    }
}

impl From<Step> for Output {
    fn from(step: Step) -> Self {
        let facts = json!({
            "value": step.value,
            "text": step.text,
            "error": step.error,
            "exit_code": step.exit_code,
            "interrupted": step.is_interrupted,
            "outputs": step.outputs,
            "denials": step.denials,
            "told": told(&step.denials),
            "labels": step.labels,
            "report": step.report.as_ref().map(facts),
            "succeeded": step.succeeded(),
        });
        Self::of(facts)
            .with_bytes(step.stdout)
            .with_bytes(step.stderr)
    }
}

fn facts(report: &Report) -> Value {
    let mut facts = json!(report);
    facts["result"] = json!(report.result);
    facts["told"] = json!(told(&report.denials));
    facts["succeeded"] = json!(report.succeeded());
    facts
}

/// Only these may reach a model, since the others name what is hidden.
fn told(denials: &[Denial]) -> Vec<Denial> {
    denials.iter().filter_map(Denial::for_guest).collect()
}
