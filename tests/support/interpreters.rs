//! The interpreters, built on first use into the cache that all tests share.

use super::{Run, Sandbox};
use std::{process::Command, sync::Once};

/// A sandbox in which `extension` can run. This process's environment configures pip and npm.
pub fn sandbox_for(extension: &str) -> Sandbox {
    static INSTALLED: [Once; 3] = [const { Once::new() }; 3];
    let sandbox = Sandbox::new();
    let index = match extension {
        "py" => 0,
        "sh" => 1,
        _ => 2,
    };
    INSTALLED[index].call_once(|| {
        let mut install = Command::new(env!("CARGO_BIN_EXE_wasmhost"));
        install
            .args(["runtime", "install", extension])
            .env("WASMHOST_HOME", &sandbox.home)
            .env_remove("WASMHOST_RUNTIMES");
        sandbox.spawn(&mut install).finish().exits(0);
    });
    sandbox
}

impl Sandbox {
    /// Runs `source` from a file that no grant holds.
    pub fn script(&self, extension: &str, policy: &str, source: &str) -> Run {
        self.write(&format!("script.{extension}"), source);
        self.start(&self.path(&format!("script.{extension}")), policy, &[])
            .finish()
    }
}

pub fn run(extension: &str, policy: &str, source: &str) -> Run {
    sandbox_for(extension).script(extension, policy, source)
}
