//! Checks the links in every Markdown file under the working directory.
//!
//! Usage: `link-check [--offline] [REPORT]`. It prints what it finds, also to the file REPORT if
//! one is named, and exits 1 if a link is broken. A web link that the policy does not allow is
//! skipped, not broken.

mod web;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, Options, Parser, Tag};
use std::{
    collections::HashMap,
    fmt::Write,
    fs, io,
    path::{Path, PathBuf},
    process::ExitCode,
};

#[derive(Clone)]
enum Verdict {
    Works,
    Broken(String),
    Skipped(&'static str),
}

fn main() -> io::Result<ExitCode> {
    let (flags, reports): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|arg| arg == "--offline");
    let check_web = if flags.is_empty() {
        web::check
    } else {
        |_: &str| Verdict::Skipped("offline")
    };
    let files = markdown_files()?;
    let mut web_verdicts = HashMap::new();
    let (mut report, mut working, mut broken, mut skipped) = (String::new(), 0, 0, 0);
    for file in &files {
        for (line, link) in links(&String::from_utf8_lossy(&fs::read(file)?)) {
            let verdict = if link.starts_with("http://") || link.starts_with("https://") {
                web_verdicts
                    .entry(link.clone())
                    .or_insert_with(|| check_web(&link))
                    .clone()
            } else {
                check_file(file, &link)
            };
            let (count, finding) = match verdict {
                Verdict::Works => (&mut working, None),
                Verdict::Broken(why) => (&mut broken, Some(format!("broken ({why})"))),
                Verdict::Skipped(why) => (&mut skipped, Some(format!("skipped ({why})"))),
            };
            *count += 1;
            if let Some(finding) = finding {
                _ = writeln!(report, "{}:{line}: {link}: {finding}", file.display());
            }
        }
    }
    _ = writeln!(
        report,
        "{} files: {working} links work, {broken} broken, {skipped} skipped",
        files.len()
    );
    print!("{report}");
    if let Some(path) = reports.first() {
        fs::write(path, report)?;
    }
    Ok(if broken == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn markdown_files() -> io::Result<Vec<PathBuf>> {
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(dir) = pending.pop() {
        for entry in fs::read_dir(Path::new(".").join(&dir))? {
            let entry = entry?;
            let path = dir.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                pending.push(path);
            } else if path.extension().is_some_and(|extension| extension == "md") {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Each link and image, with its line number.
fn links(markdown: &str) -> Vec<(usize, String)> {
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter();
    let link = |(event, span): (Event, std::ops::Range<usize>)| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some((
            markdown[..span.start].matches('\n').count() + 1,
            dest_url.to_string(),
        )),
        _ => None,
    };
    events.filter_map(link).collect()
}

fn check_file(from: &Path, link: &str) -> Verdict {
    let path = link.split(['#', '?']).next().unwrap_or_default();
    if path.contains([':', '@']) {
        return Verdict::Skipped("neither a file nor a web page");
    }
    let target = from.with_file_name(&*percent_decode_str(path).decode_utf8_lossy());
    match fs::metadata(if path.is_empty() { from } else { &target }) {
        Ok(_) => Verdict::Works,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            Verdict::Skipped("outside the grant")
        }
        Err(_) => Verdict::Broken("no such file".to_owned()),
    }
}
