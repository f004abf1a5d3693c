//! Checks for the fuzzer.

use super::{Secrets, StreamScrubber};
use bytes::Bytes;
use serde_json::{Value, json};

const SECRET: &str = "s3/cr+et \"t0k\\%41é<n";

/// The secret is blanked wherever it stands in `around`, in one piece or in many, and JSON stays JSON.
/// It takes the place of each `|`.
pub fn secrets(around: &[u8]) {
    let secrets = Secrets::default();
    secrets.add(SECRET, SECRET);
    let text = Vec::from_iter(around.split(|byte| *byte == b'|')).join(SECRET.as_bytes());

    let mut whole = text.clone();
    secrets.scrub(&mut whole);
    let (mut stream, mut streamed) = (StreamScrubber::new(secrets.clone()), Vec::new());
    for chunk in text.chunks(1 + around.len() % 61) {
        streamed.extend(stream.push(Bytes::copy_from_slice(chunk)));
    }
    streamed.extend(stream.finish());
    assert_eq!(streamed.len(), text.len());

    let mut record = json!({ "preview": String::from_utf8_lossy(&text) })
        .to_string()
        .into_bytes();
    secrets.scrub_json(&mut record);
    let record: Value = serde_json::from_slice(&record).unwrap();
    for scrubbed in [
        &whole,
        &streamed,
        record["preview"].as_str().unwrap().as_bytes(),
    ] {
        assert!(memchr::memmem::find(scrubbed, SECRET.as_bytes()).is_none());
    }
}
