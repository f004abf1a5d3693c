//! A guest that does what its arguments say: steps such as `write /work/a.txt hi`, with `;` between
//! them.
//!
//! A step that fails prints `error: KIND`, and the next one runs. Builds for WASI 0.1 too, without
//! HTTP.

mod files;
#[cfg(target_env = "p2")]
mod http;

use std::{
    hint::black_box,
    io::{self, Read, Write},
    time::{Duration, Instant},
};

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    for step in args.split(|arg| *arg == ";") {
        if let Err(error) = run(step).and_then(|()| io::stdout().flush()) {
            println!("error: {:?}", error.kind());
        }
    }
}

fn run(step: &[&str]) -> io::Result<()> {
    match *step {
        [] => {}
        ["print", text] => print!("{text}"),
        ["eprint", text] => eprint!("{text}"),
        ["env"] => std::env::vars().for_each(|(name, value)| println!("{name}={value}")),
        ["cat"] => _ = io::copy(&mut io::stdin(), &mut io::stdout())?,
        ["wait"] => _ = io::stdin().read(&mut [0])?,
        ["flood", bytes] => {
            _ = io::copy(&mut io::repeat(b'x').take(number(bytes)), &mut io::stdout())?
        }
        ["sleep", ms] => std::thread::sleep(Duration::from_millis(number(ms))),
        ["spin"] => (0..u64::MAX).for_each(|n| _ = black_box(n)),
        ["clock", times] => (0..number(times)).for_each(|_| _ = black_box(Instant::now())),
        ["alloc", mib] => _ = black_box(vec![1u8; (number(mib) << 20) as usize]),
        ["sort", count] => println!("{}", sort(number(count))),
        ["times", count, ref step @ ..] => (0..number(count)).try_for_each(|_| run(step))?,
        ["recurse"] => _ = recurse(0),
        ["trap"] => std::process::abort(),
        ["exit", code] => exit(number(code) as i32),
        ["count"] => println!("{}", count_runs()),
        #[cfg(target_env = "p2")]
        ["connect", address] => _ = std::net::TcpStream::connect(address)?,
        #[cfg(target_env = "p2")]
        ["random", bytes, times] => (0..number(times))
            .for_each(|_| _ = wasip2::random::random::get_random_bytes(number(bytes))),
        #[cfg(target_env = "p2")]
        ["http", method, url, ref options @ ..] => http::send(method, url, options),
        _ => files::run(step)?,
    }
    Ok(())
}

fn number(text: &str) -> u64 {
    text.parse().expect("a number")
}

/// Computing, with no host call.
fn sort(count: u64) -> String {
    let mut words: Vec<String> = (0..count)
        .map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_string())
        .collect();
    words.sort();
    words.swap_remove(words.len() / 2)
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX {
        0
    } else {
        black_box(recurse(depth + 1)) + 1
    }
}

/// 1, unless memory has outlived a session.
fn count_runs() -> u32 {
    static RUNS: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(1);
    RUNS.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}

fn exit(code: i32) {
    // Rust's own `exit` for WASI 0.2 reports only success or failure.
    #[cfg(target_env = "p2")]
    wasip2::cli::exit::exit_with_code(code as u8);
    std::process::exit(code)
}
