//! `tar`. An archive is held in memory whole.

use super::{
    format::{self, OWNER, OWNER_ID},
    glob::fits,
    options::Options,
    tool::{About, Done, Tool, join, parent, usage},
};
use crate::sys::files::{self, Kind};
use std::{
    io::{self, Read},
    time::Duration,
};
use tar::{Archive, Builder, EntryType, Header};

const SPEC: &str = "c|create x|extract|get t|list f|file= C|directory= z|gzip|gunzip j|bzip2 a|auto-compress \
    v|verbose O|to-stdout p|preserve-permissions h|dereference k|keep-old-files m|touch T|files-from= exclude= \
    strip-components= wildcards overwrite no-same-owner";

struct Member {
    name: String,
    kind: EntryType,
    mode: u32,
    modified: Duration,
    owner: String,
    target: String,
    bytes: Vec<u8>,
}

pub async fn tar(tool: &mut Tool<'_>) -> Done {
    let mut options = Options::parse(SPEC, &with_dashes(tool.call.args))?;
    if let Some(name) = options.value("T") {
        let names = String::from_utf8_lossy(&tool.read(name).await?).into_owned();
        options.operands.extend(names.lines().map(str::to_owned));
    }
    if options.values("C").count() > 1 {
        return usage("it takes one -C here");
    }
    let directory = tool.path(options.value("C").unwrap_or("."));
    files::status(&join(&directory, ""), true).about(format!(
        "{}: Cannot open",
        options.value("C").unwrap_or(".")
    ))?;
    match options.choice(&["c", "x", "t"]) {
        "" => usage("it needs one of -c, -x and -t"),
        "c" => create(tool, &options, &directory).await,
        _ => unpack(tool, &options, &directory).await,
    }
}

/// In `tar czf NAME`, the letters take their values from the words that follow.
fn with_dashes(args: &[String]) -> Vec<String> {
    let Some((letters, rest)) = args
        .split_first()
        .filter(|(first, _)| !first.starts_with('-'))
    else {
        return args.to_vec();
    };
    let (mut rest, mut words) = (rest.iter().cloned(), Vec::new());
    for letter in letters.chars() {
        words.push(format!("-{letter}"));
        words.extend(rest.by_ref().take("fCT".contains(letter).into()));
    }
    words.into_iter().chain(rest).collect()
}

fn is_excluded(options: &Options, name: &str) -> bool {
    let starts = || {
        [0].into_iter()
            .chain(name.match_indices('/').map(|(at, _)| at + 1))
    };
    options
        .values("exclude")
        .any(|pattern| starts().any(|start| covers(pattern, &name[start..])))
}

/// Whether `pattern` fits `name`, or a directory above it.
fn covers(pattern: &str, name: &str) -> bool {
    let mut ends = name
        .match_indices('/')
        .map(|(at, _)| at)
        .chain([name.len()]);
    ends.any(|end| fits(pattern.trim_end_matches('/'), &name[..end]) || pattern == &name[..end])
}

