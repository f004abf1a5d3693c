//! The tools that are bashkit's. Each takes its input in one piece, so the shell must know whether it wants any.
//! Some skip a flag that they do not know, so those list the flags that they have.

use super::{
    options::Options,
    tool::{Done, Stop, Tool},
};
use crate::sys::streams::{self, Kind};
use bashkit::graft::{Call, Outcome, running, to_text};
use std::sync::atomic::Ordering;

/// When a tool reads stdin.
#[derive(Clone, Copy)]
enum Reads {
    Never,
    Always,
    /// If it has no operand, or `-`.
    Files,
    /// If this says so of its options.
    If(fn(&Options) -> bool),
    /// If this says so of its arguments, which the tool checks itself.
    Unchecked(fn(&[String]) -> bool),
}
use Reads::*;

const UNCHECKED: Reads = Unchecked(|_| false);
const CHECKSUM: &str = "c|check quiet status";
const AWK: &str = "+ F|field-separator= v|assign= f|file=";
const ENCODING: &str = "d|decode w|wrap=";

/// These would lose the bytes of a file that is not UTF-8.
const TEXTUAL: [&str; 15] = [
    "awk", "column", "comm", "envsubst", "expand", "fmt", "fold", "gawk", "join", "paste",
    "printenv", "rev", "shuf", "tac", "unexpand",
];

const STOCK: &[(&str, &str, Reads)] = &[
    ("awk", AWK, If(awk_reads)),
    ("b2sum", CHECKSUM, Files),
    ("base32", ENCODING, Files),
    ("base64", ENCODING, Files),
    ("basename", "a|multiple s|suffix= z|zero", Never),
    ("cksum", "", Files),
    ("column", "t s= o=", Files),
    ("comm", "1 2 3", Never),
    ("date", "", UNCHECKED),
    (
        "dd",
        "",
        Unchecked(|args| !args.iter().any(|arg| arg.starts_with("if="))),
    ),
    ("dirname", "", Never),
    ("envsubst", "", Always),
    ("expand", "t|tabs= i|initial", Files),
    ("factor", "", Files),
    (
        "fmt",
        "w|width= s|split-only u|uniform-spacing p|prefix= g|goal= c|crown-margin t #",
        Files,
    ),
    ("fold", "w|width= s|spaces b|bytes", Files),
    ("gawk", AWK, If(awk_reads)),
    ("hexdump", "C n= s= v", Files),
    ("hostname", "", Never),
    ("id", "u g n G", Never),
    (
        "install",
        "d D m|mode= t|target-directory= v|verbose",
        Never,
    ),
    ("join", "t= 1= 2= j= a= v= e= o= i|ignore-case", Never),
    ("jq", "", Unchecked(jq_reads)),
    ("make", "", UNCHECKED),
    ("md5sum", CHECKSUM, Files),
    (
        "numfmt",
        "to= from= suffix= format= padding= round= field= d|delimiter=",
        Files,
    ),
    (
        "od",
        "A|address-radix= t|format= N|read-bytes= j|skip-bytes= w|width? v a b c d o x",
        Files,
    ),
    ("paste", "d|delimiters= s|serial", Files),
    ("printenv", "", Never),
    ("rev", "", Files),
    ("rg", "", Unchecked(rg_reads)),
    ("sha1sum", CHECKSUM, Files),
    ("sha224sum", CHECKSUM, Files),
    ("sha256sum", CHECKSUM, Files),
    ("sha384sum", CHECKSUM, Files),
    ("sha512sum", CHECKSUM, Files),
    ("shasum", "a|algorithm= c|check", Files),
    (
        "shuf",
        "n|head-count= e|echo i|input-range= r|repeat z o|output=",
        If(shuf_reads),
    ),
    ("strings", "n|bytes= a|all t|radix=", Files),
    ("sync", "", Never),
    ("tac", "s|separator= b|before", Files),
    ("tree", "L= a d I= noreport", Never),
    ("truncate", "s|size= c|no-create r|reference=", Never),
    ("tsort", "", Files),
    ("unexpand", "t|tabs= a|all", Files),
    ("unlink", "", Never),
    ("uuidgen", "r", Never),
    ("whoami", "", Never),
    ("xxd", "l= s= c= g= p r", Files),
];

pub fn is_stock(wanted: &str) -> bool {
    STOCK.iter().any(|(name, ..)| *name == wanted)
}

pub async fn prepare(call: Call<'_>) -> Option<Outcome> {
    let (name, spec, reads) = *STOCK.iter().find(|(name, ..)| *name == call.name)?;
    if let Some(running) = running() {
        let is_sized =
            |arg: &String| arg.starts_with("--sort") || arg.starts_with("--max-filesize");
        let wants_sizes = name == "rg" && call.args.iter().any(is_sized);
        running.wants_sizes.store(wants_sizes, Ordering::Relaxed);
        running
            .is_textual
            .store(TEXTUAL.contains(&name), Ordering::Relaxed);
    }
    let mut tool = Tool::new(call, 2);
    Some(match input(&mut tool, spec, reads).await {
        Ok(stdin) => Outcome::Stock {
            args: call.args.to_vec(),
            stdin,
        },
        Err(stop) => Outcome::Status(tool.end(Err(stop)).await),
    })
}

