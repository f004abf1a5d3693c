//! The programs that the shell has. Those here stream bytes, and the rest are bashkit's (see [`stock`]).

mod archive;
mod bc;
mod bytes;
mod cat;
mod chmod;
mod compress;
mod copy;
mod cut;
mod diff;
mod directories;
mod ends;
mod find;
mod format;
mod glob;
mod grep;
mod host_tools;
mod launchers;
mod ls;
mod machine;
pub mod missing;
mod names;
mod numbers;
mod options;
mod patch;
mod pattern;
mod sed;
mod sort;
mod stat;
mod stock;
pub mod tests;
mod tool;
mod tr;
mod web;
mod xargs;

pub use stock::is_stock;

use bashkit::graft::{Call, Outcome, Pending};
use tool::{Done, Tool};

type Main = for<'a, 'b> fn(&'a mut Tool<'b>) -> Pending<'a, Done>;

macro_rules! tools {
    ($($name:literal $trouble:literal $main:path,)*) => {
        /// With the status that each has after an error.
        const TOOLS: &[(&str, i32, Main)] = &[$(($name, $trouble, |tool| Box::pin($main(tool))),)*];
    };
}

tools! {
    "bc" 1 bc::bc,
    "bunzip2" 1 compress::compress,
    "bzcat" 1 compress::compress,
    "bzip2" 1 compress::compress,
    "cat" 1 cat::cat,
    "chmod" 1 chmod::chmod,
    "cmp" 2 bytes::cmp,
    "cp" 1 copy::cp,
    "curl" 2 web::curl,
    "cut" 1 cut::cut,
    "diff" 2 diff::diff,
    "du" 1 stat::du,
    "egrep" 2 grep::grep,
    "env" 125 launchers::env,
    "expr" 2 numbers::expr,
    "fgrep" 2 grep::grep,
    "file" 1 bytes::file,
    "find" 1 find::find,
    "grep" 2 grep::grep,
    "gunzip" 1 compress::compress,
    "gzip" 1 compress::compress,
    "head" 1 ends::head,
    "ln" 1 copy::ln,
    "ls" 2 ls::ls,
    "mkdir" 1 directories::mkdir,
    "mktemp" 1 names::mktemp,
    "mv" 1 copy::mv,
    "nice" 125 launchers::unchanged,
    "nl" 1 cat::nl,
    "nohup" 125 launchers::unchanged,
    "nproc" 1 machine::nproc,
    "patch" 2 patch::patch,
    "pytest" 2 launchers::pytest,
    "readlink" 1 names::readlink,
    "realpath" 1 names::realpath,
    "rm" 1 directories::rm,
    "rmdir" 1 directories::rmdir,
    "sed" 1 sed::sed,
    "seq" 1 numbers::seq,
    "sleep" 1 launchers::sleep,
    "sort" 2 sort::sort,
    "split" 1 bytes::split,
    "stat" 1 stat::stat,
    "stdbuf" 125 launchers::unchanged,
    "tail" 1 ends::tail,
    "tar" 2 archive::tar,
    "tee" 1 cat::tee,
    "timeout" 125 launchers::timeout,
    "tools" 1 host_tools::tools,
    "touch" 1 names::touch,
    "tr" 1 tr::tr,
    "uname" 1 machine::uname,
    "uniq" 1 sort::uniq,
    "wc" 1 cat::wc,
    "wget" 1 web::wget,
    "which" 2 launchers::which,
    "xargs" 1 xargs::xargs,
    "yes" 1 cat::yes,
    "zcat" 1 compress::compress,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().map(|(name, ..)| *name)
}

/// `None` if it is a program of the host's.
pub async fn run(call: Call<'_>) -> Option<Outcome> {
    let Some((_, trouble, main)) = TOOLS.iter().find(|(name, ..)| *name == call.name) else {
        return stock::prepare(call).await;
    };
    let mut tool = Tool::new(call, *trouble);
    let done = main(&mut tool).await;
    Some(Outcome::Status(tool.end(done).await))
}
