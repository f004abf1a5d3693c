//! The commands and their flags.

use super::help;
use crate::{
    host::{Host, HostBuilder},
    isolation::Isolation,
    policy::Policy,
    program::Language,
};
use clap::{Args, Parser, Subcommand};
use std::{net::SocketAddr, path::PathBuf, time::Duration};
use wasmhost_policy::{Error, Result, units::parse_age};
use wasmhost_protocol::confinement::Protection;

/// Run untrusted Python, JavaScript, bash and WebAssembly with only what one TOML policy grants.
#[derive(Parser)]
#[command(
    name = "wasmhost",
    version,
    after_help = help::TOP
)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
}

// Deferred, so that a start builds the flags of only one command.
#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Run a program under a policy
    #[command(after_help = help::EXEC)]
    Exec(Exec),
    /// Run bash under a policy, with the usual tools, python and node
    #[command(after_help = help::SHELL)]
    Shell(Shell),
    /// Say what a program imports, what a policy grants, and what is risky; no guest runs
    #[command(after_help = help::CHECK)]
    Check(Check),
    /// Serve sandboxed Python, JavaScript, bash and components to an MCP client
    #[command(after_help = help::MCP)]
    Mcp(Mcp),
    /// Suggest a policy from a session, or print the JSON Schema of policies
    #[command(subcommand, after_help = help::POLICY)]
    Policy(PolicyCommand),
    /// Verify minted tokens, rotate their key, and retry revocations
    #[command(subcommand, after_help = help::TOKEN)]
    Token(Token),
    /// Read, verify and prune the logs of sessions
    #[command(subcommand, after_help = help::AUDIT)]
    Audit(Audit),
    /// Review, apply and discard the file changes of sessions
    #[command(subcommand, after_help = help::CHANGES)]
    Changes(Changes),
    /// Run a recorded session again on its recorded answers, and compare
    #[command(after_help = help::REPLAY)]
    Replay(Replay),
    /// Serve a page on loopback, to read sessions, settle held changes and answer questions
    #[command(after_help = help::REVIEW)]
    Review {
        /// A port, or a loopback address with one [default: a free port]
        #[arg(long, default_value = "0", hide_default_value = true, value_name = "ADDRESS", value_parser = parse_address)]
        listen: SocketAddr,
    },
    /// List, install and bundle the interpreters
    #[command(subcommand, after_help = help::RUNTIME)]
    Runtime(Runtime),
    /// Get what gVisor or a virtual machine needs
    #[command(subcommand, after_help = help::ISOLATION)]
    Isolation(IsolationCommand),
    /// Lock, fetch, build, list and prune Python and npm packages
    #[command(subcommand, after_help = help::PACKAGES)]
    Packages(Packages),
    /// Write a Rust project for a new tool, with its policy
    #[command(after_help = help::NEW)]
    New {
        /// The directory to create; its last part names the tool
        name: PathBuf,
    },
    /// Print the completions for a shell
    #[command(after_help = help::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub(super) struct Exec {
    /// A WASI 0.2 component, a WASI 0.1 module, a .py, .js, .mjs, .cjs, .ts or .sh file, or - for source
    /// on stdin
    pub(super) program: PathBuf,
    /// python, javascript, typescript or bash, where the program's name does not say
    #[arg(long, short, visible_alias = "lang", value_parser = parse_language)]
    pub(super) language: Option<Language>,
    #[command(flatten)]
    pub(super) session: SessionFlags,
    /// Call this tool or exported function, and print its result as JSON
    #[arg(long, value_name = "NAME")]
    pub(super) call: Option<String>,
    /// The function's arguments, as a JSON object; or @FILE, or - for stdin [default: {}]
    #[arg(long, value_name = "JSON", requires = "call")]
    pub(super) input: Option<String>,
    /// Print what --call can call, with JSON Schemas
    #[arg(long, conflicts_with_all = ["call", "args", "report"])]
    pub(super) list: bool,
    /// The program's arguments; put them after `--`
    pub(super) args: Vec<String>,
}

