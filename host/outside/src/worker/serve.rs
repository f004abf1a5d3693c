//! Handling a worker's messages, in their order.

use super::{
    asks::OpenAsks,
    channel::{Channel, Handing, code_bytes},
    disk::HeldFiles,
    files::RealFiles,
    record::CallCheck,
};
use std::{
    future::poll_fn,
    io,
    os::fd::AsFd,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, ready},
};
use wasmhost_policy::{Limit, Mark, describe_io, text::shorten};
use wasmhost_protocol::{
    control::{Control, Stop},
    disk::{DiskAnswer, DiskAsk},
    entry::Edit,
    seam::{Ending, FileSetup, Finished, Notice, Output, Outside},
    wire::{
        frame::{Inbox, malformed, require},
        message::{FromWorker, KEPT_INSIDE, OUTPUT_WINDOW_BYTES, Query, Room, ToWorker, Verdict},
    },
};

/// After this much, other tasks get their turn.
const SLICE_BYTES: usize = 256 << 10;
/// What was on its way when the session was stopped is still logged, up to this much.
const MAX_BYTES_AFTER_STOP: usize = 128 << 20;
/// The memory that a list of edits may take, on top of `limits.memory`.
const BASE_EDIT_BYTES: u64 = 256 << 20;
const MAX_TEXT_BYTES: usize = 16 << 10;

pub(crate) struct Server {
    channel: Arc<Channel>,
    control: Arc<Control>,
    outside: Arc<dyn Outside>,
    files: FileSetup,
    real_files: RealFiles,
    held_files: HeldFiles,
    asks: OpenAsks,
    call_check: CallCheck,
    /// A time that has come, in nanoseconds since the start.
    passed_ns: u64,
    /// How many labels the worker has been told of. None is ever taken off, so a count will do.
    labels_told: usize,
    /// Output that has come, and how much of it the worker has heard is taken.
    output: (u64, u64),
    /// Whether stdout and stderr were open when the worker was last told.
    is_open: [bool; 2],
    /// Edits that wait for the message they belong to, and the memory that they take.
    edits: (Vec<Edit>, u64),
    bytes_after_stop: usize,
    has_lost_bytes: bool,
}

impl Server {
    pub(crate) fn new(
        channel: Arc<Channel>,
        control: Arc<Control>,
        outside: Arc<dyn Outside>,
        files: FileSetup,
    ) -> Self {
        let asks = OpenAsks::new(channel.clone(), control.clone(), outside.clone());
        let held_files = match channel.handing {
            Handing::All => HeldFiles::default(),
            _ => HeldFiles::new(files.clone(), control.limit(Limit::Disk)),
        };
        Self {
            held_files,
            channel,
            control,
            outside,
            real_files: RealFiles::new(files.clone()),
            files,
            asks,
            call_check: CallCheck::default(),
            passed_ns: 0,
            labels_told: 0,
            output: (0, 0),
            is_open: [true; 2],
            edits: Default::default(),
            bytes_after_stop: 0,
            has_lost_bytes: false,
        }
    }

    pub(crate) async fn serve(mut self, mut inbox: Inbox) -> io::Result<Finished> {
        let (channel, mut pauses) = (self.channel.clone(), self.control.pauses());
        let mut pausing = pin!(async {
            if *pauses.borrow_and_update() {
                channel.send(&ToWorker::Paused(true));
            }
            while pauses.changed().await.is_ok() {
                channel.send(&ToWorker::Paused(*pauses.borrow_and_update()));
            }
            std::future::pending::<()>().await
        });
        poll_fn(|cx| {
            _ = pausing.as_mut().poll(cx);
            self.poll_messages(cx, &mut inbox)
        })
        .await
    }

