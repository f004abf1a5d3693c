//! The records of a token's life. Neither holds its secret.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TokenIssued {
    /// Its name in the policy.
    pub name: String,
    /// The policy's key for where it comes from, such as `env` or `mint`.
    pub source: String,
    /// The `jti` of a minted token, or AWS's access key id. This and the fields after it are null where
    /// the source does not say.
    pub id: Option<String>,
    pub audience: Option<String>,
    pub scopes: Option<Vec<String>>,
    /// In RFC 3339.
    pub expires: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TokenRevoked {
    /// Null if it is from an earlier session whose pending revocation cannot be read.
    pub name: Option<String>,
    /// The earlier session that it belongs to, if this is a retry.
    pub session: Option<String>,
    /// The `jti` of a minted token, or AWS's access key id.
    pub id: Option<String>,
    /// When a minted token would have expired, or one that is left to expire will, in RFC 3339.
    pub expires: Option<String>,
    pub how: TokenEnd,
    /// Why it could not be revoked.
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum TokenEnd {
    /// It no longer works.
    Revoked,
    /// It may still work. A later session tries again.
    Failed,
    /// It was issued for this session, and the policy gives no way to revoke it.
    #[serde(rename = "left to expire")]
    LeftToExpire,
    /// It existed before the session, which only forgets it.
    Dropped,
}

crate::report::display_as_json_word!(TokenEnd);
