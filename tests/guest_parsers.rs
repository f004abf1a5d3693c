//! Fuzzing the parsers in the guests, from `fuzz/guests`. `scripts/fuzz` sets `SECONDS_EACH` for the
//! long form.
//!
//! A seed is `SHELL ¦ ARGUMENTS ¦ STDIN`, of which the last two are mutated. Nothing tells which code an
//! input has reached, so one is kept for further mutation when it gets a new kind of answer.

use crate::support::{Server, guests::repository, interpreters::sandbox_for, server::reply};
use memchr::memmem;
use parking_lot::Mutex;
use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};
use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};
use wasmhost::{Language, Outcome, Policy, Step, Task};

const QUICK_MUTATIONS: usize = 40;
/// Inputs can spoil the files, and the log grows.
const INPUTS_PER_SESSION: usize = 200;
const MAX_BYTES: usize = 1500;
/// In an input, it starts the answer to a POST.
const POST: &[u8] = b"POST:";
const AWKWARD: [&str; 14] = [
    "0",
    "-1",
    "255",
    "65536",
    "2147483648",
    "4294967295",
    "9223372036854775807",
    "18446744073709551615",
    "é",
    "\u{1f600}",
    "\\",
    "\n",
    " ",
    "-",
];
/// What each language prints for a fault of ours.
const CRASHES: [&str; 9] = [
    "panicked at",
    "IndexError",
    "KeyError",
    "AttributeError",
    "UnboundLocalError",
    "TypeError: '",
    "Cannot read properties of",
    "is not a function",
    "is not iterable",
];
const FILES: &str = "
    cd /work; mkdir -p d/e; printf 'one two\\nthree,4\\né 5\\n' | tee a.txt d/b.py >d/e/c; ln -s a.txt link";
const REPOSITORY: &str = "
    git init -q -b main; git config user.name A; git config user.email a@example.test
    git add .; git commit -qm one; git branch v1; echo more >>a.txt; git commit -qam 'two\n\nbody'; echo x >>d/b.py";

#[derive(Clone, Debug)]
struct Input {
    shell: String,
    /// The arguments, and then stdin.
    parts: Vec<Vec<u8>>,
}

impl Input {
    fn parse(line: &str) -> Self {
        let mut fields = line.split('¦').map(|it| it.trim().replace('␊', "\n"));
        let [shell, words, stdin] = [(); 3].map(|()| fields.next().unwrap_or_default());
        let stdin = match stdin.strip_prefix("0x") {
            Some(digits) => hex::decode(digits).unwrap(),
            None => stdin.into_bytes(),
        };
        let words = shlex::split(&words).unwrap().into_iter().map(Vec::from);
        let parts = words.chain([stdin]).collect();
        Self { shell, parts }
    }

    fn stdin(&self) -> &[u8] {
        self.parts.last().unwrap()
    }

    fn step(&self) -> String {
        let quoted = |word: &Vec<u8>| {
            let word = String::from_utf8_lossy(word).replace('\0', "");
            format!(" '{}'", word.replace('\'', r"'\''"))
        };
        let words = String::from_iter(self.parts[..self.parts.len() - 1].iter().map(quoted));
        format!("set --{words}; ({}) </tmp/stdin", self.shell)
    }

    fn mutated(mut self, other: &Self, rng: &mut TestRng) -> Self {
        let mut below = |limit: usize| rng.next_u32() as usize % limit;
        for _ in 0..=below(3) {
            let count =
                self.parts.len() - usize::from(self.parts.len() > 1 && self.stdin().is_empty());
            let (part, donor) = (
                &mut self.parts[below(count)],
                &other.parts[below(other.parts.len())],
            );
            let (start, from) = (below(part.len() + 1), below(donor.len() + 1));
            let end = part.len().min(start + [0, 0, 1, 1, 3, MAX_BYTES][below(6)]);
            let new = match below(6) {
                0 => Vec::new(),
                1 => vec![below(256) as u8],
                2 => vec![b' ' + below(95) as u8],
                3 => AWKWARD[below(AWKWARD.len())].into(),
                _ => donor[from..donor.len().min(from + 1 + below(12))].to_vec(),
            };
            part.splice(start..end, new);
            part.truncate(MAX_BYTES);
        }
        self
    }

    /// What `step` says, without the words that it only repeats.
    fn kind_of_answer(&self, step: &Step) -> String {
        let (given, said) = (
            self.parts.join(&b' '),
            String::from_utf8_lossy(&step.stderr),
        );
        let given = String::from_utf8_lossy(&given);
        let words = said.split(|c: char| !c.is_ascii_alphabetic());
        let own = String::from_iter(
            words
                .filter(|it| it.len() > 2 && !given.contains(it))
                .take(12),
        );
        format!(
            "{} {:?} {own} {}",
            self.shell,
            step.exit_code,
            (step.stdout.len() + 1).ilog2()
        )
    }
}