#[derive(Args)]
pub(super) struct Shell {
    /// Run this, and exit [default: ask on a terminal, else read a script from stdin]
    #[arg(
        short = 'c',
        long = "command",
        value_name = "LINE",
        allow_hyphen_values = true
    )]
    pub(super) line: Option<String>,
    /// On a terminal, go on from the last whole line of this recorded session
    #[arg(long, value_name = "SESSION", conflicts_with = "line")]
    pub(super) resume: Option<String>,
    #[command(flatten)]
    pub(super) session: SessionFlags,
    /// $1, $2 and so on; put them after `--`
    #[arg(last = true)]
    pub(super) args: Vec<String>,
}

#[derive(Args)]
#[command(mut_arg("ceiling", |ceiling| ceiling.hide(true)))]
pub(super) struct Replay {
    /// An id, the start of one, `last`, or the path of a session's directory
    pub(super) session: String,
    /// The public key of the machine that recorded it [default: this machine's]
    #[arg(long, value_name = "FILE")]
    pub(super) key: Option<PathBuf>,
    /// Print the verdict as one JSON object, and not the session's output
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) wall: Wall,
}

// What `exec` and `shell` share. A doc comment would become their help.
#[derive(Args)]
pub(super) struct SessionFlags {
    /// What the program may do [default: nothing]
    #[arg(long, short, value_name = "FILE")]
    pub(super) policy: Option<PathBuf>,
    #[command(flatten)]
    pub(super) parameters: Parameters,
    /// Write the session's report here, as JSON
    #[arg(long, value_name = "FILE")]
    pub(super) report: Option<PathBuf>,
    /// Save the figures and tables that it displays here [default: in its session's directory]
    #[arg(long, value_name = "DIR")]
    pub(super) outputs: Option<PathBuf>,
    /// What caused this run, for the log
    #[arg(long, value_name = "TEXT")]
    pub(super) trigger: Option<String>,
    /// Start with this flow label, as an earlier report listed it; can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) label: Vec<String>,
    /// Put questions to this shell command, as JSON on stdin; exit 0 means yes [default: ask on
    /// the terminal]
    #[arg(long, value_name = "COMMAND", value_parser = parse_command)]
    pub(super) approver: Option<String>,
    /// Put questions to the page of `wasmhost review`
    #[arg(long, conflicts_with = "approver")]
    pub(super) ask_page: bool,
    #[command(flatten)]
    pub(super) wall: Wall,
}

#[derive(Args)]
pub(super) struct Check {
    /// As for `exec`; without one, only the policy is checked
    #[arg(required_unless_present = "policy")]
    pub(super) program: Option<PathBuf>,
    /// python, javascript, typescript or bash, where the program's name does not say
    #[arg(long, short, visible_alias = "lang", value_parser = parse_language, requires = "program")]
    pub(super) language: Option<Language>,
    /// The policy [default: one that grants nothing]
    #[arg(long, short, value_name = "FILE")]
    pub(super) policy: Option<PathBuf>,
    #[command(flatten)]
    pub(super) parameters: Parameters,
    /// Refuse a policy that grants more than this one; so does $WASMHOST_CEILING
    #[arg(long, value_name = "FILE")]
    pub(super) ceiling: Option<PathBuf>,
    /// Do not start or reach the policy's MCP servers
    #[arg(long)]
    pub(super) offline: bool,
    /// Print one JSON object
    #[arg(long)]
    pub(super) json: bool,
    /// Fail on any warning
    #[arg(long)]
    pub(super) strict: bool,
}

#[derive(Args)]
pub(super) struct Parameters {
    /// Give one of the policy's parameters its value; can be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "policy", value_parser = parse_setting)]
    set: Vec<(String, String)>,
}

impl Parameters {
    /// Without a file, the policy grants nothing.
    pub(super) fn load(&self, file: Option<&PathBuf>) -> Result<Policy> {
        file.map_or(Ok(Policy::default()), |file| {
            Policy::load_with(file, self.set.clone())
        })
    }
}

