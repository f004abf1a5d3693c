//! `push`, against `git http-backend` and a stand-in for a forge's API.

use super::{on_host, with_repository};
use crate::support::{
    Run, Sandbox, Server, assert_has, forge::GithubApp, server::reply, shipped_policy,
};
use serde_json::Value;
use std::{
    io::Write,
    process::{Command, Stdio},
};

const TOKEN: &str = "a-secret-for-the-forge";
/// `x-access-token:` and the token.
const LOGIN: &str = "Basic eC1hY2Nlc3MtdG9rZW46YS1zZWNyZXQtZm9yLXRoZS1mb3JnZQ==";
const PATH: &str = "/acme/widgets.git";

struct Forge {
    sandbox: Sandbox,
    git: Server,
    api: Server,
}

impl Forge {
    fn new() -> Self {
        let sandbox = with_repository().with_env("GITHUB_TOKEN", TOKEN);
        on_host(
            &sandbox,
            &format!(
                "git tag -am Tagged v1; git branch agent/old; git clone -q --bare . ../forge{PATH}; mkdir ../repo ../deploy
                echo key > ../deploy/key; git -C ../forge{PATH} config receive.fsckObjects true"
            ),
        );
        let root = sandbox.path("forge");
        let git = Server::http(move |request| {
            let header = |name| {
                request
                    .headers()
                    .get(name)
                    .map_or("", |value| value.to_str().unwrap())
            };
            if header("authorization") != LOGIN {
                return reply(401, &[], "");
            }
            let mut backend = Command::new("git");
            backend
                .arg("http-backend")
                .env("GIT_PROJECT_ROOT", &root)
                .env("HOME", &root)
                .envs([
                    ("GIT_HTTP_EXPORT_ALL", "1"),
                    ("REMOTE_USER", "agent"),
                    ("REQUEST_METHOD", request.method().as_str()),
                    ("PATH_INFO", request.uri().path()),
                    ("QUERY_STRING", request.uri().query().unwrap_or_default()),
                    ("CONTENT_TYPE", header("content-type")),
                    ("HTTP_CONTENT_ENCODING", header("content-encoding")),
                ]);
            let mut child = backend
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            child
                .stdin
                .take()
                .unwrap()
                .write_all(request.body())
                .unwrap();
            let mut answer = child.wait_with_output().unwrap().stdout;
            let body = answer.split_off(
                answer
                    .windows(4)
                    .position(|gap| gap == b"\r\n\r\n")
                    .unwrap()
                    + 4,
            );
            reply(
                if answer.starts_with(b"Status") {
                    404
                } else {
                    200
                },
                &[],
                body,
            )
        });
        let api = Server::http(|_| reply(201, &[], r#"{"number": 7}"#));
        Self { sandbox, git, api }
    }

    fn policy(&self) -> String {
        shipped_policy("pull-request", "https://api.github.com", &self.api.origin)
            .replace("https://github.com", &self.git.origin)
    }

    /// Gives the questions too, each of which gets `answer`.
    fn run(&self, policy: &str, answer: &str, lines: &str) -> (Run, Vec<Value>) {
        let sandbox = &self.sandbox;
        sandbox.write(
            "script.sh",
            format!("set -e; url={}\n{lines}", self.git.url(PATH)),
        );
        sandbox.write("questions", "");
        let approver = format!("cat >> questions; {answer}");
        let run = sandbox
            .exec(
                &sandbox.path("script.sh"),
                policy,
                &["--approver", &approver],
            )
            .finish();
        (run, sandbox.read_json_lines("questions"))
    }

    /// The guest has a clone, with a new commit on `agent/fix`.
    fn cloned(self) -> Self {
        let lines = "git clone -q $url .; git switch -qc agent/fix; echo new >> b.txt; git commit -qam Three";
        self.run(&self.policy(), "false", lines).0.exits(0);
        self
    }

    fn refs(&self) -> String {
        on_host(
            &self.sandbox,
            &format!(
                "cd ../forge{PATH}; git fsck --strict; git for-each-ref --format='%(refname:short) %(subject)'"
            ),
        )
    }

    fn pushes(&self) -> usize {
        let requests = self.git.requests();
        requests
            .iter()
            .filter(|request| request.uri().path().contains("receive-pack"))
            .count()
    }
}

const UNTOUCHED: &str = "agent/old Two\nmain Two\nv1 Tagged\n";

#[test]
fn one_installation_token_serves_git_and_the_api() {
    let forge = Forge::new();
    let app = GithubApp::new(&forge.sandbox, TOKEN);
    let token = app.token(
        "github",
        "repositories = ['acme/widgets'], permissions = { contents = 'write' }",
    );
    let policy = forge.policy().replace("github-git\"", "github\"");
    let policy = token + policy.split("[token.").next().unwrap();
    let lines = format!(
        "git clone -q $url .; git switch -qc agent/fix; git commit -q --allow-empty -m Three
        git push -q origin agent/fix; curl -s -d '{{}}' {} | jq .number",
        forge.api.url("/repos/acme/widgets/pulls")
    );
    forge.run(&policy, "true", &lines).0.exits(0).prints("7\n");
    assert_eq!(forge.refs(), format!("agent/fix Three\n{UNTOUCHED}"));
    assert_eq!(
        forge.api.headers("authorization"),
        [format!("Bearer {TOKEN}")]
    );
    assert_eq!(app.revoked(), 1);
}

#[test]
fn from_a_clone_to_a_pull_request_with_the_shipped_policy() {
    let forge = Forge::new();
    let lines = format!(
        "git clone $url .; git checkout -b agent/fix; sed -i 's/^7$/seven/' src/a.txt; grep -q seven src/a.txt
        git config user.name Agent; git commit -qam 'Spell out seven'; git push -qu origin agent/fix; git status -sb
        curl -s -d '{{\"head\": \"agent/fix\"}}' {} | jq .number; env >&2; cat .git/config >&2",
        forge.api.url("/repos/acme/widgets/pulls")
    );
    let (run, questions) = forge.run(&forge.policy(), "true", &lines);
    let run = run.exits(0).prints("## agent/fix...origin/agent/fix\n7\n");

    assert!(
        run.denials().is_empty() && !(run.log_text() + &run.stderr).contains(TOKEN),
        "{run:#?}"
    );
    assert_eq!(
        forge.refs(),
        format!("agent/fix Spell out seven\n{UNTOUCHED}")
    );
    assert_eq!(
        on_host(
            &forge.sandbox,
            "cd ../repo; git fsck --strict; git status -s; git describe HEAD~"
        ),
        "v1\n"
    );
    assert_eq!(
        forge.api.headers("authorization"),
        [format!("Bearer {TOKEN}")]
    );
    let (pushed, commit) = (
        &questions[0]["push"][0],
        &questions[0]["push"][0]["commits"][0],
    );
    assert_eq!(
        (questions.len(), &pushed["branch"], &commit["subject"]),
        (2, &"agent/fix".into(), &"Spell out seven".into())
    );
    assert!(
        run.records("request")
            .iter()
            .any(|request| request["push"][0]["new"] == commit["id"])
    );
}

#[test]
fn a_shallow_clone_fetches_and_pushes() {
    let forge = Forge::new();
    forge
        .run(
            &forge.policy(),
            "false",
            "git clone -q --depth 1 $url .; git log --format=%s",
        )
        .0
        .exits(0)
        .prints("Two\n");
    on_host(
        &forge.sandbox,
        &format!(
            "echo c > c.txt; git add .; git commit -qm Three; git push -q ../forge{PATH} main"
        ),
    );
    let lines = "git fetch; git reset -q --hard origin/main; git commit -q --allow-empty -m Four; git push origin HEAD:agent/old
        git fetch --unshallow; git log --format=%s";
    forge
        .run(&forge.policy(), "true", lines)
        .0
        .exits(0)
        .prints("Four\nThree\nTwo\nOne\n");
    assert_has(forge.refs(), "agent/old Four");
    assert_eq!(
        on_host(
            &forge.sandbox,
            "cd ../repo; git fsck --strict; git rev-parse --is-shallow-repository"
        ),
        "false\n"
    );
}

#[test]
fn main_a_deletion_and_a_tag_are_refused_before_anyone_is_asked() {
    let forge = Forge::new().cloned();
    for (refs, reason) in [
        ("HEAD:main", "allows agent/*, and not main"),
        ("agent/fix HEAD:main", "and not main"),
        (":agent/old", "can delete no branch"),
        ("HEAD:refs/tags/v2", "no tag or other ref"),
        ("HEAD:refs/for/main", "no tag or other ref"),
    ] {
        let (run, questions) =
            forge.run(&forge.policy(), "true", &format!("git push origin {refs}"));
        assert!(run.exits(128).says(reason).denials().len() == 1 && questions.is_empty());
    }
    forge
        .run(&forge.policy(), "false", "git push")
        .0
        .exits(128)
        .says("the approver said no");
    forge
        .run(&forge.policy(), "true", "cat /deploy/key; git push")
        .0
        .exits(128)
        .says("label `secret`");
    assert_eq!((forge.pushes(), &*forge.refs()), (0, UNTOUCHED));
    let tokenless = format!(
        "{}{}push = ['*']",
        forge.git.rule(),
        "accepts = ['source']\n"
    );
    forge
        .run(
            &format!("{}\n{tokenless}", forge.policy()),
            "true",
            "git push origin HEAD:main",
        )
        .0
        .says("and not main");
    forge
        .run(&forge.policy(), "true", "git push")
        .0
        .exits(0)
        .says("[new branch]");
}

#[test]
fn a_hand_written_request_is_judged_however_it_is_encoded() {
    let forge = Forge::new().cloned();
    on_host(
        &forge.sandbox,
        "git pack-objects --stdout < /dev/null > ../repo/empty.pack",
    );
    // Neither a broad rule nor a person gets round `push`.
    let policy = format!(
        "approval.on_denied = 'ask'\n{}\n{}token = 'github-git'\naccepts = ['source']",
        forge.policy(),
        forge.git.rule()
    );
    let send = |command: &str, encode: &str, flags: &str| {
        let lines = format!(
            "old=$(git rev-parse main); new=$(git rev-parse main~); none=$(printf %040d 0)
            line() {{ printf %04x $(($(printf \"$1\" | wc -c) + 4)); printf \"$1\"; }}
            {{ {command}; printf 0000; cat empty.pack; }} | {encode} > /tmp/body
            curl -sS --data-binary @/tmp/body {flags}"
        );
        forge.run(&policy, "true", &lines).0
    };
    let to = |name: &str| format!("line \"$old $new {name}\\0report-status\"");
    let (main, allowed) = (&*to("refs/heads/main"), &*to("refs/heads/agent/old"));
    let kind = "-H 'Content-Type: application/x-git-receive-pack-request'";
    let plain = &*format!("{kind} $url/git-receive-pack");
    for (command, encode, flags) in [
        (main, "cat", plain),
        (
            &format!("{allowed}; line \"$old $new refs/heads/main\""),
            "cat",
            plain,
        ),
        (&to("refs/heads/agent/../main"), "cat", plain),
        (
            &to("refs/heads/agent/x\\n$old $new refs/heads/main"),
            "cat",
            plain,
        ),
        (&to("refs/tags/v1"), "cat", plain),
        ("line \"$old $none refs/heads/agent/old\"", "cat", plain),
        (
            "line \"$old $new refs/heads/agent/old\\0push-options\"",
            "cat",
            plain,
        ),
        (&format!("line 'push-cert\\0'; {main}"), "cat", plain),
        (&format!("{allowed}; printf 0000; {main}"), "cat", plain),
        (
            main,
            "gzip",
            &format!("-H 'Content-Encoding: gzip' {plain}"),
        ),
        (
            main,
            "cat",
            &format!("-H 'Transfer-Encoding: chunked' {plain}"),
        ),
        (main, "cat", &format!("{kind} $url/git-receive-%70ack")),
        (main, "cat", &format!("{kind} $url/GIT-RECEIVE-PACK/")),
        (main, "cat", &format!("{kind} $url/git-upload-pack")),
        (
            main,
            "cat",
            &format!("{kind} ${{url%.git}}/git-receive-pack"),
        ),
        (main, "cat", &format!("-X GET {plain}")),
        (
            main,
            "cat",
            &format!("-H 'X-Original-URL: {PATH}/git-receive-pack' $url/other"),
        ),
        (main, "cat", "$url/git-receive-pack"),
        (
            &format!(
                "{allowed}; for n in $(seq 100); do line \"$none $new refs/heads/agent/$n\"; done"
            ),
            "cat",
            plain,
        ),
    ] {
        let run = send(command, encode, flags).says("denied by the sandbox's policy");
        assert!(run.records("request").is_empty(), "{command} {flags}");
    }
    assert_eq!((forge.pushes(), &*forge.refs()), (0, UNTOUCHED));
    assert_has(
        send(allowed, "cat", plain).exits(0).stdout,
        "ok refs/heads/agent/old",
    );
    assert_has(forge.refs(), "agent/old One");

    let write = forge
        .run(
            &forge.policy(),
            "true",
            "curl -sS -X PUT -d x $url/refs/heads/main",
        )
        .0;
    assert_has(
        write.denials()[0]["reason"].as_str().unwrap(),
        "not git's own",
    );
}

#[test]
fn check_warns_of_a_token_that_can_push_to_any_branch() {
    let sandbox = Sandbox::new().with_env("T", "x");
    let warns = |keys: &str| {
        sandbox.write(
            "task.toml",
            format!("token.t.env = 'T'\n[[http]]\ntoken = 't'\n{keys}"),
        );
        let run = sandbox
            .wasmhost(&["check", "--policy", "task.toml"])
            .exits(0);
        (run.stdout + &run.stderr).contains("any-branch")
    };
    let repository = "host = 'code.example'\npaths = ['/acme/widgets.git/**']\n";
    assert!(
        warns(repository)
            && warns(&format!("{repository}push = ['*']"))
            && warns("host = 'github.com'")
    );
    for keys in ["push = ['agent/*']", "push = []", "methods = ['GET']"] {
        assert!(!warns(&format!("{repository}{keys}")), "{keys}");
    }
    assert!(!warns("host = 'api.github.com'"));
}
