//! The compiler's side of its socket.

use super::confine::{Allowance, confine};
use crate::compile;
use bytes::Bytes;
use serde::Serialize;
use std::{io, io::Write, os::unix::net::UnixStream};
use wasmhost_policy::Denial;
use wasmhost_protocol::{
    seam::Built,
    wire::{
        frame,
        frame::Inbox,
        message::{Compiled, Provision},
    },
};

/// The C library reserves this much for each thread. The executable takes a few times as much.
const RESERVED_BYTES: u64 = 80 << 20;

/// Confines this process, tells the host which protections hold, and compiles one program.
pub fn serve(mut socket: UnixStream) -> io::Result<()> {
    let (mut inbox, mut members) = (Inbox::from_the_host(), None);
    let terms = loop {
        match inbox.wait_for(&socket)? {
            Provision::Confine(terms) => break terms,
            // The only descriptor that a compiler is given is the one for joining its cgroup.
            _ => members = Some(inbox.take_descriptor()?),
        }
    };
    // Before it is confined, because counting the cores reads files.
    let (engine, cores) = (
        compile::new_engine().map_err(io::Error::other)?,
        std::thread::available_parallelism().map_or(1, usize::from),
    );
    let confinement = confine(
        &Allowance {
            memory_bytes: terms.memory_bytes,
            address_bytes: (terms.caps_addresses).then(|| {
                terms
                    .memory_bytes
                    .saturating_add((4 + cores as u64) * RESERVED_BYTES)
            }),
            is_compiler: true,
            ..Allowance::default()
        },
        members.ok_or(io::Error::other(terms.why_no_cgroup)),
    )?;
    // After it is confined, because only threads that start later inherit the restrictions.
    rayon_core::ThreadPoolBuilder::new()
        .num_threads(cores)
        .build_global()
        .map_err(io::Error::other)?;
    reply(&mut socket, &confinement)?;

    let (name, bytes): (String, Bytes) = inbox.wait_for(&socket)?;
    drop(inbox);
    let compiled = match compile::compile(
        &engine,
        &compile::Binary {
            name: &name,
            bytes: &bytes,
        },
    ) {
        Ok(Ok((_, Built { code, surface }))) => Compiled::Built {
            code,
            surface: serde_json::to_string(&surface)?,
        },
        Ok(Err(Denial { target, reason, .. })) => Compiled::Refused { target, reason },
        Err(error) => Compiled::Invalid {
            message: error
                .to_string()
                .lines()
                .next()
                .unwrap_or_default()
                .to_owned(),
            help: error.help().unwrap_or_default().to_owned(),
        },
    };
    reply(&mut socket, &compiled)
}

fn reply(socket: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = Vec::new();
    frame::encode(message, &mut bytes);
    socket.write_all(&bytes)
}
