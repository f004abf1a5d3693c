//! Assuming a role for one session, as whoever AWS's usual variables and files say the operator is.

use super::{Issued, aws_http, read_text, sigv4::Signer};
use crate::{
    command::Command, secrets::Secrets, tokens::courier::Courier, tokens::failure::Failure,
};
use aws_config::{BehaviorVersion, Region, meta::region::RegionProviderChain};
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_sdk_sts::{
    Client,
    error::{ProvideErrorMetadata, SdkError},
};
use serde_json::{Value, json};
use std::{
    error::Error,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};
use wasmhost_policy::Aws;

/// For STS, if nothing names another.
const DEFAULT_REGION: &str = "us-east-1";

pub(super) async fn assume(
    aws: &Aws,
    session: &str,
    network: &Arc<dyn Courier>,
    secrets: &Secrets,
) -> Result<Issued, Failure> {
    let (policy, seconds) = (session_policy(aws)?, aws.ttl.as_secs() as i32);
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .http_client(aws_http::client(network, secrets));
    if let Some(region) = &aws.region {
        loader = loader.region(RegionProviderChain::first_try(Region::new(region.clone())));
    }
    let config = loader.load().await;
    let region = config
        .region()
        .cloned()
        .unwrap_or(Region::from_static(DEFAULT_REGION));
    let sts = aws_sdk_sts::config::Builder::from(&config).region(region.clone());
    let given = match web_identity_for(&aws.role) {
        Some(path) => {
            let token = read_text(&path, "web identity token")?;
            secrets.add(&token, &token);
            let asked = Client::from_conf(sts.build())
                .assume_role_with_web_identity()
                .web_identity_token(token);
            let asked = asked
                .role_arn(&aws.role)
                .role_session_name(session)
                .set_policy(policy);
            asked
                .duration_seconds(seconds)
                .send()
                .await
                .map_err(refusal)?
                .credentials
        }
        None => {
            let chain = config
                .credentials_provider()
                .ok_or_else(|| no_keys("none is set up"))?;
            let own =
                (chain.provide_credentials().await).map_err(|error| no_keys(&causes(&error)))?;
            secrets.add(own.secret_access_key(), "");
            let asked = Client::from_conf(sts.credentials_provider(own).build()).assume_role();
            let asked = asked
                .role_arn(&aws.role)
                .role_session_name(session)
                .set_policy(policy);
            let asked = asked.set_external_id(aws.external_id.clone());
            asked
                .duration_seconds(seconds)
                .send()
                .await
                .map_err(refusal)?
                .credentials
        }
    };
    let given = given.filter(|it| !it.secret_access_key.is_empty() && !it.session_token.is_empty());
    let given =
        given.ok_or_else(|| Failure::Provider("the answer of STS has no keys".to_owned()))?;
    let keys = Credentials::new(
        &given.access_key_id,
        &given.secret_access_key,
        Some(given.session_token),
        None,
        "sts",
    );
    Ok(Issued {
        signer: Some(Arc::new(Signer::new(
            keys,
            region.to_string(),
            aws.service.clone(),
            secrets,
        ))),
        secret: given.secret_access_key,
        id: Some(given.access_key_id),
        expires: SystemTime::try_from(given.expiration).ok(),
        ..Issued::default()
    })
}