    fn poll_messages(
        &mut self,
        cx: &mut Context<'_>,
        inbox: &mut Inbox,
    ) -> Poll<io::Result<Finished>> {
        let (mut handled, mut may_have_news) = (0, true);
        while handled < SLICE_BYTES {
            if may_have_news {
                ready!(self.poll_news(cx))?;
            }
            let Some((message, size)) = inbox.next()? else {
                ready!(self.poll_news(cx))?;
                handled += ready!(self.channel.poll_fill(cx, inbox))?;
                continue;
            };
            // Most messages only log a call. Looking for news after each of those would be wasted.
            may_have_news = matches!(message, FromWorker::Ask(..) | FromWorker::Query(_));
            // These are far more work than their size shows.
            handled += match message {
                FromWorker::Query(Query::Code(_)) => SLICE_BYTES,
                FromWorker::Query(Query::Disk(..)) | FromWorker::Disk(..) => SLICE_BYTES / 32,
                _ => 0,
            };
            if let Some(finished) = self.handle(message, size)? {
                return Poll::Ready(Ok(finished));
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Tells the worker what has become ready. Pending while it leaves too much of that unread.
    fn poll_news(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            ready!(self.channel.poll_flush(cx))?;
            let Poll::Ready((id, answer)) = self.asks.poll_answer(cx) else {
                break;
            };
            // The session has stopped, which may have spoilt this answer. The worker is about to
            // hear of the stop, and must not act on the answer before that.
            if self.control.reason().is_some() {
                continue;
            }
            // Labels go first, so that they hold before the guest learns anything from the answer.
            self.tell_labels();
            self.channel.send(&ToWorker::Answer(id, answer));
        }
        let (arrived, told) = self.output;
        if arrived > told {
            let [stdout, stderr] =
                [Output::Stdout, Output::Stderr].map(|stream| self.outside.poll_output(stream, cx));
            // The worker is told once for each half of its window, or when a stream has closed.
            if let (Poll::Ready(stdout), Poll::Ready(stderr)) = (stdout, stderr)
                && (arrived - told >= OUTPUT_WINDOW_BYTES / 2 || [stdout, stderr] != self.is_open)
            {
                (self.output.1, self.is_open) = (arrived, [stdout, stderr]);
                self.channel.send(&ToWorker::Taken(arrived, self.is_open));
            }
        }
        Poll::Ready(Ok(()))
    }

    fn handle(&mut self, message: FromWorker, size: usize) -> io::Result<Option<Finished>> {
        let is_stopped = self.control.reason().is_some();
        // A stopped worker may still hand over its edits, which have a bound of their own.
        if is_stopped && !matches!(message, FromWorker::Edits(_) | FromWorker::Finished { .. }) {
            self.bytes_after_stop += size;
            require(
                self.bytes_after_stop <= MAX_BYTES_AFTER_STOP,
                "it went on after it was stopped",
            )?;
        }
        match message {
            FromWorker::Notice(notice) => {
                let notice = self.vet(notice)?;
                // Where this fails, the session is stopped, and the worker hears of that.
                _ = self.outside.tell(notice);
            }
            FromWorker::Spent(amounts) => KEPT_INSIDE
                .into_iter()
                .zip(amounts)
                .for_each(|(limit, amount)| _ = self.control.account(limit, amount)),
            FromWorker::Query(query) => self.answer(query)?,
            FromWorker::Disk(handle, ask) => {
                let has_no_answer = matches!(
                    ask,
                    DiskAsk::Write(..) | DiskAsk::Resize(_) | DiskAsk::Close
                );
                require(has_no_answer, "it asked for what it would not read")?;
                // The worker has gone on as if it had worked, so none of its edits can be used.
                if let Err(cause) = self.use_disk(handle, ask) {
                    let why = format!("cannot stage the guest's files: {}", describe_io(&cause));
                    self.control.stop(Stop::Failed(why));
                    self.has_lost_bytes = true;
                }
            }
            FromWorker::Ask(id, ask) => {
                let (edits, edit_bytes) = std::mem::take(&mut self.edits);
                // Nothing new is started for a session that has stopped.
                if !is_stopped {
                    self.asks
                        .start(id, ask, edits, size + edit_bytes as usize)?;
                }
            }
            FromWorker::Forget(id) => self.asks.forget(id),
            FromWorker::Edits(edits) => {
                self.edits.1 += (size + edits.0.len() * size_of::<Edit>()) as u64;
                require(
                    self.edits.1
                        <= self
                            .control
                            .limit(Limit::Memory)
                            .saturating_add(BASE_EDIT_BYTES),
                    "it has too many edits",
                )?;
                self.edits.0.extend(edits.0);
            }
            FromWorker::Reply(id, reply) => {
                self.channel
                    .replied(id, reply, std::mem::take(&mut self.edits).0)
            }
            FromWorker::Finished {
                ending,
                result,
                memory_bytes,
                stop,
            } => {
                return self.finish(ending, result, memory_bytes, stop).map(Some);
            }
            FromWorker::Ready(_) => return Err(malformed("it started twice")),
        }
        Ok(None)
    }

    /// The outside takes a notice on trust from a gate in its own process. A worker's is checked
    /// here for all that such a gate would keep to.
    fn vet<'a>(&mut self, mut notice: Notice<'a>) -> io::Result<Notice<'a>> {
        match &mut notice {
            Notice::Call { ns, fields } => {
                require(
                    self.call_check.is_a_call(fields),
                    "it wrote a record that is no call",
                )?;
                // A time in the future would drag every later record's along, since the log's never
                // goes back.
                if *ns > self.passed_ns {
                    self.passed_ns = self.control.elapsed_ns();
                    *ns = self.passed_ns.min(*ns);
                }
            }
            Notice::Label { label, source } => {
                require(
                    self.files.rules.has_label(label),
                    "it named a label that no directory has",
                )?;
                *source = &source[..source.floor_char_boundary(MAX_TEXT_BYTES)];
            }
            Notice::Origin(path) => *path = &path[..path.floor_char_boundary(MAX_TEXT_BYTES)],
            Notice::Output(_, bytes) => {
                self.output.0 += bytes.len() as u64;
                require(
                    self.output.0 - self.output.1 <= 1024 * OUTPUT_WINDOW_BYTES,
                    "it printed without waiting for its reader",
                )?;
            }
            // A denial is cut to size as it is read, and the others as they are logged.
            Notice::Denial(_) | Notice::Note(_) | Notice::Running(_) | Notice::Process(..) => {}
            // These count against `limits.audit`, and only a worker is ever given them back.
            Notice::Recorded(..) | Notice::Checkpoint(_) | Notice::Played(_) => {}
        }
        Ok(notice)
    }

