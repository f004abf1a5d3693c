//! What a program could do under a policy, found out without running it.
//!
//! This module compares the program with the policy, and prints the answer. `machine` and
//! `git_hooks` and `git_history` add the warnings that depend on this machine's files and settings.

mod git_history;
mod git_hooks;
mod machine;
mod tools;

use crate::{policy::Policy, program::Outline};
pub(crate) use machine::from_error;
use serde::Serialize;
use std::fmt;
use wasmhost_outside::{home::Home, waiting::Wait};
use wasmhost_policy::{Error, Grants, RuleOrigin, Warning, text::visible};

/// What each package or interface is for, by the start of its name.
const ABILITIES: [(&str, &str); 14] = [
    (
        "wasi_snapshot_preview1",
        "WASI 0.1 (streams, clocks, randomness, variables, files)",
    ),
    ("wasi:cli/environment", "arguments and variables"),
    ("wasi:config/", "arguments and variables"),
    ("wasi:cli/std", "standard streams"),
    ("wasi:clocks/", "clocks"),
    ("wasi:random/", "randomness"),
    ("wasi:filesystem/", "files"),
    ("wasi:http/", "HTTP"),
    ("wasi:sockets/", "sockets (always refused)"),
    ("wasmhost:guest/tools", "host tools"),
    ("wasmhost:guest/tasks", "sub-tasks"),
    ("wasmhost:guest/processes", "processes"),
    ("wasmhost:guest/grants", "its own grants"),
    ("wasmhost:guest/log", "notes in the log"),
];

/// The answer of [`Host::check`](crate::Host::check). It displays as `wasmhost check` prints it,
/// safe for a terminal, and serialises as `--json` does.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Check {
    program: Option<Outline>,
    /// Each thing that the guest may do, in plain words.
    pub grants: Vec<String>,
    /// Where tokens come from, what becomes of changes, when a person is asked, and the limits.
    pub terms: Vec<String>,
    /// What is risky, or can never apply.
    pub warnings: Vec<Warning>,
    /// Where each rule stands, if the policy extends another.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<RuleOrigin>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<tools::Offered>,
    policy: Policy,
}

impl Check {
    /// Blocks while it looks through the granted directories. `excess` is what a ceiling refused.
    pub(crate) fn new(
        program: Option<Outline>,
        policy: &Policy,
        home: &Home,
        excess: Option<Error>,
    ) -> Self {
        let _wait = Wait::on("searching the granted directories for credentials");
        let grants = policy.grants();
        let of_program = program
            .as_ref()
            .map(|program| mismatches(program, grants))
            .unwrap_or_default();
        let mut warnings = [of_program, machine::inspect(policy, home), grants.lint()].concat();
        warnings.extend(
            excess
                .iter()
                .map(from_error)
                .map(|it| Warning::new("refused", it.message, it.help)),
        );
        // What stops a run comes first, and a grant that is merely unused comes last.
        warnings
            .sort_by_key(|warning| (!Self::stops_a_run(warning), warning.code == "never-applies"));
        Self {
            program,
            grants: grants.describe_grants(),
            terms: grants.describe_terms(),
            warnings,
            origins: grants.origins.clone(),
            tools: Vec::new(),
            policy: policy.clone(),
        }
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.warnings.iter().any(|it| it.code == "refused")
    }

    pub(crate) fn add_failure(&mut self, error: &Error) {
        let warning = from_error(error);
        if !self.warnings.contains(&warning) {
            self.warnings.insert(0, warning);
        }
    }

    pub(crate) fn stops_a_run(warning: &Warning) -> bool {
        matches!(warning.code, "refused" | "unusable")
    }
}

fn mismatches(program: &Outline, grants: &Grants) -> Vec<Warning> {
    let refusal = grants
        .decide_program(&program.name, &program.sha256)
        .err()
        .or(program.refusal.clone());
    let refused = refusal.map(|denial| {
        Warning::new(
            "refused",
            format!("it would not start: {}", denial.target),
            denial.reason,
        )
    });
    // A program that can start sub-tasks may hold a grant only to pass it on.
    let can_delegate = grants.subtasks.max() > 0 && program.could_use("wasmhost:guest/tasks");
    // A WASI 0.1 module has one import for files and all else.
    let could_use = |prefix| {
        program.could_use(prefix) || (program.names.is_module && prefix == "wasi:filesystem/")
    };
    let idle = grants
        .needed_imports()
        .filter(|(_, prefix)| !can_delegate && !could_use(prefix));
    let idle = idle.map(|(table, prefix)| {
        let import = prefix.trim_end_matches('/');
        Warning::never_applies(
            format!(
                "{} does not import {import}, so it cannot use {table}",
                program.name
            ),
            "remove that grant, unless other programs run under this policy",
        )
    });
    refused.into_iter().chain(idle).collect()
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.program
            .iter()
            .try_for_each(|program| write_program(f, program))?;
        writeln!(
            f,
            "The guest has clocks, randomness and its standard streams{}",
            if self.grants.is_empty() {
                ", and nothing else."
            } else {
                ", and may"
            }
        )?;
        self.grants
            .iter()
            .try_for_each(|line| writeln!(f, "  - {}", visible(line)))?;
        writeln!(f, "On these terms:")?;
        self.terms
            .iter()
            .try_for_each(|line| writeln!(f, "  - {}", visible(line)))?;
        for of_file in self.origins.chunk_by(|a, b| a.file == b.file) {
            writeln!(f, "From {}:", visible(&of_file[0].file))?;
            for RuleOrigin { rule, line, .. } in of_file {
                writeln!(f, "  - line {line}: {}", visible(rule))?;
            }
        }
        if !self.tools.is_empty() {
            writeln!(f, "The tools that there are:")?;
            self.tools.iter().try_for_each(|tool| write!(f, "{tool}"))?;
        }
        if self.warnings.is_empty() {
            return write!(f, "\nNo warnings.");
        }
        self.warnings
            .iter()
            .try_for_each(|warning| write!(f, "\n{warning}"))
    }
}

fn write_program(f: &mut fmt::Formatter<'_>, program: &Outline) -> fmt::Result {
    let what = match &*program.kind {
        "component" => "a component".to_owned(),
        "module" => "a WASI 0.1 module".to_owned(),
        language => format!("a {language} script, which can use whatever is granted"),
    };
    writeln!(
        f,
        "{} is {what}\n  sha256:  {}",
        visible(&program.name),
        program.sha256
    )?;
    if !program.is_script() {
        let mut abilities: Vec<&str> = ABILITIES
            .iter()
            .filter(|(prefix, _)| program.could_use(prefix))
            .map(|(_, words)| *words)
            .collect();
        abilities.dedup();
        // Any other import is listed by its own name.
        let is_ours = |name: &&String| {
            ["wasi:", "wasi_snapshot_preview1#", "wasmhost:guest/"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
        };
        abilities.extend(
            program
                .names
                .imports
                .iter()
                .filter(|name| !is_ours(name))
                .map(String::as_str),
        );
        let exports = program
            .names
            .exports
            .iter()
            .filter(|name| *name != "memory")
            .map(|name| match name.split('@').next() {
                Some("wasi:cli/run" | "_start") => "a command",
                Some("wasmhost:guest/tool") => "tools (`exec --list` shows them)",
                _ => name,
            });
        for (heading, words) in [("imports", abilities), ("exports", exports.collect())] {
            writeln!(
                f,
                "  {heading}: {}",
                if words.is_empty() {
                    "nothing".into()
                } else {
                    visible(&words.join(", ")).into_owned()
                }
            )?;
        }
    }
    writeln!(f)
}
