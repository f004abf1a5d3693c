//! Calls every function of WASI 0.2 and `wit/` that a guest can reach, and drops every kind of
//! resource that it can hold.
//!
//! It needs a sub-task, a writable directory, terminals, and the authority of an HTTP server as its
//! argument. Its last argument chooses between the two ways to exit.

use wasip2::{
    cli::{
        environment, exit, stderr, stdin, stdout, terminal_stderr, terminal_stdin, terminal_stdout,
    },
    clocks::{monotonic_clock, wall_clock},
    filesystem::{
        preopens,
        types::{
            Advice, DescriptorFlags, NewTimestamp, OpenFlags, PathFlags, filesystem_error_code,
        },
    },
    http::{
        outgoing_handler,
        types::{
            Fields, IncomingBody, Method, OutgoingBody, OutgoingRequest, OutgoingResponse,
            RequestOptions, Scheme, http_error_code,
        },
    },
    io::{poll, streams::StreamError},
    random::{insecure, insecure_seed, random},
    sockets::{
        instance_network, ip_name_lookup, network::IpAddressFamily, tcp_create_socket,
        udp_create_socket,
    },
};

wit_bindgen::generate!({ path: "../../wit/0.2.0", world: "imports", generate_all, with: { "wasi:io/poll@0.2.0": wasip2::io::poll } });
use wasmhost::{
    guest0_1_0::{grants, log, tasks, tools},
    guest0_2_0::processes::{self, Input, Output},
};

fn main() {
    let args = environment::get_arguments();
    if args.len() == 1 {
        return;
    }
    _ = (environment::get_environment(), environment::initial_cwd());
    _ = (
        stdin::get_stdin(),
        stdout::get_stdout(),
        stderr::get_stderr(),
    );
    _ = (
        terminal_stdin::get_terminal_stdin(),
        terminal_stdout::get_terminal_stdout(),
        terminal_stderr::get_terminal_stderr(),
    );
    _ = (
        random::get_random_bytes(4),
        random::get_random_u64(),
        insecure_seed::insecure_seed(),
    );
    _ = (
        insecure::get_insecure_random_bytes(4),
        insecure::get_insecure_random_u64(),
    );
    clocks();
    sockets();
    files();
    http(&args[1]);
    guest_api();
    start_a_process();
    if args[2] == "with-code" {
        exit::exit_with_code(0)
    } else {
        exit::exit(Ok(()))
    }
}

fn clocks() {
    _ = (
        wall_clock::now(),
        wall_clock::resolution(),
        monotonic_clock::resolution(),
    );
    let (now, soon) = (
        monotonic_clock::subscribe_instant(monotonic_clock::now()),
        monotonic_clock::subscribe_duration(1),
    );
    _ = (now.ready(), poll::poll(&[&now, &soon]));
    soon.block();
}

fn sockets() {
    ip_name_lookup::resolve_addresses(&instance_network::instance_network(), "localhost")
        .unwrap_err();
    tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).unwrap_err();
    udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4).unwrap_err();
}

fn files() {
    let (dir, _) = preopens::get_directories().remove(0);
    let (plain, now) = (PathFlags::empty(), NewTimestamp::Now);
    let file = dir
        .open_at(
            plain,
            "a",
            OpenFlags::CREATE,
            DescriptorFlags::READ | DescriptorFlags::WRITE,
        )
        .unwrap();
    _ = (
        file.write(b"0123456789", 0),
        file.read(1, 0),
        file.set_size(64),
        file.advise(0, 1, Advice::Normal),
        file.sync(),
        file.sync_data(),
    );
    _ = (
        file.get_flags(),
        file.get_type(),
        file.stat(),
        file.set_times(now, now),
        file.metadata_hash(),
        file.is_same_object(&dir),
    );
    _ = (
        dir.stat_at(plain, "a"),
        dir.set_times_at(plain, "a", now, now),
        dir.metadata_hash_at(plain, "a"),
    );
    _ = (
        dir.link_at(plain, "a", &dir, "b"),
        dir.rename_at("b", &dir, "c"),
        dir.unlink_file_at("c"),
    );
    _ = (
        dir.symlink_at("a", "d"),
        dir.readlink_at("d"),
        dir.create_directory_at("e"),
        dir.remove_directory_at("e"),
    );
    _ = dir.read_directory().unwrap().read_directory_entry();

    let (input, output) = (
        file.read_via_stream(0).unwrap(),
        file.append_via_stream().unwrap(),
    );
    _ = (
        input.read(1),
        input.blocking_read(1),
        input.skip(1),
        input.blocking_skip(1),
        input.subscribe(),
    );
    _ = (
        output.check_write(),
        output.write(b"x"),
        output.write_zeroes(1),
        output.flush(),
        output.blocking_flush(),
        output.subscribe(),
    );
    _ = (
        output.blocking_write_and_flush(b"x"),
        output.blocking_write_zeroes_and_flush(1),
        output.splice(&input, 1),
        output.blocking_splice(&input, 1),
    );

    let read_only = dir
        .open_at(plain, "a", OpenFlags::empty(), DescriptorFlags::READ)
        .unwrap();
    let Err(StreamError::LastOperationFailed(error)) = read_only
        .write_via_stream(0)
        .unwrap()
        .blocking_write_and_flush(b"x")
    else {
        panic!("wrote to a file that is open to read");
    };
    _ = (
        error.to_debug_string(),
        filesystem_error_code(&error),
        http_error_code(&error),
    );
}

