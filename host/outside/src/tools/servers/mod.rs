//! The other MCP servers of one session and its sub-tasks. Each is started or reached when it is first
//! needed, and let go when the session ends.

mod connection;
mod stdio;
mod web;

use crate::{net::Client, oversight::Oversight, tokens::Tokens, waiting::Wait};
use connection::Connection;
use serde_json::Value;
use std::{collections::BTreeMap, sync::Arc, time::Instant};
use tokio::sync::Mutex;
use wasmhost_policy::{Transport, text};
use wasmhost_protocol::call::Function;

/// Of one message, and of all the pages of a list.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const TOO_LARGE: &str = "sent more than 16MiB at once";

/// A server chooses the text, which names no path of the host unless it does.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the MCP server `{server}` {problem}")]
pub struct ServerError {
    server: String,
    problem: String,
}

pub struct Servers {
    oversight: Oversight,
    client: Arc<Client>,
    tokens: Arc<Tokens>,
    links: BTreeMap<String, Mutex<Link>>,
}

type Listing = Result<Arc<[Function]>, ServerError>;

#[derive(Default)]
struct Link {
    connection: Option<Arc<Connection>>,
    /// With the time at which it was asked for.
    listing: Option<(Instant, Listing)>,
}

impl Servers {
    pub fn new(oversight: Oversight, client: Arc<Client>, tokens: Arc<Tokens>) -> Arc<Self> {
        let names = oversight.policy.grants().servers.keys();
        Arc::new(Self {
            links: names.map(|name| (name.clone(), Mutex::default())).collect(),
            oversight,
            client,
            tokens,
        })
    }

    /// All the tools of `server`, each with the server's name in front. With `since`, an answer that was
    /// asked for earlier will not do.
    pub async fn list(&self, server: &str, since: Option<Instant>) -> Listing {
        let mut link = self.links[server].lock().await;
        match &link.listing {
            Some((asked, listing)) if since.map_or(listing.is_ok(), |since| *asked >= since) => {
                return listing.clone();
            }
            _ => {}
        }
        let asked = Instant::now();
        let listed = async {
            let mut tools = self.connect(server, &mut link).await?.list().await?;
            let secrets = self.oversight.recorder.secrets();
            for tool in &mut tools {
                tool.name = format!("{server}.{}", tool.name);
                secrets.scrub_text(&mut tool.name);
                secrets.scrub_text(&mut tool.description);
                for schema in [&mut tool.input_schema]
                    .into_iter()
                    .chain(&mut tool.output_schema)
                {
                    secrets.scrub_value(schema);
                }
            }
            Ok(Arc::from(tools))
        };
        let listing = listed.await.map_err(|problem| self.failed(server, problem));
        link.listing = Some((asked, listing.clone()));
        listing
    }

    /// The inner error is the tool's own.
    pub(super) async fn call(
        &self,
        server: &str,
        tool: &str,
        input: Value,
    ) -> Result<Result<Value, String>, ServerError> {
        let Value::Object(arguments) = input else {
            return Ok(Err(
                "the input is wrong: give it by name, as an object".to_owned()
            ));
        };
        let called = async {
            let connection = self
                .connect(server, &mut *self.links[server].lock().await)
                .await?;
            connection.call(tool, arguments).await
        };
        called.await.map_err(|problem| self.failed(server, problem))
    }

    pub async fn close(&self) {
        let close = async |link: &Mutex<Link>| {
            // Whoever has the lock is being cancelled, and drops its connection.
            let connection = link.lock().await.connection.take();
            if let Some(connection) = connection {
                connection.close().await;
            }
        };
        futures::future::join_all(self.links.values().map(close)).await;
    }

    /// One that has ended is started again.
    async fn connect(&self, name: &str, link: &mut Link) -> Result<Arc<Connection>, String> {
        if let Some(open) = link.connection.as_ref().filter(|it| it.is_open()) {
            return Ok(open.clone());
        }
        let Oversight {
            policy, recorder, ..
        } = &self.oversight;
        let _wait = Wait::on(format!("connecting to the MCP server `{name}`"));
        let server = &policy.grants().servers[name];
        let connection = match &server.transport {
            Transport::Stdio {
                command,
                directory,
                env,
            } => {
                let command = crate::command::Command {
                    words: command,
                    directory,
                };
                let (transport, process) =
                    stdio::start(name, &command, env, &self.tokens, recorder)?;
                Connection::open(transport, Some(process), server.timeout).await?
            }
            Transport::Http { .. } => {
                let transport = web::transport(name, &self.client);
                Connection::open(transport, None, server.timeout).await?
            }
        };
        Ok(link.connection.insert(Arc::new(connection)).clone())
    }

    fn failed(&self, server: &str, mut problem: String) -> ServerError {
        self.oversight.recorder.secrets().scrub_text(&mut problem);
        ServerError {
            server: server.to_owned(),
            problem: text::shorten(&problem, 1024).into_owned(),
        }
    }
}
