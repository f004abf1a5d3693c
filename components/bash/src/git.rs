//! git, which always runs as a process of its own, since it never yields.

use crate::{
    bindings::{grants, hiding, host, modes},
    sys::{executor, files, http, stand_ins},
};
use std::io;
use wasmhost_git::{Kind, Response, Status, System};

pub const NAME: &str = "git";

struct Sandbox;

pub fn run(directory: &str, args: &[String]) -> i32 {
    wasmhost_git::run(&Sandbox, directory, args)
}

impl System for Sandbox {
    fn status(&self, path: &str) -> Option<Status> {
        let files::Status {
            kind,
            size,
            modified,
            changed,
            ..
        } = files::status(path, false).ok()?;
        Some(Status {
            kind: kind_of(kind),
            size,
            modified,
            changed,
        })
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, Kind)>> {
        let entries = files::list(directory)?.into_iter();
        Ok(entries
            .map(|entry| (entry.name, kind_of(entry.kind)))
            .collect())
    }

    fn mode(&self, path: &str) -> u32 {
        modes::get_mode(path, false).unwrap_or(0)
    }

    fn set_mode(&self, path: &str, mode: u32) -> io::Result<()> {
        files::set_mode(path, mode)
    }

    fn symlink(&self, target: &str, path: &str) -> io::Result<()> {
        files::symlink(target, path)
    }

    fn is_hidden(&self, path: &str) -> bool {
        hiding::is_hidden(path)
    }

    fn mounts(&self) -> Vec<String> {
        stand_ins::mounts().to_vec()
    }

    fn denial(&self) -> Option<String> {
        let denial = grants::last_denial()?;
        Some(format!("denied by the sandbox's policy: {}", denial.reason))
    }

    fn send(&self, url: &str, body: Option<(&str, &[u8])>) -> io::Result<Response> {
        // Some forges serve the protocol only to an agent whose name starts so.
        let mut headers = vec![("user-agent".to_owned(), "git/wasmhost".to_owned())];
        headers.extend(body.map(|(kind, _)| ("content-type".to_owned(), kind.to_owned())));
        let (method, bytes) = body.map_or(("GET", &[][..]), |(_, bytes)| ("POST", bytes));
        let exchange = async {
            let (response, mut body) =
                (http::send(method, url, &headers, bytes).await?, Vec::new());
            while let chunk @ [_, ..] = &response.read().await?[..] {
                body.extend_from_slice(chunk);
            }
            let location = response.header("location").map(str::to_owned);
            Ok(Response {
                status: response.status,
                location,
                body,
            })
        };
        executor::block_on(exchange).map_err(|failure: http::Failure| {
            let denial = (failure.cause == http::Cause::Denied).then(|| self.denial());
            io::Error::other(denial.flatten().unwrap_or(failure.message))
        })
    }

    fn exit(&self, status: i32) {
        host::exit(status);
    }
}

fn kind_of(kind: files::Kind) -> Kind {
    match kind {
        files::Kind::File => Kind::File,
        files::Kind::Directory => Kind::Directory,
        files::Kind::Link => Kind::Link,
        files::Kind::Device | files::Kind::Pipe => Kind::Other,
    }
}