async fn create(tool: &mut Tool<'_>, options: &Options, directory: &str) -> Done {
    if options.operands.is_empty() {
        return usage("Cowardly refusing to create an empty archive");
    }
    let (file, follows) = (options.value("f").unwrap_or("-"), options.has("h"));
    let (mut builder, mut waiting) = (
        Builder::new(Vec::new()),
        Vec::from_iter(options.operands.iter().rev().cloned()),
    );
    while let Some(name) = waiting.pop() {
        let path = if name.starts_with('/') {
            name.clone()
        } else {
            join(directory, &name)
        };
        if is_excluded(options, &name)
            || std::path::Path::new(&path) == std::path::Path::new(&tool.path(file))
        {
            continue;
        }
        let added = async {
            let status = files::status(&path, follows)?;
            let (mut header, mut name, mut bytes) = (Header::new_gnu(), name.clone(), Vec::new());
            header.set_mode(files::mode(&path, follows));
            header.set_mtime(status.modified.as_secs());
            header.set_uid(OWNER_ID.into());
            header.set_gid(OWNER_ID.into());
            header.set_username(OWNER)?;
            header.set_groupname(OWNER)?;
            match status.kind {
                Kind::Directory => {
                    waiting.extend(
                        files::list(&path)?
                            .iter()
                            .rev()
                            .map(|entry| join(&name, &entry.name)),
                    );
                    header.set_entry_type(EntryType::Directory);
                    name = join(&name, "");
                }
                Kind::Link => {
                    header.set_entry_type(EntryType::Symlink);
                    header.set_link_name_literal(files::read_link(&path)?)?;
                }
                _ => bytes = files::read(&path).await?,
            }
            append(
                &mut builder,
                header,
                name.rsplit("../")
                    .next()
                    .unwrap_or(&name)
                    .trim_start_matches('/'),
                &bytes,
            )?;
            io::Result::Ok(name + "\n")
        };
        match added.await {
            Ok(line) if options.has("v") && file == "-" => tool.say(line).await,
            Ok(line) if options.has("v") => tool.print(line).await?,
            Ok(_) => {}
            Err(error) => tool.fail(format!("{name}: Cannot stat: {error}")).await,
        }
    }
    let plain = builder.into_inner()?;
    let bytes = match options.choice(&["z", "j", "a"]) {
        flag if flag == "z" || flag == "a" && file.ends_with("gz") => {
            all(flate2::read::GzEncoder::new(&plain[..], Default::default()))?
        }
        flag if flag == "j" || flag == "a" && file.ends_with("bz2") => {
            all(bzip2::read::BzEncoder::new(&plain[..], Default::default()))?
        }
        "a" if !file.ends_with(".tar") => return usage("only gzip and bzip2 are here"),
        _ => plain,
    };
    if file == "-" {
        tool.print(bytes).await
    } else {
        files::write(&tool.path(file), &bytes).await.about(file)
    }
}

/// The crate's own way would drop a leading `./`.
fn append(
    builder: &mut Builder<Vec<u8>>,
    mut header: Header,
    name: &str,
    bytes: &[u8],
) -> io::Result<()> {
    let field = &mut header.as_old_mut().name;
    let length = name.len().min(field.len());
    field[..length].copy_from_slice(&name.as_bytes()[..length]);
    if length < name.len() {
        let mut long = Header::new_gnu();
        long.set_entry_type(EntryType::GNULongName);
        append(
            builder,
            long,
            "././@LongLink",
            format!("{name}\0").as_bytes(),
        )?;
    }
    header.set_size(bytes.len() as u64);
    header.set_cksum();
    builder.append(&header, bytes)
}

async fn unpack(tool: &mut Tool<'_>, options: &Options, directory: &str) -> Done {
    let members = members(tool.read(options.value("f").unwrap_or("-")).await?)
        .about("This does not look like a tar archive")?;
    let (lists, strip) = (
        options.has("t"),
        options.number("strip-components")?.unwrap_or(0),
    );
    let placed = |name: &str| {
        let rest = name
            .trim_start_matches('/')
            .splitn(strip + 1, '/')
            .nth(strip);
        rest.filter(|rest| !rest.is_empty())
            .map(|rest| join(directory, rest))
    };
    let mut directories = Vec::new();
    for member in &members {
        let is_named = options.operands.is_empty()
            || options.operands.iter().any(|it| covers(it, &member.name));
        if !is_named || is_excluded(options, &member.name) {
            continue;
        }
        if lists || options.has("v") && !options.has("O") {
            tool.print(member.line(lists && options.has("v"))).await?;
        }
        match placed(&member.name).filter(|_| !lists) {
            Some(_) if options.has("O") => tool.print(&member.bytes).await?,
            Some(_) if member.name.split('/').any(|part| part == "..") => {
                tool.fail(format!("{}: Member name contains '..'", member.name))
                    .await;
            }
            Some(path) => {
                let done = member
                    .extract(options, &path, placed(&member.target))
                    .await
                    .about(&member.name);
                directories.extend(
                    (done.is_ok() && member.kind.is_dir() && member.name != "./")
                        .then_some((member, path)),
                );
                tool.go_on(done).await?;
            }
            None => {}
        }
    }
    // Last, since what is made in a directory changes its time.
    for (member, path) in directories {
        tool.go_on(member.stamp(options, &path).about(&member.name))
            .await?;
    }
    for name in options
        .operands
        .iter()
        .filter(|name| !members.iter().any(|member| covers(name, &member.name)))
    {
        tool.fail(format!("{name}: Not found in archive")).await;
    }
    Ok(())
}

