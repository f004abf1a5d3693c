//! For tests: native code in place of the guest, as if it had escaped from WebAssembly.

use rustix::process::{Pid, test_kill_process};
use std::{
    fs, io,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::{net::UnixStream, process::CommandExt},
    process::Command,
    sync::Arc,
};
use wasmhost_inside::worker::{HostSocket, exit};
use wasmhost_policy::EntryKind;
use wasmhost_protocol::{
    disk::{Area, Directory, DiskAsk},
    entry::{Content, Edit, Entry, Stamp, Times, Timestamp},
    seam::{Ending, FileSetup, List, Notice, Output, PlainAsk},
    wire::{
        message,
        message::{Ask, FromWorker, Head, Headers, ToWorker},
    },
};

/// The first argument of a session whose guest is replaced.
pub(crate) const ESCAPED: &str = "escaped";

/// What any program might do, which a test also does outside a worker.
pub(crate) fn attempt(action: &str, target: &str) -> io::Result<()> {
    match action {
        "read" => fs::read(target).map(drop),
        "list" => fs::read_dir(target).map(drop),
        "write" => fs::File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(target)?
            .write_all(b"new"),
        "empty" => fs::File::create(target).map(drop),
        "append" => fs::File::options().append(true).open(target).map(drop),
        "remove" => fs::remove_file(target),
        "mkdir" => fs::create_dir(target),
        "chmod" => fs::set_permissions(target, std::os::unix::fs::PermissionsExt::from_mode(0o700)),
        "tcp" => TcpStream::connect(target).map(drop),
        "unix" => UnixStream::connect(target).map(drop),
        "spawn" => Command::new(target).status().map(drop),
        "signal" => Ok(test_kill_process(
            Pid::from_raw(target.parse().unwrap()).unwrap(),
        )?),
        "allocate" => Ok(Vec::<u8>::new().try_reserve_exact(target.parse().unwrap())?),
        _ => unreachable!("{action}"),
    }
}

/// As if it had got out of the worker's own confinement too. It answers each line, an action and its
/// target, with `ok` or `no`.
pub(super) fn serve_unconfined(mut socket: &UnixStream) -> io::Result<()> {
    for line in BufReader::new(socket).lines() {
        let line = line?;
        let (action, target) = line.split_once(' ').unwrap();
        writeln!(
            socket,
            "{}",
            if attempt(action, target).is_ok() {
                "ok"
            } else {
                "no"
            }
        )?;
    }
    Ok(())
}

/// If the session's first argument is `ESCAPED`, acts in place of the guest and exits. The other
/// arguments are pairs of an action and its target, and it prints `ok` or `no` for each.
pub(super) fn take_over(host: &HostSocket, args: &[String], files: &FileSetup) {
    let Some([_, actions @ ..]) = args
        .get(1..)
        .filter(|args| args.first().is_some_and(|first| first == ESCAPED))
    else {
        return;
    };
    for pair in actions.chunks(2) {
        let result = act(host, files, &pair[0], &pair[1]);
        host.send(&FromWorker::Notice(Notice::Output(
            Output::Stdout,
            if result.is_ok() { b"ok " } else { b"no " },
        )));
    }
    host.send(&FromWorker::Finished {
        ending: Some(Ending::Exited(0)),
        result: None,
        memory_bytes: 0,
        stop: None,
    });
    exit(0);
}

fn act(host: &HostSocket, files: &FileSetup, action: &str, target: &str) -> io::Result<()> {
    let staging = || files.staging.as_ref().unwrap();
    let area =
        |is_wanted: fn(&Area) -> bool| files.areas().find(|(area, _)| is_wanted(area)).unwrap().1;
    let grant = || area(|it| matches!(it, Area::Root(_)));
    match action {
        "exec" => return Err(Command::new(target).exec()),
        "variable" => return std::env::var(target).map(drop).map_err(io::Error::other),
        "stage" => area(|it| *it == Area::Staging)
            .open_staged(target, true)?
            .write(0, b"staged")?,
        // These go through the first grant's handle.
        "open" => {
            let (dir, name) = descend(grant(), target)?;
            dir.open_file(name)?.0.read_exactly(0, 1)?;
        }
        "enter" => _ = descend(grant(), &format!("{target}/"))?,
        "overwrite" => grant().open_file(target)?.0.write(0, b"new")?,
        "create" => _ = grant().open_staged(target, true)?,
        "unlink" => grant().remove_staged(target)?,
        "list-unread" => host.send(&FromWorker::Disk(0, DiskAsk::List)),
        "stage-link" => staging().symlink_contents(target, "0")?,
        "stage-hard-link" => rustix::fs::linkat(
            rustix::fs::CWD,
            target,
            &**staging(),
            "0",
            rustix::fs::AtFlags::empty(),
        )?,
        "ask-for" => _ = host.open(target)?.read(&mut [0])?,
        "edit" => {
            let after = Entry {
                content: Content::Staged(0),
                source: None,
                times: Default::default(),
                mode: None,
            };
            host.send(&FromWorker::Edits(List(vec![Edit {
                path: target.to_owned(),
                before: None,
                after: Some(after),
            }])));
        }
        // Deletes a directory while it claims to keep one inside that.
        "delete-around" => {
            let before = Some(Stamp::of_kind(EntryKind::Dir));
            let times = Times {
                modified: Some(Timestamp(1, 0)),
                accessed: None,
            };
            let kept = Edit {
                path: format!("{target}/lib"),
                before,
                after: Some(Entry {
                    content: Content::Dir,
                    source: None,
                    times,
                    mode: None,
                }),
            };
            host.send(&FromWorker::Edits(List(vec![
                Edit {
                    path: target.to_owned(),
                    before,
                    after: None,
                },
                kept,
            ])));
        }
        // Linux takes access mode 3 to mean neither reading nor writing.
        "open-for-nothing" => {
            _ = rustix::fs::open(
                target,
                rustix::fs::OFlags::from_bits_retain(3),
                rustix::fs::Mode::empty(),
            )?
        }
        "log" => host.send(&FromWorker::Notice(Notice::Call {
            ns: 0,
            fields: target.as_bytes(),
        })),
        "request" => return request(host, target),
        "flood" => (0..u64::MAX).for_each(|id| {
            host.send(&FromWorker::Ask(
                id,
                Ask::Plain(PlainAsk::CallTool {
                    name: "a".to_owned(),
                    input: String::new(),
                }),
            ))
        }),
        "hang" => loop {
            std::thread::park();
        },
        "crash" => std::process::abort(),
        _ => attempt(action, target)?,
    }
    Ok(())
}

/// The directory that holds `path`, and its last name.
fn descend(mut dir: Arc<dyn Directory>, mut path: &str) -> io::Result<(Arc<dyn Directory>, &str)> {
    while let Some((name, rest)) = path.split_once('/') {
        (dir, path) = (dir.enter(name)?, rest);
    }
    Ok((dir, path))
}

fn request(host: &HostSocket, authority: &str) -> io::Result<()> {
    let head = Head {
        method: "GET".to_owned(),
        scheme: "http".to_owned(),
        authority: authority.to_owned(),
        path_and_query: "/".to_owned(),
        headers: Headers::of(&Default::default()),
        body: Some(Default::default()),
        timeouts: Default::default(),
    };
    host.send(&FromWorker::Ask(1, Ask::Send(head)));
    loop {
        if let ToWorker::Answer(_, answer) = host.wait()? {
            let is_answered = matches!(answer, message::Answer::Response(Ok(_)));
            return is_answered
                .then_some(())
                .ok_or_else(|| io::ErrorKind::Other.into());
        }
    }
}
