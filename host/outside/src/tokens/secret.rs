//! Reading a secret from where a policy says that it is, and making a header of it.

use super::{
    cloud::github::InstallationToken,
    credential::{Credential, FixedHeader},
};
use crate::{machine::files, secrets::Secrets};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use std::{env::VarError, sync::Arc};
use wasmhost_policy::{Cloud, Error, ErrorKind, Result, TokenGrant, TokenSource};

const MAX_TOKEN_BYTES: u64 = 16 << 10;

/// The secret of a token that exists before its session does.
pub(super) fn read_existing(name: &str, source: &TokenSource) -> Result<Option<String>> {
    Ok(Some(match source {
        TokenSource::Env(variable) => from_env(name, variable)?,
        TokenSource::File(path) => {
            let what = format!("file of token `{name}`");
            let bytes = files::read_bounded(path, &what, MAX_TOKEN_BYTES, ErrorKind::Policy)?;
            // What is not text becomes empty, which `credential` refuses.
            files::decode_text(&bytes).unwrap_or_default()
        }
        TokenSource::Mint(_)
        | TokenSource::Command(_)
        | TokenSource::Provider(_)
        | TokenSource::Cloud(_)
        | TokenSource::Inherited(_) => return Ok(None),
    }))
}

fn from_env(name: &str, variable: &str) -> Result<String> {
    match std::env::var(variable) {
        Ok(secret) => Ok(secret),
        // `credential` refuses an empty secret, in words that do not quote this one.
        Err(VarError::NotUnicode(_)) => Ok(String::new()),
        Err(VarError::NotPresent) => Err(Error::new(
            ErrorKind::Policy,
            format!("token `{name}` comes from the variable {variable}, which is not set"),
        )
        .with_help(format!("export {variable} before you run wasmhost"))),
    }
}

/// The header that `grant` puts `secret` in. From now on `secrets` blanks it wherever it turns up.
pub(super) fn credential(
    name: &str,
    grant: &TokenGrant,
    secret: &str,
    secrets: &Secrets,
) -> Result<Arc<dyn Credential>> {
    let in_header = |text: String| header(name, grant, secret, text, secrets);
    // No wildcard: a kind of token that signs must not fall into sending its key as a header.
    match grant.source {
        TokenSource::Env(_)
        | TokenSource::File(_)
        | TokenSource::Mint(_)
        | TokenSource::Command(_)
        | TokenSource::Provider(_)
        | TokenSource::Cloud(Cloud::Oauth(_))
        | TokenSource::Inherited(_) => Ok(Arc::new(in_header(grant.header_value(secret))?)),
        TokenSource::Cloud(Cloud::GithubApp(_)) => {
            let pair = BASE64_STANDARD.encode(format!("x-access-token:{secret}"));
            Ok(Arc::new(InstallationToken {
                for_the_api: in_header(grant.header_value(secret))?,
                for_git: in_header(format!("Basic {pair}"))?,
            }))
        }
        TokenSource::Cloud(Cloud::Aws(_)) => {
            Err(Error::new(ErrorKind::Host, "AWS's keys only sign"))
        }
    }
}

fn header(
    name: &str,
    grant: &TokenGrant,
    secret: &str,
    text: String,
    secrets: &Secrets,
) -> Result<FixedHeader> {
    // No control characters: scrubbing a stream relies on no secret having a line break.
    let is_usable = !secret.is_empty()
        && secret.len() as u64 <= MAX_TOKEN_BYTES
        && !secret.contains(char::is_control);
    let mut value = HeaderValue::from_str(&text)
        .ok()
        .filter(|_| is_usable)
        .ok_or_else(|| {
            Error::new(
                ErrorKind::Policy,
                format!("token `{name}` is empty, or is not one line of text"),
            )
            .with_help(format!(
                "its `{}` must give the secret and nothing else, in at most 16KiB",
                grant.source.key()
            ))
        })?;
    value.set_sensitive(true);
    secrets.add(secret, &text);
    Ok(FixedHeader {
        name: grant.header.clone(),
        value,
        secret: secret.to_owned(),
    })
}