#[derive(Args, Default)]
pub(super) struct Wall {
    /// Refuse a policy that grants more than this one; so does $WASMHOST_CEILING
    #[arg(long, value_name = "FILE")]
    ceiling: Option<PathBuf>,
    /// Run each guest in a confined process: auto, required, gvisor, microvm or off [default:
    /// $WASMHOST_ISOLATION, or auto]
    #[arg(long, value_name = "MODE", value_parser = parse_word::<Isolation>)]
    isolation: Option<Isolation>,
    /// Refuse to run without this protection, such as landlock or cgroup; can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = parse_word::<Protection>)]
    require: Vec<Protection>,
}

impl Wall {
    pub(super) fn host(&self) -> Result<Host> {
        self.builder()?.build()
    }

    pub(super) fn under(ceiling: Option<PathBuf>) -> Self {
        Self {
            ceiling,
            ..Self::default()
        }
    }

    pub(super) fn builder(&self) -> Result<HostBuilder> {
        let mut builder = self
            .isolation
            .into_iter()
            .fold(Host::builder(), HostBuilder::isolation);
        builder.isolation.fallback = Some(Isolation::Auto);
        let ceiling = self
            .ceiling
            .as_ref()
            .map(Policy::load_ceiling)
            .transpose()?;
        let builder = ceiling.into_iter().fold(builder, HostBuilder::ceiling);
        Ok(self
            .require
            .iter()
            .copied()
            .fold(builder, HostBuilder::require))
    }
}

