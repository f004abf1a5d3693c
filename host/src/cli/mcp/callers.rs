//! Who is calling over HTTP: whoever has the one secret, a caller with a secret of its own, or the
//! subject of a JWT.

use super::{jwt::Issuer, random_id};
use crate::{
    cli::{
        args::Mcp,
        server::{self, Admission, Reply},
    },
    host::Host,
};
use http::HeaderMap;
use serde::Deserialize;
use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    path::Path,
};
use wasmhost_outside::machine::files;
use wasmhost_policy::{Error, ErrorKind, Result, text};
use wasmhost_protocol::digest;

pub(super) const SECRET_VARIABLE: &str = "WASMHOST_MCP_SECRET";

pub(super) enum Callers {
    /// All who have the secret count as one.
    One(Admission),
    Many {
        /// By the digest of each one's secret, so that the time of a look-up tells nothing of that.
        listed: HashMap<String, Identity>,
        issuer: Option<Box<Issuer>>,
    },
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Identity {
    /// `None` where callers are not told apart.
    #[serde(skip)]
    pub(super) name: Option<String>,
    sha256: String,
    pub(super) max_calls: Option<std::num::NonZeroU16>,
    pub(super) max_sessions: Option<u16>,
}

impl Callers {
    /// With a secret that it has made, if nobody could call otherwise.
    pub(super) async fn new(
        args: &Mcp,
        address: SocketAddr,
        host: &Host,
    ) -> Result<(Self, Option<String>)> {
        if args.callers.is_some() || args.jwks.is_some() {
            let listed = args
                .callers
                .as_deref()
                .map(read)
                .transpose()?
                .unwrap_or_default();
            let issuer = Issuer::new(args, host).await?.map(Box::new);
            return Ok((Self::Many { listed, issuer }, None));
        }
        let given = Admission::read_secret(args.secret_file.as_deref(), SECRET_VARIABLE)?;
        let made = (given.is_none() && address.ip().is_loopback())
            .then(random_id)
            .transpose()?;
        let admission = Admission::new(address, given.or(made.clone()), SECRET_VARIABLE)?;
        Ok((Self::One(admission), made))
    }

    pub(super) async fn identify(&self, headers: &HeaderMap) -> Result<Identity, Box<Reply>> {
        let (listed, issuer) = match self {
            Self::One(admission) => {
                return admission
                    .refusal(headers)
                    .map_or(Ok(Identity::default()), |it| Err(it.into()));
            }
            Self::Many { listed, issuer } => (listed, issuer),
        };
        let secret = server::presented_secret(headers).unwrap_or_default();
        let known = listed.get(&digest::sha256(&secret));
        match (
            known.filter(|_| secret.len() >= server::MIN_SECRET_BYTES),
            issuer,
        ) {
            (Some(identity), _) => Ok(identity.clone()),
            (None, Some(issuer)) if !secret.is_empty() => match issuer.subject_of(&secret).await {
                // No name in the file has a colon, so a token cannot pass for one of those.
                Ok(subject) => Ok(Identity {
                    name: Some(format!("jwt:{subject}")),
                    ..Identity::default()
                }),
                Err(why) => Err(server::unauthorized("invalid_token", why).into()),
            },
            (None, _) => {
                let why =
                    "send your own secret, of at least 16 bytes, or your JWT, as a bearer token";
                Err(server::unauthorized("invalid_client", why).into())
            }
        }
    }
}

fn read(path: &Path) -> Result<HashMap<String, Identity>> {
    let wrong = |problem: &str| {
        let message = format!("{}: {}", path.display(), text::inert(problem.trim_end()));
        Error::new(ErrorKind::Input, message).with_help(
            "give each caller a table: [NAME], then sha256 = \"…\" from `printf %s SECRET | sha256sum`",
        )
    };
    let bytes = files::read_bounded(path, "list of callers", 4 << 20, ErrorKind::Input)?;
    let text =
        files::decode_text(&bytes).map_err(|line| wrong(&format!("line {line} is not UTF-8")))?;
    // The error's own form would quote the line, where someone may have put a secret.
    let named: BTreeMap<String, Identity> =
        toml::from_str(&text).map_err(|cause: toml::de::Error| {
            let line = text[..cause.span().map_or(0, |span| span.start)]
                .matches('\n')
                .count()
                + 1;
            wrong(&format!(
                "line {line}: {}",
                cause.message().split('"').next().unwrap_or_default()
            ))
        })?;
    let mut listed = HashMap::new();
    for (name, identity) in named {
        let digest = identity.sha256.trim().to_ascii_lowercase();
        if name.is_empty() || name.len() > 128 || name.contains(':') {
            return Err(wrong("a caller's name has at most 128 bytes, and no colon"));
        } else if digest.len() != 64 || hex::decode(&digest).is_err() {
            return Err(wrong(&format!(
                "the `sha256` of {name} is not 64 hex digits"
            )));
        }
        let name = Some(name);
        if let Some(other) = listed.insert(digest, Identity { name, ..identity }) {
            return Err(wrong(&format!(
                "another caller has the secret of {}",
                other.name.unwrap_or_default()
            )));
        }
    }
    if listed.is_empty() {
        Err(wrong("it has no caller"))
    } else {
        Ok(listed)
    }
}
