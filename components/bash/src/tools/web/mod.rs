//! `curl` and `wget`. The host judges each request, and each redirect is a new one.

mod curl;
mod wget;

pub use curl::curl;
pub use wget::wget;

use crate::{
    bindings::grants,
    sys::http::{self, Cause, Failure, Response},
};
use url::Url;

#[derive(Clone)]
struct Request {
    method: String,
    url: Url,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Request {
    async fn send(&self) -> Result<Response, Failure> {
        let mut url = self.url.clone();
        url.set_fragment(None);
        http::send(&self.method, url.as_str(), &self.headers, &self.body).await
    }

    /// Makes this the request that `response` points to, if it points to one.
    fn follow(&mut self, response: &Response, keeps_method: bool) -> bool {
        let location = response
            .header("location")
            .filter(|_| matches!(response.status, 301..=303 | 307 | 308));
        let Some(url) = location.and_then(|location| self.url.join(location).ok()) else {
            return false;
        };
        if url.origin() != self.url.origin() {
            self.remove("authorization");
            self.remove("cookie");
        }
        if response.status <= 303 && self.method != "HEAD" {
            self.body.clear();
            self.remove("content-type");
            if !keeps_method {
                self.method = "GET".to_owned();
            }
        }
        self.url = url;
        true
    }

    fn remove(&mut self, unwanted: &str) {
        self.headers
            .retain(|(name, _)| !name.eq_ignore_ascii_case(unwanted));
    }

    /// Headers that were typed replace those of the same name, and one without a value only removes them.
    fn set_headers<'a>(&mut self, lines: impl Iterator<Item = &'a str>) {
        let typed: Vec<_> = lines
            .map(|line| line.split_once(':').unwrap_or((line, "")))
            .collect();
        typed.iter().for_each(|(name, _)| self.remove(name));
        let kept = typed.iter().filter(|(_, value)| !value.trim().is_empty());
        self.headers
            .extend(kept.map(|(name, value)| ((*name).to_owned(), value.trim().to_owned())));
    }

    /// The last part of the URL's path.
    fn file_name(&self) -> Option<&str> {
        self.url
            .path()
            .rsplit('/')
            .next()
            .filter(|name| !name.is_empty())
    }
}

fn parse_url(text: &str) -> Result<Url, url::ParseError> {
    if text.contains("://") {
        Url::parse(text)
    } else {
        Url::parse(&format!("http://{text}"))
    }
}

fn explain(failure: &Failure) -> String {
    match failure.cause {
        Cause::Denied => {
            let reason = grants::last_denial().map_or(failure.message.clone(), |last| last.reason);
            format!("denied by the sandbox's policy: {reason}")
        }
        _ => failure.message.clone(),
    }
}
