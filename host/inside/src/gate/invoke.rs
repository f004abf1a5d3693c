//! The ways into a component: its `main`, an exported function, or one of its tools.

use super::{
    PROCESSES, StoreData,
    guest_types::{Definition, ToolError},
    linker, script,
};
use crate::call;
use serde_json::Value;
use std::sync::{Arc, OnceLock};
use tokio::sync::SemaphorePermit;
use wasmhost_policy::{Error, Limit, text};
use wasmhost_protocol::{
    call::Export,
    seam::{Call, Ending, Surface},
};
use wasmtime::{
    Engine, Result, Store,
    component::{Component, ComponentExportIndex, Instance, InstancePre, Val},
    format_err,
};

/// The most that is kept of a tool's error message, which the guest chose.
const MAX_MESSAGE_BYTES: usize = 16 << 10;

/// A component whose imports are all resolved to the gate.
pub struct Linked {
    pre: InstancePre<StoreData>,
    /// The `run` of `wasi:cli/run`, if the program is a command.
    run: Option<ComponentExportIndex>,
    /// `list-tools` and `call-tool`.
    tool: Option<(ComponentExportIndex, ComponentExportIndex)>,
    pub(crate) is_preview1: bool,
    /// Found on first use, since running a command never needs them.
    exports: OnceLock<Vec<Export>>,
}

/// Code for one process to run.
pub struct Runnable {
    pub(crate) linked: Arc<Linked>,
    /// The same code outside the pool, which needs no place.
    pub(crate) plain: Arc<Linked>,
    /// Its place in the pool, if it has one. The store holds that place until it is dropped, so this
    /// has to outlive it.
    pub(crate) place: Option<SemaphorePermit<'static>>,
}

impl Runnable {
    pub(crate) fn outside_the_pool(plain: &Arc<Linked>) -> Self {
        Self {
            linked: plain.clone(),
            plain: plain.clone(),
            place: None,
        }
    }
}

/// How the guest ended, and what it returned.
type Returned = (Ending, Option<Value>);

impl Linked {
    /// Fails if the component imports something that the gate lacks, or has with another type.
    pub fn new(component: &Component, is_preview1: bool) -> Result<Self> {
        let export = |interface: &str, name: &str| {
            component.get_export_index(Some(&component.get_export_index(None, interface)?), name)
        };
        let tool = |name| export("wasmhost:guest/tool@0.1.0", name);
        Ok(Self {
            pre: linker(component).instantiate_pre(component)?,
            run: export("wasi:cli/run@0.2.0", "run"),
            tool: tool("list-tools").zip(tool("call-tool")),
            is_preview1,
            exports: OnceLock::new(),
        })
    }

    /// What the outside needs to know of the program, so that it never has to load the code.
    pub fn surface(&self) -> Surface {
        let component = self.pre.component().component_type();
        let imports = |interface| {
            component
                .imports(self.engine())
                .any(|(name, _)| name.starts_with(interface))
        };
        Surface {
            is_command: self.run.is_some(),
            is_preview1: self.is_preview1,
            asks_for_script: imports(script::INTERFACE),
            starts_processes: imports(PROCESSES),
            has_tools: self.has_tools(),
            exports: self.exports().to_vec(),
        }
    }

    fn has_tools(&self) -> bool {
        self.tool.is_some()
    }

    fn exports(&self) -> &[Export] {
        self.exports
            .get_or_init(|| call::exported_functions(self.pre.component()))
    }

    pub(crate) fn engine(&self) -> &Engine {
        self.pre.engine()
    }

    /// Instantiates the component and makes `call`, or runs the command if there is none.
    /// Instantiating runs guest code too, so it belongs under the same deadline.
    pub(super) async fn invoke(
        &self,
        store: &mut Store<StoreData>,
        call: Option<Call>,
    ) -> Result<Returned> {
        let instance = self.pre.instantiate_async(&mut *store).await?;
        match call {
            Some(Call::Named { name, input }) if self.has_tools() => {
                self.call_tool(store, instance, &name, &input).await
            }
            Some(Call::Named { name, input }) => {
                self.call_export(
                    store,
                    instance,
                    wasmhost_protocol::call::find(self.exports(), &name)?,
                    &input,
                )
                .await
            }
            Some(Call::ListTools) => Ok((
                Ending::Exited(0),
                Some(serde_json::to_value(
                    self.list_tools(store, instance).await?,
                )?),
            )),
            None => {
                let export = self
                    .run
                    .ok_or_else(|| format_err!("the program is not a command"))?;
                let run = instance.get_typed_func::<(), (Result<(), ()>,)>(&mut *store, export)?;
                let (status,) = run.call_async(store, ()).await?;
                Ok((Ending::Exited(status.is_err().into()), None))
            }
        }
    }

