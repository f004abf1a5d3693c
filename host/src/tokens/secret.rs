//! Reading a secret from where a policy says that it is, and making a header of it.

use crate::{
    Error, ErrorKind, Result, files,
    policy::{TokenGrant, TokenSource},
    secrets::Secrets,
};
use http::HeaderValue;
use std::env::VarError;

const MAX_TOKEN_BYTES: u64 = 16 << 10;

/// The secret of a token that exists before its session does.
pub(super) fn read_standing(name: &str, source: &TokenSource) -> Result<Option<String>> {
    Ok(Some(match source {
        TokenSource::Env(variable) => from_env(name, variable)?,
        TokenSource::File(path) => {
            let what = format!("file of token `{name}`");
            let bytes = files::read_bounded(path, &what, MAX_TOKEN_BYTES, ErrorKind::Policy)?;
            files::decode_text(&bytes).unwrap_or_default()
        }
        _ => return Ok(None),
    }))
}

fn from_env(name: &str, variable: &str) -> Result<String> {
    match std::env::var(variable) {
        Ok(secret) => Ok(secret),
        Err(VarError::NotUnicode(_)) => Ok(String::new()),
        Err(VarError::NotPresent) => Err(Error::new(
            ErrorKind::Policy,
            format!("token `{name}` comes from the variable {variable}, which is not set"),
        )
        .with_help(format!("export {variable} before you run wasmhost"))),
    }
}

/// Adds the secret to `secrets`.
pub(super) fn header_value(
    name: &str,
    grant: &TokenGrant,
    secret: &str,
    secrets: &Secrets,
) -> Result<HeaderValue> {
    let text = grant.header_value(secret);
    let is_usable =
        !secret.is_empty() && secret.len() as u64 <= MAX_TOKEN_BYTES && !secret.contains(char::is_control);
    let mut value = HeaderValue::from_str(&text).ok().filter(|_| is_usable).ok_or_else(|| {
        Error::new(ErrorKind::Policy, format!("token `{name}` is empty, or is not one line of text"))
            .with_help(format!(
                "its `{}` must give the secret and nothing else, in at most 16KiB",
                grant.source.key()
            ))
    })?;
    value.set_sensitive(true);
    secrets.add(secret, &text);
    Ok(value)
}
