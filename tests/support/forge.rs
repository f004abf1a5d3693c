//! A stand-in for the part of GitHub's API that gives an app its installation tokens.

use super::{Sandbox, Server, packages::succeed, server::reply};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

pub struct GithubApp {
    server: Server,
}

impl GithubApp {
    /// App 42, which is installed on all of `acme`. Its key is the sandbox's `app.pem`.
    pub fn new(sandbox: &Sandbox, token: &'static str) -> Self {
        for line in [
            "genrsa -traditional -out app.pem 2048",
            "rsa -in app.pem -pubout -out app.pub",
        ] {
            succeed(sandbox.tool("openssl").args(line.split(' ')));
        }
        let key = DecodingKey::from_rsa_pem(sandbox.read("app.pub").as_bytes()).unwrap();
        let mut rules = Validation::new(Algorithm::RS256);
        rules.set_issuer(&["42"]);
        let server = Server::http(move |request| {
            let bearer = request.headers()["authorization"]
                .to_str()
                .unwrap()
                .trim_start_matches("Bearer ");
            let is_the_app = jsonwebtoken::decode::<Value>(bearer, &key, &rules).is_ok_and(|jwt| {
                jwt.claims["exp"].as_u64().unwrap() - jwt.claims["iat"].as_u64().unwrap() <= 600
            });
            match (request.method().as_str(), request.uri().path()) {
                ("DELETE", "/api/v3/installation/token") if bearer == token => reply(204, &[], ""),
                _ if !is_the_app => reply(401, &[], r#"{"message": "Bad credentials"}"#),
                (
                    "GET",
                    "/api/v3/repos/acme/widgets/installation"
                    | "/api/v3/repos/acme/docs/installation",
                ) => reply(200, &[], r#"{"id": 7}"#),
                ("POST", "/api/v3/app/installations/7/access_tokens") => reply(
                    201,
                    &[],
                    json!({ "token": token, "expires_at": "2999-01-01T00:00:00Z" }).to_string(),
                ),
                _ => reply(404, &[], r#"{"message": "Not Found"}"#),
            }
        });
        Self { server }
    }

    /// A line for the top of a policy.
    pub fn token(&self, name: &str, keys: &str) -> String {
        let url = self.server.url("/api/v3/");
        format!(
            "token.{name}.github_app = {{ id = 42, key_file = 'app.pem', api_url = '{url}', {keys} }}\n"
        )
    }

    /// The body of each request for a token.
    pub fn asked(&self) -> Vec<Value> {
        let requests = self
            .server
            .requests()
            .into_iter()
            .filter(|it| it.method() == "POST");
        requests
            .map(|it| serde_json::from_slice(it.body()).unwrap())
            .collect()
    }

    pub fn revoked(&self) -> usize {
        self.server
            .requests()
            .iter()
            .filter(|it| it.method() == "DELETE")
            .count()
    }
}
