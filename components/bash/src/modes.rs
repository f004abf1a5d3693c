//! The ways in which the host starts the shell: for steps, for a script, or as a process.

use crate::{
    bindings::{host, steps},
    git,
    sys::{executor, files, stand_ins, streams},
    system,
};
use bashkit::graft::{INTERRUPT, Shell, to_text};
use std::sync::atomic::Ordering;
use wasip2::cli::environment;

/// Returns the exit status.
pub fn run() -> i32 {
    let script = host::get_script();
    stand_ins::set_mounts(script.mounts);
    let mut args = environment::get_arguments();
    // The host has found the program already, by whatever path.
    let name = args.first().and_then(|path| path.rsplit('/').next());
    let name = name.unwrap_or("bash").to_owned();
    if script.dialect == "arguments" && name == git::NAME {
        return git::run(&script.directory, &args[1..]);
    }
    let fds = streams::standard(!script.has_steps);
    let mut shell = system::shell(environment::get_environment(), &script.directory, fds);
    if script.has_steps {
        return take_steps(shell);
    }
    let status = executor::block_on(async {
        if script.dialect == "arguments" {
            args.splice(..args.len().min(1), [name]);
            return shell.launch(args).await;
        }
        shell.set_arguments(&script.path, args.into_iter().skip(1).collect());
        shell.run(&clean(&script.source)).await.status
    });
    executor::block_on(async {
        shell.finish().await;
        executor::detached_tasks().await;
    });
    status
}

fn take_steps(mut shell: Shell) -> i32 {
    // SAFETY: an `AtomicU8` is one byte that lives for ever. The slice only carries its address to the host, and
    // is gone before the host writes there.
    steps::watch_interrupt(
        unsafe { std::slice::from_raw_parts(INTERRUPT.as_ptr(), 1) },
        1,
    );
    shell.take_steps();
    let mut status = 0;
    while let Some(source) = host::next_step() {
        files::forget_announcement();
        let dialect = steps::dialect();
        // The session that this one was forked from has the same jobs.
        if dialect == "resumed" {
            shell.kill_jobs();
            host::finish_step("", "", "");
            continue;
        }
        let is_interactive = dialect == "interactive";
        if is_interactive && shell.is_unfinished(&source) {
            host::finish_step(&shell.directory(), "", "incomplete");
            continue;
        }
        let ending = executor::block_on(async {
            catch_up(&mut shell).await;
            shell.run(&source).await
        });
        INTERRUPT.store(0, Ordering::Relaxed);
        if is_interactive && ending.is_exit {
            status = ending.status;
            break;
        }
        steps::set_status(ending.status as u8);
        let shown = if is_interactive {
            shell.directory()
        } else {
            String::new()
        };
        let error = match ending.status {
            0 => String::new(),
            status => format!("exit status {status}"),
        };
        host::finish_step(&shown, "", &error);
    }
    executor::block_on(shell.close_steps());
    status
}

/// Serves the jobs, so that a step sees what their processes have written since the last one.
async fn catch_up(shell: &mut Shell) {
    const ROUNDS: usize = 4;
    for _ in (0..ROUNDS).take_while(|_| executor::has_waits()) {
        shell
            .launch(vec!["/bin/sleep".to_owned(), "0".to_owned()])
            .await;
    }
}

/// Undoes what an editor on Windows adds. A script whose first line ends as usual means the `\r`s that it has.
fn clean(source: &[u8]) -> String {
    let text = to_text(source);
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    match text.split_once('\n') {
        Some((first, _)) if first.ends_with('\r') => text.replace("\r\n", "\n"),
        _ => text.to_owned(),
    }
}
