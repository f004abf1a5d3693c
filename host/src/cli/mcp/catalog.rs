//! The tools that the server offers, and what it tells a model about them.

use super::{arguments::object, file_tools::FileTool};
use crate::{
    cli::{console, runtime},
    describe,
    host::Host,
    policy::Policy,
    program::{Program, Source},
    session::Offered,
};
use rmcp::model::Tool;
use serde_json::{Map, Value, json};
use std::{collections::HashMap, sync::Arc};
use wasmhost_outside::machine;
use wasmhost_policy::{Denial, Error, ErrorKind, Result, text};
use wasmhost_protocol::call::Function;

pub(super) const PYTHON: &str = "run_python";
pub(super) const JAVASCRIPT: &str = "run_javascript";
pub(super) const BASH: &str = "run_bash";
pub(super) const CLOSE: &str = "close_session";
pub(super) const SEARCH: &str = "search_tools";
const MAX_FOUND: usize = 10;
/// The longest name of a tool that the providers of models accept.
const MAX_NAME_BYTES: usize = 64;

/// One tool that a component gives.
pub(super) struct Entry {
    pub(super) tool: Tool,
    pub(super) offered: Offered,
}

/// The built-in tools. Those that run code tell the model what the policy grants.
pub(super) fn script_tools(
    policy: &Policy,
    callable: &[Function],
    components: &[Entry],
) -> Vec<Tool> {
    let commands = components
        .iter()
        .filter(|entry| entry.offered.function.is_none());
    let commands = commands.map(|entry| format!("\nIt can run the command {}.", entry.tool.name));
    let commands = String::from_iter(commands);
    let granted = policy.describe_tools(callable);
    let describe = |language: &str| {
        format!(
            "{language} Print what you want to see. There are no sockets or native programs, and \
             /tmp is scratch space. {granted}{commands}"
        )
    };
    let mut arguments = json!({
        "code": { "type": "string", "description": "The source to run." },
        "stdin": { "type": "string", "description": "Its standard input. Not with `session`." },
        "session": {
            "type": "string",
            "description": format!("Leave this out to run in a fresh sandbox. Give \"new\" to keep variables and files for later calls, and then the id that it returns. One session takes calls in any language, over the same files. Python and JavaScript also return their last expression's value. {CLOSE} ends the session."),
        },
    });
    let python = describe(
        "Runs Python 3.14 in a sandbox, with the standard library, requests and httpx. It has \
         NumPy, pandas or their like only if they are named below. `display(x)` shows you a figure, \
         an image or a table, and so does `plt.show()`.",
    );
    let python = tool(PYTHON, python, object(arguments.clone(), &["code"]), None);
    let bash = describe(&format!(
        "Runs bash in a sandbox. A session keeps its directory and variables. {}",
        describe::commands()
    ));
    let bash = tool(BASH, bash, object(arguments.clone(), &["code"]), None);
    arguments["typescript"] =
        json!({ "type": "boolean", "description": "The code has TypeScript's types." });
    let javascript = describe(
        "Runs JavaScript or TypeScript in a sandbox, much as Node 20 would, with fetch and Node's \
         main modules.",
    );
    let closing = json!({
        "session": { "type": "string", "description": "The session's id." },
        "discard": { "type": "boolean", "description": "Drop its file changes." },
    });
    let close = "Ends a session of several steps. Its file changes reach the real files only now, \
                 as far as the policy lets them.";
    let query = json!({ "query": { "type": "string", "description": "A few words." } });
    let search = Tool::new(
        SEARCH,
        "Finds the tools that code in the sandbox can call, and gives each one's signature.",
        object(query, &["query"])
            .as_object()
            .cloned()
            .unwrap_or_default(),
    );
    let more = FileTool::ALL.map(FileTool::describe).into_iter();
    let more = more.chain((!callable.is_empty()).then_some(search));
    let more = more.filter(|tool| components.iter().all(|entry| entry.tool.name != tool.name));
    let running = [
        python,
        tool(JAVASCRIPT, javascript, object(arguments, &["code"]), None),
        bash,
        tool(CLOSE, close.to_owned(), object(closing, &["session"]), None),
    ];
    running.into_iter().chain(more).collect()
}

