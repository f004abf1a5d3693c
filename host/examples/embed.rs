//! Runs a program on a directory, shows what it would change, and applies that only if nothing was
//! refused.
//!
//! Usage: `cargo run --example embed -- PROGRAM DIRECTORY [ARGS…]`

use serde_json::json;
use wasmhost::{AuditLog, Commit, Host, Policy, Task};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [program, directory, args @ ..] = &args[..] else {
        return Err("usage: embed PROGRAM DIRECTORY [ARGS…]".into());
    };

    let host = Host::new()?;
    let program = host.load(program).await?;
    let policy = Policy::from_value(&json!({
        "limits": { "timeout": "10s", "memory": "128MiB" },
        "dir": [{ "path": directory, "mount": "/work", "access": "write", "hide": [".env"] }],
        "changes": { "commit": "review" },
    }))?;

    let report = host
        .run(Task::new(&program, &policy).args(args).trigger("example"))
        .await?;
    println!(
        "{}, having printed {:?}",
        report.outcome,
        String::from_utf8_lossy(&report.stdout)
    );
    report
        .denials
        .iter()
        .for_each(|denial| println!("denied {denial}"));

    if report.commit == Some(Commit::Held) {
        let changes = host.changes(&report.session)?;
        changes
            .list()
            .iter()
            .for_each(|change| println!("{} {:?}", change.kind, change.path));
        if report.succeeded() && report.denials.is_empty() {
            changes.apply().await?;
            println!("applied");
        } else {
            changes.discard().await?;
            println!("discarded");
        }
    }

    let records = AuditLog::open(&report.audit)?.verify(&host.audit_key())?;
    println!("{records} signed records in {}", report.audit.display());
    Ok(())
}
