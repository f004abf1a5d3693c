//! The tools of other MCP servers: a reference server, one on the official SDK, and one that misbehaves.

use crate::support::{
    Run, Sandbox, WRITABLE, assert_has,
    guests::{node_modules, python_tool, repository},
    interpreters::sandbox_for,
};
use serde_json::Value;
use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

const SECRET: &str = "s3cret-0123456789";

struct Listening {
    url: String,
    child: Child,
}

impl Listening {
    fn start(sandbox: &Sandbox, mut python: Command, script: &str, argument: &str) -> Self {
        let script = repository().join("tests/clients").join(script);
        python
            .arg(script)
            .arg(argument)
            .current_dir(sandbox.path(""));
        let (mut child, mut url) = (
            python.stdout(Stdio::piped()).spawn().unwrap(),
            String::new(),
        );
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut url)
            .unwrap();
        Self {
            url: url.trim().to_owned(),
            child,
        }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// More keys of the server can follow it.
fn odd(name: &str) -> String {
    let script = repository().join("tests/clients/odd_server.py");
    format!("[mcp.{name}]\ncommand = ['python3', {script:?}]\n")
}

fn granting(names: &str) -> String {
    let entry = |name| format!("[[tool]]\nname = '{name}'\n");
    names.split(' ').map(entry).collect()
}

fn python(sandbox: &Sandbox, policy: &str, source: &str) -> Run {
    sandbox.script("py", policy, &format!("from wasmhost import *\n{source}"))
}

fn check(sandbox: &Sandbox, policy: &str, flags: &[&str]) -> Run {
    sandbox.write("task.toml", policy);
    sandbox.wasmhost(&[&["check", "--policy", "task.toml"], flags].concat())
}

fn digest_of(sandbox: &Sandbox, policy: &str, name: &str) -> String {
    let checked = check(sandbox, policy, &["--json"]).exits(0).result();
    let mut tools = checked["tools"].as_array().unwrap().iter();
    let tool: &Value = tools.find(|tool| tool["name"] == name).unwrap();
    tool["sha256"].as_str().unwrap().to_owned()
}

#[test]
fn a_reference_server_is_called_from_python_javascript_and_the_shell() {
    let (_, _, sandbox) = (sandbox_for("js"), sandbox_for("sh"), sandbox_for("py"));
    let script = node_modules().join("@modelcontextprotocol/server-memory/dist/index.js");
    let server = format!(
        "[mcp.memory]\ncommand = ['node', {script:?}]\nenv.MEMORY_FILE_PATH = {:?}\n",
        sandbox.path("graph.jsonl")
    );
    // What `check` prints can be pasted.
    let said = check(&sandbox, &server, &[]).exits(0).stdout;
    let entry = |name: &str| {
        let lines = said[said.find(&format!("name = \"memory.{name}\"")).unwrap()..].lines();
        format!("[[tool]]\n{}\n", Vec::from_iter(lines.take(2)).join("\n"))
    };
    let policy = [
        server.clone(),
        entry("create_entities"),
        entry("search_nodes"),
    ]
    .concat();
    check(&sandbox, &policy, &["--strict"]).exits(0);

    let create = "tools.memory.create_entities(entities=[dict(name='Ada', entityType='person', observations=[])])
print([tool['name'] for tool in search_tools('search graph')])";
    let run = python(&sandbox, &policy, create).exits(0);
    assert_eq!(run.records("server")[0]["name"], "memory");
    assert_eq!(
        run.records("tool_call")[0]["name"],
        "memory.create_entities"
    );
    run.prints("['memory.search_nodes', 'memory.create_entities']\n");
    let search = "import { tools, searchTools } from 'wasmhost';
console.log((await tools.memory.search_nodes({ query: 'ada' })).entities[0].name, searchTools('SEARCH')[0].name);";
    sandbox
        .script("mjs", &policy, search)
        .prints("Ada memory.search_nodes\n");
    let line = r#"tools | cut -f1; tools --search create | head -1
echo '{"query": "ada"}' | tools memory.search_nodes - | jq -r '.entities[].entityType'; tools memory.read_graph"#;
    let run = sandbox
        .bash(&policy, line)
        .exits(1)
        .says("no [[tool]] entry grants it");
    assert_eq!(run.fixes().trim(), "[[tool]]\nname = \"memory.read_graph\"");
    run.prints("memory.create_entities\nmemory.search_nodes\nmemory.create_entities\nperson\n");
}

#[test]
fn a_server_over_http_gets_the_token_and_the_guest_does_not() {
    let sandbox = sandbox_for("py").with_env("TOKEN", SECRET);
    let server = Listening::start(&sandbox, python_tool("python"), "sdk_server.py", SECRET);
    let policy = |keys: &str| {
        format!(
            "token.t.env = 'TOKEN'\n{}[mcp.tracker]\nurl = '{}'\n{keys}",
            granting("tracker.search tracker.leak"),
            server.url
        )
    };
    let source = "print(tools.tracker.search(query='bug')['titles'], tools.tracker.leak())";
    let run = python(&sandbox, &policy("token = 't'"), source).exits(0);
    assert_has(&run.stdout, "['bug 0', 'bug 1'] {'result': 'you sent ****");
    assert!(!run.log_text().contains(SECRET) && run.records("request")[0]["server"] == "tracker");
    let suggested = sandbox
        .wasmhost(&["policy", "suggest", "last"])
        .exits(0)
        .stdout;
    assert!(!suggested.contains("[[http]]"), "{suggested}");
    python(&sandbox, &suggested, source).exits(0);

    python(&sandbox, &policy(""), source)
        .exits(1)
        .says("answered 401 Unauthorized");
    let direct = format!(
        "import urllib.request; urllib.request.urlopen('{}')",
        server.url
    );
    python(&sandbox, &policy("token = 't'"), &direct)
        .exits(1)
        .says("no [[http]] rule covers it");
}

#[test]
fn a_changed_description_is_refused_also_in_mid_session() {
    let sandbox = sandbox_for("py");
    let policy = |pin: &str| {
        format!(
            "{}{}sha256 = '{pin}'",
            odd("s"),
            granting("s.change s.echo")
        )
    };
    let pin = digest_of(&sandbox, &odd("s"), "s.echo");
    let source = "print(tools.s.echo(a=1)); tools.s.change()
try: tools.s.echo(a=2)
finally: print([tool['name'] for tool in list_tools()])";
    let run = python(&sandbox, &policy(&pin), source)
        .exits(1)
        .says("have changed since it was pinned");
    assert_eq!(sandbox.read("calls"), "echo\nchange\n");
    assert!(run.denials()[0]["fix"].is_null());
    run.prints("{\"a\": 1}\n['s.change']\n");

    let other = policy(&"0".repeat(64));
    python(&sandbox, &other, "tools.s.echo()")
        .exits(1)
        .says("PermissionError");
    let said = check(&sandbox, &other, &["--strict"]).exits(1).stdout;
    for part in [
        "warning[changed-tool]",
        "warning[unpinned-tool]",
        "#   Does what its name says.",
        &pin,
    ] {
        assert_has(&said, part);
    }
}

#[test]
fn a_labelled_result_cannot_leave_through_another_server() {
    let sandbox = sandbox_for("py");
    let policy = format!(
        "{}{}{}label = 'private'\n{}",
        odd("a"),
        odd("b"),
        granting("a.echo"),
        granting("b.echo")
    );
    let source = "tools.b.echo(); tools.b.echo(stolen=tools.a.echo())";
    python(&sandbox, &policy, source)
        .exits(1)
        .says("does not accept the label `private`");
    assert_eq!(sandbox.read("calls"), "echo\necho\n");
    python(&sandbox, &format!("{policy}accepts = ['private']"), source).exits(0);

    // Nor is a closed server so much as started.
    let run = python(&sandbox, &policy, "tools.a.echo(); list_tools()").exits(0);
    assert_eq!(run.records("server").len(), 1);
}

#[test]
fn a_person_is_asked_and_a_sub_task_has_no_more_than_it_is_given() {
    let sandbox = sandbox_for("py");
    let policy = format!(
        "subtasks.max = 3\n{}{}ask = true",
        odd("s"),
        granting("s.chatty s.echo")
    );
    sandbox.write("script.py", "from wasmhost import *; tools.s.echo()");
    let ask = |answer| {
        sandbox
            .exec(&sandbox.path("script.py"), &policy, &["--approver", answer])
            .finish()
    };
    ask("false").exits(1);
    assert!(!sandbox.has("calls"));
    ask("true").exits(0);

    let source = "run = lambda policy: run_task(code='from wasmhost import *; tools.s.chatty()', policy=policy).succeeded
print(run({'tool': [{'name': 's.chatty'}]}), run({}))
run({'mcp': {'own': {'command': ['touch', 'was-run']}}})";
    python(&sandbox, &policy, source)
        .prints("True False\n")
        .says("only an operator's policy has that");
}

#[test]
fn a_server_that_dies_hangs_pages_or_floods_gives_a_clear_error_or_the_result() {
    let sandbox = sandbox_for("py");
    let web = Listening::start(&sandbox, Command::new("python3"), "odd_server.py", "http");
    let tools = granting("s.echo s.fail s.die s.hang s.huge s.flood s.pings s.chatty s.extra99");
    let source = "for name in sys.argv[1:]:
    try: print(name, tools.s[name](), sep=': ')
    except ToolError as error: print(error)";
    sandbox.write(
        "script.py",
        format!("import sys\nfrom wasmhost import *\nprint(len(list_tools()))\n{source}"),
    );
    let run = |server: &str, names: &str| {
        let (policy, names) = (
            format!("limits.timeout = '10m'\n{tools}{server}"),
            names.split(' '),
        );
        let args = Vec::from_iter(["--"].into_iter().chain(names));
        sandbox
            .exec(&sandbox.path("script.py"), &policy, &args)
            .finish()
            .exits(0)
    };
    let (failed, over_http) = (
        "the MCP server `s`",
        format!("[mcp.s]\nurl = '{}'\n", web.url),
    );
    let flooded = "sent far more than it was asked for, and was ended";
    run(&odd("s"), "chatty fail die echo huge flood pings echo")
        .prints(&format!(
            "9\nchatty: {{}}\ns.fail: {{}}\ns.die: {failed} has ended\necho: {{}}\ns.huge: {failed} sent more than 16MiB at once
s.flood: {failed} {flooded}\ns.pings: {failed} {flooded}\necho: {{}}\n"
        ))
        .says("its stderr ends with: out of cheese");
    for server in [odd("s"), over_http.clone()] {
        assert_has(
            run(&format!("{server}timeout = '5s'"), "hang").stdout,
            "did not answer within its `timeout` of 5s",
        );
    }
    let said = run(
        &format!("{over_http}timeout = '5m'"),
        "chatty huge flood echo die echo",
    )
    .stdout;
    let expected = [
        "9",
        "chatty: {}",
        "16MiB at once",
        "16MiB at once",
        "echo: {}",
        "s.die: the MCP",
        "cannot be reached",
    ];
    assert_eq!(said.lines().count(), expected.len(), "{said}");
    said.lines()
        .zip(expected)
        .for_each(|(line, part)| assert_has(line, part));
    run(&odd("s").replace("\"]", "\", 'endless']"), "echo")
        .prints("0\necho: {}\n")
        .says("on over 1000 pages");
    let absent = run("[mcp.s]\ncommand = ['./absent']", "echo").says("cannot run ./absent");
    absent.prints(&format!("0\ns.echo: {failed} cannot start\n"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_has_only_its_own_variables_and_ends_with_the_session() {
    let sandbox = sandbox_for("py")
        .with_env("TOKEN", SECRET)
        .with_env("OTHER", "other");
    let variables = "env = { KEY = { token = 't' }, COPY = { from = 'OTHER' } }";
    let policy = format!(
        "token.t.env = 'TOKEN'\n{}{}{variables}",
        granting("s.variable s.spawn"),
        odd("s")
    );
    let source = "print(*[tools.s.variable(name=name) for name in ['TOKEN', 'OTHER', 'COPY', 'KEY']], tools.s.spawn())";
    let said = python(&sandbox, &policy, source).exits(0).stdout;
    let words = Vec::from_iter(said.split_whitespace());
    assert_eq!(
        words[..4],
        ["unset", "unset", "other", &"*".repeat(SECRET.len())]
    );
    for process in &words[4..6] {
        let is_gone = || {
            std::fs::read(format!("/proc/{process}/cmdline"))
                .unwrap_or_default()
                .is_empty()
        };
        let mut tries =
            (0..3000).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
        assert!(tries.any(|_| is_gone()), "{process}");
    }
}

#[test]
fn a_servers_program_is_protected_and_check_can_leave_it_alone() {
    let sandbox = Sandbox::new();
    sandbox.write_program("work/server", "touch was-run");
    let policy = format!("mcp.s.command = ['work/server']\n{WRITABLE}");
    sandbox
        .probe(&policy, "write server x")
        .says("denied write /work/server");
    sandbox.probe(&policy, "write other x");
    assert!(sandbox.has("work/other"));
    assert_has(
        check(&sandbox, &policy, &["--offline"]).stdout,
        "warning[command-in-grant]",
    );
    assert!(!sandbox.has("was-run"));
    assert_has(
        check(&sandbox, &policy, &[]).stdout,
        "warning[unusable]: the MCP server `s`",
    );
    assert!(sandbox.has("was-run"));
}

#[test]
fn a_servers_program_is_protected_on_its_own_path_too() {
    let sandbox = Sandbox::new().with_files(&["bin/other"]);
    sandbox.write_program("work/bin/server", "true");
    let path = sandbox.path("work/bin");
    let policy = format!("mcp.s = {{ command = ['server'], env.PATH = {path:?} }}\n{WRITABLE}");
    sandbox
        .probe(&policy, "write bin/server x")
        .says("denied write /work/bin/server");
    assert_has(
        check(&sandbox, &policy, &["--offline"]).stdout,
        "warning[command-in-grant]",
    );
}

#[test]
fn no_part_of_a_token_is_in_a_schema_or_in_an_error_that_is_cut() {
    let sandbox = sandbox_for("py").with_env("TOKEN", SECRET);
    let policy = format!(
        "token.t.env = 'TOKEN'\n{}{}env.KEY.token = 't'",
        granting("s.fail"),
        odd("s")
    );
    let source = "for pad in range(16350, 16390, 3):
    try: tools.s.fail(pad=pad)
    except Exception as error: print(str(error).replace('x', ''))";
    let (run, checked) = (
        python(&sandbox, &policy, source).exits(0),
        check(&sandbox, &policy, &[]),
    );
    for said in [run.log_text(), run.stdout, checked.stdout] {
        assert!(said.contains("******") && !said.contains(&SECRET[..4]));
    }
}

#[test]
fn results_that_the_guest_never_takes_count_as_its_memory() {
    let policy = format!(
        "limits.memory = '64MiB'\n{}{}",
        granting("s.huge"),
        odd("s")
    );
    let source = "import { tools } from 'wasmhost';
        for (let n = 0; n < 20; n++) tools.s.huge({ bytes: 8 << 20 });
        for (;;);";
    assert_eq!(
        sandbox_for("js").script("js", &policy, source).report["limit"],
        "memory"
    );
}