/// Those of the policy's MCP servers, and the components' functions. A server that fails is reported
/// on stderr and left out.
pub(super) async fn tools_for_scripts(
    host: Host,
    policy: Policy,
    components: impl Future<Output = Arc<Vec<Entry>>>,
) -> Arc<[Function]> {
    let survey = host.services.survey(&policy.parsed, &[], &[]).await;
    let survey = survey.inspect_err(console::error).unwrap_or_default();
    survey
        .failures
        .iter()
        .for_each(|why| console::say(format!("warning: {why}")));
    let components = components.await;
    let served = components
        .iter()
        .filter_map(|entry| entry.offered.as_tool());
    let is_as_pinned = |tool: &Function| {
        let is_as_pinned = policy.grants().decide_tool_pin(&tool.name, &tool.sha256());
        is_as_pinned
            .inspect_err(|denial| console::say(format!("warning: {denial}")))
            .is_ok()
    };
    let granted = survey
        .tools
        .into_values()
        .filter(|it| policy.grants().tool(&it.name).is_some());
    granted.chain(served).filter(is_as_pinned).collect()
}

pub(super) fn search(tools: &[Function], query: &str) -> String {
    let found = describe::search(tools, query);
    let note = match found.len() {
        0 => "[no tool has any of those words]".to_owned(),
        count if count > MAX_FOUND => {
            format!("[{} more match; use other words]", count - MAX_FOUND)
        }
        _ => String::new(),
    };
    found
        .into_iter()
        .take(MAX_FOUND)
        .map(describe::entry_of)
        .chain([note])
        .collect()
}

/// Compiles the components, and gives each of their tools a name. A component that cannot be loaded
/// is reported on stderr and left out.
pub(super) async fn load(host: Host, policy: Policy, sources: Vec<Source>) -> Vec<Entry> {
    let mut found: Vec<(Program, Option<Function>)> = Vec::new();
    for source in sources {
        let name = source.name.clone();
        match offers(&host, &policy, source).await {
            Ok(offers) => found.extend(offers),
            Err(error) => console::say(format!("{name} is not offered: {error}")),
        }
    }
    let choices: Vec<[String; 3]> = found
        .iter()
        .map(|(program, function)| names_for(program, function.as_ref()))
        .collect();
    // Each tool gets the shortest of its names that no other could have, or else a number.
    let mut uses: HashMap<&str, usize> =
        [(PYTHON, 1), (JAVASCRIPT, 1), (BASH, 1), (CLOSE, 1)].into();
    for names in &choices {
        let distinct = names
            .iter()
            .enumerate()
            .filter(|(index, name)| !names[..*index].contains(name));
        distinct.for_each(|(_, name)| *uses.entry(name).or_default() += 1);
    }
    let mut entries = Vec::new();
    for ((program, function), names) in found.into_iter().zip(&choices) {
        let unique = names.iter().find(|name| uses[name.as_str()] == 1).cloned();
        let name =
            unique.unwrap_or_else(|| plain_name(&format!("{}_{}", entries.len() + 1, names[1])));
        entries.push(Entry {
            tool: describe(&name, &program, function.as_ref(), &policy),
            offered: Offered {
                name,
                program,
                function,
            },
        });
    }
    entries
}

async fn offers(
    host: &Host,
    policy: &Policy,
    source: Source,
) -> Result<Vec<(Program, Option<Function>)>> {
    let refused = |denial: &Denial| Error::new(ErrorKind::Program, denial.to_string());
    // A program that is not pinned never reaches the compiler.
    policy
        .grants()
        .decide_program(&source.name, &source.sha256)
        .map_err(|denial| refused(&denial))?;
    let loader = host.clone();
    let program = machine::blocking(move || runtime::compile(&loader, source)).await?;
    let command = program
        .code()
        .map_err(refused)?
        .surface
        .is_command
        .then_some(None);
    let functions = host.functions(&program).await?.into_iter().map(Some);
    Ok(functions
        .chain(command)
        .map(|function| (program.clone(), function))
        .collect())
}

