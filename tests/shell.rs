//! The shell as a script: its input, the policy's refusals, what it lacks, HTTP and its log.

use crate::support::{
    Run, Server, WRITABLE, assert_has,
    family::with_commands,
    interpreters::{run, sandbox_for},
    server::reply,
};

fn sh(source: &str) -> Run {
    run("sh", "", source)
}

#[test]
fn a_script_has_its_arguments_and_status_whatever_its_line_ends() {
    let sandbox = sandbox_for("sh");
    sandbox.write(
        "a.sh",
        "\u{feff}#!/bin/bash\r\necho \"${0##*/} $# $2\"\r\nexit 3\r\n",
    );
    let args = ["one", "two words"].map(str::to_owned);
    sandbox
        .start(&sandbox.path("a.sh"), "", &args)
        .finish()
        .exits(3)
        .prints("a.sh 2 two words\n");
    sh("echo $HOME $USER $PATH ${TMPDIR-none}; echo a > /tmp/a; cp /tmp/a ~; cat ~/a")
        .prints("/home/guest guest /usr/local/bin:/usr/bin:/bin none\na\n");
    sh("echo first\nif")
        .exits(2)
        .prints("first\n")
        .says("syntax error");
}

#[test]
fn stdin_is_read_only_by_the_commands_that_want_it() {
    let sandbox = sandbox_for("sh");
    let start = |source: &str| {
        sandbox.write("a.sh", source);
        sandbox.start(&sandbox.path("a.sh"), "", &[])
    };
    start("read first; echo \"[$first]\"; tac")
        .feed("a\nb\nc\n")
        .finish()
        .prints("[a]\nc\nb\n");
    start("awk 'BEGIN {print 1}'; jq -n 2; seq 3 3; echo 4 > /tmp/a; tac /tmp/a; rg 4 /tmp/a; timeout 9 echo 5")
        .wait_untended()
        .prints("1\n2\n3\n4\n4\n5\n");
    // It would never get past the first line if output waited for the end.
    start("for i in 1; do echo early; read x; echo $x; done 2>&1 | grep . | sed s/^/-/ | cat")
        .expect("-early\n")
        .feed("late\n")
        .finish()
        .prints("-late\n");
}

