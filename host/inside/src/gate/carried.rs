//! The handles of an interpreter, as a fork or a resume carries them over.
//!
//! Its memory comes back by playing its track, and holds the numbers of these handles. Work that was
//! going on is not carried over, since it would then be done twice. Its handle tells of a failure.

use super::{
    Gate,
    cli::{TerminalInput, TerminalOutput},
    clocks::Timer,
    guest_api::{Pending, Task, ToolCall},
    packages::Install,
    pipe::{self, Reader, Writer},
    process_handle::{ProcessEnding, ProcessHandle, SIGKILL},
    processes::Child,
    script::Exchange,
    sockets::Network,
    stdio::{OpenStream, SinkStream},
    step_channel::SavedHandles,
};
use crate::fs::{Descriptor, FileStream, Listing, SavedDescriptor};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::{
    any::Any,
    collections::{HashMap, hash_map::Entry},
    ptr,
};
use wasmhost_policy::EntryKind;
use wasmhost_protocol::{
    control::Stopped,
    seam::{Ending, InstallFailure, Status, TaskOutcome, ToolFailure},
};
use wasmtime::{Result, bail, component::Resource, ensure, format_err};
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream, DynPollable, OutputStream, Pollable, subscribe,
};

const LEFT_BEHIND: &str =
    "it stayed with the session that this one goes on from, and may have finished there";

/// A stored format, as JSON.
#[derive(Serialize, Deserialize)]
struct Handle {
    index: u32,
    target: Option<String>,
    kind: Kind,
    /// The indices of those that were made from it.
    pollables: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
enum Kind {
    Descriptor(SavedDescriptor),
    Reading(SavedDescriptor, Option<u64>),
    Writing(SavedDescriptor, Option<u64>),
    Listing(Vec<(String, EntryKind)>),
    Stdin,
    Stdout,
    Stderr,
    TerminalInput,
    TerminalOutput,
    Network,
    Error(String),
    /// The nanoseconds that are left.
    Timer(u64),
    /// The number tells the pipes apart. What is unread is in base64, in which a secret is found too.
    PipeReader(usize, String),
    PipeWriter(usize),
    Child(Status),
    Exchange,
    ToolCall(Option<Result<String, ToolFailure>>),
    Task,
    Install,
    /// No interpreter of wasmhost's holds one between two steps.
    Other,
}

/// Gives the kind of a handle that other processes can change.
type Watched = Box<dyn Fn() -> Kind + Send + Sync>;

/// Keeps an index from being given out.
struct Vacant;

impl Gate {
    /// For `restore_handles`.
    pub(super) fn save_handles(&mut self) -> Result<SavedHandles> {
        let indices = 0..self.record.most_handles() as u32;
        // The table gives a handle's children, but not their indices.
        let address = |entry: &dyn Any| ptr::from_ref(entry).addr();
        let (mut pollables, mut handles) = (HashMap::new(), Vec::new());
        for index in indices.clone() {
            if let Ok(pollable) = self.table.get(&Resource::<DynPollable>::new_borrow(index)) {
                pollables.insert(address(pollable), index);
            }
        }
        let mut all_watched = Vec::new();
        for index in indices {
            if let Some(kind) = self.kind_of(index) {
                all_watched.extend(self.watch(index).map(|it| (handles.len(), it)));
                let children = (self.table).iter_children(&Resource::<()>::new_borrow(index))?;
                let children = children.filter_map(|child| pollables.get(&address(child)).copied());
                handles.push(Handle {
                    index,
                    target: self.record.target_of(index).map(str::to_owned),
                    kind,
                    pollables: children.collect(),
                });
            }
        }
        Ok(Box::new(move || {
            for (place, watched) in &all_watched {
                handles[*place].kind = watched();
            }
            json!(handles).to_string()
        }))
    }

    /// Fills a table that has had nothing in it yet.
    pub(super) fn restore_handles(&mut self, json: &str) -> Result<()> {
        let handles: Vec<Handle> = serde_json::from_str(json)?;
        let all = handles
            .iter()
            .flat_map(|it| it.pollables.iter().chain([&it.index]));
        let count = all.max().map_or(0, |last| last.saturating_add(1));
        for _ in 0..count {
            self.table.push(Vacant)?;
        }
        let mut pipes = HashMap::new();
        for Handle {
            index,
            target,
            kind,
            pollables,
        } in handles
        {
            for index in pollables.iter().chain([&index]) {
                self.record
                    .label_handle(*index, target.as_deref().map(Into::into));
            }
            self.restore_handle(kind, (index, &pollables), &mut pipes)?;
        }
        for index in 0..count {
            let vacant = Resource::<Vacant>::new_own(index);
            if self.table.get(&vacant).is_ok() {
                self.table.delete(vacant)?;
            }
        }
        Ok(())
    }

