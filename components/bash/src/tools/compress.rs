//! `gzip` and `bzip2`, under each of their names.

use super::{
    archive::all,
    options::Options,
    tool::{About, Done, Stop, Tool, usage},
};
use crate::sys::files;

const SPEC: &str =
    "d|decompress c|stdout k|keep f|force t|test 1|fast 2 3 4 5 6 7 8 9|best n|no-name";

pub async fn compress(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(SPEC)?;
    for name in options.operands_or("-") {
        let done = one(tool, &options, &name).await;
        tool.go_on(done).await?;
    }
    Ok(())
}

async fn one(tool: &mut Tool<'_>, options: &Options, name: &str) -> Done {
    let (program, bytes) = (tool.call.name, tool.read(name).await?);
    let (is_bzip, unpacks) = (
        program.starts_with('b'),
        !matches!(program, "gzip" | "bzip2") || options.has("d") || options.has("t"),
    );
    let level = options
        .choice(&["1", "2", "3", "4", "5", "6", "7", "8", "9"])
        .parse()
        .unwrap_or(if is_bzip { 9 } else { 6 });
    let bytes = match (is_bzip, unpacks) {
        (false, false) => all(flate2::read::GzEncoder::new(
            &bytes[..],
            flate2::Compression::new(level),
        )),
        (false, true) => all(flate2::read::MultiGzDecoder::new(&bytes[..])),
        (true, false) => all(bzip2::read::BzEncoder::new(
            &bytes[..],
            bzip2::Compression::new(level),
        )),
        (true, true) => all(bzip2::read::MultiBzDecoder::new(&bytes[..])),
    };
    let (bytes, suffix) = (bytes.about(name)?, if is_bzip { ".bz2" } else { ".gz" });
    if options.has("t") {
        return Ok(());
    } else if name == "-" || options.has("c") || program.ends_with("cat") {
        return tool.print(bytes).await;
    }
    let new = match (unpacks, name.strip_suffix(".tgz")) {
        (false, _) => format!("{name}{suffix}"),
        (true, Some(stem)) => format!("{stem}.tar"),
        (true, None) => name
            .strip_suffix(suffix)
            .ok_or(Stop::Error(format!("{name}: unknown suffix")))?
            .to_owned(),
    };
    let (from, to) = (tool.path(name), tool.path(&new));
    if files::exists(&to) && !options.has("f") {
        return usage(format!("{new} already exists; not overwritten"));
    }
    files::write(&to, &bytes).await.about(&new)?;
    files::set_mode(&to, files::mode(&from, true))?;
    files::set_times(&to, None, Some(files::status(&from, true)?.modified))?;
    if options.has("k") {
        Ok(())
    } else {
        files::remove_file(&from).about(name)
    }
}