/// The files that AWS's library may read for the operator's keys, and the programs that it may run.
pub(crate) fn ambient_paths() -> (Vec<PathBuf>, Vec<PathBuf>) {
    let home = std::env::home_dir().unwrap_or_default();
    let expand = |path: &Path| {
        path.strip_prefix("~")
            .map_or(path.to_owned(), |rest| home.join(rest))
    };
    let named = |name| variable(name).map(|path| expand(path.as_ref()));
    let settings = [
        ("AWS_CONFIG_FILE", "config"),
        ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
    ]
    .map(|(name, usual)| named(name).unwrap_or_else(|| home.join(".aws").join(usual)));
    let tokens = [
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    ];
    let mut files = Vec::from_iter(
        tokens
            .into_iter()
            .filter_map(named)
            .chain([home.join(".aws")]),
    );
    let (mut programs, directory) = (Vec::new(), &std::env::current_dir().unwrap_or_default());
    for text in settings
        .iter()
        .filter_map(|path| std::fs::read_to_string(path).ok())
    {
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            // As the library reads it, a comment starts after white space.
            let value = [" #", " ;", "\t#", "\t;"]
                .into_iter()
                .fold(value, |rest, mark| rest.split(mark).next().unwrap_or(rest));
            match &*key.trim().to_ascii_lowercase() {
                "web_identity_token_file" => files.push(value.trim().into()),
                "credential_process" => {
                    let words = &["sh", "-c", value.trim()].map(str::to_owned);
                    programs.extend(Command { words, directory }.trusted_files());
                }
                _ => {}
            }
        }
    }
    (
        files
            .into_iter()
            .chain(settings)
            .map(|path| directory.join(path))
            .collect(),
        programs,
    )
}

/// The file of a web identity that is for `role` itself. Few roles may assume themselves, which going
/// through AWS's chain of sources would take.
fn web_identity_for(role: &str) -> Option<PathBuf> {
    let has_other_keys = ["AWS_ACCESS_KEY_ID", "AWS_PROFILE"]
        .into_iter()
        .any(|it| variable(it).is_some());
    let is_for_it = !has_other_keys && variable("AWS_ROLE_ARN").is_none_or(|named| named == role);
    variable("AWS_WEB_IDENTITY_TOKEN_FILE")
        .filter(|_| is_for_it)
        .map(PathBuf::from)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The operator's document, with a denial of all that lies outside each bound.
fn session_policy(aws: &Aws) -> Result<Option<String>, Failure> {
    let mut denials = Vec::new();
    for bounds in aws.bounds() {
        if !bounds.actions.is_empty() {
            denials.push(json!({ "Effect": "Deny", "NotAction": bounds.actions, "Resource": "*" }));
        }
        if !bounds.resources.is_empty() {
            denials
                .push(json!({ "Effect": "Deny", "Action": "*", "NotResource": bounds.resources }));
        }
    }
    let mut document = match &aws.policy {
        Some(path) => read_document(path)?,
        None if denials.is_empty() => return Ok(None),
        None => {
            json!({ "Version": "2012-10-17", "Statement": { "Effect": "Allow", "Action": "*", "Resource": "*" } })
        }
    };
    document["Statement"] = match document["Statement"].take() {
        Value::Array(statements) => statements.into_iter().chain(denials).collect(),
        one => [one].into_iter().chain(denials).collect(),
    };
    Ok(Some(document.to_string()))
}

fn read_document(path: &Path) -> Result<Value, Failure> {
    let invalid =
        |why: String| Failure::Input(format!("the session policy {} {why}", path.display()));
    match serde_json::from_str::<Value>(&read_text(path, "session policy")?) {
        Ok(document) if document.get("Statement").is_some() => Ok(document),
        Ok(_) => Err(invalid("has no `Statement`".to_owned())),
        Err(cause) => Err(invalid(format!("is not JSON: {cause}"))),
    }
}

fn no_keys(why: &str) -> Failure {
    Failure::Input(format!(
        "AWS's usual sources give no keys to assume the role with ({why}); set AWS_PROFILE, \
         AWS_ACCESS_KEY_ID or AWS_WEB_IDENTITY_TOKEN_FILE"
    ))
}

fn refusal<E: Error + ProvideErrorMetadata + 'static>(error: SdkError<E>) -> Failure {
    Failure::Provider(match (error.code(), error.raw_response()) {
        (Some(code), _) => format!(
            "STS answered {code}: {}",
            error.message().unwrap_or_default()
        ),
        (None, Some(answer)) if !answer.status().is_success() => {
            let body = String::from_utf8_lossy(answer.body().bytes().unwrap_or_default());
            format!("STS answered {}: {body}", answer.status())
        }
        (None, _) => format!("STS gave no answer that can be read: {}", causes(&error)),
    })
}

fn causes(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}
