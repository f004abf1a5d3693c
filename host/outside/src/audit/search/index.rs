//! A cache of the facts of each sealed log, one line for each: its id, and then JSON. It can be deleted.

use super::facts::Facts;
use crate::{
    audit::{AuditLog, sessions::Id},
    home::{self, Home, Locked},
};
use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write},
};
use wasmhost_policy::Result;

/// Among the logs, since it tells as much as they do. Other facts would need another name.
const FILE: &str = ".index-1";

/// Gives `take` the facts of each of the sorted `ids`, but those whose JSON is not wanted.
pub(super) fn visit(
    home: &Home,
    ids: &[Id],
    is_wanted: impl Fn(&[u8]) -> bool,
    mut take: impl FnMut(Id, Result<Facts>),
) -> Result<()> {
    let (path, mut is_known) = (home.sessions.join(FILE), vec![false; ids.len()]);
    let mut work = || {
        let (_lock, mut file) = (lock(home)?, home::open_to_lock(&path)?);
        let end = each_line(&file, |id, json| {
            let place = ids.binary_search(&id).ok().filter(|it| !is_known[*it]);
            match place.map(|place| (place, is_wanted(json).then(|| serde_json::from_slice(json))))
            {
                None | Some((_, Some(Err(_)))) => {}
                Some((place, facts)) => {
                    is_known[place] = true;
                    facts
                        .into_iter()
                        .flatten()
                        .for_each(|facts| take(id, Ok(facts)));
                }
            }
            Ok(())
        })?;
        // What a crash has left of a line must not become the start of the next.
        if end < file.metadata()?.len() {
            file.set_len(end)?;
        }
        file.seek(SeekFrom::Start(end))?;
        let mut out = BufWriter::new(file);
        for (id, _) in ids
            .iter()
            .zip(&is_known)
            .filter(|(_, is_known)| !**is_known)
        {
            let facts = Facts::of(home, id.as_str());
            if let Some(facts) = facts.as_ref().ok().filter(|it| it.is_final) {
                writeln!(out, "{}{}", id.as_str(), serde_json::to_string(facts)?)?;
            }
            // One that has just been pruned, or is only being made, has done nothing to tell of.
            if facts.is_ok()
                || crate::audit::AuditLog::of_session(home, id.as_str())
                    .path()
                    .exists()
            {
                take(*id, facts);
            }
        }
        out.flush()
    };
    work().map_err(|cause| home::unusable(&path, cause))
}

/// Drops what it has of the sessions that are gone.
pub(in crate::audit) fn forget_pruned(home: &Home) -> Result<()> {
    let path = home.sessions.join(FILE);
    let work = || {
        let (_lock, mut kept) = (lock(home)?, BufWriter::new(home::create_beside(&path)?));
        each_line(
            &File::open(&path)?,
            |id, json| match AuditLog::of_session(home, id.as_str()).path().exists() {
                true => kept
                    .write_all(id.as_str().as_bytes())
                    .and_then(|()| kept.write_all(json)),
                false => Ok(()),
            },
        )?;
        kept.into_inner()?.persist(&path)?;
        Ok(())
    };
    match path.exists() {
        true => work().map_err(|cause| home::unusable(&path, cause)),
        false => Ok(()),
    }
}

fn lock(home: &Home) -> io::Result<Locked> {
    let file = home.lock_file("index")?;
    file.lock().map(|()| Locked(file))
}

/// Stops at the first line that is not whole, and says where that starts.
fn each_line(file: &File, mut take: impl FnMut(Id, &[u8]) -> io::Result<()>) -> io::Result<u64> {
    let (mut reader, mut line, mut end) =
        (BufReader::with_capacity(256 << 10, file), Vec::new(), 0);
    loop {
        line.clear();
        reader.read_until(b'\n', &mut line)?;
        // After a power cut, a file can have zeros where its bytes were.
        let is_whole = line.ends_with(b"}\n") && memchr::memchr(0, &line).is_none();
        let parts = line.split_at_checked(Id::LENGTH).filter(|_| is_whole);
        let Some((id, json)) = parts.and_then(|(id, json)| Some((Id::parse(id)?, json))) else {
            return Ok(end);
        };
        take(id, json)?;
        end += line.len() as u64;
    }
}