fn http(authority: &str) {
    let fields = Fields::from_list(&[("a".to_owned(), b"1".to_vec())]).unwrap();
    _ = (
        fields.set("b", &[b"2".to_vec()]),
        fields.append("b", b"3"),
        fields.get("b"),
        fields.has("b"),
        fields.delete("b"),
        fields.entries(),
    );

    let unsent = OutgoingResponse::new(fields.clone());
    _ = (
        unsent.set_status_code(204),
        unsent.status_code(),
        unsent.headers(),
        unsent.body(),
    );

    let (options, minute) = (RequestOptions::new(), Some(60_000_000_000));
    _ = (
        options.set_connect_timeout(minute),
        options.set_first_byte_timeout(minute),
        options.set_between_bytes_timeout(minute),
    );
    _ = (
        options.connect_timeout(),
        options.first_byte_timeout(),
        options.between_bytes_timeout(),
    );
    _ = (RequestOptions::new(), OutgoingRequest::new(Fields::new()));

    let request = OutgoingRequest::new(fields);
    _ = (
        request.set_method(&Method::Post),
        request.set_scheme(Some(&Scheme::Http)),
        request.set_authority(Some(authority)),
        request.set_path_with_query(Some("/")),
    );
    _ = (
        request.method(),
        request.scheme(),
        request.authority(),
        request.path_with_query(),
        request.headers(),
    );
    let body = request.body().unwrap();
    _ = body.write();
    OutgoingBody::finish(body, None).unwrap();

    let again = OutgoingRequest::new(Fields::new());
    _ = (
        again.set_scheme(Some(&Scheme::Http)),
        again.set_authority(Some(authority)),
    );
    let [finished, dropped] =
        [(request, Some(options)), (again, None)].map(|(request, options)| {
            let pending = outgoing_handler::handle(request, options).unwrap();
            pending.subscribe().block();
            let response = pending.get().unwrap().unwrap().unwrap();
            _ = (response.status(), response.headers());
            response.consume().unwrap()
        });
    _ = dropped.stream();
    let trailers = IncomingBody::finish(finished);
    trailers.subscribe().block();
    _ = trailers.get();
}

fn guest_api() {
    _ = (
        grants::policy(),
        grants::budget(),
        grants::last_denial(),
        tools::list_tools(),
    );
    log::note(log::Level::Info, "hello", None);
    let call = tools::start("absent", "{}");
    _ = (call.subscribe(), call.wait());
    let request = tasks::Request {
        program: tasks::Program::Same,
        policy: String::new(),
        args: Vec::new(),
        stdin: Vec::new(),
        call: None,
    };
    let task = tasks::start(&request).unwrap();
    _ = (task.subscribe(), task.wait());
}

fn start_a_process() {
    _ = (
        processes::commands(),
        processes::ids(),
        processes::find("probe", "", "/"),
    );
    let (reader, writer) = processes::pipe();
    _ = (
        writer.subscribe(),
        writer.write(b"a"),
        reader.subscribe(),
        reader.read(),
    );
    let process = processes::spawn(
        &["probe".to_owned()],
        &[],
        "/",
        &Input::Pipe(&reader),
        &Output::Null,
        &Output::Stderr,
    )
    .expect("it is a command");
    process.kill(9);
    _ = (process.id(), process.subscribe(), process.wait());
}
