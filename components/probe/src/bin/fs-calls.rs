//! Makes one raw `wasi:filesystem` call for each line of stdin, and prints its result.
//!
//! A line is `CALL SLOT ARGS…`. Slot 0 holds the first preopen, and `open` fills the others.

use std::io::{Write, stdin};
use wasip2::{
    clocks::wall_clock::Datetime,
    filesystem::{
        preopens::get_directories,
        types::{
            Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, NewTimestamp,
            OpenFlags, PathFlags,
        },
    },
};

/// A time before this was set by a call; any later one is the clock's, and differs from run to run.
const SET_ON_PURPOSE: u64 = 1_000_000;

fn main() {
    let mut slots: [Option<Descriptor>; 4] =
        [Some(get_directories().remove(0).0), None, None, None];
    for line in stdin().lines().map(Result::unwrap) {
        let words: Vec<&str> = line.split(' ').collect();
        let result = call(&mut slots, words[0], number(words[1]) as usize, &words[2..]);
        println!(
            "{line} -> {}",
            result.unwrap_or_else(|code| code.name().to_owned())
        );
    }
}

fn call(
    slots: &mut [Option<Descriptor>],
    name: &str,
    slot: usize,
    args: &[&str],
) -> Result<String, ErrorCode> {
    let get = |slot: usize| slots[slot].as_ref().ok_or(ErrorCode::NoDevice);
    let fd = get(slot)?;
    let follow = |word: &str| {
        if word == "follow" {
            PathFlags::SYMLINK_FOLLOW
        } else {
            PathFlags::empty()
        }
    };
    let time = |seconds: &str| {
        NewTimestamp::Timestamp(Datetime {
            seconds: number(seconds),
            nanoseconds: 0,
        })
    };
    match (name, args) {
        ("open", [path, link, how, access, into]) => {
            let (how, access) = (
                OpenFlags::from_bits_retain(number(how) as u8),
                DescriptorFlags::from_bits_retain(number(access) as u8),
            );
            let opened = fd.open_at(follow(link), path, how, access)?;
            let facts = format!("{:?} {:?}", opened.get_type()?, opened.get_flags()?);
            slots[number(into) as usize] = Some(opened);
            return Ok(facts);
        }
        ("close", []) => slots[slot] = None,
        ("read", [offset]) => return Ok(format!("{:?}", fd.read(64, number(offset))?)),
        ("write", [offset, text]) => _ = fd.write(text.as_bytes(), number(offset))?,
        ("append", [text]) => {
            let mut stream = fd.append_via_stream()?;
            stream
                .write_all(text.as_bytes())
                .and_then(|()| Write::flush(&mut stream))
                .map_err(|_| ErrorCode::Io)?;
        }
        ("resize", [size]) => fd.set_size(number(size))?,
        ("fstat", []) => return Ok(describe(fd.stat()?)),
        ("stat", [path, link]) => return Ok(describe(fd.stat_at(follow(link), path)?)),
        ("same", [other]) => {
            return Ok(fd.is_same_object(get(number(other) as usize)?).to_string());
        }
        ("futime", [seconds]) => fd.set_times(NewTimestamp::NoChange, time(seconds))?,
        ("utime", [path, link, seconds]) => {
            fd.set_times_at(follow(link), path, NewTimestamp::NoChange, time(seconds))?
        }
        ("list", []) => return list(fd),
        ("readlink", [path]) => return fd.readlink_at(path),
        ("mkdir", [path]) => fd.create_directory_at(path)?,
        ("rmdir", [path]) => fd.remove_directory_at(path)?,
        ("unlink", [path]) => fd.unlink_file_at(path)?,
        ("symlink", [target, path]) => fd.symlink_at(target, path)?,
        ("link", [old, other, new]) => {
            fd.link_at(PathFlags::empty(), old, get(number(other) as usize)?, new)?
        }
        ("rename", [old, other, new]) => fd.rename_at(old, get(number(other) as usize)?, new)?,
        _ => panic!("unknown call {name} {args:?}"),
    }
    Ok("ok".to_owned())
}

fn list(dir: &Descriptor) -> Result<String, ErrorCode> {
    let (stream, mut entries) = (dir.read_directory()?, Vec::new());
    while let Some(entry) = stream.read_directory_entry()? {
        entries.push(format!("{}:{:?}", entry.name, entry.type_));
    }
    entries.sort();
    Ok(entries.join(" "))
}

/// A directory's size and link count are its filesystem's own affair.
fn describe(stat: DescriptorStat) -> String {
    let modified = stat
        .data_modification_timestamp
        .map(|time| time.seconds)
        .filter(|seconds| *seconds < SET_ON_PURPOSE);
    let counts = (stat.type_ != DescriptorType::Directory).then_some((stat.size, stat.link_count));
    format!("{:?} {counts:?} {modified:?}", stat.type_)
}

fn number(text: &str) -> u64 {
    text.parse().expect("a number")
}