    fn answer(&mut self, query: Query) -> io::Result<()> {
        let verdict = match query {
            Query::Room => {
                // This stops the session if its time is up.
                _ = self.control.check();
                Verdict::Room(
                    self.control
                        .reason()
                        .cloned()
                        .map_or_else(|| Ok(room(&self.control)), Err),
                )
            }
            Query::Spend(limit, own) if KEPT_INSIDE.contains(&limit) => {
                Verdict::Spent(self.control.account(limit, own))
            }
            Query::Remaining(limit) if KEPT_INSIDE.contains(&limit) => {
                Verdict::Remaining(self.control.remaining(limit))
            }
            Query::Spend(..) | Query::Remaining(_) => {
                return Err(malformed("it reached for an account that is not its own"));
            }
            Query::Disk(handle, ask) => Verdict::Disk(self.use_disk(handle, ask).map_err(errno)),
            Query::Open(path) => {
                require(
                    self.channel.handing == Handing::All,
                    "it asked for a descriptor",
                )?;
                let opened = self.real_files.open(path, &*self.outside);
                self.send_file(opened);
                return Ok(());
            }
            Query::Recorded(track, piece) => Verdict::Recorded(self.outside.recorded(track, piece)),
            Query::Code(program) => match self.outside.open_code(program) {
                Ok(file) if !self.channel.handing.passes(&file) => code_bytes(&file).map_or_else(
                    |cause| Verdict::Opened(Err(errno(cause))),
                    Verdict::CodeBytes,
                ),
                opened => {
                    self.send_file(opened);
                    return Ok(());
                }
            },
        };
        self.channel.send(&ToWorker::Verdict(verdict));
        Ok(())
    }

    fn use_disk(&mut self, handle: u32, ask: DiskAsk) -> io::Result<DiskAnswer> {
        (self.held_files).answer(handle, ask, (&mut self.real_files, &*self.outside))
    }

    fn send_file(&self, opened: io::Result<std::fs::File>) {
        let verdict = |result| ToWorker::Verdict(Verdict::Opened(result));
        if let Err(cause) =
            opened.and_then(|file| self.channel.send_with(&verdict(Ok(())), file.as_fd()))
        {
            self.channel.send(&verdict(Err(errno(cause))));
        }
    }

    fn tell_labels(&mut self) {
        let held: Arc<[Mark]> = self.outside.labels();
        if std::mem::replace(&mut self.labels_told, held.len()) != held.len() {
            self.channel.send(&ToWorker::Labels(held.to_vec()));
        }
    }

    fn finish(
        &mut self,
        ending: Option<Ending>,
        result: Option<&str>,
        memory_bytes: u64,
        stop: Option<Stop>,
    ) -> io::Result<Finished> {
        let short = |text: String| shorten(&text, MAX_TEXT_BYTES + 4).into_owned();
        match stop {
            Some(Stop::Limit(limit, what)) if limit != Limit::Idle => {
                _ = self.control.stop(Stop::Limit(limit, short(what)))
            }
            Some(Stop::Failed(why)) => _ = self.control.stop(Stop::Failed(short(why))),
            Some(_) => require(
                self.control.reason().is_some(),
                "it stopped for a reason that only the host can have",
            )?,
            None => {}
        }
        // The result's size is checked before it is parsed, which takes many times that much
        // memory.
        let fits = |json: &&str| {
            self.control
                .admit(Limit::Output, json.len() as u64, || {
                    "the guest's result is too large".to_owned()
                })
                .is_ok()
        };
        let result = result
            .filter(fits)
            .map(serde_json::from_str)
            .transpose()
            .map_err(|_| malformed("its result is not JSON"))?;
        let ending = ending.map(|ending| match ending {
            Ending::Exited(code) => Ending::Exited(code),
            Ending::Trapped(what) => Ending::Trapped(short(what)),
            Ending::ToolFailed(why) => Ending::ToolFailed(short(why)),
            Ending::BadCall(why) => Ending::BadCall(short(why)),
        });
        if self.has_lost_bytes {
            self.edits.0.clear();
        }
        Ok(Finished {
            ending,
            result,
            memory_bytes,
            edits: std::mem::take(&mut self.edits).0,
            warning: None,
        })
    }
}

fn errno(cause: io::Error) -> i32 {
    cause.raw_os_error().unwrap_or(libc::EIO)
}

/// What is left of the limits that only the outside can count.
pub(super) fn room(control: &Control) -> Room {
    Room {
        audit: control.remaining(Limit::Audit),
        output: control.remaining(Limit::Output),
        time: control.remaining(Limit::Timeout),
    }
}
