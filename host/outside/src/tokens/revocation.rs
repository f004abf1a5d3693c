//! A token that has to be revoked, kept on disk until it is, so that a crash cannot lose it.
//!
//! Its session keeps the file locked, so one that nobody has locked is due. It holds its command's
//! environment, which can say where the token goes and with whose login. That and the secret are
//! encrypted, so that a copy of the state directory without `keys/` holds neither.

use super::{
    cloud::{github, oauth},
    failure::{Failure, in_time},
    provider,
    provider::TokenProvider,
    revoker::Revoker,
};
use crate::{
    command::{Command, Environment, own_environment},
    home,
    home::{Home, SealingKey},
    secrets::Secrets,
    tokens::courier::Courier,
    waiting::Wait,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use std::{
    ffi::OsString,
    fs, io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    process::Stdio,
};
use wasmhost_policy::{Endpoint, Error, ErrorKind, Result, text};

/// Only a revocation that is sent to a server is stored in this format, and the others in the one
/// before.
const FORMAT: u64 = 3;

pub(super) struct Revocation {
    pub(super) session: String,
    pub(super) name: String,
    revoker: Revoker,
    secret: String,
    environment: Environment,
    /// The `Authorization` that its server wants.
    login: Option<String>,
    /// `None` until it is saved.
    file: Option<PathBuf>,
    /// Held from when it is saved. A retry holds a lock of its own.
    _lock: Option<home::Locked>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u64,
    session: String,
    name: String,
    revoker: Revoker,
    /// The nonce and the ciphertext, in base64.
    sealed: String,
    /// Sealed in the same way: each name and each value, with a NUL after it. Format 1 has none, so
    /// its command gets the environment of the process that tries it.
    environment: Option<String>,
    /// Sealed too.
    #[serde(skip_serializing_if = "Option::is_none")]
    login: Option<String>,
}

impl Revocation {
    pub(super) fn new(session: &str, name: &str, revoker: Revoker, secret: &str) -> Self {
        let environment = match revoker {
            Revoker::Command { .. } => environment_for(session, name),
            Revoker::Provider(_) | Revoker::Oauth { .. } | Revoker::Github { .. } => {
                Environment::new()
            }
        };
        let (session, name, secret) = (session.to_owned(), name.to_owned(), secret.to_owned());
        Self {
            session,
            name,
            revoker,
            secret,
            environment,
            login: None,
            file: None,
            _lock: None,
        }
    }

    pub(super) fn with_login(self, login: Option<String>) -> Self {
        Self { login, ..self }
    }

    /// Stores it, synced and locked. `number` tells it from the session's other revocations.
    pub(super) fn save(&mut self, home: &Home, number: usize) -> Result<()> {
        let (key, path) = (
            SealingKey::load(home)?,
            home.revocations
                .join(format!("{}-{number}.json", self.session)),
        );
        let save = || {
            let variables = self
                .environment
                .iter()
                .flat_map(|(name, value)| [name, value]);
            let environment = variables
                .flat_map(|text| [text.as_bytes(), b"\0"])
                .collect::<Vec<_>>()
                .concat();
            let stored = Stored {
                format: match self.revoker {
                    Revoker::Command { .. } | Revoker::Provider(_) => FORMAT - 1,
                    Revoker::Oauth { .. } | Revoker::Github { .. } => FORMAT,
                },
                login: (self
                    .login
                    .clone()
                    .map(|login| seal(&key, login.into_bytes())))
                .transpose()?,
                session: self.session.clone(),
                name: self.name.clone(),
                revoker: self.revoker.clone(),
                sealed: seal(&key, self.secret.clone().into_bytes())?,
                environment: Some(seal(&key, environment)?),
            };
            let file = home::write_beside(&path, &serde_json::to_vec(&stored)?)?;
            let lock = home::Locked(file.persist(&path)?);
            home::sync_dir(&home.revocations).map(|()| lock)
        };
        self._lock = Some(save().map_err(|cause| home::unusable(&path, cause))?);
        self.file = Some(path);
        Ok(())
    }

    /// The caller has claimed the file at `path`, and keeps it until the try is over.
    pub(super) fn load(home: &Home, path: &Path) -> Result<Self> {
        Ok(Self {
            file: Some(path.to_owned()),
            ..Self::read(home, path)?
        })
    }

    fn read(home: &Home, path: &Path) -> Result<Self> {
        let Stored {
            session,
            name,
            revoker,
            sealed,
            environment,
            login,
            ..
        } = home::read_stored(path, FORMAT)?;
        let key = SealingKey::load(home)?;
        let open = || {
            let environment = match environment {
                Some(sealed) => {
                    let bytes = unseal(&key, &sealed)?;
                    let mut texts = bytes
                        .split(|byte| *byte == 0)
                        .map(|text| OsString::from_vec(text.to_vec()));
                    std::iter::from_fn(|| texts.next().zip(texts.next())).collect()
                }
                None => environment_for(&session, &name),
            };
            let text = |sealed: &str| String::from_utf8(unseal(&key, sealed)?).ok();
            let login = login.map_or(Some(None), |sealed| text(&sealed).map(Some))?;
            Some((text(&sealed)?, environment, login))
        };
        let (secret, environment, login) = open().ok_or_else(|| {
            Error::new(
                ErrorKind::Host,
                format!("{} cannot be decrypted", path.display()),
            )
        })?;
        Ok(Self {
            session,
            name,
            revoker,
            secret,
            environment,
            login,
            file: None,
            _lock: None,
        })
    }

    /// Uses this process's environment for this try. The stored one stays as it is.
    pub(super) fn use_current_env(&mut self) {
        let mut current = environment_for(&self.session, &self.name);
        // `PATH` and `HOME` stay, because only the programs that those lead to have been kept from
        // guests.
        current.retain(|name, _| !finds_programs(name));
        self.environment.retain(|name, _| finds_programs(name));
        self.environment.extend(current);
    }

    /// The file stays if this fails. The error holds no secret.
    pub(super) async fn carry_out(
        self,
        providers: &[TokenProvider],
        network: &dyn Courier,
    ) -> Result<()> {
        let _wait = Wait::on("revoking a token");
        self.revoke(providers, network).await.map_err(|failure| {
            // A retry has no session, so nothing else knows this secret.
            let secrets = Secrets::default();
            self.secret.lines().for_each(|line| secrets.add(line, line));
            (self.login.iter()).for_each(|login| oauth::blank_login(login, &secrets));
            Error::new(ErrorKind::Host, text::inert(&failure.scrubbed(&secrets)))
        })?;
        // A file that cannot be removed only means that the token is revoked once more.
        self.file.iter().for_each(|path| _ = fs::remove_file(path));
        Ok(())
    }

    async fn revoke(
        &self,
        providers: &[TokenProvider],
        network: &dyn Courier,
    ) -> Result<(), Failure> {
        let parse =
            |url| Endpoint::parse(url).map_err(|_| Failure::Input(format!("{url} is not a URL")));
        match &self.revoker {
            Revoker::Oauth { url, client_id } => {
                let client = (client_id.as_deref(), self.login.as_deref());
                in_time(oauth::revoke(&parse(url)?, client, &self.secret, network)).await
            }
            Revoker::Github { url } => {
                in_time(github::revoke(&parse(url)?, &self.secret, network)).await
            }
            Revoker::Provider(name) => provider::find(providers, name)?.revoke(&self.secret).await,
            Revoker::Command { words, directory } => {
                let command = Command { words, directory };
                in_time(command.run(&self.environment, self.secret.as_bytes(), Stdio::piped()))
                    .await?
                    .success()?;
                Ok(())
            }
        }
    }
}

/// The programs that waiting revocations will run, under whichever policy comes next.
pub(crate) fn revoking_programs(home: &Home) -> Result<Vec<PathBuf>> {
    let waiting = home::names_in(&home.revocations)?
        .into_iter()
        .filter_map(|name| Revocation::read(home, &home.revocations.join(name)).ok());
    let mut commands: Vec<_> = waiting
        .filter_map(
            |Revocation {
                 revoker,
                 mut environment,
                 ..
             }| {
                environment.retain(|name, _| finds_programs(name));
                let Revoker::Command { words, directory } = revoker else {
                    return None;
                };
                Some((words, directory, environment))
            },
        )
        .collect();
    commands.sort_unstable();
    commands.dedup();
    let files = commands.iter().flat_map(|(words, directory, environment)| {
        Command { words, directory }.trusted_files_in(environment)
    });
    Ok(files.collect())
}

fn finds_programs(variable: &OsString) -> bool {
    variable == "PATH" || variable == "HOME"
}

/// What the commands of the token `name` run with.
pub(super) fn environment_for(session: &str, name: &str) -> Environment {
    let mut environment = own_environment();
    environment.insert("WASMHOST_SESSION".into(), session.into());
    environment.insert("WASMHOST_TOKEN_NAME".into(), name.into());
    environment
}

fn seal(key: &SealingKey, bytes: Vec<u8>) -> io::Result<String> {
    Ok(BASE64_STANDARD.encode(key.seal(bytes)?))
}

fn unseal(key: &SealingKey, sealed: &str) -> Option<Vec<u8>> {
    key.open(BASE64_STANDARD.decode(sealed).ok()?)
}
