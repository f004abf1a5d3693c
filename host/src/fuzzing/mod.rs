//! What the targets in `fuzz/` call. Each panics if a promise is broken.

mod call;

use crate::{
    host::Host,
    isolation::Isolation,
    policy::Policy,
    program::Program,
    session::{Task, replay},
};
use std::{fs, path::PathBuf, sync::LazyLock};
use wasmhost_outside::audit::AuditLog;
use wasmhost_policy::{RequestLine, units};

const SEPARATOR: u8 = b'|';
/// `(module (memory (export "memory") 1) (func (export "_start")))`
const EMPTY_MODULE: &[u8] =
    b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x05\x03\x01\0\x01\x07\x13\x02\x06memory\x02\0\x06_start\0\0\x0a\x04\x01\x02\0\x0b";

/// A host and a program that all inputs share, so that each input costs only a session.
struct Bench {
    dir: PathBuf,
    runtime: tokio::runtime::Runtime,
    host: Host,
    program: Program,
}

static BENCH: LazyLock<Bench> = LazyLock::new(|| {
    let dir = tempfile::tempdir().unwrap().keep().canonicalize().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let host = Host::builder()
        .home(dir.join("state"))
        .no_proxy()
        .isolation(Isolation::Off)
        .build()
        .unwrap();
    let program = runtime
        .block_on(host.load_bytes("empty.wasm", EMPTY_MODULE))
        .unwrap();
    Bench {
        dir,
        runtime,
        host,
        program,
    }
});

/// A policy that parses means the same once it is written out, and so does a size or a duration.
pub fn policy(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(size) = units::parse_size(&text) {
        assert_eq!(units::parse_size(&units::exact_size(size)).ok(), Some(size));
    }
    if let Ok(duration) = units::parse_duration(&text) {
        assert_eq!(
            units::parse_duration(&units::exact_duration(duration)).ok(),
            Some(duration)
        );
    }
    if let Ok(policy) = text.parse::<Policy>() {
        assert!(!policy.describe().is_empty());
        assert_eq!(
            Policy::from_value(&policy).unwrap().parsed.json().get(),
            policy.parsed.json().get()
        );
    }
}

/// `METHOD|SCHEME|AUTHORITY|PATH`. What a rule allows is within it as the `url` crate reads it, and
/// a denial's fix allows the request. Nothing is sent.
pub fn request(bytes: &[u8]) {
    const RULE: &str = "[[http]]\nhost = '*.example.test'\nmethods = ['GET']\npaths = ['/a/**']\n";
    static POLICY: LazyLock<Policy> = LazyLock::new(|| RULE.parse().unwrap());
    let [method, scheme, authority, path] = parts(bytes).map(String::from_utf8_lossy);
    // The gate has parsed both in this way before any rule is looked at.
    let (Ok(_), Ok(_)) = (
        authority.parse::<http::uri::Authority>(),
        path.parse::<http::uri::PathAndQuery>(),
    ) else {
        return;
    };
    let Ok(line) = RequestLine::parse(&method, &scheme, &authority, &path, &Default::default())
    else {
        return;
    };
    match POLICY.grants().decide_http(&line) {
        Ok(_) => {
            let url = url::Url::parse(&line.url()).unwrap();
            let is_within = url.path() == "/a" || url.path().starts_with("/a/");
            assert!(
                is_within
                    && url.host_str().unwrap().ends_with(".example.test")
                    && url.port().is_none(),
                "{url}"
            );
            assert!(
                url.scheme() == "https"
                    && ["GET", "HEAD"].contains(&&*method.trim().to_ascii_uppercase()),
                "{method}"
            );
        }
        Err(denial) => denial.fix.into_iter().for_each(|fix| {
            assert!(
                fix.parse::<Policy>()
                    .unwrap()
                    .grants()
                    .decide_http(&line)
                    .is_ok(),
                "{fix}"
            );
        }),
    }
}