fn crash_in(step: &Step) -> Option<String> {
    let said = String::from_utf8_lossy(&step.stderr);
    let has_trapped = (step.report.as_ref()).is_some_and(|it| it.outcome == Outcome::Trapped);
    let line = said
        .lines()
        .find(|line| CRASHES.iter().any(|it| line.contains(it)));
    (line.map(str::to_owned))
        .or((has_trapped || step.exit_code == Some(134)).then(|| "a trap".to_owned()))
}

async fn fuzz(target: &str) {
    let seeds =
        std::fs::read_to_string(repository().join(format!("fuzz/guests/{target}.txt"))).unwrap();
    let mut kept = Vec::from_iter(seeds.lines().map(Input::parse));
    let seeds = kept.len();
    // No seed lets a URL be mutated. What is mutated is this server's answer.
    let answer = Arc::new(Mutex::new(Vec::new()));
    let served = answer.clone();
    let server = Server::http(move |request| {
        let mut body = served.lock().clone();
        let for_post = body.split_off(memmem::find(&body, POST).unwrap_or(body.len()));
        let for_post = for_post
            .strip_prefix(POST)
            .filter(|_| request.method() == "POST");
        reply(200, &[], for_post.map_or(body, Vec::from))
    });
    let [_, _, sandbox] = ["py", "js", "sh"].map(sandbox_for);
    let policy: Policy = format!(
        "limits = {{ step = '{}', timeout = '1h', memory = '256MiB', output = '4MiB', disk = '16MiB' }}
        packages = {{}}\nchanges.commit = 'never'\nenv.URL = '{}'
        [[dir]]\npath = {:?}\nmount = '/work'\naccess = 'write'\ngit = 'commit'\n{}",
        if std::env::var_os("SECONDS_EACH").is_some() { "300ms" } else { "60s" },
        server.url("/r"),
        sandbox.path("work"),
        server.rule(),
    )
    .parse()
    .unwrap();
    let host = sandbox.host();
    let bash = host.interpreter(Language::Bash).await.unwrap();

    let long = std::env::var("SECONDS_EACH").map(|it| Duration::from_secs(it.parse().unwrap()));
    let (started, mut rng) = (
        Instant::now(),
        TestRng::deterministic_rng(RngAlgorithm::ChaCha),
    );
    let (mut runs, mut kinds, mut crashes) = (0, HashSet::new(), BTreeMap::new());
    let goes_on = |runs| {
        long.as_ref()
            .map_or(runs < seeds + QUICK_MUTATIONS, |it| started.elapsed() < *it)
    };
    while goes_on(runs) {
        let mut session = host.open(Task::new(&bash, &policy)).await.unwrap();
        let setup = [
            FILES,
            if target.starts_with("git") {
                REPOSITORY
            } else {
                ""
            },
        ]
        .concat();
        let ready = session.run(setup).await.unwrap();
        assert!(ready.succeeded() && ready.stderr.is_empty(), "{ready:?}");
        for _ in 0..INPUTS_PER_SESSION {
            // Half the time a seed, since most of what is kept is already refused.
            let among = [seeds, kept.len()][runs % 2];
            let [one, other] =
                [among, kept.len()].map(|count| &kept[rng.next_u32() as usize % count]);
            let input = match runs < seeds {
                true => kept[runs].clone(),
                false => one.clone().mutated(other, &mut rng),
            };
            *answer.lock() = input.stdin().to_vec();
            if !goes_on(runs)
                || session
                    .write_file("/tmp/stdin", input.stdin())
                    .await
                    .is_err()
            {
                break;
            }
            let step = session.run(input.step()).await.unwrap();
            if runs < seeds {
                let said = String::from_utf8_lossy(&step.stderr);
                println!("seed {runs}: {:?} {said:.400}", step.exit_code);
            }
            runs += 1;
            let shown = format!("{} {}", input.step(), input.stdin().escape_ascii());
            if let Some(crash) = crash_in(&step) {
                crashes
                    .entry(crash)
                    .or_insert([shown.clone(), String::from_utf8_lossy(&step.stderr).into()]);
            } else if !step.is_interrupted && kinds.insert(input.kind_of_answer(&step)) {
                kept.push(input);
            }
            if step.is_interrupted || step.report.is_some() {
                // Such as an endless loop, which only a reader can tell from a fault.
                println!("stopped: {shown:?}");
                break;
            }
        }
        let log = session.cancel().await.audit;
        std::fs::remove_dir_all(log.parent().unwrap()).unwrap();
    }
    println!(
        "Done {runs} runs in {:.0?}, with {} kinds of answer",
        started.elapsed(),
        kinds.len()
    );
    assert!(kinds.len() > 1);
    let told = Vec::from_iter(crashes.into_values().map(|it| it.join("\n")));
    assert!(told.is_empty(), "{}", told.join("\n---\n"));
}

macro_rules! targets {
    ($($name:ident)*) => {$(
        #[tokio::test]
        async fn $name() {
            fuzz(stringify!($name)).await;
        }
    )*};
}

targets!(arithmetic find git_arguments git_data grep node patch python sed tools);
