//! The arguments of a call from JavaScript.

use crate::failure::Result;
use napi::{CallContext, JsBuffer, bindgen_prelude::External};
use serde::de::DeserializeOwned;

pub(crate) fn json<T: DeserializeOwned>(cx: &CallContext, index: usize) -> Result<T> {
    Ok(serde_json::from_str(&cx.get::<String>(index)?)?)
}

pub(crate) fn bytes(cx: &CallContext, index: usize) -> Result<Vec<u8>> {
    // Node gives an empty buffer a null pointer, which no slice may have, so it comes as `undefined`.
    let buffer = cx.get::<Option<JsBuffer>>(index)?;
    let value = buffer.map(JsBuffer::into_value).transpose()?;
    Ok(value.map(|it| it.to_vec()).unwrap_or_default())
}

pub(crate) fn handle<T: Clone + 'static>(cx: &CallContext, index: usize) -> Result<T> {
    Ok(T::clone(&*cx.get::<External<T>>(index)?))
}
