//! Calling the functions of the program that embeds wasmhost.

use crate::{Definition, Result, sys};
use serde::{Serialize, de::DeserializeOwned};

/// A call under way. Dropping it cancels the call.
#[must_use = "dropping a call cancels it"]
pub struct Call(Result<sys::Call>);

/// The functions that this session may call.
pub fn list() -> Vec<Definition> {
    sys::list_tools()
}

/// Calls `name`, and waits for its result.
pub fn call<T: DeserializeOwned>(name: &str, input: impl Serialize) -> Result<T> {
    start(name, input).wait()
}

/// Starts a call and returns at once, so that several can run together.
pub fn start(name: &str, input: impl Serialize) -> Call {
    Call(
        serde_json::to_string(&input)
            .map(|json| sys::Call::start(name, &json))
            .map_err(Into::into),
    )
}

impl Call {
    /// Waits for the result.
    pub fn wait<T: DeserializeOwned>(self) -> Result<T> {
        Ok(serde_json::from_str(&self.0?.wait()?)?)
    }
}
