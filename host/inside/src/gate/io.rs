//! `wasi:io`: streams and polling, as wasmtime implements them on the table.

use super::{Gate, StoreData, import::Interface, stdio::OpenStream};
use wasmtime::{
    Result,
    component::{Linker, Resource},
};
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream, DynPollable, StreamResult,
    bindings::io::{
        poll,
        poll::HostPollable,
        streams,
        streams::{Host as _, HostInputStream as Input, HostOutputStream as Output},
    },
};

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut error = Interface::wasi(linker, "wasi:io/error");
    error.resource::<wasmtime::Error>("error");
    // Not the `Debug` form, which can hold a host backtrace.
    error.quick(
        "[method]error.to-debug-string(self)",
        |g, (this,): (Resource<wasmtime::Error>,)| Ok(g.table.get(&this)?.to_string()),
    );

    let mut poll = Interface::wasi(linker, "wasi:io/poll");
    poll.resource_with::<DynPollable>("pollable", |g, this| HostPollable::drop(&mut g.table, this));
    poll.wait("[method]pollable.ready(self)", |g, (this,)| {
        Box::pin(g.table.ready(this))
    });
    poll.wait("[method]pollable.block(self)", |g, (this,)| {
        Box::pin(async move {
            g.process
                .interrupt
                .or_end_of(g.table.block(this))
                .await
                .unwrap_or(Ok(()))
        })
    });
    poll.wait("poll(in)", |g, (list,)| {
        Box::pin(async move {
            let polled = g
                .process
                .interrupt
                .or_end_of(poll::Host::poll(&mut g.table, list));
            polled.await.unwrap_or(Ok(Vec::new()))
        })
    });

    let mut streams = Interface::wasi(linker, "wasi:io/streams");
    link_input(&mut streams);
    link_output(&mut streams);
}

/// Registers a stream method that never waits (`call`) or one that may (`wait`).
macro_rules! stream_method {
    ($streams:ident.call($signature:literal, $method:path, $($param:ident),*)) => {
        $streams.call($signature, |g, ($($param,)*)| {
            let result = $method(&mut g.table, $($param),*);
            g.stream_result(result)
        })
    };
    ($streams:ident.wait($signature:literal, $method:path, $($param:ident),*)) => {
        $streams.wait($signature, |g, ($($param,)*)| Box::pin(async move {
            let result = $method(&mut g.table, $($param),*).await;
            g.stream_result(result)
        }))
    };
}

fn link_input(streams: &mut Interface) {
    streams.resource_with::<DynInputStream>("input-stream", Gate::close_stream);
    streams.quick("[method]input-stream.subscribe(self)", |g, (this,)| {
        Input::subscribe(&mut g.table, this)
    });
    stream_method!(streams.call(
        "[method]input-stream.read(self, len)",
        Input::read,
        this,
        len
    ));
    stream_method!(streams.call(
        "[method]input-stream.skip(self, len)",
        Input::skip,
        this,
        len
    ));
    streams.wait(
        "[method]input-stream.blocking-read(self, len)",
        |g, (this, len)| {
            Box::pin(async move {
                let read = g
                    .process
                    .interrupt
                    .or_end_of(Input::blocking_read(&mut g.table, this, len))
                    .await;
                g.stream_result(read.unwrap_or(Ok(Vec::new())))
            })
        },
    );
    stream_method!(streams.wait(
        "[method]input-stream.blocking-skip(self, len)",
        Input::blocking_skip,
        this,
        len
    ));
}

fn link_output(streams: &mut Interface) {
    streams.resource_with::<DynOutputStream>("output-stream", Gate::close_stream);
    streams.quick("[method]output-stream.subscribe(self)", |g, (this,)| {
        Output::subscribe(&mut g.table, this)
    });
    stream_method!(streams.call(
        "[method]output-stream.check-write(self)",
        Output::check_write,
        this
    ));
    stream_method!(streams.call(
        "[method]output-stream.write(self, contents)",
        Output::write,
        this,
        contents
    ));
    stream_method!(streams.call(
        "[method]output-stream.write-zeroes(self, len)",
        Output::write_zeroes,
        this,
        len
    ));
    stream_method!(streams.call("[method]output-stream.flush(self)", Output::flush, this));
    stream_method!(streams.call(
        "[method]output-stream.splice(self, src, len)",
        Output::splice,
        this,
        src,
        len
    ));
    stream_method!(streams.wait(
        "[method]output-stream.blocking-flush(self)",
        Output::blocking_flush,
        this
    ));
    stream_method!(streams.wait(
        "[method]output-stream.blocking-splice(self, src, len)",
        Output::blocking_splice,
        this,
        src,
        len
    ));
    stream_method!(streams.wait(
        "[method]output-stream.blocking-write-and-flush(self, contents)",
        Output::blocking_write_and_flush,
        this,
        contents
    ));
    stream_method!(streams.wait(
        "[method]output-stream.blocking-write-zeroes-and-flush(self, len)",
        Output::blocking_write_zeroes_and_flush,
        this,
        len
    ));
}

impl Gate {
    /// Gives the guest a handle to `stream`, which `what` describes for a checkpoint.
    pub(super) fn open_stream<T: Send + 'static>(
        &mut self,
        stream: T,
        what: impl FnOnce() -> OpenStream,
    ) -> Result<Resource<T>> {
        let handle = self.table.push(stream)?;
        self.note_stream(handle.rep(), what);
        Ok(handle)
    }

    pub(super) fn note_stream(&mut self, index: u32, what: impl FnOnce() -> OpenStream) {
        if let Some(streams) = &mut self.open_streams {
            streams.insert(index, what());
        }
    }

    fn close_stream<T: 'static>(&mut self, stream: Resource<T>) -> Result<()> {
        if let Some(streams) = &mut self.open_streams {
            streams.remove(&stream.rep());
        }
        Ok(self.table.delete(stream).map(drop)?)
    }

    /// Separates the errors that the guest gets from those that end it.
    fn stream_result<T>(
        &mut self,
        result: StreamResult<T>,
    ) -> Result<Result<T, streams::StreamError>> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(error) => self.table.convert_stream_error(error).map(Err),
        }
    }
}