/// Whatever a worker says, its session ends with a log that verifies, and changes nothing but its
/// grant. `/GRANT`, with enough `_` after it, stands for the grant's real path. The policy allows
/// no request.
pub fn worker(bytes: &[u8]) {
    let Bench {
        dir,
        runtime,
        host,
        program,
    } = &*BENCH;
    let (top, work) = (dir.join("top"), dir.join("top/work"));
    _ = fs::remove_dir_all(&top);
    fs::create_dir_all(work.join(".git")).unwrap();
    fs::write(work.join(".env"), "old").unwrap();
    let real = work.to_str().unwrap();
    // The placeholder is as long as the real path, so that the lengths in the frames stay right.
    let (mut said, placeholder) = (bytes.to_vec(), format!("{:_<1$}", "/GRANT", real.len()));
    for start in memchr::memmem::find_iter(bytes, &placeholder) {
        said[start..start + real.len()].copy_from_slice(real.as_bytes());
    }
    let policy = format!(
        "limits.timeout = '5s'\n[[dir]]\npath = '{real}'\naccess = 'write'\nhide = \
         ['.env']\n[subtasks]\nmax = 2"
    );
    let report = runtime.block_on(replay(
        &host.services,
        Task::new(program, &policy.parse().unwrap()),
        &said,
    ));

    let log = AuditLog::open(&report.audit).unwrap();
    let records: Vec<_> = log.records().unwrap().map(Result::unwrap).collect();
    assert_eq!(log.verify(&host.audit_key()).unwrap(), records.len() as u64);
    assert_eq!(
        [&top, &work.join(".git")].map(|dir| fs::read_dir(dir).unwrap().count()),
        [1, 0]
    );
    assert_eq!(fs::read(work.join(".env")).unwrap(), b"old");
    // A long run of the fuzzer must not fill the disk with held changes and logs.
    _ = host
        .changes(&report.session)
        .map(|changes| runtime.block_on(changes.discard()));
    fs::remove_dir_all(report.audit.parent().unwrap()).unwrap();
}

/// `START|END|TEXT`, where both offsets count back from the end of a real log. With the bytes
/// between them replaced by the text, the log verifies only if it is unchanged.
pub fn audit(bytes: &[u8]) {
    let Bench {
        dir,
        runtime,
        host,
        program,
    } = &*BENCH;
    static SEALED: std::sync::OnceLock<Vec<u8>> = std::sync::OnceLock::new();
    let sealed = SEALED.get_or_init(|| {
        fs::read(
            runtime
                .block_on(host.run(Task::new(program, &Policy::default())))
                .unwrap()
                .audit,
        )
        .unwrap()
    });
    let [start, end, text] = parts(bytes);
    let from_the_end = |digits| {
        sealed
            .len()
            .saturating_sub(String::from_utf8_lossy(digits).parse().unwrap_or(0))
    };
    let altered = [
        &sealed[..from_the_end(start)],
        text,
        &sealed[from_the_end(end)..],
    ]
    .concat();
    fs::write(dir.join("altered.jsonl"), &altered).unwrap();
    let log = AuditLog::open(dir.join("altered.jsonl")).unwrap();
    assert_eq!(log.verify(&host.audit_key()).is_ok(), altered == *sealed);
    log.records().unwrap().for_each(drop);
}

/// `SHAPE|JSON`. JSON that is accepted as that WIT type means the same once it is written out.
pub fn json_to_wit(bytes: &[u8]) {
    let [shape, json] = parts(bytes);
    call::json_to_wit(shape, json);
}

fn parts<const N: usize>(bytes: &[u8]) -> [&[u8]; N] {
    let mut parts = bytes.splitn(N, |byte| *byte == SEPARATOR);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// The seeds, which include every input that has ever failed. Each line is one, in hex if it starts
/// with `0x`.
#[test]
fn every_seed_passes() {
    let targets = [
        ("policy", policy as fn(&[u8])),
        ("request", request),
        ("worker", worker),
        ("audit", audit),
        ("json_to_wit", json_to_wit),
    ];
    for (name, target) in targets {
        let seeds = fs::read_to_string(format!(
            "{}/../fuzz/seeds/{name}.txt",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        for line in seeds.lines() {
            target(
                &line
                    .strip_prefix("0x")
                    .map_or(line.into(), |digits| hex::decode(digits).unwrap()),
            );
        }
    }
    fs::remove_dir_all(&BENCH.dir).unwrap();
}
