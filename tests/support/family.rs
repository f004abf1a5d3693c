//! `process-probe`, with the probes as its `[[command]]`s.

use super::{Run, Sandbox, Started, guests::guest, steps};

/// `policy`, with the probe as the command `probe` and `process-probe` as `family`.
pub fn with_commands(policy: &str) -> String {
    let command = |name: &str, file: &str| {
        format!("\n[[command]]\nname = '{name}'\npath = {:?}", guest(file))
    };
    format!(
        "{policy}{}{}\n",
        command("probe", "probe"),
        command("family", "process-probe")
    )
}

impl Sandbox {
    pub fn start_family(&self, flags: &[&str], policy: &str, script: &str) -> Started {
        let steps = steps(&script.replace(", ", " , "));
        let args = Vec::from_iter(
            flags
                .iter()
                .copied()
                .chain(["--"])
                .chain(steps.iter().map(String::as_str)),
        );
        self.exec(&guest("process-probe"), &with_commands(policy), &args)
    }

    /// Runs steps such as `"run probe print a | probe cat, wait"`.
    pub fn family(&self, policy: &str, script: &str) -> Run {
        self.start_family(&[], policy, script).finish()
    }
}
