# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root and installs the Rust targets for guests.
# A script lists in `needs` what else `scripts/prerequisites` should look for.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

scripts/prerequisites build ${needs-}
rustup target add wasm32-wasip2

# Outside the clone, so that every clone shares one build of the runtime.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/wasmhost-build}"
# The tests build their guests here too.
guest_dir="$CARGO_TARGET_DIR/tmp/guests"
python_tools="$CARGO_TARGET_DIR/tmp/python-tools"
node_tools="$CARGO_TARGET_DIR/tmp/node-tools"
