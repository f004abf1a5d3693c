//! A GitHub App's installation tokens.

use super::{Call, Issued, lacking, read_text};
use crate::{
    secrets::Secrets,
    tokens::courier::Courier,
    tokens::{
        credential::{Credential, FixedHeader, Outgoing},
        failure::Failure,
        revoker::Revoker,
    },
};
use http::{Method, StatusCode};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;
use wasmhost_policy::{Endpoint, GithubApp};

/// GitHub's API takes the token as a bearer's, and its git server only as a password.
pub(in crate::tokens) struct InstallationToken {
    pub(in crate::tokens) for_the_api: FixedHeader,
    pub(in crate::tokens) for_git: FixedHeader,
}

impl Credential for InstallationToken {
    fn secret(&self) -> Option<&str> {
        self.for_the_api.secret()
    }

    fn attach(&self, request: Outgoing<'_>) {
        let path = request
            .line
            .path_and_query
            .split('?')
            .next()
            .unwrap_or_default();
        let endings = ["/info/refs", "/git-upload-pack", "/git-receive-pack"];
        match endings.iter().any(|it| path.ends_with(it)) || path.contains(".git/info/lfs/") {
            true => self.for_git.attach(request),
            false => self.for_the_api.attach(request),
        }
    }
}

pub(super) async fn issue(
    app: &GithubApp,
    network: &dyn Courier,
    secrets: &Secrets,
) -> Result<Issued, Failure> {
    let jwt = sign_as(app)?;
    secrets.add(&jwt, &jwt);
    let login = format!("Bearer {jwt}");
    let call = |method, url, body| Call {
        method,
        url,
        authorization: Some(&login),
        body,
    };
    let url = app.api(&format!("/repos/{}/installation", app.repositories[0]));
    let installation = match call(Method::GET, &url, None).ask(network).await {
        Err(Failure::Answered {
            status: StatusCode::NOT_FOUND,
            ..
        }) => {
            let why = format!(
                "the app {} is not installed on {}",
                app.id, app.repositories[0]
            );
            return Err(Failure::Provider(why));
        }
        answer => answer?["id"].as_u64().ok_or_else(|| lacking(&url, "id"))?,
    };
    let names = Vec::from_iter(app.repositories.iter().map(|it| it.rsplit('/').next()));
    let wanted = json!({ "repositories": names, "permissions": app.permissions }).to_string();
    let url = app.api(&format!("/app/installations/{installation}/access_tokens"));
    let answer = call(Method::POST, &url, Some(("application/json", wanted)))
        .ask(network)
        .await?;
    let expires = answer["expires_at"]
        .as_str()
        .and_then(|it| it.parse::<jiff::Timestamp>().ok());
    let revoker = Revoker::Github {
        url: app.api("/installation/token").to_string(),
    };
    Ok(Issued {
        secret: answer["token"]
            .as_str()
            .ok_or_else(|| lacking(&url, "token"))?
            .to_owned(),
        expires: expires.and_then(|time| time.try_into().ok()),
        revoker: Some((revoker, None)),
        ..Issued::default()
    })
}

pub(in crate::tokens) async fn revoke(
    url: &Endpoint,
    token: &str,
    network: &dyn Courier,
) -> Result<(), Failure> {
    let call = Call {
        method: Method::DELETE,
        url,
        authorization: Some(&format!("Bearer {token}")),
        body: None,
    };
    match call.ask(network).await {
        // It has expired, or has been revoked before.
        Ok(_)
        | Err(Failure::Answered {
            status: StatusCode::UNAUTHORIZED,
            ..
        }) => Ok(()),
        Err(failure) => Err(failure),
    }
}

fn sign_as(app: &GithubApp) -> Result<String, Failure> {
    let pem = read_text(&app.key_file, "app's key")?;
    // GitHub allows ten minutes, and advises a minute's margin for its clock.
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({ "iss": app.id, "iat": now - 60, "exp": now + 8 * 60 });
    EncodingKey::from_rsa_pem(pem.as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key))
        .map_err(|_| {
            Failure::Input(format!(
                "{} is not a private RSA key in PEM",
                app.key_file.display()
            ))
        })
}