async fn input(tool: &mut Tool<'_>, spec: &'static str, reads: Reads) -> Done<Option<Vec<u8>>> {
    let args = tool.call.args;
    let options = match reads {
        Unchecked(_) => Options::default(),
        _ => match tool.options(spec) {
            Err(Stop::Answer(_)) if args == ["--version"] => return Ok(None),
            options => options?,
        },
    };
    let wants = match reads {
        Never => false,
        Always => true,
        Files => options.operands.is_empty(),
        If(wants) => wants(&options),
        Unchecked(wants) => wants(args),
    };
    if !wants && !options.operands.iter().any(|operand| operand == "-") {
        return Ok(None);
    }
    let mut input = tool.open("-")?;
    let mut bytes = input.rest(tool).await?;
    if TEXTUAL.contains(&tool.call.name) {
        bytes = to_text(&bytes).into();
    }
    // Without input, rg searches the working directory.
    let is_absent = matches!(
        streams::of(&input.fd).kind,
        Kind::Device(_) | Kind::Stdin(_)
    );
    Ok((tool.call.name != "rg" || !is_absent || !bytes.is_empty()).then_some(bytes))
}

fn shuf_reads(options: &Options) -> bool {
    options.operands.is_empty() && !options.has("e") && !options.has("i")
}

fn awk_reads(options: &Options) -> bool {
    let (program, files) = match options.operands.split_first() {
        Some((program, files)) if !options.has("f") => (Some(program), files),
        _ => (None, &options.operands[..]),
    };
    let names_stdin = |text: &String| text.contains("\"-\"");
    let is_assignment = |file: &String| {
        file.split_once('=')
            .is_some_and(|(name, _)| !name.contains(['/', '.']))
    };
    program.is_some_and(names_stdin)
        || files.iter().all(is_assignment) && !program.is_some_and(|program| only_begins(program))
}

/// Whether an awk program has nothing but `BEGIN`s and functions, and reads no line in them. In doubt, it has more.
fn only_begins(program: &str) -> bool {
    let (mut depth, mut outside, mut chars) = (0, String::new(), program.chars());
    while let Some(c) = chars.next() {
        match c {
            '"' => {
                while let Some(c) = chars.next().filter(|c| *c != '"') {
                    if c == '\\' {
                        chars.next();
                    }
                }
            }
            '{' if depth == 0 => {
                let head = std::mem::take(&mut outside);
                let head = head.trim_start_matches([';', ' ', '\n', '\t']).trim_end();
                if head != "BEGIN" && !head.starts_with("function ") {
                    return false;
                }
                depth = 1;
            }
            '{' => depth += 1,
            '}' => depth -= 1,
            _ if depth == 0 => outside.push(c),
            _ => {}
        }
    }
    depth == 0 && outside.trim().is_empty() && !program.contains("getline")
}

/// The arguments that are no flag and no flag's value. `values` says how many a flag takes.
fn operands(args: &[String], values: impl Fn(&str) -> usize) -> Vec<&str> {
    let (mut args, mut found) = (args.iter().map(String::as_str), Vec::new());
    while let Some(arg) = args.next() {
        match arg {
            "--" => found.extend(args.by_ref()),
            _ if arg.len() > 1 && arg.starts_with('-') => {
                args.by_ref().take(values(arg)).for_each(drop)
            }
            _ => found.push(arg),
        }
    }
    found
}

fn has_flag(args: &[String], letters: &[char], names: &[&str]) -> bool {
    args.iter().any(|arg| match arg.strip_prefix("--") {
        Some(long) => names.contains(&long.split('=').next().unwrap_or(long)),
        None => arg.strip_prefix('-').is_some_and(|short| {
            short.chars().all(|c| c.is_ascii_alphabetic()) && short.contains(letters)
        }),
    })
}

fn jq_reads(args: &[String]) -> bool {
    let operands = operands(args, |flag| match flag {
        "--arg" | "--argjson" | "--slurpfile" | "--rawfile" => 2,
        "--indent" => 1,
        _ => 0,
    });
    let wants = if has_flag(args, &['n'], &["null-input"]) {
        has_flag(args, &['f'], &["from-file"])
            || operands.first().is_some_and(|it| it.contains("input"))
    } else {
        !has_flag(args, &['V', 'h'], &["version", "help"])
    };
    operands.contains(&"-")
        || wants && (operands.len() < 2 || has_flag(args, &[], &["args", "jsonargs"]))
}

fn rg_reads(args: &[String]) -> bool {
    const VALUED: &str = "after-context before-context color colors context context-separator encoding engine file \
        glob iglob ignore-file max-columns max-count max-depth max-filesize regexp replace sort sortr threads type \
        type-add type-not";
    let operands = operands(args, |flag| match flag.strip_prefix("--") {
        Some(long) => VALUED.split(' ').any(|name| name == long).into(),
        None => (flag.find(|c| "ABCEMTdefgjmrt".contains(c)) == Some(flag.len() - 1)).into(),
    });
    let is_pattern = |arg: &String| arg == "-e" || arg == "-f" || arg.starts_with("--regexp");
    operands.contains(&"-")
        || operands.len() == usize::from(!args.iter().any(is_pattern))
            && !has_flag(args, &[], &["files", "type-list", "version", "help"])
}
