//! Policies.

use crate::{callback::ToolParts, from_json, raise, to_json};
use pyo3::prelude::*;
use std::{collections::BTreeMap, path::PathBuf};

/// Everything that a guest may do, parsed once.
#[pyclass(frozen, module = "wasmhost")]
pub(crate) struct Policy(pub(crate) wasmhost::Policy);

type Given<'py> = Option<Bound<'py, PyAny>>;

#[pymethods]
impl Policy {
    #[staticmethod]
    #[pyo3(signature = (path, parameters = None))]
    fn load(path: PathBuf, parameters: Given<'_>) -> PyResult<Self> {
        wasmhost::Policy::load_with(path, values_of(parameters)?)
            .map(Self)
            .map_err(raise)
    }

    #[staticmethod]
    #[pyo3(signature = (toml, parameters = None))]
    fn parse(toml: &str, parameters: Given<'_>) -> PyResult<Self> {
        wasmhost::Policy::parse_with(toml, values_of(parameters)?)
            .map(Self)
            .map_err(raise)
    }

    #[staticmethod]
    #[pyo3(signature = (json, parameters = None))]
    fn from_json(json: &str, parameters: Given<'_>) -> PyResult<Self> {
        wasmhost::Policy::from_value_with(&from_json(json)?, values_of(parameters)?)
            .map(Self)
            .map_err(raise)
    }

    #[staticmethod]
    #[pyo3(signature = (policy, parameters = None))]
    fn from_dict(policy: Bound<'_, PyAny>, parameters: Given<'_>) -> PyResult<Self> {
        let json: String = convert("to_json", (&policy,), policy.py())?.extract()?;
        Self::from_json(&json, parameters)
    }

    fn to_json(&self) -> String {
        to_json(&self.0)
    }

    #[pyo3(signature = (tools = None))]
    fn describe(this: Bound<'_, Self>, tools: Given<'_>) -> PyResult<String> {
        let policy = &this.get().0;
        let Some(tools) = tools else {
            return Ok(policy.describe());
        };
        let granted: Vec<ToolParts> =
            convert("to_granted", (&this, tools), this.py())?.extract()?;
        let functions = granted.into_iter().map(|it| Ok(it.build()?.function()));
        Ok(policy.describe_with(&functions.collect::<PyResult<Vec<_>>>()?))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

fn values_of(parameters: Given<'_>) -> PyResult<BTreeMap<String, String>> {
    parameters.map_or(Ok(BTreeMap::new()), |given| {
        convert("to_parameters", (&given,), given.py())?.extract()
    })
}

/// Python's own values are best read by Python.
fn convert<'py>(
    function: &str,
    arguments: impl pyo3::call::PyCallArgs<'py>,
    py: Python<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    py.import("wasmhost._options")?
        .call_method1(function, arguments)
}
