//! An open session's files, as tools and as resources.

use super::{
    Server,
    arguments::{parse, wrong},
    calls::Caller,
    catalog::CLOSE,
    file_tools::FileTool,
};
use crate::session::Session;
use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rmcp::model::{CallToolResult, ContentBlock, Resource, ResourceContents, ResourceTemplate};
use serde::Deserialize;
use serde_json::Value;
use wasmhost_policy::{Result, text};
use wasmhost_protocol::report::EntryType;

const SCHEME: &str = "wasmhost://";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');
/// In base64, it still fits in a message.
const MAX_RESOURCE_BYTES: usize = 32 << 20;
/// A model's API refuses a much larger one.
const MAX_EMBEDDED_BYTES: usize = 3 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    session: String,
    path: Option<String>,
    text: Option<String>,
    base64: Option<String>,
}

pub(super) fn template() -> ResourceTemplate {
    ResourceTemplate::new(
        format!("{SCHEME}{{session}}/{{+path}}"),
        "A file of an open session",
    )
}

impl Server {
    pub(super) async fn use_files(
        &self,
        tool: FileTool,
        arguments: Value,
        caller: &Caller,
    ) -> Result<CallToolResult> {
        let Arguments {
            session,
            path,
            text,
            base64,
        } = parse(arguments)?;
        // Models fill in optional arguments with nothing.
        let path = match path.filter(|path| !path.is_empty()) {
            None if matches!(tool, FileTool::Read | FileTool::Write) => {
                return Err(wrong("give a `path`"));
            }
            path => path.unwrap_or_else(|| ".".to_owned()),
        };
        let bytes = match (text, base64) {
            (text, Some(base64)) if text.as_ref().is_none_or(String::is_empty) => BASE64_STANDARD
                .decode(base64.trim())
                .map_err(|cause| wrong(&format!("base64: {cause}")))?,
            (Some(text), base64) if base64.as_ref().is_none_or(String::is_empty) => {
                text.into_bytes()
            }
            (None, None) if tool != FileTool::Write => Vec::new(),
            _ => return Err(wrong("give either `text` or `base64`")),
        };
        let work = async |open: &mut Session| {
            let mut blocks = match tool {
                FileTool::Read => {
                    let bytes = open.read_up_to(&path, MAX_RESOURCE_BYTES).await?;
                    self.embed(self.uri_of(open.id(), &path), &path, bytes)
                }
                FileTool::Write => {
                    let wrote = format!("wrote {}", text::count(bytes.len(), "byte"));
                    open.write_file(&path, bytes).await?;
                    vec![ContentBlock::text(wrote)]
                }
                FileTool::List => {
                    let lines = open.list(&path).await?.into_iter().map(|entry| {
                        let slash = if entry.entry_type == EntryType::Directory {
                            "/"
                        } else {
                            ""
                        };
                        format!("{}{slash}\n", text::visible(&entry.name))
                    });
                    vec![self.text_block(&String::from_iter(lines), "[it is empty]")]
                }
                FileTool::Diff => {
                    vec![self.text_block(
                        &String::from_utf8_lossy(&open.diff().await?),
                        "[nothing has changed]",
                    )]
                }
            };
            blocks.extend((open.id() != session).then(|| {
                ContentBlock::text(format!("[session {} is open; {CLOSE} ends it]", open.id()))
            }));
            Ok(CallToolResult::success(blocks))
        };
        self.with_files(&session, Some(caller), work).await
    }

    pub(super) async fn read_resource(&self, uri: &str) -> Result<ResourceContents> {
        let parts = uri
            .strip_prefix(SCHEME)
            .and_then(|rest| rest.split_once('/'));
        let (session, path) =
            parts.ok_or_else(|| wrong(&format!("write the URI as {SCHEME}SESSION/PATH")))?;
        let path = format!("/{}", percent_decode_str(path).decode_utf8_lossy());
        let read = async |open: &mut Session| open.read_up_to(&path, MAX_RESOURCE_BYTES).await;
        Ok(contents(
            uri,
            &path,
            self.with_files(session, None, read).await?,
        ))
    }

    fn uri_of(&self, session: &str, path: &str) -> String {
        let start = self
            .policy
            .grants()
            .dirs
            .first()
            .map_or("/", |grant| &grant.mount);
        let path = std::path::Path::new(start).join(path);
        format!(
            "{SCHEME}{session}{}",
            utf8_percent_encode(&path.to_string_lossy(), ESCAPED)
        )
    }

    /// What would fill a model's context is only linked to.
    fn embed(&self, uri: String, path: &str, bytes: Vec<u8>) -> Vec<ContentBlock> {
        let text = str::from_utf8(&bytes).ok();
        if bytes.len() > text.map_or(MAX_EMBEDDED_BYTES, |_| self.max_output) {
            let note = format!(
                "[it has {} bytes; the client can read all of it from {uri}]",
                bytes.len()
            );
            let shown = text.map(|text| self.cut(text) + "\n").unwrap_or_default();
            return vec![
                ContentBlock::text(shown + &note),
                ContentBlock::resource_link(Resource::new(uri, path)),
            ];
        }
        let mime = mime_guess::from_path(path).first_raw().unwrap_or_default();
        let image = crate::Output::new(mime.to_owned(), bytes.clone())
            .ok()
            .filter(|it| it.is_image());
        let image = image.map(|_| ContentBlock::image(BASE64_STANDARD.encode(&bytes), mime));
        match image {
            Some(image) => vec![image, ContentBlock::resource_link(Resource::new(uri, path))],
            None => vec![ContentBlock::resource(contents(&uri, path, bytes))],
        }
    }

    fn text_block(&self, text: &str, otherwise: &str) -> ContentBlock {
        ContentBlock::text(if text.is_empty() {
            otherwise.to_owned()
        } else {
            self.cut(text)
        })
    }
}

/// A guest's text is never marked as a page or a script, which a client might run.
fn contents(uri: &str, path: &str, bytes: Vec<u8>) -> ResourceContents {
    match String::from_utf8(bytes) {
        Ok(text) => ResourceContents::text(text, uri).with_mime_type("text/plain"),
        Err(bytes) => {
            let is_inert = |mime: &&str| {
                !["text/", "xml", "script"]
                    .iter()
                    .any(|it| mime.replace("openxml", "").contains(it))
            };
            let mime = mime_guess::from_path(path).first_raw().filter(is_inert);
            ResourceContents::blob(BASE64_STANDARD.encode(bytes.as_bytes()), uri)
                .with_mime_type(mime.unwrap_or("application/octet-stream"))
        }
    }
}
