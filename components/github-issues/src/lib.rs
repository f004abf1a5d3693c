//! Reads and comments on a GitHub repository's issues. It never sees its token: the host attaches
//! that.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmhost_guest::{Result, http, json, tool};

wasmhost_guest::export!(list_issues, comment);

const PAGE_SIZE: usize = 100;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    #[default]
    Open,
    Closed,
    All,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Issue {
    number: u64,
    title: String,
    body: Option<String>,
    #[serde(rename(deserialize = "html_url"))]
    url: String,
    /// GitHub lists pull requests among the issues.
    #[serde(default, skip_serializing)]
    pull_request: Option<wasmhost_guest::Value>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Comment {
    #[serde(rename(deserialize = "html_url"))]
    url: String,
}

/// Lists a repository's issues, newest first, without its pull requests.
#[tool]
fn list_issues(
    /// Such as `acme/widgets`.
    repository: &str,
    #[serde(default)] state: State,
    /// The most issues to return. The default is 30.
    limit: Option<usize>,
) -> Result<Vec<Issue>> {
    let (limit, state) = (limit.unwrap_or(30), json!(state));
    let mut issues = Vec::new();
    for page in 1.. {
        let request =
            api("GET", repository, "issues")?.query("state", state.as_str().unwrap_or_default());
        let listed: Vec<Issue> = request
            .query("per_page", PAGE_SIZE)
            .query("page", page)
            .send()?
            .success()?
            .json()?;
        let is_last = listed.len() < PAGE_SIZE;
        issues.extend(
            listed
                .into_iter()
                .filter(|issue| issue.pull_request.is_none()),
        );
        if is_last || issues.len() >= limit {
            break;
        }
    }
    issues.truncate(limit);
    Ok(issues)
}

/// Adds a comment to an issue.
#[tool]
fn comment(
    /// Such as `acme/widgets`.
    repository: &str,
    issue: u64,
    /// In Markdown.
    text: &str,
) -> Result<Comment> {
    api("POST", repository, &format!("issues/{issue}/comments"))?
        .json(json!({ "body": text }))
        .send()?
        .success()?
        .json()
}

/// `GITHUB_API_URL` names a GitHub Enterprise server.
fn api(method: &str, repository: &str, path: &str) -> Result<http::Request> {
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if !repository
        .split_once('/')
        .is_some_and(|(owner, name)| is_name(owner) && is_name(name))
    {
        return Err(format!("`{repository}` is not a repository; write OWNER/NAME").into());
    }
    let base =
        std::env::var("GITHUB_API_URL").unwrap_or_else(|_| "https://api.github.com".to_owned());
    Ok(
        http::request(method, format!("{base}/repos/{repository}/{path}"))
            .header("accept", "application/vnd.github+json"),
    )
}