    fn watch(&mut self, index: u32) -> Option<Watched> {
        let entry: &dyn Any = self.table.get_any_mut(index).ok()?;
        if let Some(reader) = entry.downcast_ref::<Reader>() {
            let (pipe, unread) = (reader.pipe(), reader.watch());
            return Some(Box::new(move || {
                Kind::PipeReader(pipe, BASE64_STANDARD.encode(unread()))
            }));
        }
        let child = entry.downcast_ref::<Child>()?.0.clone();
        Some(Box::new(move || {
            Kind::Child((child.ending.get()).map_or(Status::Killed(SIGKILL), ProcessEnding::status))
        }))
    }

    /// `None` for a free index, and for a pollable. One that is watched is `Other`.
    fn kind_of(&mut self, index: u32) -> Option<Kind> {
        if let Some(stream) = self.open_streams.as_ref()?.get(&index) {
            return Some(match stream {
                OpenStream::Stdin => Kind::Stdin,
                OpenStream::Stdout => Kind::Stdout,
                OpenStream::Stderr => Kind::Stderr,
                OpenStream::Reading(stream) => Kind::Reading(stream.file.save(), stream.offset()),
                OpenStream::Writing(stream) => Kind::Writing(stream.file.save(), stream.offset()),
            });
        }
        let entry: &dyn Any = self.table.get_any_mut(index).ok()?;
        let kinds: [fn(&dyn Any) -> Option<Kind>; _] = [
            |it| Some(Kind::Descriptor(it.downcast_ref::<Descriptor>()?.save())),
            |it| Some(Kind::Listing(it.downcast_ref::<Listing>()?.unread())),
            |it| it.is::<TerminalInput>().then_some(Kind::TerminalInput),
            |it| it.is::<TerminalOutput>().then_some(Kind::TerminalOutput),
            |it| {
                Some(Kind::Error(
                    it.downcast_ref::<wasmtime::Error>()?.to_string(),
                ))
            },
            |it| Some(Kind::Timer(it.downcast_ref::<Timer>()?.left())),
            |it| Some(Kind::PipeWriter(it.downcast_ref::<Writer>()?.pipe())),
            |it| it.is::<Network>().then_some(Kind::Network),
            |it| it.is::<Exchange>().then_some(Kind::Exchange),
            |it| match it.downcast_ref::<ToolCall>()? {
                Pending::Done((result, _)) => Some(Kind::ToolCall(Some(result.clone()))),
                Pending::Running(_) => Some(Kind::ToolCall(None)),
            },
            |it| it.is::<Task>().then_some(Kind::Task),
            |it| it.is::<Install>().then_some(Kind::Install),
            |it| (!it.is::<DynPollable>()).then_some(Kind::Other),
        ];
        kinds.iter().find_map(|kind| kind(entry))
    }

