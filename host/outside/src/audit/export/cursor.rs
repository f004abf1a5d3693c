//! Which sessions one destination has been given: a file with the id of each on a line.

use super::Exported;
use crate::{
    audit::sessions::{Id, first_id_within, logged_ids},
    home::{self, Home, Locked},
};
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek, Write},
    path::PathBuf,
    time::{Duration, SystemTime},
};
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::digest::sha256;

/// Among the logs. Another format would need another name.
const DIR: &str = ".exported-1";
/// A destination that nothing has tried to reach for this long no longer keeps logs from being pruned.
const ABANDONED_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Cursor {
    /// `None` if it lasts only as long as this process.
    file: Option<(PathBuf, File, Locked)>,
    /// Sorted.
    given: Vec<Id>,
}

impl Cursor {
    pub fn open(home: &Home, name: Option<&str>) -> Result<Self> {
        let Some(name) = name.map(|name| sha256(name.as_bytes())[..32].to_owned()) else {
            return Ok(Self {
                file: None,
                given: Vec::new(),
            });
        };
        let path = home.sessions.join(DIR).join(&name);
        let unusable = |cause| home::unusable(&path, cause);
        home::ensure_private(&home.sessions.join(DIR))?;
        let lock = home
            .lock_file(&format!("export-{name}"))
            .map_err(unusable)?;
        lock.try_lock().map_err(|_| {
            Error::new(
                ErrorKind::Input,
                "another export is sending to the same place",
            )
            .with_help("stop that one, or give this one another --cursor")
        })?;
        let (logged, mut given) = (
            logged_ids(home)?,
            read(&home::open_to_lock(&path).map_err(unusable)?).map_err(unusable)?,
        );
        given.retain(|id| logged.binary_search(id).is_ok());
        let file = home::write_atomically(&path, &lines_of(&given)).map_err(unusable)?;
        Ok(Self {
            file: Some((path, file, Locked(lock))),
            given,
        })
    }

    /// The sessions that have ended and have not been given, oldest first.
    pub fn waiting(&mut self, home: &Home) -> Result<Vec<Id>> {
        let mut ids = logged_ids(home)?;
        self.given.retain(|id| ids.binary_search(id).is_ok());
        self.write(|file| file.set_modified(SystemTime::now()))?;
        ids.retain(|id| {
            self.given.binary_search(id).is_err() && Exported::has_ended(home, id.as_str())
        });
        Ok(ids)
    }

    /// Counts as given all that began more than `age` ago, and has ended.
    pub fn skip_older_than(&mut self, home: &Home, age: Duration) -> Result<()> {
        let (mut old, first) = (self.waiting(home)?, first_id_within(age));
        old.retain(|id| id.as_str() < first.as_str());
        self.mark_given(&old)
    }

    pub fn mark_given(&mut self, ids: &[Id]) -> Result<()> {
        self.given.extend(ids);
        self.given.sort();
        // It is not synced: what a crash loses of it is only sent again.
        self.write(|file| {
            file.seek(io::SeekFrom::End(0))
                .and_then(|_| file.write_all(&lines_of(ids)))
        })
    }

    fn write(&mut self, act: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        let Some((path, file, _)) = &mut self.file else {
            return Ok(());
        };
        act(file).map_err(|cause| home::unusable(path, cause))
    }
}

/// For each destination that is in use, the sessions that it has been given, sorted.
pub(in crate::audit) fn of_each_destination(home: &Home) -> Result<Vec<Vec<Id>>> {
    let dir = home.sessions.join(DIR);
    let mut all = Vec::new();
    for name in dir
        .exists()
        .then(|| home::names_in(&dir))
        .transpose()?
        .unwrap_or_default()
    {
        let path = dir.join(name);
        let mut add = || {
            // An export keeps it locked, also while it waits for its collector.
            let file = File::open(&path)?;
            if file.try_lock_shared().is_err()
                || file.metadata()?.modified()?.elapsed().unwrap_or_default() < ABANDONED_AFTER
            {
                all.push(read(&file)?);
            }
            Ok(())
        };
        add().map_err(|cause| home::unusable(&path, cause))?;
    }
    Ok(all)
}

fn read(file: &File) -> io::Result<Vec<Id>> {
    let mut ids = Vec::new();
    for line in BufReader::new(file).split(b'\n') {
        ids.extend(Id::parse(&line?));
    }
    ids.sort_unstable();
    Ok(ids)
}

fn lines_of(ids: &[Id]) -> Vec<u8> {
    String::from_iter(ids.iter().flat_map(|id| [id.as_str(), "\n"])).into_bytes()
}
