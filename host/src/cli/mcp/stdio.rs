//! The transport on stdin and stdout: one message to a line.

use super::{Server, handler::Handler, message};
use crate::cli::console;
use futures::{StreamExt, stream::BoxStream};
use rmcp::{
    RoleServer, ServiceExt,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use std::{io, io::IsTerminal, sync::Arc};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader, Empty, Stdin, Stdout},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;
use wasmhost_policy::{Error, ErrorKind, Result};

/// rmcp drops the future of `receive` whenever it has other work. So what that future waits for is
/// kept here, where a line that is half read is not lost.
struct Stdio {
    lines: BoxStream<'static, Vec<u8>>,
    /// The answer to an unreadable message, while it is being written.
    refusing: Option<JoinHandle<io::Result<()>>>,
    output: AsyncRwTransport<RoleServer, Empty, Stdout>,
    stopping: CancellationToken,
}

/// Serves until the client goes.
pub(super) async fn serve(server: Arc<Server>) -> Result<()> {
    if io::stdin().is_terminal() {
        console::say(
            "waiting for an MCP client on stdin; give a client this command, or use --http",
        );
    }
    let ((stdin, stdout), stopping) = (rmcp::transport::stdio(), server.stopping.clone());
    let lines = futures::stream::unfold(
        BufReader::with_capacity(64 << 10, stdin),
        async |mut stdin| {
            let line = read_line(&mut stdin)
                .await
                .ok()
                .filter(|line| !line.is_empty())?;
            Some((line, stdin))
        },
    );
    let transport = Stdio {
        lines: lines.fuse().boxed(),
        refusing: None,
        output: AsyncRwTransport::new_server(tokio::io::empty(), stdout),
        stopping: stopping.clone(),
    };
    match Handler(server).serve(transport).await {
        Ok(service) => _ = service.waiting().await,
        // A client that leaves before the handshake is no error.
        Err(_) if stopping.is_cancelled() => {}
        Err(cause) => {
            return Err(Error::new(
                ErrorKind::Input,
                format!("the MCP handshake failed: {cause}"),
            ));
        }
    }
    Ok(())
}

/// Reads one line, which is empty at the end of the input. A line that is too long is read to its
/// end, but only enough of it is kept to show that.
async fn read_line(stdin: &mut BufReader<Stdin>) -> io::Result<Vec<u8>> {
    const PIECE: u64 = 64 << 10;
    let mut line = Vec::new();
    while stdin.take(PIECE).read_until(b'\n', &mut line).await? > 0 && !line.ends_with(b"\n") {
        line.truncate(message::MAX_BYTES + PIECE as usize);
    }
    Ok(line)
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        item: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.output.send(item)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            // One refusal at a time, so that a client that does not read cannot pile them up.
            if let Some(refusing) = &mut self.refusing {
                _ = refusing.await;
                self.refusing = None;
            }
            let Some(line) = self.lines.next().await else {
                // The guests stop as soon as their client has gone, and not only once rmcp has
                // finished waiting for their calls.
                self.stopping.cancel();
                return None;
            };
            match message::read(line.strip_suffix(b"\n").unwrap_or(&line)) {
                Ok(message) => return Some(message),
                Err(fault) if fault.is_notification() || line.trim_ascii().is_empty() => {}
                Err(fault) => self.refusing = Some(tokio::spawn(self.output.send(fault.answer()))),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}
