//! Patches a copy of bashkit, and builds `interpreter.wasm` with it. `--prepare` stops after the patches.

use std::{
    collections::BTreeMap,
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// By their paths in the crate.
type Files = BTreeMap<PathBuf, Vec<u8>>;

const TARGET: &str = "wasm32-wasip2";
/// bashkit recurses for each function and substitution.
const STACK_BYTES: u32 = 16 << 20;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let builds = match &args[..] {
        [] => true,
        [flag] if flag == "--prepare" => false,
        _ => return Err("the only argument is --prepare".into()),
    };
    // Not `env!`: a shared target directory can hold a builder that was compiled somewhere else.
    let builder =
        PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").ok_or("start it with `cargo run`")?);
    let root = builder
        .parent()
        .ok_or("the builder has no parent directory")?;
    if builds {
        require_target()?;
    }
    let (bashkit, mut files) = (find_bashkit(&builder)?, Files::new());
    for part in ["Cargo.toml", "README.md", "docs", "src"] {
        read_tree(&bashkit, Path::new(part), &mut files)?;
    }
    let mut patches = Files::new();
    read_tree(root, Path::new("patches"), &mut patches)?;
    for (name, patch) in &patches {
        apply(str::from_utf8(patch)?, &mut files)
            .map_err(|error| format!("{}: {error}", name.display()))?;
    }
    for (path, bytes) in &files {
        write_if_changed(&root.join("target/bashkit").join(path), bytes)?;
    }
    if builds { build(root) } else { Ok(()) }
}

fn require_target() -> Result<()> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    let libraries = output(rustc.args(["--print", "target-libdir", "--target", TARGET]))?;
    if Path::new(str::from_utf8(&libraries)?.trim()).is_dir() {
        return Ok(());
    }
    Err(format!("Rust's target {TARGET} is not installed. Run `rustup target add {TARGET}`").into())
}

fn find_bashkit(builder: &Path) -> Result<PathBuf> {
    let metadata =
        output(cargo(builder).args(["metadata", "--quiet", "--locked", "--format-version=1"]))?;
    let metadata: serde_json::Value = serde_json::from_slice(&metadata)?;
    let manifest = (metadata["packages"].as_array().into_iter().flatten())
        .find(|package| package["name"] == "bashkit")
        .and_then(|package| package["manifest_path"].as_str())
        .ok_or("cargo did not list bashkit")?;
    Ok(Path::new(manifest).with_file_name(""))
}

fn read_tree(root: &Path, path: &Path, files: &mut Files) -> Result<()> {
    let whole = root.join(path);
    if !whole.is_dir() {
        files.insert(path.to_owned(), fs::read(whole)?);
        return Ok(());
    }
    for entry in fs::read_dir(whole)? {
        read_tree(root, &path.join(entry?.file_name()), files)?;
    }
    Ok(())
}

/// A patch is its reason, and then a unified diff of each file.
fn apply(patch: &str, files: &mut Files) -> Result<()> {
    for diff in patch.split("\n--- a/").skip(1) {
        let path = diff.lines().next().unwrap_or_default();
        let file = files
            .get_mut(Path::new(path))
            .ok_or(format!("bashkit has no {path}"))?;
        let diff = format!("--- a/{}\n", diff.strip_suffix('\n').unwrap_or(diff));
        *file = diffy::apply(str::from_utf8(file)?, &diffy::Patch::from_str(&diff)?)?.into_bytes();
    }
    Ok(())
}

/// Cargo builds again whatever has a newer time.
fn write_if_changed(path: &Path, bytes: &[u8]) -> Result<()> {
    if !fs::read(path).is_ok_and(|old| old == bytes) {
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, bytes)?;
    }
    Ok(())
}

fn build(root: &Path) -> Result<()> {
    let target_dir =
        env::var_os("CARGO_TARGET_DIR").map_or(Ok(root.join("target")), std::path::absolute)?;
    let mut cargo = cargo(root);
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("CARGO_PROFILE_") {
            cargo.env_remove(name);
        }
    }
    // This comes before RUSTFLAGS and the flags in cargo's settings, which are meant for another target.
    cargo.env(
        "CARGO_ENCODED_RUSTFLAGS",
        format!("-Clink-arg=-zstack-size={STACK_BYTES}\x1f-Ctarget-feature=+simd128"),
    );
    cargo.args([
        "build",
        "--quiet",
        "--locked",
        "--release",
        "--target",
        TARGET,
        "--target-dir",
    ]);
    output(cargo.arg(&target_dir))?;
    let built = target_dir.join(TARGET).join("release/wasmhost_bash.wasm");
    fs::copy(built, root.join("interpreter.wasm"))?;
    Ok(())
}

fn cargo(directory: &Path) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(directory);
    cargo
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("{} failed", command.get_program().display()).into());
    }
    Ok(output.stdout)
}
