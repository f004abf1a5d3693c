//! `tools`, which lists, searches and calls the tools that the host offers.

use super::tool::{Done, Stop, Tool, usage};
use crate::{
    bindings::tools::{self, Definition, Error},
    sys::executor,
};
use serde_json::Value;
use std::cmp::Reverse;

const USAGE: &str = "usage: tools                  list them
       tools --search WORDS   show those that match, with their schemas
       tools NAME [JSON | -]  call one, with its input as an object; - reads that from stdin";
const MAX_FOUND: usize = 10;

pub async fn tools(tool: &mut Tool<'_>) -> Done {
    let args = tool.call.args;
    match Vec::from_iter(args.iter().map(String::as_str))[..] {
        [] | ["--list"] => {
            for listed in tools::list_tools() {
                let summary = listed.description.trim().lines().next().unwrap_or_default();
                tool.print(format!("{}\t{summary}\n", listed.name)).await?;
            }
            Ok(())
        }
        ["--search", ref words @ ..] => search(tool, &words.join(" ").to_lowercase()).await,
        ["-h" | "--help"] => tool.print(format!("{USAGE}\n")).await,
        [name] if !name.starts_with('-') => call(tool, name, "{}").await,
        [name, "-"] => {
            let input = tool.read("-").await?;
            call(tool, name, &String::from_utf8_lossy(&input)).await
        }
        [name, input] if !name.starts_with('-') => call(tool, name, input).await,
        _ => usage(format!("wrong arguments\n{USAGE}")),
    }
}

async fn search(tool: &mut Tool<'_>, query: &str) -> Done {
    let score = |listed: &Definition| {
        let (name, description) = (
            listed.name.to_lowercase(),
            listed.description.to_lowercase(),
        );
        let of_word =
            |word| 2 * usize::from(name.contains(word)) + usize::from(description.contains(word));
        query.split_whitespace().map(of_word).sum::<usize>()
    };
    let mut found = tools::list_tools();
    found.retain(|listed| score(listed) > 0);
    found.sort_by_cached_key(|listed| Reverse(score(listed)));
    for listed in found.iter().take(MAX_FOUND) {
        let Definition {
            name,
            description,
            input_schema,
            output_schema,
        } = listed;
        let gives = output_schema
            .as_ref()
            .map(|schema| format!("  gives {schema}\n"));
        let description = description.trim().replace('\n', "\n  ");
        tool.print(format!(
            "{name}\n  {description}\n  takes {input_schema}\n{}",
            gives.unwrap_or_default()
        ))
        .await?;
    }
    if found.is_empty() {
        Err(Stop::Status(1))
    } else {
        Ok(())
    }
}

/// A result that is text is printed as it is, and any other as JSON.
async fn call(tool: &mut Tool<'_>, name: &str, input: &str) -> Done {
    if let Err(cause) = serde_json::from_str::<Value>(input) {
        return usage(format!(
            "the input is not JSON: {cause}; write it as '{{\"key\": \"value\"}}'"
        ));
    }
    let call = tools::start(name, input);
    executor::ready(call.subscribe()).await;
    match call.wait() {
        Ok(json) => {
            let text = serde_json::from_str::<String>(&json).unwrap_or(json);
            tool.print(format!("{}\n", text.strip_suffix('\n').unwrap_or(&text)))
                .await
        }
        Err(Error::Denied(why)) => usage(format!("denied by the sandbox's policy: {why}")),
        Err(Error::Failed(why)) => usage(format!("{name}: {why}")),
    }
}
