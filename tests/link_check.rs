//! The example tool, under the policy that ships with it.

use crate::support::{
    Sandbox, Server, WRITABLE, assert_has,
    guests::{guest, repository},
    server::reply,
};

#[test]
fn it_finds_broken_links_and_skips_hosts_that_are_not_granted() {
    let (server, other) = (
        Server::http(|request| reply(if request.uri() == "/here" { 200 } else { 404 }, &[], "")),
        Server::ok(),
    );
    let sandbox = Sandbox::new().with_files(&["a b.txt"]);
    sandbox.write(
        "work/docs/page.md",
        format!(
            "[a](../a%20b.txt) [b](#top)\n[c](absent.md)\n<{0}/here> <{0}/gone>\n<{1}>",
            server.origin, other.origin
        ),
    );
    let run = sandbox
        .start(
            &guest("link-check"),
            &format!("changes.commit = 'always'\n{WRITABLE}{}", server.rule()),
            &["links.txt".to_owned()],
        )
        .finish()
        .exits(1);
    let expected = format!(
        "docs/page.md:2: absent.md: broken (no such file)\ndocs/page.md:3: {}/gone: broken \
         (status 404)\ndocs/page.md:4: {}: skipped (the policy does not allow it)\n1 files: 3 \
         links work, 2 broken, 1 skipped\n",
        server.origin, other.origin
    );
    assert_eq!(
        (
            run.prints(&expected).denials().len(),
            sandbox.read("work/links.txt")
        ),
        (1, expected)
    );
}

#[test]
fn the_manual_has_no_broken_link() {
    // The manual links to real hosts, and a test must not reach them even if the gate were broken.
    let sandbox = Sandbox::new();
    let (tool, policy) = (
        guest("link-check"),
        repository().join("policies/link-check.toml"),
    );
    let run = sandbox
        .wasmhost(&[
            "exec",
            tool.to_str().unwrap(),
            "--policy",
            policy.to_str().unwrap(),
            "--",
            "--offline",
        ])
        .exits(0);
    assert_has(run.stdout, " 0 broken");
}
