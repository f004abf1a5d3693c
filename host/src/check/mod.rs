//! What a program could do under a policy, found out without running it.

mod machine;

use crate::{Policy, Warning, home::Home, policy::Grants, program::Outline, text::visible};
use serde::Serialize;
use std::fmt;

/// What each package or interface is for, by the start of its name.
const ABILITIES: [(&str, &str); 13] = [
    ("wasi_snapshot_preview1", "WASI 0.1 (streams, clocks, randomness, variables, files)"),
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
    ("wasmhost:guest/grants", "its own grants"),
    ("wasmhost:guest/log", "notes in the log"),
];

/// The answer of [`Host::check`](crate::Host::check). It displays as `wasmhost check` prints it, safe for a terminal, and
/// serialises as `--json` does.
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
    policy: Policy,
}

impl Check {
    /// Blocks while it looks through the granted directories.
    pub(crate) fn new(program: Option<Outline>, policy: &Policy, home: &Home) -> Self {
        let grants = policy.grants();
        let of_program = program.as_ref().map(|program| mismatches(program, grants)).unwrap_or_default();
        let mut warnings = [of_program, machine::inspect(policy, home), grants.lint()].concat();
        warnings.sort_by_key(|warning| (!Self::stops_a_run(warning), warning.code == "never-applies"));
        Self {
            program,
            grants: grants.describe_grants(),
            terms: grants.describe_terms(),
            warnings,
            policy: policy.clone(),
        }
    }

    pub(crate) fn stops_a_run(warning: &Warning) -> bool {
        matches!(warning.code, "refused" | "unusable")
    }
}

fn mismatches(program: &Outline, grants: &Grants) -> Vec<Warning> {
    let refusal = grants.decide_program(&program.name, &program.sha256).err().or(program.refusal.clone());
    let refused = refusal.map(|denial| {
        Warning::new("refused", format!("it would not start: {}", denial.target), denial.reason)
    });
    let can_delegate = grants.subtasks.max() > 0 && program.could_use("wasmhost:guest/tasks");
    let tables = [
        ("[[dir]]", !grants.dirs.is_empty() && !program.names.is_module, "wasi:filesystem/"),
        ("[[http]]", !grants.http.is_empty(), "wasi:http/"),
        ("[[tool]]", !grants.tools.is_empty(), "wasmhost:guest/tools"),
        ("[subtasks]", grants.subtasks.max() > 0, "wasmhost:guest/tasks"),
    ];
    let idle = tables
        .into_iter()
        .filter(|(_, is_given, prefix)| *is_given && !can_delegate && !program.could_use(prefix));
    let idle = idle.map(|(table, _, prefix)| {
        let import = prefix.trim_end_matches('/');
        Warning::never_applies(
            format!("{} does not import {import}, so it cannot use {table}", program.name),
            "remove that grant, unless other programs run under this policy",
        )
    });
    refused.into_iter().chain(idle).collect()
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.program.iter().try_for_each(|program| write_program(f, program))?;
        writeln!(
            f,
            "The guest has clocks, randomness and its standard streams{}",
            if self.grants.is_empty() { ", and nothing else." } else { ", and may" }
        )?;
        self.grants.iter().try_for_each(|line| writeln!(f, "  - {}", visible(line)))?;
        writeln!(f, "On these terms:")?;
        self.terms.iter().try_for_each(|line| writeln!(f, "  - {}", visible(line)))?;
        if self.warnings.is_empty() {
            return write!(f, "\nNo warnings.");
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\n{warning}"))
    }
}

fn write_program(f: &mut fmt::Formatter<'_>, program: &Outline) -> fmt::Result {
    let what = match &*program.kind {
        "component" => "a component".to_owned(),
        "module" => "a WASI 0.1 module".to_owned(),
        language => format!("a {language} script, which can use whatever is granted"),
    };
    writeln!(f, "{} is {what}\n  sha256:  {}", visible(&program.name), program.sha256)?;
    if !program.is_script() {
        let mut abilities: Vec<&str> = ABILITIES
            .iter()
            .filter(|(prefix, _)| program.could_use(prefix))
            .map(|(_, words)| *words)
            .collect();
        abilities.dedup();
        let is_ours = |name: &&String| {
            ["wasi:", "wasi_snapshot_preview1#", "wasmhost:guest/"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
        };
        abilities.extend(program.names.imports.iter().filter(|name| !is_ours(name)).map(String::as_str));
        let exports = program.names.exports.iter().filter(|name| *name != "memory").map(|name| {
            match name.split('@').next() {
                Some("wasi:cli/run" | "_start") => "a command",
                Some("wasmhost:guest/tool") => "tools (`exec --list` shows them)",
                _ => name,
            }
        });
        for (heading, words) in [("imports", abilities), ("exports", exports.collect())] {
            writeln!(
                f,
                "  {heading}: {}",
                if words.is_empty() { "nothing".into() } else { visible(&words.join(", ")).into_owned() }
            )?;
        }
    }
    writeln!(f)
}