    async fn list_tools(
        &self,
        store: &mut Store<StoreData>,
        instance: Instance,
    ) -> Result<Vec<wasmhost_protocol::call::Definition>> {
        let Some((export, _)) = self.tool else {
            return Ok(Vec::new());
        };
        let list = instance.get_typed_func::<(), (Vec<Definition>,)>(&mut *store, export)?;
        Ok(list
            .call_async(store, ())
            .await?
            .0
            .into_iter()
            .map(Into::into)
            .collect())
    }

    async fn call_tool(
        &self,
        store: &mut Store<StoreData>,
        instance: Instance,
        name: &str,
        input: &Value,
    ) -> Result<Returned> {
        let (_, export) = self
            .tool
            .ok_or_else(|| format_err!("the program has no tools"))?;
        let call = instance
            .get_typed_func::<(&str, &str), (Result<String, ToolError>,)>(&mut *store, export)?;
        let shown = |message: String| text::shorten(&message, MAX_MESSAGE_BYTES).into_owned();
        let ending = match call
            .call_async(&mut *store, (name, &input.to_string()))
            .await?
            .0
        {
            Ok(json) => {
                // The size is checked before the JSON is parsed, which takes many times that much.
                store
                    .data()
                    .control
                    .admit(Limit::Output, json.len() as u64, || {
                        "the tool's result is too large".to_owned()
                    })?;
                let result = serde_json::from_str(&json)
                    .map_err(|cause| format_err!("the tool's result is not JSON: {cause}"))?;
                return Ok((Ending::Exited(0), Some(result)));
            }
            Err(ToolError::Failed(why)) => Ending::ToolFailed(shown(why)),
            Err(ToolError::InvalidInput(why)) => {
                Ending::BadCall(shown(format!("the input of `{name}` is wrong: {why}")))
            }
            // A program that has tools may export plain functions as well.
            Err(ToolError::UnknownTool) => {
                match wasmhost_protocol::call::find(self.exports(), name) {
                    Ok(export) => return self.call_export(store, instance, export, input).await,
                    Err(_) => Ending::BadCall(
                        unknown_tool(name, &self.list_tools(store, instance).await?).to_string(),
                    ),
                }
            }
        };
        Ok((ending, None))
    }
    /// A function that returns an `err` counts as failed, like a command that exits with 1.
    async fn call_export(
        &self,
        store: &mut Store<StoreData>,
        instance: Instance,
        export: &Export,
        input: &Value,
    ) -> Result<Returned> {
        let arguments = match crate::call::arguments(export, input) {
            Ok(arguments) => arguments,
            Err(wrong) => return Ok((Ending::BadCall(wrong.to_string()), None)),
        };
        let func = instance
            .get_func(
                &mut *store,
                crate::call::index_in(export, self.pre.component())
                    .ok_or_else(|| format_err!("the export is missing"))?,
            )
            .ok_or_else(|| format_err!("the export is not a function"))?;
        // wasmtime wants a slot for the result, and overwrites whatever is in it.
        let mut results = Vec::from_iter(export.has_result().then_some(Val::Bool(false)));
        func.call_async(store, &arguments, &mut results).await?;
        let failed = matches!(results[..], [Val::Result(Err(_))]);
        Ok((
            Ending::Exited(failed.into()),
            Some(results.pop().map(call::to_json).unwrap_or_default()),
        ))
    }
}

fn unknown_tool(name: &str, tools: &[wasmhost_protocol::call::Definition]) -> Error {
    let names = text::quoted_list(tools.iter().map(|tool| tool.name.as_str()));
    wasmhost_protocol::call::input_error(
        &format!("the program has no tool `{name}`"),
        &format!("it has {}", if tools.is_empty() { "none" } else { &names }),
    )
}