#[derive(Args)]
pub(super) struct Mcp {
    /// Components whose tools or exports to offer, and commands or scripts to offer as one tool
    /// each
    #[arg(value_name = "COMPONENT")]
    pub(super) components: Vec<PathBuf>,
    /// What every call may do [default: nothing]
    #[arg(long, short, value_name = "FILE")]
    pub(super) policy: Option<PathBuf>,
    #[command(flatten)]
    pub(super) parameters: Parameters,
    #[command(flatten)]
    pub(super) wall: Wall,
    /// Offer only the components, without run_python, run_javascript and run_bash
    #[arg(long, requires = "components")]
    pub(super) no_scripts: bool,
    /// Serve streamable HTTP at /mcp, in place of stdio
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "127.0.0.1:7663", value_parser = parse_address)]
    pub(super) http: Option<SocketAddr>,
    /// The bearer token that callers must send [default: $WASMHOST_MCP_SECRET, or on loopback a
    /// new one]
    #[arg(long, value_name = "FILE", requires = "http")]
    pub(super) secret_file: Option<PathBuf>,
    /// Keep callers apart: a TOML file with each one's name and the digest of its secret
    #[arg(
        long,
        value_name = "FILE",
        requires = "http",
        conflicts_with = "secret_file"
    )]
    pub(super) callers: Option<PathBuf>,
    /// Keep callers apart by the `sub` of a JWT, signed with a key of this set: a file or a URL
    #[arg(long, value_name = "KEYS", requires_all = ["http", "issuer", "audience"], conflicts_with = "secret_file")]
    pub(super) jwks: Option<String>,
    /// The `iss` that such a JWT must have
    #[arg(long, value_name = "NAME", requires = "jwks")]
    pub(super) issuer: Option<String>,
    /// The `aud` that such a JWT must have
    #[arg(long, value_name = "NAME", requires = "jwks")]
    pub(super) audience: Option<String>,
    /// How many callers may have a call or a session at once
    #[arg(long, value_name = "COUNT", default_value_t = 64, requires = "http")]
    pub(super) max_callers: usize,
    /// Serve Prometheus metrics at /metrics here, with no secret
    #[arg(long, value_name = "ADDRESS", requires = "http", value_parser = parse_address)]
    pub(super) metrics: Option<SocketAddr>,
    /// Let web pages of this origin call, such as `https://app.example.com`; can be repeated
    #[arg(long, value_name = "ORIGIN", requires = "http", value_parser = parse_origin)]
    pub(super) allow_origin: Vec<String>,
    /// How many calls of one caller may run at once
    #[arg(long, value_name = "COUNT", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) max_calls: u16,
    /// How many sessions of several steps one caller may have open
    #[arg(long, value_name = "COUNT", default_value_t = 16)]
    pub(super) max_sessions: u16,
    /// How many bytes of each stream a result shows
    #[arg(long, value_name = "BYTES", default_value_t = 16_000)]
    pub(super) max_output: usize,
    /// Start with this flow label; can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) label: Vec<String>,
    /// Put questions to this shell command [default: ask the client's user]
    #[arg(long, value_name = "COMMAND", value_parser = parse_command)]
    pub(super) approver: Option<String>,
    /// Put questions to the page of `wasmhost review`
    #[arg(long, conflicts_with = "approver")]
    pub(super) ask_page: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum PolicyCommand {
    /// Print the narrowest policy that covers what a session used, with its denials as comments
    Suggest {
        /// An id, the start of one, `last`, or the path of a log
        session: String,
        /// The public key of the machine that wrote the log [default: this machine's]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// Print the JSON Schema of policies, for completion in an editor
    Schema,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Token {
    /// Print the public keys of minted tokens, as a JSON Web Key Set
    Jwks,
    /// Print a minted token's claims if it is active; exits 1 if it is not
    Verify {
        /// The token, or - to read it from stdin
        jwt: String,
        /// It must be for this audience
        #[arg(long, value_name = "NAME")]
        audience: Option<String>,
        /// It must have this scope; can be repeated
        #[arg(long, value_name = "NAME")]
        scope: Vec<String>,
    },
    /// Serve the public keys, and introspection (RFC 7662), over HTTP
    Serve {
        /// An address and port, or just a port; any address but loopback needs a secret
        #[arg(long, default_value = "127.0.0.1:7662", value_name = "ADDRESS", value_parser = parse_address)]
        listen: SocketAddr,
        /// Callers must send this secret to introspect [default: $WASMHOST_SERVE_SECRET]
        #[arg(long, value_name = "FILE")]
        secret_file: Option<PathBuf>,
    },
    /// Sign with a new key from now on
    Rotate {
        /// How long earlier keys still verify; 0 if one has leaked
        #[arg(long, default_value = "24h", value_name = "DURATION", value_parser = parse_age)]
        keep: Duration,
    },
    /// Retry the revocations that failed or were cut off; exits 1 if any is left
    Revoke {
        /// Forget those that fail again
        #[arg(long)]
        give_up: bool,
        /// Run each `revoke` in this environment, not its session's: for a login that has expired
        ///
        /// It must name the same server, or a token that is still live may be reported as revoked
        #[arg(long)]
        current_env: bool,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Audit {
    /// List recent sessions, and all whose changes are held
    List {
        /// How many recent sessions
        #[arg(long, short = 'n', default_value_t = 50, value_name = "COUNT")]
        limit: usize,
        /// List every session
        #[arg(long, conflicts_with = "limit")]
        all: bool,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show what a session did, as a timeline
    Show {
        /// An id, the start of one, `last`, or the path of a log
        session: String,
        /// Show every host call, with nothing folded
        #[arg(long)]
        all: bool,
        /// Print the log's own records
        #[arg(long, conflicts_with = "all")]
        json: bool,
    },
    /// Find the sessions that read a file, changed one, or sent anything to a host
    Search(Search),
    /// Print logs as flat JSON lines, or send them to an OpenTelemetry collector
    Export(Export),
    /// Check that a log is whole and unaltered; exits 1 if it is not
    Verify {
        /// An id, the start of one, `last`, or the path of a log
        #[arg(required_unless_present = "all")]
        session: Option<String>,
        /// Check the log of every session that has ended
        #[arg(long, conflicts_with = "session")]
        all: bool,
        /// The public key of the machine that wrote it [default: this machine's]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// Print the public key that verifies this machine's logs, and those that it has replaced
    Key {
        /// First replace the private key; older logs still verify
        #[arg(long)]
        rotate: bool,
    },
    /// Print the JSON Schema of a log's records
    Schema,
    /// Delete old logs, except those of running sessions and held changes, and those yet to be exported
    Prune {
        /// Such as 12h or 90d
        #[arg(long, default_value = "30d", value_name = "AGE", value_parser = parse_age)]
        older_than: Duration,
        /// Delete logs of any age
        #[arg(long, conflicts_with = "older_than")]
        all: bool,
    },
}

#[derive(Args)]
pub(super) struct Search {
    /// It sent a request to this host, such as api.github.com or '*.example.org'
    #[arg(long, value_name = "NAME")]
    pub(super) host: Option<String>,
    /// It read or listed this path, or one below it, as the guest or the host names it
    #[arg(long, value_name = "GLOB")]
    pub(super) read: Option<String>,
    /// It changed this path, or one below it
    #[arg(long, value_name = "GLOB")]
    pub(super) wrote: Option<String>,
    /// It was refused something
    #[arg(long)]
    pub(super) denied: bool,
    /// Its trigger has this text
    #[arg(long, value_name = "TEXT")]
    pub(super) trigger: Option<String>,
    /// Its id, program, trigger, caller or user has this text
    pub(super) text: Option<String>,
    /// It began at most this long ago, such as 12h or 90d
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    pub(super) since: Option<Duration>,
    /// Show only this many, the newest
    #[arg(long, short = 'n', value_name = "COUNT")]
    pub(super) limit: Option<std::num::NonZeroUsize>,
    /// Print a JSON array
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Args)]
pub(super) struct Export {
    /// Only these sessions [default: each that has ended]
    #[arg(conflicts_with_all = ["follow", "cursor", "since"])]
    pub(super) sessions: Vec<String>,
    #[arg(long, value_enum, ignore_case = true, default_value = "jsonl")]
    pub(super) format: ExportFormat,
    /// The collector, for otlp [default: $OTEL_EXPORTER_OTLP_ENDPOINT]
    #[arg(long, value_name = "URL")]
    pub(super) endpoint: Option<String>,
    /// Go on, as sessions end
    #[arg(long)]
    pub(super) follow: bool,
    /// Remember under this name what was exported, and skip that [default: a collector's URL]
    #[arg(long, value_name = "NAME")]
    pub(super) cursor: Option<String>,
    /// Skip the sessions that began longer ago, such as 12h or 90d
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    pub(super) since: Option<Duration>,
    /// Leave out the record of each host call, which is most of a log
    #[arg(long)]
    pub(super) no_calls: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum ExportFormat {
    /// One record on each line of stdout
    Jsonl,
    /// Logs and spans, over HTTP
    Otlp,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Changes {
    /// List the sessions whose changes are held
    List {
        /// Print JSON, with each path and commit
        #[arg(long)]
        json: bool,
    },
    /// Print a session's changes as a diff that `git apply` accepts
    Show {
        /// An id, the start of one, or `last`
        session: String,
        /// List the paths, without the diff
        #[arg(long, visible_alias = "stat")]
        summary: bool,
        /// Print the held bytes of one file, named as the guest saw it
        #[arg(long, value_name = "PATH", conflicts_with = "summary")]
        file: Option<String>,
    },
    /// Apply held changes: all of them, or none
    Apply {
        /// An id, the start of one, or `last`
        session: String,
        /// Overwrite files that have changed since, losing those edits
        #[arg(long)]
        force: bool,
        /// Take only the changes at or under this path, and hold the rest; it can be repeated
        #[arg(long, value_name = "PATH")]
        only: Vec<String>,
        /// Commit them to this new git branch, and leave the checkout as it is
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
        /// The message of that commit
        #[arg(long, short, value_name = "TEXT", requires = "branch")]
        message: Option<String>,
    },
    /// Delete held changes; their diff stays in the log
    Discard {
        /// An id, the start of one, or `last`
        session: String,
    },
    /// Finish or undo commits that a crash interrupted
    Recover,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Runtime {
    /// Show which interpreters there are, and their files
    List,
    /// Build an interpreter from pinned packages, with pip, npm or cargo
    Install {
        /// python, bash or javascript, which also runs TypeScript
        #[arg(required = true, value_parser = parse_language)]
        language: Vec<Language>,
        /// Use this interpreter instead: one that was built elsewhere, or your own
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
    },
    /// Write all interpreters to a directory, with their compiled code
    Bundle {
        /// To be put beside the wasmhost command, as wasmhost-runtimes
        dir: PathBuf,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum IsolationCommand {
    /// Unpack what the system lacks from Debian's packages, without root, and try the wall
    Prepare {
        /// gvisor or microvm
        #[arg(value_parser = parse_word::<Isolation>)]
        wall: Isolation,
        /// For microvm, use this kernel, which has virtio-mmio and virtio-console built in
        #[arg(long, value_name = "FILE")]
        kernel: Option<PathBuf>,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Packages {
    /// Choose the newest versions that a policy allows, and write its lock file
    Lock {
        /// The policy, which names the lock file
        #[arg(long, short, value_name = "FILE")]
        policy: PathBuf,
        #[command(flatten)]
        parameters: Parameters,
        #[command(flatten)]
        wall: Wall,
    },
    /// Bring a policy's packages into the store; with a lock file, it then works offline
    Fetch {
        /// The policy
        #[arg(long, short, value_name = "FILE")]
        policy: PathBuf,
        #[command(flatten)]
        parameters: Parameters,
        #[command(flatten)]
        wall: Wall,
    },
    /// Fetch a policy's packages, and compile those that have native code
    Build {
        /// The policy
        #[arg(long, short, value_name = "FILE")]
        policy: PathBuf,
        #[command(flatten)]
        parameters: Parameters,
        /// Also copy what was compiled here, for machines that have no compiler
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Take what --out gave on another machine, and compile nothing
        #[arg(long, value_name = "DIR")]
        from: Option<PathBuf>,
        #[command(flatten)]
        wall: Wall,
    },
    /// List the packages in the store
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Delete packages that have gone unused, except those of running sessions
    Prune {
        /// Such as 12h or 90d
        #[arg(long, default_value = "30d", value_name = "AGE", value_parser = parse_age)]
        older_than: Duration,
        /// Delete packages of any age
        #[arg(long, conflicts_with = "older_than")]
        all: bool,
    },
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn parse_language(text: &str) -> Result<Language, &'static str> {
    text.parse()
        .map_err(|_| "give python, javascript, typescript or bash")
}

/// clap says itself which value is wrong, so this shows only the repair.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.help().unwrap_or_default())]
struct Repair(#[from] Error);

fn parse_word<T: std::str::FromStr<Err = Error>>(text: &str) -> Result<T, Repair> {
    Ok(text.parse()?)
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text
        .trim_start_matches("localhost")
        .trim_start_matches(':')
        .parse::<u16>();
    port.map(|port| (std::net::Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse())
        .map_err(|_| "give one such as 127.0.0.1:8080, or just a port")
}

/// With its port spelt out, so that it matches no other.
fn parse_origin(text: &str) -> Result<String, &'static str> {
    let url = url::Url::parse(text).ok();
    let origin = url.and_then(|url| {
        Some(format!(
            "{}://{}:{}",
            url.scheme(),
            url.host()?,
            url.port_or_known_default()?
        ))
    });
    origin.ok_or("give a scheme and a host, such as https://app.example.com")
}

/// A shell runs an empty line with success, which would be a yes to everything.
fn parse_command(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        Err("give a command, or leave the flag out")
    } else {
        Ok(text.to_owned())
    }
}