    fn restore_handle(
        &mut self,
        kind: Kind,
        place: (u32, &[u32]),
        pipes: &mut HashMap<usize, (Reader, Writer)>,
    ) -> Result<()> {
        let (index, fs) = (place.0, self.fs.clone());
        let stream = |file, offset| FileStream::new(Descriptor::restore(&fs, file), offset);
        let held = self.hold(0)?;
        match kind {
            Kind::Descriptor(saved) => self.put(index, Descriptor::restore(&fs, saved)),
            Kind::Reading(file, offset) => {
                self.put_stream(place, OpenStream::Reading(stream(file, offset)))
            }
            Kind::Writing(file, offset) => {
                self.put_stream(place, OpenStream::Writing(stream(file, offset)))
            }
            Kind::Listing(entries) => {
                self.put(index, Listing::of(&fs, entries).map_err(|_| Stopped)?)
            }
            Kind::Stdin => self.put_stream(place, OpenStream::Stdin),
            Kind::Stdout => self.put_stream(place, OpenStream::Stdout),
            Kind::Stderr => self.put_stream(place, OpenStream::Stderr),
            Kind::TerminalInput => self.put(index, TerminalInput),
            Kind::TerminalOutput => self.put(index, TerminalOutput),
            Kind::Network => self.put(index, Network),
            Kind::Error(text) => self.put(index, format_err!("{text}")),
            Kind::Timer(left) => self.put_pollable(place, Timer::new(&self.control, left), true),
            Kind::PipeReader(pipe, unread) => {
                let (reader, writer) = match pipes.entry(pipe) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(pipe::pipe(held)),
                };
                writer.write(&BASE64_STANDARD.decode(unread)?)?;
                self.put_pollable(place, reader.clone(), false)
            }
            Kind::PipeWriter(pipe) => {
                let (_, writer) = pipes.entry(pipe).or_insert_with(|| pipe::pipe(held));
                self.put_pollable(place, writer.clone(), false)
            }
            Kind::Child(status) => {
                let ending = match status {
                    Status::Exited(code) => ProcessEnding::Ended(Ending::Exited(code.into())),
                    Status::Killed(signal) => ProcessEnding::Killed(signal),
                };
                self.put_pollable(place, Child(ProcessHandle::gone(ending)), false)
            }
            Kind::Exchange => self.put_pollable(place, Exchange::broken(LEFT_BEHIND, held), false),
            Kind::ToolCall(result) => {
                let result = result.unwrap_or(Err(ToolFailure::Failed(LEFT_BEHIND.to_owned())));
                self.put_pollable(place, ToolCall::Done((result, None)), false)
            }
            Kind::Task => {
                let outcome = TaskOutcome {
                    report: json!({ "outcome": "cancelled", "message": LEFT_BEHIND }).to_string(),
                    ..TaskOutcome::default()
                };
                self.put_pollable(place, Task::Done(outcome), false)
            }
            Kind::Install => {
                let failure = InstallFailure::Failed(LEFT_BEHIND.to_owned());
                self.put_pollable(place, Install::Done((Err(failure), held)), false)
            }
            Kind::Other => bail!("its interpreter holds a handle that cannot be carried over"),
        }
    }

    fn put_stream(&mut self, place: (u32, &[u32]), stream: OpenStream) -> Result<()> {
        let sink = |sink| {
            let mut stream = SinkStream::new(sink, false);
            // The guest may have been told that it can write.
            _ = stream.check_write();
            Box::new(stream) as DynOutputStream
        };
        match stream.clone() {
            OpenStream::Stdin => self.put_pollable::<DynInputStream>(
                place,
                Box::new(self.streams.stdin.clone()),
                false,
            ),
            OpenStream::Stdout => {
                self.put_pollable(place, sink(self.streams.stdout.clone()), false)
            }
            OpenStream::Stderr => {
                self.put_pollable(place, sink(self.streams.stderr.clone()), false)
            }
            OpenStream::Reading(file) => {
                self.put_pollable::<DynInputStream>(place, Box::new(file), false)
            }
            OpenStream::Writing(file) => {
                self.put_pollable::<DynOutputStream>(place, Box::new(file), false)
            }
        }?;
        self.note_stream(place.0, || stream);
        Ok(())
    }

    /// `is_owned` says that only its pollable has a handle, and that dropping that drops `value`.
    fn put_pollable<T: Pollable>(
        &mut self,
        (index, pollables): (u32, &[u32]),
        value: T,
        is_owned: bool,
    ) -> Result<()> {
        self.put(index, value)?;
        let parent = if is_owned {
            Resource::<T>::new_own
        } else {
            Resource::new_borrow
        };
        pollables.iter().try_for_each(|pollable| {
            self.fill(*pollable, |gate| subscribe(&mut gate.table, parent(index)))
        })
    }

    fn put<T: Send + 'static>(&mut self, index: u32, value: T) -> Result<()> {
        self.fill(index, |gate| Ok(gate.table.push(value)?))
    }

    /// With no other index free, what `push` adds has to take this one.
    fn fill<T: 'static>(
        &mut self,
        index: u32,
        push: impl FnOnce(&mut Self) -> Result<Resource<T>>,
    ) -> Result<()> {
        self.table.delete(Resource::<Vacant>::new_own(index))?;
        ensure!(push(self)?.rep() == index, "a handle has lost its place");
        Ok(())
    }
}
