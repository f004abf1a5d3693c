//! `[[http]]`: which requests a guest may send, and to which addresses.
//!
//! `request` reduces what the guest wrote to a `RequestLine`. A `rule` judges that line, with the
//! patterns of `origin` and `url_path`. Once the caller has resolved the name, `address` checks
//! where it leads. `push` is for git. The verdict of all the rules together is in `grants/http_verdict.rs`.

mod address;
mod endpoint;
mod origin;
mod push;
mod request;
mod rule;
mod url_path;

pub use address::{ApprovedAddr, Reach};
pub use endpoint::Endpoint;
pub(crate) use origin::OriginPattern;
pub use origin::{Origin, Scheme};
pub use push::Branches;
pub(crate) use push::{BranchPattern, HEADS, Service};
pub use request::{CONNECTION_HEADERS, RequestLine, as_cgi_reads_it, is_credential};
pub(crate) use rule::{HttpRule, Mismatch};
