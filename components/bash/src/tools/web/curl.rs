//! `curl`. It shows no progress.

use super::{Request, explain, parse_url};
use crate::{
    sys::{
        executor, files,
        http::{Cause, Failure, Response},
    },
    tools::{
        archive::all,
        format,
        launchers::duration,
        options::Options,
        pattern::next,
        tool::{About, Done, Stop, Tool, base_name, join, parent, usage},
    },
};
use base64::{Engine, engine::general_purpose::STANDARD};
use bashkit::graft::{Fd, Opening};
use std::time::{Duration, Instant};

const SPEC: &str = "s|silent S|show-error L|location max-redirs= f|fail fail-with-body o|output= O|remote-name \
    output-dir= create-dirs X|request= H|header= A|user-agent= e|referer= b|cookie= u|user= r|range= d|data|data-ascii= \
    data-raw= data-binary= data-urlencode= json= F|form= T|upload-file= G|get i|include I|head D|dump-header= \
    w|write-out= m|max-time= connect-timeout= retry= retry-delay= v|verbose url= compressed g|globoff N|no-buffer \
    no-progress-meter q|disable";
const BOUNDARY: &str = "------------------------7d1a9c04e35b62f8";
const TIMED_OUT: i32 = 28;

/// curl's exit status, and its message.
struct Trouble(i32, String);

#[derive(Default)]
struct Facts {
    status: u16,
    headers: Vec<(String, String)>,
    bytes: usize,
    redirects: usize,
}

pub async fn curl(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(SPEC)?;
    let urls: Vec<_> = options
        .values("url")
        .chain(options.operands.iter().map(String::as_str))
        .collect();
    if urls.is_empty() {
        return usage("no URL specified");
    }
    let limit = options
        .value("m")
        .map(duration)
        .transpose()?
        .filter(|limit| !limit.is_zero());
    let delay = options.value("retry-delay").map(duration).transpose()?;
    let retries: u32 = options.number("retry")?.unwrap_or(0);
    let mut outputs = options
        .given
        .iter()
        .filter(|(flag, _)| matches!(*flag, "o" | "O"));
    for url in urls {
        tool.trouble = 3;
        let mut request = request(tool, &options, url).await?;
        let output = match outputs.next() {
            Some(("O", _)) => request
                .file_name()
                .ok_or(Stop::Error("(23) Remote file name has no length".into()))?,
            Some((_, name)) => name,
            None => "-",
        };
        let output = options
            .value("output-dir")
            .filter(|_| output != "-")
            .map_or(output.to_owned(), |it| join(it, output));
        let (mut facts, start) = (Facts::default(), Instant::now());
        let mut done = Ok(());
        for attempt in 0..=retries {
            let may_retry = attempt < retries;
            let transfer = transfer(tool, &options, &mut request, &output, &mut facts, may_retry);
            done = executor::within(limit, transfer)
                .await
                .unwrap_or(Err(Trouble(TIMED_OUT, "Operation timed out".into())));
            if !may_retry
                || !is_transient(facts.status) && !matches!(done, Err(Trouble(TIMED_OUT, _)))
            {
                break;
            }
            executor::sleep(delay.unwrap_or(Duration::from_secs(1 << attempt.min(9)))).await;
        }
        tool.status = 0;
        if let Err(Trouble(status, message)) = done {
            // A refusal is told even with -s, since it looks like nothing else.
            if !options.has("s") || options.has("S") || message.contains("policy") {
                tool.warn(format!("({status}) {message}")).await;
            }
            tool.status = status;
        }
        if let Some(wanted) = options.value("w") {
            tool.trouble = 2;
            tool.put(write_out(wanted, &request, &facts, start)?);
        }
    }
    Ok(())
}

