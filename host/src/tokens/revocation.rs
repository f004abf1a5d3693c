//! A token that has to be revoked, kept on disk until it is, so that a crash cannot lose it.
//!
//! Its session keeps the file locked, so one that nobody has locked is due. The secret in it is encrypted, so
//! that a copy of the state directory without `keys/` holds no token.

use super::{
    TokenProvider,
    provider::{self, in_time},
};
use crate::{
    Error, ErrorKind, Result,
    command::Command,
    home::{self, Home},
    keyfile,
    policy::{TokenGrant, TokenSource},
    secrets::Secrets,
    text::shorten,
};
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

const FORMAT: u64 = 1;

pub(super) struct Revocation {
    pub(super) session: String,
    pub(super) name: String,
    revoker: Revoker,
    secret: String,
    file: Option<(PathBuf, File)>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Revoker {
    Command { words: Vec<String>, directory: PathBuf },
    Provider(String),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u64,
    session: String,
    name: String,
    revoker: Revoker,
    /// The nonce and the ciphertext, in base64.
    sealed: String,
}

impl Revoker {
    pub(super) fn of(grant: &TokenGrant, providers: &[TokenProvider]) -> Option<Self> {
        match (&grant.revoke, &grant.source) {
            (Some(words), _) => {
                Some(Self::Command { words: words.clone(), directory: grant.directory.clone()? })
            }
            (None, TokenSource::Provider(name)) => {
                provider::find(providers, name).ok()?.can_revoke().then(|| Self::Provider(name.clone()))
            }
            _ => None,
        }
    }
}

impl Revocation {
    pub(super) fn new(session: &str, name: &str, revoker: Revoker, secret: &str) -> Self {
        Self {
            session: session.to_owned(),
            name: name.to_owned(),
            revoker,
            secret: secret.to_owned(),
            file: None,
        }
    }

    /// `number` tells it from the session's others.
    pub(super) fn save(&mut self, home: &Home, number: usize) -> Result<()> {
        let (key, path) = (key(home)?, home.revocations.join(format!("{}-{number}.json", self.session)));
        let save = || {
            let mut sealed = self.secret.clone().into_bytes();
            let nonce = key.seal_in_place_append_tag(Aad::empty(), &mut sealed).map_err(io::Error::other)?;
            let stored = Stored {
                format: FORMAT,
                session: self.session.clone(),
                name: self.name.clone(),
                revoker: self.revoker.clone(),
                sealed: BASE64_STANDARD.encode([&nonce.as_ref()[..], &sealed].concat()),
            };
            let file = home::write_beside(&path, &serde_json::to_vec(&stored)?)?;
            file.as_file().lock()?;
            let lock = file.persist(&path)?;
            home::sync_dir(&home.revocations).map(|()| lock)
        };
        self.file = Some((path.clone(), save().map_err(|cause| home::unusable(&path, &cause))?));
        Ok(())
    }

    /// Locks the file at `path`, unless its session still runs or another process is at it.
    pub(super) fn claim(path: &Path) -> Option<File> {
        File::open(path).ok().filter(|file| file.try_lock().is_ok() && path.exists())
    }

    pub(super) fn load(home: &Home, path: &Path, lock: File) -> Result<Self> {
        let (Stored { session, name, revoker, sealed, .. }, key) =
            (home::read_stored(path, FORMAT)?, key(home)?);
        let open = || {
            let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
            let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
            String::from_utf8(key.open_in_place(Nonce::from(&*nonce), Aad::empty(), sealed).ok()?.to_vec())
                .ok()
        };
        let undecipherable =
            || Error::new(ErrorKind::Host, format!("{} cannot be decrypted", path.display()));
        Ok(Self {
            session,
            name,
            revoker,
            secret: open().ok_or_else(undecipherable)?,
            file: Some((path.to_owned(), lock)),
        })
    }

    /// The file stays if this fails. The error holds no secret.
    pub(super) async fn carry_out(self, providers: &[TokenProvider]) -> Result<(), String> {
        let revoked = match &self.revoker {
            Revoker::Provider(name) => provider::find(providers, name)?.revoke(&self.secret).await,
            Revoker::Command { words, directory } => {
                let variables = [("WASMHOST_SESSION", &*self.session), ("WASMHOST_TOKEN_NAME", &*self.name)];
                let command = Command { words, directory };
                let output = in_time(command.run(&variables, self.secret.as_bytes(), Stdio::piped())).await;
                output.and_then(|output| output.success().map(drop))
            }
        };
        revoked.map_err(|mut why| {
            let secrets = Secrets::default();
            self.secret.lines().for_each(|line| secrets.add(line, line));
            secrets.scrub_text(&mut why);
            crate::text::inert(&shorten(&why, 1024)).into_owned()
        })?;
        self.file.iter().for_each(|(path, _)| _ = fs::remove_file(path));
        Ok(())
    }
}

/// The programs that waiting revocations will run, under whichever policy comes next.
pub(crate) fn revoking_programs(home: &Home) -> Result<Vec<PathBuf>> {
    let stored = home::names_in(&home.revocations)?
        .into_iter()
        .filter_map(|name| home::read_stored::<Stored>(&home.revocations.join(name), FORMAT).ok());
    let mut commands: Vec<_> = stored
        .filter_map(|stored| match stored.revoker {
            Revoker::Command { words, directory } => Some((words, directory)),
            Revoker::Provider(_) => None,
        })
        .collect();
    commands.sort_unstable();
    commands.dedup();
    Ok(commands.iter().flat_map(|(words, directory)| Command { words, directory }.trusted_files()).collect())
}

fn key(home: &Home) -> Result<RandomizedNonceKey> {
    let generate = || {
        let mut key = vec![0; AES_256_GCM.key_len()];
        aws_lc_rs::rand::fill(&mut key).map(|()| key)
    };
    let parse = |bytes: &[u8]| RandomizedNonceKey::new(&AES_256_GCM, bytes).ok();
    keyfile::load_or_create(&home.keys.join("revocations.json"), keyfile::SYMMETRIC, generate, parse)
}