/// The names that a tool could have, from the shortest to the most exact.
fn names_for(program: &Program, function: Option<&Function>) -> [String; 3] {
    let stem = program
        .name()
        .rsplit_once('.')
        .map_or(program.name(), |(stem, _)| stem);
    let Some(Function { name, .. }) = function else {
        return [stem, &format!("{stem}_main"), program.name()].map(plain_name);
    };
    let (interface, short) = name.rsplit_once('#').unwrap_or(("", name));
    let interface = interface
        .rsplit('/')
        .next()
        .and_then(|last| last.split('@').next())
        .unwrap_or_default();
    [
        short,
        &format!("{stem}_{short}"),
        &format!("{stem}_{interface}_{short}"),
    ]
    .map(plain_name)
}

fn plain_name(text: &str) -> String {
    let plain = text.chars().map(|c| {
        if c.is_ascii_alphanumeric() || c == '-' {
            c
        } else {
            '_'
        }
    });
    Some(plain.take(MAX_NAME_BYTES).collect::<String>())
        .filter(|name| !name.is_empty())
        .unwrap_or("_".to_owned())
}

fn describe(name: &str, program: &Program, function: Option<&Function>, policy: &Policy) -> Tool {
    let sandbox = format!("It runs in a sandbox. {}", policy.describe());
    let Some(function) = function else {
        let arguments = json!({
            "args": { "type": "array", "items": { "type": "string" }, "description": "Its command-line arguments." },
            "stdin": { "type": "string", "description": "Its standard input." },
        });
        return tool(
            name,
            format!("Runs the program {}. {sandbox}", program.name()),
            object(arguments, &[]),
            None,
        );
    };
    let own = match function
        .description
        .lines()
        .map(text::visible)
        .collect::<Vec<_>>()
        .join("\n")
    {
        none if none.is_empty() => format!(
            "Calls {} in {}.",
            text::visible(&function.name),
            program.name()
        ),
        words => text::shorten(&words, 4096).into_owned(),
    };
    tool(
        name,
        format!("{own}\n\n{sandbox}"),
        function.input_schema.clone(),
        function.output_schema.clone(),
    )
}

/// Describes a tool. Its output schema is that of the report, with the schema of what the function
/// returns as `result`.
fn tool(name: &str, description: String, input: Value, result: Option<Value>) -> Tool {
    let members = |schema: Value| {
        if let Value::Object(members) = schema {
            members
        } else {
            Map::new()
        }
    };
    let (mut input, text) = (members(input), json!({ "type": "string" }));
    input.insert("type".to_owned(), "object".into());
    let mut output = json!({
        "type": "object",
        "properties": {
            "session": text, "outcome": { "type": ["string", "null"] }, "exit_code": { "type": ["integer", "null"] },
            "stdout": text, "stderr": text, "text": { "type": ["string", "null"] }, "outputs": { "type": "array" }, "denials": { "type": "array" }, "labels": { "type": "array", "items": text },
        },
        "required": ["session", "outcome", "stdout", "stderr", "denials", "labels"],
    });
    // A schema that refers to its own root is left out, since that root would be the report.
    if let Some(mut result) = result
        .filter(|schema| !schema.to_string().contains("\"#\""))
        .map(members)
    {
        // References to definitions start at the root, so the definitions move there.
        result.remove("$schema");
        for key in ["$defs", "definitions"] {
            result
                .remove(key)
                .into_iter()
                .for_each(|definitions| output[key] = definitions);
        }
        output["properties"]["result"] = json!({ "anyOf": [result, { "type": "null" }] });
    }
    Tool::new(name.to_owned(), description, input).with_raw_output_schema(Arc::new(members(output)))
}