async fn request(tool: &mut Tool<'_>, options: &Options, url: &str) -> Done<Request> {
    if !options.has("g") && url.contains('{') {
        return usage(
            "(3) lists in a URL are not supported here. Use a loop, or -g for the braces themselves",
        );
    }
    let mut url = parse_url(url).or_else(|error| usage(format!("(3) URL rejected: {error}")))?;
    let in_url = (!url.username().is_empty())
        .then(|| format!("{}:{}", url.username(), url.password().unwrap_or_default()));
    let _ = (url.set_username(""), url.set_password(None));
    tool.trouble = 26;
    let mut body = body(tool, options).await?;
    let mut lines = vec!["User-Agent: curl/8".to_owned(), "Accept: */*".to_owned()];
    if let Some(query) = body.take_if(|_| options.has("G")) {
        let before = url
            .query()
            .map_or(String::new(), |query| format!("{query}&"));
        url.set_query(Some(&(before + &String::from_utf8_lossy(&query))));
    }
    let mut method = if options.has("I") {
        "HEAD"
    } else if body.is_some() {
        "POST"
    } else {
        "GET"
    };
    if let Some(name) = options.value("T") {
        (method, body) = ("PUT", Some(tool.read(name).await?));
        if url.path().ends_with('/') {
            url.set_path(&join(url.path(), base_name(name)));
        }
    } else if options.has("F") {
        lines.push(format!(
            "Content-Type: multipart/form-data; boundary={BOUNDARY}"
        ));
    } else if options.has("json") {
        lines.splice(
            1..,
            ["Content-Type", "Accept"].map(|name| format!("{name}: application/json")),
        );
    } else if body.is_some() {
        lines.push("Content-Type: application/x-www-form-urlencoded".to_owned());
    }
    if options
        .value("b")
        .is_some_and(|cookies| !cookies.contains('='))
    {
        return usage("files of cookies are not supported here. Use -b NAME=VALUE");
    }
    lines.extend(
        options
            .value("u")
            .or(in_url.as_deref())
            .map(|user| format!("Authorization: Basic {}", STANDARD.encode(user))),
    );
    lines.extend(
        options
            .has("compressed")
            .then(|| "Accept-Encoding: gzip".to_owned()),
    );
    let method = options.value("X").unwrap_or(method).to_owned();
    let mut request = Request {
        method,
        url,
        headers: Vec::new(),
        body: body.unwrap_or_default(),
    };
    request.set_headers(lines.iter().map(String::as_str));
    for (flag, start) in [
        ("A", "User-Agent: "),
        ("e", "Referer: "),
        ("b", "Cookie: "),
        ("r", "Range: bytes="),
    ] {
        request.set_headers(
            options
                .value(flag)
                .map(|value| format!("{start}{value}"))
                .as_deref()
                .into_iter(),
        );
    }
    request.set_headers(options.values("H"));
    Ok(request)
}

async fn body(tool: &mut Tool<'_>, options: &Options) -> Done<Option<Vec<u8>>> {
    let mut parts = Vec::new();
    for (flag, value) in &options.given {
        parts.push(match (*flag, value.strip_prefix('@')) {
            ("d", Some(name)) => tool
                .read(name)
                .await?
                .into_iter()
                .filter(|byte| !b"\r\n".contains(byte))
                .collect(),
            ("data-binary" | "json", Some(name)) => tool.read(name).await?,
            ("d" | "data-binary" | "data-raw" | "json", _) => value.clone().into_bytes(),
            ("data-urlencode", _) => {
                let (name, content) = match (value.split_once('='), value.split_once('@')) {
                    (Some((name, text)), _) => (name, text.into()),
                    (_, Some((name, file))) => (name, tool.read(file).await?),
                    _ => ("", value.clone().into_bytes()),
                };
                let encoded: String = url::form_urlencoded::byte_serialize(&content).collect();
                format!("{name}{}{encoded}", if name.is_empty() { "" } else { "=" }).into_bytes()
            }
            ("F", _) => form_part(tool, value).await?,
            _ => continue,
        });
    }
    parts.extend(
        options
            .has("F")
            .then(|| format!("--{BOUNDARY}--\r\n").into_bytes()),
    );
    let joint: &[u8] = if options.has("F") || options.has("json") {
        b""
    } else {
        b"&"
    };
    Ok((!parts.is_empty()).then(|| parts.join(joint)))
}

async fn form_part(tool: &mut Tool<'_>, field: &str) -> Done<Vec<u8>> {
    let (name, value) = field
        .split_once('=')
        .ok_or(Stop::Error("-F takes NAME=VALUE or NAME=@FILE".into()))?;
    let (value, mut kind) = value
        .split_once(";type=")
        .map_or((value, None), |(value, kind)| (value, Some(kind)));
    let mut head = format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"{name}\"");
    if let Some(file) = value.strip_prefix('@') {
        head += &format!("; filename=\"{}\"", base_name(file));
        kind = kind.or(Some("application/octet-stream"));
    }
    head.extend(kind.map(|kind| format!("\r\nContent-Type: {kind}")));
    let content = match value.strip_prefix(['@', '<']) {
        Some(file) => tool.read(file).await?,
        None => value.into(),
    };
    Ok([head.as_bytes(), b"\r\n\r\n", &content, b"\r\n"].concat())
}

