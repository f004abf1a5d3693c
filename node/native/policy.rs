//! Reading and showing a policy.

use crate::{failure::Result, values};
use napi::{CallContext, bindgen_prelude::External};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{collections::BTreeMap, path::PathBuf};
use wasmhost::Policy;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Source {
    Path(PathBuf),
    Text(String),
    Value(Value),
}

pub(crate) fn read(cx: &CallContext) -> Result<External<Policy>> {
    let parameters: BTreeMap<String, String> = values::json(cx, 1)?;
    Ok(External::new(match values::json(cx, 0)? {
        Source::Path(path) => Policy::load_with(path, parameters),
        Source::Text(text) => Policy::parse_with(&text, parameters),
        Source::Value(value) => Policy::from_value_with(&value, parameters),
    }?))
}

pub(crate) fn show(cx: &CallContext) -> Result<String> {
    let policy: Policy = values::handle(cx, 0)?;
    Ok(json!({ "value": policy, "description": policy.describe() }).to_string())
}
