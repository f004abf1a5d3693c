//! `wasmhost token`.

mod serve;

use super::{args::Token, console};
use crate::cli::status;
use std::io::Write;
use wasmhost_outside::{
    home::Home,
    machine::files,
    net::Network,
    tokens::{Keys, Retries, TokenVerifier},
};
use wasmhost_policy::{Error, ErrorKind, Result, text};

pub(super) async fn run(command: Token) -> Result<u8> {
    let home = Home::open(None)?;
    let verifier = TokenVerifier::of(&home);
    let print = |json: serde_json::Value| {
        console::print(|out| writeln!(out, "{}", text::inert_json(&format!("{json:#}"))))
    };
    match command {
        Token::Jwks => print(verifier.jwks()?)?,
        Token::Verify {
            jwt,
            audience,
            scope,
        } => {
            let jwt = if jwt == "-" {
                String::from_utf8_lossy(&files::read_stdin("token", 64 << 10)?).into_owned()
            } else {
                jwt
            };
            let jwt = jwt.trim().trim_start_matches("Bearer ");
            let claims = audience.map_or_else(
                || verifier.introspect(jwt),
                |audience| verifier.verify(jwt, &audience),
            )?;
            if let Some(missing) = scope.iter().find(|scope| !claims.has_scope(scope)) {
                return Err(TokenVerifier::inactive(format!(
                    "it lacks the scope {missing}"
                )));
            }
            print(serve::active(&claims))?;
        }
        Token::Serve {
            listen,
            secret_file,
        } => serve::run(verifier, listen, secret_file.as_deref()).await?,
        Token::Rotate { keep } => {
            let id = Keys::new(&home.keys).rotate(keep)?;
            console::print(|out| writeln!(out, "tokens are now signed with key {id}"))?;
        }
        Token::Revoke {
            give_up,
            current_env,
        } => return revoke(&home, give_up, current_env).await,
    }
    Ok(0)
}

/// Tries every pending revocation. With `give_up`, those that still fail are forgotten.
async fn revoke(home: &Home, give_up: bool, current_env: bool) -> Result<u8> {
    let tries = Retries::in_current_env(current_env)
        .run(home, &[], &Network::from_env()?, true)
        .await?;
    console::print(|out| {
        tries
            .iter()
            .try_for_each(|retried| writeln!(out, "{}", text::inert(&retried.to_string())))?;
        if tries.is_empty() {
            writeln!(out, "no token is waiting to be revoked")
        } else {
            Ok(())
        }
    })?;
    let failed: Vec<_> = tries
        .iter()
        .filter(|retried| retried.error.is_some())
        .collect();
    if failed.is_empty() {
        return Ok(0);
    }
    if !give_up {
        console::say(
            "mend the command and run this again, with --current-env if its login has expired; or \
             revoke by hand, then run it with --give-up",
        );
        return Ok(status::UNVERIFIED);
    }
    for file in failed.iter().map(|retried| &retried.file) {
        std::fs::remove_file(file)
            .map_err(|cause| Error::io(ErrorKind::Host, "remove", file, cause))?;
    }
    console::say(format!("gave up on {}", text::count(failed.len(), "token")));
    Ok(0)
}