async fn transfer(
    tool: &mut Tool<'_>,
    options: &Options,
    request: &mut Request,
    output: &str,
    facts: &mut Facts,
    may_retry: bool,
) -> Result<(), Trouble> {
    let (most, mut heads) = (options.number("max-redirs")?.unwrap_or(50), String::new());
    let patience = options.value("connect-timeout").map(duration).transpose()?;
    let response = loop {
        if options.has("v") {
            let lines = request
                .headers
                .iter()
                .map(|(name, value)| format!("> {name}: {value}\n"));
            tool.say(format!(
                "> {} {}\n{}>\n",
                request.method,
                request.url,
                lines.collect::<String>()
            ))
            .await;
        }
        // The host connects and sends in one step, so this limit runs until the answer begins.
        let sent = executor::within(patience, request.send()).await;
        let response = sent.ok_or(Trouble(TIMED_OUT, "Connection timed out".into()))??;
        let lines: String = response
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let head = format!(
            "HTTP/1.1 {} {}\r\n{lines}\r\n",
            response.status,
            reason(response.status)
        );
        if options.has("v") {
            tool.say(head.lines().map(|line| format!("< {line}\n")).collect())
                .await;
        }
        heads += &head;
        (facts.status, facts.headers) = (response.status, response.headers.clone());
        if !options.has("L") || !request.follow(&response, options.has("X")) {
            break response;
        }
        facts.redirects += 1;
        if facts.redirects > most {
            return Err(Trouble(47, format!("Maximum ({most}) redirects followed")));
        }
    };
    match options.value("D") {
        Some("-") => tool.put(&heads),
        Some(name) => files::write(&tool.path(name), heads.as_bytes())
            .await
            .about(name)?,
        None => {}
    }
    let has_failed = response.status >= 400 && (options.has("f") || options.has("fail-with-body"));
    if !(has_failed && options.has("f") || may_retry && is_transient(response.status)) {
        tool.flush().await?;
        if options.has("create-dirs") {
            files::make_directories(parent(&tool.path(output))).about(output)?;
        }
        let path = if output == "-" {
            "/dev/stdout".to_owned()
        } else {
            tool.path(output)
        };
        let fd = files::open(&path, Opening::Truncate).about(output)?;
        if options.has("i") || options.has("I") {
            fd.write(heads.as_bytes()).await.about(output)?;
        }
        let is_packed = options.has("compressed")
            && !options.has("I")
            && response.header("content-encoding") == Some("gzip");
        facts.bytes = download(&response, &fd, is_packed).await?;
    }
    if has_failed {
        Err(Trouble(
            22,
            format!("The requested URL returned error: {}", response.status),
        ))
    } else {
        Ok(())
    }
}

/// Returns how many bytes came.
async fn download(response: &Response, fd: &Fd, is_packed: bool) -> Result<usize, Trouble> {
    let (mut count, mut packed) = (0, Vec::new());
    loop {
        let chunk = response.read().await?;
        count += chunk.len();
        match (chunk.is_empty(), is_packed) {
            (false, true) => packed.extend(chunk),
            (false, false) => fd.write(&chunk).await.about("Failure writing output")?,
            (true, true) => {
                let plain = all(flate2::read::MultiGzDecoder::new(&packed[..]))
                    .about("Bad content encoding")?;
                return Ok(fd
                    .write(&plain)
                    .await
                    .about("Failure writing output")
                    .map(|()| count)?);
            }
            (true, false) => return Ok(count),
        }
    }
}

fn write_out(mut wanted: &str, request: &Request, facts: &Facts, start: Instant) -> Done<String> {
    let header = |wanted: &str| {
        let found = facts
            .headers
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map_or(String::new(), |(_, value)| value.clone())
    };
    let mut out = String::new();
    while let Some(c) = next(&mut wanted) {
        let Some((name, rest)) = wanted
            .split_once('}')
            .filter(|_| c == '%' && (wanted.starts_with('{') || wanted.starts_with("header{")))
        else {
            out.push(if c == '\\' {
                format::escape(&mut wanted)
            } else {
                c
            });
            continue;
        };
        out += &match &name[1..] {
            "http_code" | "response_code" => format!("{:03}", facts.status),
            "content_type" => header("content-type"),
            "redirect_url" => header("location"),
            "num_redirects" => facts.redirects.to_string(),
            "size_download" => facts.bytes.to_string(),
            "time_total" => format!("{:.6}", start.elapsed().as_secs_f64()),
            "url_effective" => request.url.to_string(),
            "method" => request.method.clone(),
            _ if let Some(name) = name.strip_prefix("header{") => header(name),
            other => {
                return usage(format!(
                    "-w has no '{other}' here. It has http_code, content_type, redirect_url, num_redirects, size_download, time_total, url_effective and method"
                ));
            }
        };
        wanted = rest;
    }
    Ok(out)
}

fn is_transient(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502..=504)
}

/// The host does not pass the server's own on.
fn reason(status: u16) -> &'static str {
    match status {
        200 => "OK",
        201 => "Created",
        204 => "No Content",
        301 => "Moved Permanently",
        302 => "Found",
        400 => "Bad Request",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "Not Found",
        500 => "Internal Server Error",
        _ => "",
    }
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        let status = match failure.cause {
            Cause::Invalid => 3,
            Cause::Dns => 6,
            Cause::Denied | Cause::Refused => 7,
            Cause::Timeout => TIMED_OUT,
            Cause::Tls => 35,
            Cause::Broken => 56,
        };
        Self(status, explain(&failure))
    }
}

impl From<Stop> for Trouble {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Error(message) | Stop::Answer(message) => Self(23, message),
            Stop::Status(_) => Self(23, "Failure writing output to destination".into()),
        }
    }
}