fn members(bytes: Vec<u8>) -> io::Result<Vec<Member>> {
    let bytes = match bytes[..] {
        [0x1f, 0x8b, ..] => all(flate2::read::MultiGzDecoder::new(&bytes[..]))?,
        [b'B', b'Z', b'h', ..] => all(bzip2::read::MultiBzDecoder::new(&bytes[..]))?,
        [0xfd, b'7', b'z', ..] | [0x28, 0xb5, ..] => {
            return Err(io::Error::other("only gzip and bzip2 are here"));
        }
        _ => bytes,
    };
    let (mut archive, mut members) = (Archive::new(&bytes[..]), Vec::new());
    for entry in archive.entries()? {
        let entry = entry?;
        let (header, text) = (entry.header(), |bytes: &[u8]| {
            String::from_utf8_lossy(bytes).into_owned()
        });
        let who = |name: Option<&[u8]>, id: io::Result<u64>| {
            name.filter(|it| !it.is_empty())
                .map_or(id.unwrap_or(0).to_string(), text)
        };
        if header.entry_type() != EntryType::XGlobalHeader {
            members.push(Member {
                name: text(&entry.path_bytes()),
                kind: header.entry_type(),
                mode: header.mode()? & 0o777,
                modified: Duration::from_secs(header.mtime()?.min(1 << 40)),
                owner: format!(
                    "{}/{}",
                    who(header.username_bytes(), header.uid()),
                    who(header.groupname_bytes(), header.gid())
                ),
                target: text(&entry.link_name_bytes().unwrap_or_default()),
                bytes: all(entry)?,
            });
        }
    }
    Ok(members)
}

impl Member {
    fn line(&self, is_long: bool) -> String {
        let (kind, link) = match self.kind {
            _ if !is_long => return format!("{}\n", self.name),
            EntryType::Directory => (Kind::Directory, ""),
            EntryType::Symlink => (Kind::Link, " -> "),
            EntryType::Link => (Kind::File, " link to "),
            _ => (Kind::File, ""),
        };
        let (permissions, time) = (
            format::permissions(kind, self.mode),
            format::time(self.modified, "%F %R"),
        );
        let width = 18usize.saturating_sub(self.owner.len());
        format!(
            "{permissions} {} {:width$} {time} {}{link}{}\n",
            self.owner,
            self.bytes.len(),
            self.name,
            self.target
        )
    }

    async fn extract(
        &self,
        options: &Options,
        path: &str,
        linked: Option<String>,
    ) -> io::Result<()> {
        files::make_directories(if self.kind.is_dir() {
            path
        } else {
            parent(path)
        })?;
        if !self.kind.is_dir() && files::exists(path) {
            if options.has("k") {
                return Err(io::Error::other("Cannot open: File exists"));
            }
            files::remove_file(path)?;
        }
        match self.kind {
            EntryType::Directory => Ok(()),
            EntryType::Symlink => files::symlink(&self.target, path),
            EntryType::Link => files::hard_link(&linked.unwrap_or_default(), path),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                files::write(path, &self.bytes).await?;
                self.stamp(options, path)
            }
            _ => Err(io::Error::other(
                "devices and named pipes cannot be made here",
            )),
        }
    }

    fn stamp(&self, options: &Options, path: &str) -> io::Result<()> {
        files::set_mode(
            path,
            self.mode
                & if options.has("p") {
                    0o777
                } else {
                    !files::umask()
                },
        )?;
        if options.has("m") {
            Ok(())
        } else {
            files::set_times(path, None, Some(self.modified))
        }
    }
}

pub fn all(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map(|_| bytes)
}
