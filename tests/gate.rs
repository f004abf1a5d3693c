//! Every import is logged. The proof is the WIT itself, not the gate's count of itself.

use crate::support::{
    Sandbox, Server, WRITABLE,
    family::with_commands,
    guests::{guest, repository},
    terminal,
};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    process::Command,
};
use wit_parser::{LiftLowerAbi, ManglingAndAbi, Resolve, TypeDefKind, WorldId, WorldItem};

/// No guest can get one of these, because each call that would make one is refused or is a
/// server's.
const UNOBTAINABLE: [&str; 7] = [
    "tcp-socket",
    "udp-socket",
    "incoming-datagram-stream",
    "outgoing-datagram-stream",
    "resolve-address-stream",
    "incoming-request",
    "response-outparam",
];

/// A command's world with HTTP, from the WIT that wasmtime ships, and with our own imports.
fn wasi_world() -> (Resolve, WorldId) {
    let metadata = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--locked"])
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let package = metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|package| package["name"] == "wasmtime-wasi-http")
        .unwrap();
    let mut resolve = Resolve::new();
    resolve
        .push_dir(Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("wit"))
        .unwrap();
    let version = resolve
        .package_names
        .keys()
        .find(|name| name.name == "cli")
        .unwrap()
        .version
        .clone()
        .unwrap();
    // Against the whole of `wasi:io`, in place of the part that `wit/deps` declares.
    let files = ["world", "tool", "grants", "log", "tools", "tasks"]
        .map(|name| std::fs::read_to_string(repository().join(format!("wit/{name}.wit"))).unwrap());
    let ours = files
        .concat()
        .replace("package wasmhost:guest@0.1.0;", "")
        .replace("@0.2.0", &format!("@{version}"));
    resolve
        .push_str("guest.wit", &format!("package wasmhost:guest@0.1.0;{ours}"))
        .unwrap();
    let processes = std::fs::read_to_string(repository().join("wit/0.2.0/processes.wit")).unwrap();
    resolve
        .push_str(
            "processes.wit",
            &processes.replace("poll@0.2.0", &format!("poll@{version}")),
        )
        .unwrap();
    let wit = format!(
        "package test:all; world all {{ include wasi:cli/command@{version}; include \
         wasmhost:guest/imports@0.1.0; import wasmhost:guest/processes@0.2.0; \
         import wasi:http/outgoing-handler@{version}; }}"
    );
    let package = resolve.push_str("all.wit", &wit).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    (resolve, world)
}

/// Each function and drop under the name that the log gives it, with the names of its parameters.
fn wasi_calls() -> BTreeMap<String, Vec<String>> {
    let (resolve, world) = wasi_world();
    let mut calls = BTreeMap::new();
    for item in resolve.worlds[world].imports.values() {
        let WorldItem::Interface { id, .. } = item else {
            continue;
        };
        let (interface, id) = (&resolve.interfaces[*id], resolve.id_of(*id).unwrap());
        let prefix = id.split('@').next().unwrap();
        for (name, function) in &interface.functions {
            let name = name.strip_prefix("[constructor]").map_or_else(
                || name.rsplit(']').next().unwrap().to_owned(),
                |resource| format!("{resource}.new"),
            );
            calls.insert(
                format!("{prefix}#{name}"),
                function
                    .params
                    .iter()
                    .map(|param| param.name.clone())
                    .collect(),
            );
        }
        for (name, _) in interface
            .types
            .iter()
            .filter(|(_, id)| resolve.types[**id].kind == TypeDefKind::Resource)
        {
            calls.insert(format!("{prefix}#{name}.drop"), vec!["self".to_owned()]);
        }
    }
    calls
}

#[test]
fn a_guest_that_imports_all_of_wasi_links() {
    let (resolve, world) = wasi_world();
    let mut module =
        wit_component::dummy_module(&resolve, world, ManglingAndAbi::Legacy(LiftLowerAbi::Sync));
    wit_component::embed_component_metadata(
        &mut module,
        &resolve,
        world,
        wit_component::StringEncoding::UTF8,
    )
    .unwrap();
    let sandbox = Sandbox::new();
    sandbox.write(
        "all.wasm",
        wit_component::ComponentEncoder::default()
            .module(&module)
            .unwrap()
            .encode()
            .unwrap(),
    );
    // Its `run` is a bare `unreachable`, so getting that far means that every import was found.
    sandbox
        .wasmhost(&["exec", "all.wasm"])
        .exits(134)
        .says("the guest aborted");
}

