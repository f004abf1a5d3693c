//! OAuth 2: client credentials (RFC 6749), token exchange (RFC 8693) and revocation (RFC 7009).

use super::{Call, Issued, lacking, read_text};
use crate::{
    secrets::Secrets,
    tokens::courier::Courier,
    tokens::{failure::Failure, revoker::Revoker},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use std::time::{Duration, SystemTime};
use url::form_urlencoded;
use wasmhost_policy::{Endpoint, Oauth};

const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const JWT: &str = "urn:ietf:params:oauth:token-type:jwt";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

pub(super) async fn issue(
    grant: &Oauth,
    network: &dyn Courier,
    secrets: &Secrets,
) -> Result<Issued, Failure> {
    let login = log_in(grant, secrets)?;
    // A client with no secret only names itself.
    let client_id = grant.client_id.as_deref().filter(|_| login.is_none());
    let subject = grant
        .subject_token_file
        .as_ref()
        .map(|path| read_text(path, "subject token"));
    let (subject, scope) = (subject.transpose()?, grant.scopes.join(" "));
    let mut fields = vec![
        ("client_id", client_id),
        ("scope", Some(&*scope).filter(|it| !it.is_empty())),
        ("audience", grant.audience.as_deref()),
        ("resource", grant.resource.as_deref()),
    ];
    match &subject {
        None => fields.push(("grant_type", Some("client_credentials"))),
        Some(subject) => {
            secrets.add(subject, subject);
            fields.extend([
                ("grant_type", Some(EXCHANGE)),
                ("subject_token", Some(&**subject)),
                (
                    "subject_token_type",
                    grant.subject_token_type.as_deref().or(Some(JWT)),
                ),
                ("requested_token_type", Some(ACCESS_TOKEN)),
            ]);
        }
    }
    let asked = SystemTime::now();
    let answer = post(&grant.url, login.as_deref(), &fields)
        .ask(network)
        .await?;
    let secret = answer["access_token"]
        .as_str()
        .ok_or_else(|| lacking(&grant.url, "access_token"))?;
    // Some servers send the number as a string.
    let life = &answer["expires_in"];
    let life = life.as_u64().or_else(|| life.as_str()?.parse().ok());
    let scopes = Vec::from_iter(
        answer["scope"]
            .as_str()
            .unwrap_or(&scope)
            .split_whitespace()
            .map(str::to_owned),
    );
    let excess = grant.withheld.iter().find(|it| scopes.contains(it));
    let revoker = grant.revoke_url.as_ref().map(|url| Revoker::Oauth {
        url: url.to_string(),
        client_id: client_id.map(str::to_owned),
    });
    Ok(Issued {
        secret: secret.to_owned(),
        expires: life.and_then(|life| asked.checked_add(Duration::from_secs(life))),
        scopes: Some(scopes),
        revoker: revoker.map(|revoker| (revoker, login)),
        objection: excess.map(|scope| {
            Failure::Provider(format!(
                "the server granted {scope}, which was not asked for"
            ))
        }),
        ..Issued::default()
    })
}

pub(in crate::tokens) async fn revoke(
    url: &Endpoint,
    (client_id, login): (Option<&str>, Option<&str>),
    token: &str,
    network: &dyn Courier,
) -> Result<(), Failure> {
    let fields = [
        ("token", Some(token)),
        ("token_type_hint", Some("access_token")),
        ("client_id", client_id),
    ];
    post(url, login, &fields).ask(network).await.map(drop)
}

/// The `Authorization` of a client that has a secret.
fn log_in(grant: &Oauth, secrets: &Secrets) -> Result<Option<String>, Failure> {
    let secret = match (&grant.client_secret_env, &grant.client_secret_file) {
        (Some(variable), _) => (std::env::var(variable)
            .ok()
            .filter(|it| !it.trim().is_empty()))
        .ok_or_else(|| Failure::Input(format!("the variable {variable} is not set")))?,
        (None, Some(path)) => read_text(path, "client secret")?,
        (None, None) => return Ok(None),
    };
    let pair = [
        grant.client_id.as_deref().unwrap_or_default(),
        secret.trim(),
    ]
    .map(|part| String::from_iter(form_urlencoded::byte_serialize(part.as_bytes())));
    let login = format!("Basic {}", BASE64_STANDARD.encode(pair.join(":")));
    blank_login(&login, secrets);
    Ok(Some(login))
}

/// Blanks it, and the secret in it.
pub(in crate::tokens) fn blank_login(login: &str, secrets: &Secrets) {
    let pair = BASE64_STANDARD
        .decode(login.trim_start_matches("Basic "))
        .unwrap_or_default();
    let encoded = pair.rsplit(|byte| *byte == b':').next().unwrap_or_default();
    form_urlencoded::parse(encoded).for_each(|(secret, _)| secrets.add(&secret, login));
}

fn post<'a>(
    url: &'a Endpoint,
    login: Option<&'a str>,
    fields: &[(&str, Option<&str>)],
) -> Call<'a> {
    let given = fields
        .iter()
        .filter_map(|(name, value)| Some((name, (*value)?)));
    let form = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(given)
        .finish();
    Call {
        method: Method::POST,
        url,
        authorization: login,
        body: Some(("application/x-www-form-urlencoded", form)),
    }
}
