//! The operator's proxy: `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`.

use super::{dial::Io, failure::Failure, http1::http1, no_proxy};
use bytes::Bytes;
use http::{HeaderValue, Request, header};
use http_body_util::Empty;
use hyper_util::{client::proxy::matcher::Matcher, rt::TokioIo};
use wasmhost_policy::{Error, ErrorKind, Origin, Result, Scheme};
use wasmhost_protocol::seam::HttpFailure;

/// Which proxy, if any, each origin is reached through.
pub struct Proxies {
    matcher: Matcher,
    /// The entries of `NO_PROXY` and `no_proxy`.
    exempt: String,
}

pub(super) struct Proxy {
    pub(super) origin: Origin,
    /// The value for `Proxy-Authorization`, from the user and password in the proxy's URL.
    pub(super) credentials: Option<HeaderValue>,
}

impl Proxies {
    /// Reads the variables once. A proxy that cannot be used fails its requests, and is never
    /// bypassed.
    pub fn from_env() -> Self {
        // The lower-case spelling wins, as it does with curl.
        let variable = |name: &str| {
            let spellings = [name.to_lowercase(), name.to_owned()]
                .into_iter()
                .filter_map(std::env::var_os);
            spellings
                .map(|value| value.to_string_lossy().trim().to_owned())
                .find(|value| !value.is_empty())
        };
        // The matcher ignores a URL that it cannot read, and requests would then go round the
        // operator's proxy. So such a URL is replaced by one that `route` refuses.
        let proxy = |name| {
            let url = variable(name).map(|url| {
                if Self::explicit(Some(&url)).is_ok() {
                    url
                } else {
                    "socks5://unusable".to_owned()
                }
            });
            url.unwrap_or_default()
        };
        let builder = Matcher::builder()
            .all(proxy("ALL_PROXY"))
            .http(proxy("HTTP_PROXY"))
            .https(proxy("HTTPS_PROXY"));
        let exempt = ["NO_PROXY", "no_proxy"].map(|name| {
            std::env::var_os(name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        });
        Self {
            matcher: builder.build(),
            exempt: exempt.join(","),
        }
    }

    /// One proxy for every origin, whatever the environment says. `None` is no proxy at all.
    pub fn explicit(url: Option<&str>) -> Result<Self> {
        let proxies = Self {
            matcher: Matcher::builder().all(url.unwrap_or_default()).build(),
            exempt: String::new(),
        };
        // The matcher reports no errors, so routing some origin is the test of the URL. Nothing is
        // sent.
        let anywhere = Origin::parse(Scheme::Https, "example.com");
        if url.is_some()
            && !anywhere.is_some_and(|origin| matches!(proxies.route(&origin), Ok(Some(_))))
        {
            return Err(
                Error::new(ErrorKind::Host, "the proxy's URL cannot be used")
                    .with_help("write it like \"http://proxy.example:3128\""),
            );
        }
        Ok(proxies)
    }

    /// The proxy to reach `origin` through, if any.
    pub(super) fn route(&self, origin: &Origin) -> Result<Option<Proxy>, Failure> {
        // Plain HTTP to loopback may carry a token, which a proxy would read.
        if origin.scheme == Scheme::Http && origin.is_loopback() {
            return Ok(None);
        }
        let Some(proxy) = origin
            .to_string()
            .parse()
            .ok()
            .and_then(|uri| self.matcher.intercept(&uri))
        else {
            return Ok(None);
        };
        if no_proxy::exempts(&self.exempt, origin) {
            return Ok(None);
        }
        let scheme = proxy.uri().scheme_str().and_then(Scheme::parse);
        let origin = scheme
            .zip(proxy.uri().authority())
            .and_then(|(scheme, authority)| Origin::parse(scheme, authority.as_str()));
        let unsupported = || {
            Failure::new(
                HttpFailure::Unreachable,
                "the proxy is not an http:// or https:// URL; check HTTPS_PROXY, HTTP_PROXY and \
                 ALL_PROXY",
            )
            .for_operator()
        };
        Ok(Some(Proxy {
            origin: origin.ok_or_else(unsupported)?,
            credentials: proxy.basic_auth().cloned(),
        }))
    }
}

impl Proxy {
    /// Asks the proxy at the other end of `io` for a tunnel to `origin`.
    pub(super) async fn tunnel(
        &self,
        io: Box<dyn Io>,
        origin: &Origin,
    ) -> Result<Box<dyn Io>, Failure> {
        let target = format!("{}:{}", origin.host, origin.port);
        let mut request = Request::connect(&target).header(header::HOST, &target);
        if let Some(credentials) = &self.credentials {
            request = request.header(header::PROXY_AUTHORIZATION, credentials);
        }
        let request = request
            .body(Empty::<Bytes>::new())
            .map_err(|cause| Failure::new(HttpFailure::Protocol, cause.to_string()))?;
        let (mut sender, connection) = http1()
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
            // The connection's errors reach `opening` too, which reports them.
            _ = connection.with_upgrades().await;
            std::future::pending().await
        };
        tokio::select! {
            opened = opening => opened,
            never = driving => never,
        }
    }
}