#[test]
fn commands_txt_lists_the_programs_and_each_runs_as_a_process() {
    let listed = include_str!("../components/bash/commands.txt");
    sh("ls /bin | grep -vxE 'python.*|pip3?|node.*|np[mx]'").prints(listed);
    sh("for name in $(ls /bin | grep -vxE 'py.*|node.*'); do
            timeout 60 $name --version < /dev/null &> /dev/null
            (($? < 124)) || echo $name
        done")
    .prints("");
}

#[test]
fn a_refused_write_fails_aloud_with_the_policys_reason() {
    let sandbox = sandbox_for("sh");
    sandbox.write("work/kept", "old\n");
    sandbox.write("work/secret", "hidden\n");
    let policy = format!("{WRITABLE}protect = ['kept']\nhide = ['secret']");
    for line in [
        "echo new > kept",
        "sed -i s/old/new/ kept",
        "echo new | tee kept",
        "rm -f kept",
        "cp /dev/null kept",
        "mv kept moved",
        "chmod 600 kept",
        "touch kept",
        "truncate -s 0 kept",
        "awk 'BEGIN {print 1 > \"kept\"}'",
        "find . -name kept -delete",
        "echo new > /etc/outside",
        "mkdir -p /opt/outside",
    ] {
        let run = sandbox.script(
            "sh",
            &policy,
            &format!("{{ {line}; }} 2>&1 && echo succeeded"),
        );
        assert_has(&run.stdout, "denied by the sandbox's policy");
        assert!(
            !run.stdout.contains("succeeded") && !run.denials().is_empty(),
            "{line}: {run:#?}"
        );
    }
    assert_eq!(sandbox.read("work/kept"), "old\n");
    sandbox
        .script(
            "sh",
            &policy,
            "ls; grep -r hidden .; cat secret 2>&1; echo free > other",
        )
        .exits(0)
        .prints("kept\ncat: secret: No such file or directory\n");
}

#[test]
fn what_is_missing_fails_and_says_what_to_use() {
    for (line, status, advice) in [
        ("perl -pi -e s/a/b/ x", 127, "sed -E"),
        ("sudo ls", 127, "without it"),
        ("vi x", 127, "sed -i"),
        ("df", 127, "du"),
        ("json", 127, "command not found"),
        ("diff -y a b", 2, "The options here are: -u"),
        ("tree -h", 2, "The options here are: -L"),
        ("chmod 4755 /tmp", 1, "nine permission bits"),
        ("f() { f; }; f", 1, "depth"),
    ] {
        sh(line).exits(status).says(advice);
    }
}

#[test]
fn no_small_cap_cuts_output() {
    sh(
        "seq 400000 > /tmp/n; awk '{print $0 $0 $0 $0 $0}' /tmp/n | wc -c; expand /tmp/n | wc -l
        head -c 20000000 /dev/zero | gzip | gunzip | wc -c
        jq -n 'def f: if . < 100 then 1 + (. + 1 | f) else 0 end; 0 | f'",
    )
    .exits(0)
    .prints("11844475\n400000\n20000000\n100\n");
}

#[test]
fn bc_is_exact_and_file_and_uname_say_only_what_they_know() {
    sh(r#"echo '2^70; 1.5*2.25; -7/2; .1+.2; scale=3; x=10/3; x; sqrt(2); 7%3; 1<2' | bc
        echo 'obase=16' | bc || echo 's(1)' | bc -l || echo refused
        cd /tmp; printf 'a\r\n' > a; echo é | bzip2 | bzcat > b; gzip -k b; file -b a b b.gz; uname -sm; nproc"#)
    .prints("1180591620717411303424\n3.37\n-3\n.3\n3.333\n1.414\n.001\n1\nrefused\n\
        ASCII text, with CRLF line terminators\nUnicode text, UTF-8 text\ngzip compressed data\nwasi wasm32\n1\n");
}

#[test]
fn other_programs_are_processes_on_the_shells_pipes() {
    let source = r#"
        seq 2 | while read x; do probe print "$x"; echo; done
        seq 100000 | probe cat | tail -1
        probe flood 9000000 | head -c 1 > /dev/null; echo "${PIPESTATUS[0]}"
        probe exit 3; echo $?
        hidden=1; SHOWN=2 probe env | grep -i -e hidden -e shown
        timeout 0.1 probe spin; echo $?
        probe spin & kill $!; wait $!; echo $?
        which probe; /usr/bin/env probe print done
        printf '#!/usr/bin/perl\necho wrong\n' > /tmp/a; chmod +x /tmp/a; /tmp/a || echo refused
    "#;
    run("sh", &with_commands(""), source)
        .prints("1\n2\n100000\n141\n3\nSHOWN=2\n124\n143\n/usr/local/bin/probe\ndonerefused\n");
}

#[test]
fn curl_and_wget_reach_what_the_policy_grants() {
    let server = Server::http(|request| match request.uri().path() {
        "/moved" => reply(302, &[("location", "/here")], ""),
        "/absent" => reply(404, &[], "no\n"),
        _ => {
            let kind = request
                .headers()
                .get("content-type")
                .map_or("", |kind| kind.to_str().unwrap());
            let body = String::from_utf8_lossy(request.body());
            reply(
                200,
                &[("x-a", "b")],
                format!("{} {} {kind} {body}\n", request.method(), request.uri()),
            )
        }
    });
    let source = format!(
        "cd /tmp; u={}
        curl -sSL $u/moved
        curl -s -d a=1 --data-urlencode 'b=x&y' $u/form
        echo -n 1 | curl -s -X PUT --json @- -u me:pw -H 'X-B: c' $u/json
        curl -sG -d q=1 $u/find -o out -w '%{{http_code}} '; cat out
        curl -sO $u/name; curl -sI $u/name | grep -c -e '^HTTP/1.1 200' -e ^x-a; cat name
        curl -sf $u/absent; echo $?
        wget -qO- $u/moved; wget -q $u/name; cat name.1; wget -q $u/absent; echo $?",
        server.url("")
    );
    run("sh", &server.rule(), &source).prints(
        "GET /here  \nPOST /form application/x-www-form-urlencoded a=1&b=x%26y\nPUT /json application/json 1\n\
         200 GET /find?q=1  \n2\nGET /name  \n22\nGET /here  \nGET /name  \n8\n",
    );
    assert!(
        server
            .headers("authorization")
            .contains(&"Basic bWU6cHc=".to_owned())
    );

    let before = server.requests().len();
    sh(&format!("curl -s {}", server.url("/")))
        .exits(7)
        .says("curl: (7) denied by the sandbox's policy: no [[http]]");
    assert_eq!(server.requests().len(), before);
}

#[test]
fn the_log_has_the_lines_that_touched_files_and_few_calls_for_each_file() {
    let sandbox = sandbox_for("sh");
    (0..100).for_each(|number| sandbox.write(&format!("work/{number}"), "text\n"));
    let run = sandbox.script(
        "sh",
        WRITABLE,
        "x='a b'; echo quiet; grep -rn \"$x\" . > out",
    );
    let lines = |run: &Run| {
        let calls = run.records("call");
        let lines = calls
            .iter()
            .filter_map(|call| call["args"]["line"].as_str());
        Vec::from_iter(lines.map(str::to_owned))
    };
    assert_eq!(lines(&run), ["grep -rn 'a b' . > out"]);
    let globbed = sandbox.script("sh", WRITABLE, "grep -c 'a b' 1* > out");
    assert_eq!(lines(&globbed), ["grep -c 'a b' 1* > out"]);
    assert!(
        run.report["usage"]["host_calls"].as_u64().unwrap() < 500,
        "{}",
        run.report
    );
}
