//! Reading held changes. They can wait for months, so a file among them that holds a token's text
//! is encrypted.

use super::{
    permissions::choose_models,
    plan::{FORMAT, PLAN_FILE, Plan},
    staging::{LOCK_FILE, REST_FILE, SEALED, Staging},
};
use crate::{
    audit::{PATCH_FILE, new_session_id},
    home,
    home::{Home, SealingKey},
    secrets::{Secrets, StreamScrubber},
};
use cap_std::{ambient_authority, fs::Dir};
use std::{fs, fs::File, io, io::Read, path::Path};
use wasmhost_policy::{Error, ErrorKind, Result};

/// The staged files of held changes, ready to read.
pub(super) struct HeldFiles {
    pub(super) dir: Dir,
    /// Where `dir` is a decrypted copy, dropping this deletes it.
    _decrypted: Option<Staging>,
}

/// `None` if `session` has no held changes.
pub(super) fn read_plan(home: &Home, session: &str) -> Result<Option<Plan>> {
    let path = home.held.join(session).join(PLAN_FILE);
    let sealed = path.with_added_extension(SEALED);
    let bytes = match fs::read(&path) {
        Err(_) if !home.held.join(session).exists() => return Ok(None),
        Err(_) if sealed.exists() => {
            let (key, mut bytes) = (SealingKey::load(home)?, Vec::new());
            File::open(sealed)
                .and_then(|file| key.open_stream(file, &mut bytes))
                .map(|()| bytes)
        }
        read => read,
    };
    let bytes = bytes.map_err(|cause| Error::io(ErrorKind::Host, "read", &path, cause))?;
    let mut plan: Plan = home::parse_stored(&path, &bytes, FORMAT)?;
    // Models are not stored with the plan.
    choose_models(&mut plan.items);
    Ok(Some(plan))
}

/// Says what is to stay held after the next commit. The caller has the lock, and no commit is unsettled.
pub(super) fn set_rest(home: &Home, session: &str, rest: Option<&Plan>) -> Result<()> {
    let held = home.held.join(session);
    let (path, rest) = (
        held.join(REST_FILE),
        rest.filter(|rest| !rest.items.is_empty()),
    );
    let key = (rest.is_some() && !held.join(PLAN_FILE).exists())
        .then(|| SealingKey::load(home))
        .transpose()?;
    let write = || match (rest.map(serde_json::to_vec).transpose()?, key) {
        (None, _) if !path.exists() => Ok(()),
        (None, _) => fs::remove_file(&path).and_then(|()| home::sync_dir(&held)),
        (Some(plain), None) => home::write_atomically(&path, &plain).map(drop),
        (Some(plain), Some(key)) => {
            let mut sealed = Vec::new();
            key.seal_stream(&plain[..], &mut sealed)?;
            home::write_atomically(&path, &sealed).map(drop)
        }
    };
    write().map_err(|cause| Error::io(ErrorKind::Host, "write", &path, cause))
}

/// Opens the held files. If any is encrypted, they are read from a private copy under `staging/`,
/// which a sweep removes after a crash.
pub(super) fn open_files(home: &Home, session: &str) -> Result<HeldFiles> {
    let held = home.held.join(session);
    let (names, failed) = (home::names_in(&held)?, |cause| {
        Error::io(ErrorKind::Host, "read", &held, cause)
    });
    if !names.iter().any(|name| name.ends_with(SEALED)) {
        let dir = Dir::open_ambient_dir(&held, ambient_authority()).map_err(failed)?;
        return Ok(HeldFiles {
            dir,
            _decrypted: None,
        });
    }
    let (key, copy) = (
        SealingKey::load(home)?,
        Staging::create(home, &new_session_id()?)?,
    );
    for name in names.iter().map(Path::new) {
        let (from, to) = (held.join(name), copy.path().join(name));
        let copied = match name
            .extension()
            .is_some_and(|extension| extension == SEALED)
        {
            // A crash can leave a file in both forms.
            true if from.with_extension("").exists() => Ok(()),
            true => convert(&from, &to.with_extension(""), |from, to| {
                key.open_stream(from, to)
            }),
            false => fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop)),
        };
        copied.map_err(failed)?;
    }
    Ok(HeldFiles {
        dir: copy.open_dir().map_err(failed)?,
        _decrypted: Some(copy),
    })
}

/// Encrypts each file of `held` that has one of `secrets` in it.
pub(super) fn seal_secrets(home: &Home, held: &Staging, secrets: &Secrets) -> Result<()> {
    let names = if secrets.is_empty() {
        Vec::new()
    } else {
        home::names_in(held.path())?
    };
    // The diff has been blanked already.
    for name in names
        .iter()
        .filter(|name| ![PATCH_FILE, LOCK_FILE].contains(&name.as_str()))
    {
        let path = held.path().join(name);
        let failed = |cause| Error::io(ErrorKind::Host, "encrypt", &path, cause);
        if File::open(&path)
            .and_then(|file| has_a_secret(file, secrets))
            .map_err(failed)?
        {
            let key = SealingKey::load(home)?;
            convert(&path, &path.with_added_extension(SEALED), |from, to| {
                key.seal_stream(from, to)
            })
            .and_then(|()| fs::remove_file(&path))
            .map_err(failed)?;
        }
    }
    Ok(())
}

/// Whether scrubbing would change `bytes`. It reads in pieces, so a file of any size will do.
pub(super) fn has_a_secret(mut bytes: impl Read, secrets: &Secrets) -> io::Result<bool> {
    let (mut scrubber, mut waiting) = (StreamScrubber::new(secrets.clone()), Vec::new());
    loop {
        let mut chunk = Vec::new();
        let is_over = bytes.by_ref().take(64 << 10).read_to_end(&mut chunk)? == 0;
        waiting.extend_from_slice(&chunk);
        let scrubbed = if is_over {
            scrubber.finish()
        } else {
            scrubber.push(chunk.into())
        };
        let is_blanked = !waiting.starts_with(&scrubbed);
        if is_blanked || is_over {
            return Ok(is_blanked);
        }
        waiting.drain(..scrubbed.len());
    }
}

/// The new file keeps the old one's time, which tells in what order the guest wrote its files.
fn convert(
    from: &Path,
    to: &Path,
    copy: impl FnOnce(&File, &File) -> io::Result<()>,
) -> io::Result<()> {
    let (from, to) = (File::open(from)?, home::create_private_file(to)?);
    copy(&from, &to)?;
    to.set_modified(from.metadata()?.modified()?)?;
    to.sync_data()
}
