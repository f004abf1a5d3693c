//! What `--help` says after the flags.

pub(super) const EXEC: &str = "\
Examples:
  wasmhost exec script.py --policy task.toml
  echo 'console.log(6 * 7)' | wasmhost exec - --language javascript
  wasmhost exec tool.wasm --policy task.toml
  wasmhost exec tool.wasm --policy task.toml --report report.json -- --verbose input.txt
  wasmhost exec library.wasm --call resize --input '{\"width\": 80}'

Exit status:
  the guest's  it exited (it may choose one of those below: the report is authoritative)
  124          a limit stopped it
  125          wasmhost failed: a bad policy or program, an unwritable log, a conflict at commit
  126          it was refused before it started
  130, 143     it was interrupted or terminated
  134          it trapped";

pub(super) const SHELL: &str = "\
Examples:
  wasmhost shell --policy task.toml
  wasmhost shell --policy task.toml -c 'grep -rn TODO src && python -m pytest'

On a terminal, Ctrl-C interrupts a line, and `exit` or Ctrl-D ends the session and settles its
changes. The exit status is as for `exec`.";

pub(super) const CHECK: &str = "\
Examples:
  wasmhost check tool.wasm --policy task.toml
  wasmhost check --policy task.toml --strict --json

Exits with 126 if the program would be refused, and with --strict, 1 if there is a warning.";

pub(super) const MCP: &str = "\
Examples:
  wasmhost mcp --policy task.toml
  wasmhost mcp --policy task.toml --no-scripts tool.wasm
  wasmhost mcp --policy task.toml --http 7663";

pub(super) const POLICY: &str = "\
Examples:
  wasmhost policy suggest last > task.toml
  wasmhost policy schema > policy.schema.json";

pub(super) const TOKEN: &str = "\
Examples:
  wasmhost token verify - --audience deploy --scope write < token.jwt
  wasmhost token serve --listen 7662
  wasmhost token rotate --keep 1h";

pub(super) const AUDIT: &str = "\
Examples:
  wasmhost audit list
  wasmhost audit show last
  wasmhost audit verify copy/audit.jsonl --key audit.pub
  wasmhost audit prune --older-than 90d";

pub(super) const CHANGES: &str = "\
Examples:
  wasmhost changes show last --summary
  wasmhost changes show last > changes.diff
  wasmhost changes apply last";

pub(super) const REPLAY: &str = "\
Examples:
  wasmhost replay last
  wasmhost replay ./copied-session --key audit.pub

The session's policy must have said `replay = true` under `[audit]`. No file, server or tool is
touched. It exits with 1 if a call differs, or if the recording was altered.";

pub(super) const REVIEW: &str = "\
Examples:
  wasmhost review
  wasmhost review --listen 7664
  wasmhost exec agent.py --policy task.toml --ask-page

It prints a link with a new secret, and serves until it is interrupted.";

pub(super) const RUNTIME: &str = "\
Examples:
  wasmhost runtime install python javascript bash
  wasmhost runtime install python --from python.wasm";

pub(super) const ISOLATION: &str = "\
Examples:
  wasmhost isolation prepare gvisor
  wasmhost isolation prepare microvm --kernel vmlinuz";

pub(super) const PACKAGES: &str = "\
Examples:
  wasmhost packages lock --policy task.toml
  wasmhost packages fetch --policy task.toml
  wasmhost packages prune --older-than 90d";

pub(super) const NEW: &str = "\
Examples:
  wasmhost new my-tool";

pub(super) const COMPLETIONS: &str = "\
Examples:
  wasmhost completions bash > ~/.local/share/bash-completion/completions/wasmhost
  wasmhost completions zsh > ~/.zfunc/_wasmhost
  wasmhost completions fish > ~/.config/fish/completions/wasmhost.fish";

pub(super) const TOP: &str = "\
Examples:
  wasmhost exec script.py --policy task.toml
  wasmhost check script.py --policy task.toml
  wasmhost audit show last

State and cache live in $WASMHOST_HOME, else in the platform's directories.";
