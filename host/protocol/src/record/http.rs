//! The two records of an HTTP exchange.

use super::Payload;
use serde::{Deserialize, Serialize};

/// Each name with its value, in the order that they were sent. A credential's value is `[removed]`.
pub type HeaderPairs = Vec<(String, String)>;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Request {
    /// Counts the session's requests from 1.
    pub id: u64,
    pub method: String,
    pub url: String,
    /// Pairs of a name and a value. A credential's value is `[removed]`.
    pub headers: HeaderPairs,
    /// The index of the `[[http]]` rule that allowed it. Null if a person allowed it outside the
    /// grants.
    pub rule: Option<usize>,
    /// The MCP server that the host has sent it to, for a tool. It then has no `rule`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The name of the token that was attached.
    pub token: Option<String>,
    /// The proxy that it went through.
    pub proxy: Option<String>,
    pub address_check: AddressCheck,
    /// What it asks of a git server, if it is a push that `push` has judged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub push: Vec<BranchMove>,
}

/// One branch of a git push.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BranchMove {
    pub branch: String,
    /// The commit that the guest says it is at. Null for a new branch.
    pub old: Option<String>,
    pub new: String,
}

/// Whether wasmhost saw the address that the host's name resolved to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum AddressCheck {
    /// It resolved the name itself, and connected only if the rule allows that kind of address.
    Checked,
    /// A proxy resolved the name.
    Unchecked,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Response {
    /// That of the request.
    pub id: u64,
    pub url: String,
    /// Null if no answer came.
    pub status: Option<u16>,
    /// Pairs of a name and a value. A credential's value is `[removed]`.
    pub headers: Option<HeaderPairs>,
    /// The address and port that it connected to.
    pub address: Option<String>,
    /// The connection had served an earlier request.
    pub reused: bool,
    /// It was sent a second time, because a reused connection turned out to be closed.
    pub repeated: bool,
    pub request_body: Payload<'static>,
    /// As the guest got it: decoded if it had to be, and with tokens blanked.
    pub body: Payload<'static>,
    /// The guest read the body to its end.
    pub complete: bool,
    pub error: Option<String>,
}