#[test]
fn every_function_in_the_wit_that_a_guest_can_reach_is_logged_with_its_arguments() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    sandbox.write(
        "task.toml",
        with_commands(&format!(
            "{WRITABLE}[changes]\ncommit = 'never'\n[subtasks]\nmax = 1\n{}",
            server.rule()
        )),
    );
    let mut logged = BTreeMap::new();
    for ending in ["with-code", "plain"] {
        let mut command = sandbox.command();
        command.arg("exec").arg(guest("every-import")).args([
            "--policy",
            "task.toml",
            "--",
            &format!("localhost:{}", server.port),
            ending,
        ]);
        let shown = terminal::shown_by(command);
        let records: Vec<Value> = sandbox
            .host()
            .audit_log("last")
            .unwrap()
            .records()
            .unwrap()
            .map(Result::unwrap)
            .collect();
        assert_eq!(records.last().unwrap()["exit_code"], 0, "{shown}");
        for call in records.iter().filter(|record| record["kind"] == "call") {
            assert!(call.get("result").is_some(), "{call}");
            logged.insert(
                call["call"].as_str().unwrap().to_owned(),
                call["args"]
                    .as_object()
                    .unwrap()
                    .keys()
                    .cloned()
                    .collect::<Vec<_>>(),
            );
        }
    }

    let mut expected = wasi_calls();
    assert!(expected.len() > 190);
    expected.retain(|name, _| {
        !UNOBTAINABLE
            .iter()
            .any(|resource| name.contains(&format!("#{resource}.")))
    });
    let [logged, expected]: [BTreeSet<_>; 2] = [logged, expected].map(BTreeSet::from_iter);
    assert_eq!(
        logged.symmetric_difference(&expected).collect::<Vec<_>>(),
        Vec::<&(String, Vec<String>)>::new()
    );
}

#[test]
fn there_is_one_record_for_each_call_and_no_gap() {
    let run = Sandbox::new().probe("", "clock 5000").exits(0);
    let calls = run.records("call");
    assert_eq!(
        calls
            .iter()
            .filter(|call| call["call"] == "wasi:clocks/monotonic-clock#now")
            .count(),
        5000
    );
    assert_eq!(run.report["usage"]["host_calls"], calls.len());
    let records = run.records("");
    assert!(
        records
            .iter()
            .enumerate()
            .all(|(index, record)| record["seq"] == index)
    );
    assert!(records.is_sorted_by_key(|record| record["ns"].as_u64().unwrap()));
}

#[test]
fn a_call_names_the_path_behind_its_handle() {
    let run = Sandbox::new()
        .with_files(&["dir/a.txt"])
        .probe(WRITABLE, "read dir/a.txt");
    let call = |name: &str| {
        run.records("call")
            .into_iter()
            .find(|call| call["call"].as_str().unwrap().ends_with(name))
            .unwrap()
    };
    let open = call("wasi:filesystem/types#descriptor.open-at");
    assert_eq!(
        (
            &open["target"],
            &open["args"]["path"],
            &open["args"]["flags"]
        ),
        (
            &json!("/work/dir/a.txt"),
            &json!("dir/a.txt"),
            &json!(["read"])
        )
    );
    let read = call("input-stream.blocking-read");
    assert_eq!(
        (&read["target"], &read["result"]["ok"]["preview"]),
        (&json!("/work/dir/a.txt"), &json!("dir/a.txt"))
    );
}

#[test]
fn the_call_that_a_session_is_stopped_in_is_logged_too() {
    let run = Sandbox::new()
        .probe("limits.timeout = '1s'", "sleep 600000")
        .exits(124);
    assert_eq!(
        run.records("call").last().unwrap()["result"],
        json!({ "stopped": true })
    );
}

#[test]
fn sockets_are_refused_even_to_a_host_that_http_may_reach() {
    let server = Server::ok();
    let run = Sandbox::new()
        .probe(
            &server.rule(),
            &format!("connect 127.0.0.1:{}", server.port),
        )
        .prints("error: PermissionDenied\n");
    assert_eq!(
        (&run.denials()[0]["target"], &run.denials()[0]["fix"]),
        (&json!("open a TCP socket"), &Value::Null)
    );
    assert_eq!(server.connections(), 0);
}
