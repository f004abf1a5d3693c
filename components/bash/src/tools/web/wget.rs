//! `wget`, for single files.

use super::{Request, explain, parse_url};
use crate::{
    sys::{executor, files},
    tools::{
        launchers::duration,
        options::Options,
        tool::{About, Done, Stop, Tool, join, usage},
    },
};
use bashkit::graft::Opening;

const SPEC: &str = "q|quiet O|output-document= P|directory-prefix= T|timeout= U|user-agent= header= post-data= spider no-verbose";
const MAX_REDIRECTS: usize = 20;
const NETWORK_FAILURE: i32 = 4;
const SERVER_ERROR: i32 = 8;

pub async fn wget(tool: &mut Tool<'_>) -> Done {
    let args = tool
        .call
        .args
        .iter()
        .map(|arg| if arg == "-nv" { "--no-verbose" } else { arg }.to_owned());
    let options = Options::parse(SPEC, &args.collect::<Vec<_>>())?;
    let limit = options
        .value("T")
        .map(duration)
        .transpose()?
        .filter(|limit| !limit.is_zero());
    if let Some(name) = options.value("O").filter(|name| *name != "-") {
        tool.stdout = Some(files::open(&tool.path(name), Opening::Truncate).about(name)?);
    }
    for url in options.required_operands()? {
        tool.trouble = NETWORK_FAILURE;
        let done = executor::within(limit, fetch(tool, &options, url)).await;
        // Even with -q, since a refusal by the policy looks like nothing else.
        tool.go_on(done.unwrap_or_else(|| usage(format!("{url}: timed out"))))
            .await?;
    }
    Ok(())
}

async fn fetch(tool: &mut Tool<'_>, options: &Options, url: &str) -> Done {
    let data = options.value("post-data");
    let mut request = Request {
        method: if data.is_some() {
            "POST"
        } else if options.has("spider") {
            "HEAD"
        } else {
            "GET"
        }
        .to_owned(),
        url: parse_url(url).or_else(|error| usage(format!("{url}: {error}")))?,
        headers: vec![
            (
                "User-Agent".into(),
                options.value("U").unwrap_or("Wget").into(),
            ),
            ("Accept".into(), "*/*".into()),
        ],
        body: data.unwrap_or_default().into(),
    };
    request.set_headers(
        data.map(|_| "Content-Type: application/x-www-form-urlencoded")
            .into_iter(),
    );
    request.set_headers(options.values("header"));
    let name = request.file_name().unwrap_or("index.html").to_owned();
    let failed = |failure| Stop::Error(explain(&failure));
    let (mut response, mut redirects) = (request.send().await.map_err(failed)?, 0);
    while redirects < MAX_REDIRECTS && request.follow(&response, false) {
        (response, redirects) = (request.send().await.map_err(failed)?, redirects + 1);
    }
    if response.status >= 300 {
        tool.trouble = SERVER_ERROR;
        return usage(format!("{url}: ERROR {}", response.status));
    }
    if options.has("spider") {
        return Ok(());
    }
    if !options.has("O") {
        let directory = tool.path(options.value("P").unwrap_or("."));
        files::make_directories(&directory).about(&directory)?;
        let numbered = (0..).map(|number| {
            if number == 0 {
                name.clone()
            } else {
                format!("{name}.{number}")
            }
        });
        let free = numbered
            .into_iter()
            .find(|name| !files::exists(&join(&directory, name)))
            .unwrap_or_default();
        tool.stdout = Some(files::open(&join(&directory, &free), Opening::Truncate).about(&free)?);
        if !options.has("q") {
            tool.say(format!("Saving to: ‘{free}’\n")).await;
        }
    }
    loop {
        match response.read().await.map_err(failed)? {
            chunk if chunk.is_empty() => return Ok(()),
            chunk => tool.put(chunk),
        }
        tool.flush().await?;
    }
}
