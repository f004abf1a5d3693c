//! The embedder's functions and those of other MCP `servers`, which a guest may call where the policy
//! grants them.

mod calls;
mod servers;

pub use calls::{Offer, Served, Toolbox};
use futures::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
pub use servers::Servers;
use std::{fmt, sync::Arc};
use wasmhost_policy::{Error, ErrorKind, Result, parse_tool_name, text};
use wasmhost_protocol::call::Function;

/// A function of yours that guests can call, once it is given to `HostBuilder::tool` or
/// `Task::tool` and a policy's `[[tool]]` entry names it. Cheap to clone.
///
/// The guest chooses the input, so treat it as hostile. It is told the text of an error, and
/// nothing of a panic. Each call is a task of its own on the runtime, and is dropped if the session
/// ends first.
///
/// ```
/// # use wasmhost_outside as wasmhost;
/// #[derive(serde::Deserialize)]
/// struct Pair { a: i64, b: i64 }
///
/// let add = wasmhost::Tool::new("add", |Pair { a, b }| async move { a.checked_add(b).ok_or("too large") })
///     .description("Adds two whole numbers.");
/// ```
#[derive(Clone)]
#[must_use]
#[warn(missing_docs)]
pub struct Tool {
    name: String,
    description: String,
    input_schema: Value,
    output_schema: Option<Value>,
    run: Arc<Run>,
}

/// The guest is told the text of each.
#[derive(Debug, thiserror::Error)]
enum ToolError {
    #[error("the input is wrong: {}", text::shorten(&.0.to_string(), 1024))]
    WrongInput(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The embedder's own error, which only has to be displayable.
    #[error("{0}")]
    Failed(String),
    #[error("its result is not JSON: {0}")]
    ResultNotJson(#[source] serde_json::Error),
    #[error("it panicked")]
    Panicked,
}

/// From JSON to JSON.
type Run = dyn Fn(&str) -> BoxFuture<'static, Result<String, ToolError>> + Send + Sync;

#[warn(missing_docs)]
impl Tool {
    /// `function` can take and return [`serde_json::Value`], or types of your own.
    pub fn new<I, O, E, F>(
        name: impl Into<String>,
        function: impl Fn(I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned,
        O: Serialize,
        E: fmt::Display,
        F: Future<Output = Result<O, E>> + Send + 'static,
    {
        let function = move |json: &str| -> BoxFuture<'static, Result<String, ToolError>> {
            let running = parse_input(json).map(&function);
            Box::pin(async move {
                let output = running?
                    .await
                    .map_err(|error| ToolError::Failed(error.to_string()))?;
                serde_json::to_string(&output).map_err(ToolError::ResultNotJson)
            })
        };
        Self {
            name: name.into(),
            description: String::new(),
            input_schema: json!({ "type": "object" }),
            output_schema: None,
            run: Arc::new(function),
        }
    }

    /// Tells the guest what it does.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// Tells the guest the JSON Schema of its input. Only the function's own type is enforced.
    pub fn input_schema(mut self, schema: Value) -> Self {
        self.input_schema = schema;
        self
    }

    /// Tells the guest the JSON Schema of its result.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.output_schema = Some(schema);
        self
    }

    #[doc(hidden)]
    pub fn function(&self) -> Function {
        let Self {
            name,
            description,
            input_schema,
            output_schema,
            ..
        } = self.clone();
        Function::new(name, description, input_schema, output_schema)
    }
}

/// Refuses a name that no policy could grant, or that two tools have.
pub fn check_names(tools: &[Tool]) -> Result<()> {
    for (index, Tool { name, .. }) in tools.iter().enumerate() {
        let wrong = |problem: &str, help| {
            Error::new(
                ErrorKind::Input,
                format!("`{}` {problem}", text::inert(name)),
            )
            .with_help(help)
        };
        parse_tool_name(name).map_err(|invalid| wrong(&invalid.problem, invalid.help))?;
        if tools[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(wrong(
                "is the name of two tools",
                "rename one of them".to_owned(),
            ));
        }
    }
    Ok(())
}

fn parse_input<I: DeserializeOwned>(json: &str) -> Result<I, ToolError> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let input = serde_path_to_error::deserialize(&mut reader)
        .map_err(|cause| ToolError::WrongInput(cause.into()))?;
    // Anything after the first value is an error too.
    reader
        .end()
        .map_err(|cause| ToolError::WrongInput(cause.into()))?;
    Ok(input)
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
