//! The operator's proxy: `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`.

use super::{dial::Io, failure::Failure};
use crate::{
    Error, ErrorKind, Result,
    policy::{Origin, Scheme},
    seam::HttpFailure,
};
use bytes::Bytes;
use http::{HeaderValue, Request, header};
use http_body_util::Empty;
use hyper_util::{client::proxy::matcher::Matcher, rt::TokioIo};

pub(crate) struct Proxies {
    matcher: Matcher,
}

pub(super) struct Proxy {
    pub(super) origin: Origin,
    pub(super) credentials: Option<HeaderValue>,
}

impl Proxies {
    pub(crate) fn from_env() -> Self {
        let variable = |name: &str| {
            let spellings = [name.to_owned(), name.to_lowercase()].into_iter().filter_map(std::env::var_os);
            spellings.map(|value| value.to_string_lossy().trim().to_owned()).find(|value| !value.is_empty())
        };
        // The matcher ignores a URL that it cannot read, and requests would go round the operator's proxy.
        // One of a kind that `route` refuses takes its place.
        let proxy = |name| {
            let url = variable(name).map(|url| {
                if Self::explicit(Some(&url)).is_ok() { url } else { "socks5://unusable".to_owned() }
            });
            url.unwrap_or_default()
        };
        let builder =
            Matcher::builder().all(proxy("ALL_PROXY")).http(proxy("HTTP_PROXY")).https(proxy("HTTPS_PROXY"));
        Self { matcher: builder.no(variable("NO_PROXY").unwrap_or_default()).build() }
    }

    /// `None` is no proxy at all.
    pub(crate) fn explicit(url: Option<&str>) -> Result<Self> {
        let proxies = Self { matcher: Matcher::builder().all(url.unwrap_or_default()).build() };
        let anywhere = Origin::parse(Scheme::Https, "example.com");
        if url.is_some() && !anywhere.is_some_and(|origin| matches!(proxies.route(&origin), Ok(Some(_)))) {
            return Err(Error::new(ErrorKind::Host, "the proxy's URL cannot be used")
                .with_help("write it like \"http://proxy.example:3128\""));
        }
        Ok(proxies)
    }

    /// The proxy to reach `origin` through, if any.
    pub(super) fn route(&self, origin: &Origin) -> Result<Option<Proxy>, Failure> {
        // Such a request may carry a token, which a proxy would read.
        if origin.scheme == Scheme::Http && origin.is_loopback() {
            return Ok(None);
        }
        let Some(proxy) = origin.to_string().parse().ok().and_then(|uri| self.matcher.intercept(&uri)) else {
            return Ok(None);
        };
        let scheme = proxy.uri().scheme_str().and_then(Scheme::parse);
        let origin = scheme
            .zip(proxy.uri().authority())
            .and_then(|(scheme, authority)| Origin::parse(scheme, authority.as_str()));
        let unsupported = || {
            Failure::new(
                HttpFailure::Unreachable,
                "the proxy is not an http:// or https:// URL; check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY",
            )
            .for_operator()
        };
        Ok(Some(Proxy { origin: origin.ok_or_else(unsupported)?, credentials: proxy.basic_auth().cloned() }))
    }
}

impl Proxy {
    /// Asks the proxy at the other end of `io` for a tunnel to `origin`.
    pub(super) async fn tunnel(&self, io: Box<dyn Io>, origin: &Origin) -> Result<Box<dyn Io>, Failure> {
        let target = format!("{}:{}", origin.host, origin.port);
        let mut request = Request::connect(&target).header(header::HOST, &target);
        if let Some(credentials) = &self.credentials {
            request = request.header(header::PROXY_AUTHORIZATION, credentials);
        }
        let request = request
            .body(Empty::<Bytes>::new())
            .map_err(|cause| Failure::new(HttpFailure::Protocol, cause.to_string()))?;
        let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
            .title_case_headers(true)
            .handshake(TokioIo::new(io))
            .await?;
        let opening = async {
            let response = sender.send_request(request).await?;
            if !response.status().is_success() {
                let detail = format!(
                    "the proxy {} answered {} when asked for {target}",
                    self.origin,
                    response.status()
                );
                return Err(Failure::new(HttpFailure::Unreachable, detail));
            }
            Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)) as Box<dyn Io>)
        };
        let driving = async {
            // Its errors reach `opening` too.
            _ = connection.with_upgrades().await;
            std::future::pending().await
        };
        tokio::select! {
            opened = opening => opened,
            never = driving => never,
        }
    }
}
