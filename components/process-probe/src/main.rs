//! A guest that starts processes as its arguments say. `,` separates its steps.
//!
//! A command's words can start with `@DIRECTORY` and `NAME=VALUE`.

use std::{
    io::{BufRead, BufReader, Write},
    time::Duration,
};
use wasmhost_guest::{
    Result,
    process::{Child, Command, Stdio, pipe},
};

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let mut started = Vec::new();
    for step in args.split(|word| *word == ",") {
        if let Err(error) = run(step, &mut started) {
            println!("[{error}]");
        }
    }
}

fn run(step: &[&str], started: &mut Vec<Child>) -> Result<()> {
    match step {
        // Stages are joined by `|`. It prints the status of each.
        ["run", words @ ..] => {
            let (mut stages, mut input, mut children) = (
                words.split(|word| *word == "|").peekable(),
                Stdio::Inherit,
                Vec::new(),
            );
            while let Some(stage) = stages.next() {
                let (reader, writer) = pipe();
                let output = if stages.peek().is_some() {
                    writer.into()
                } else {
                    Stdio::Inherit
                };
                children.push(command(stage).stdin(input).stdout(output).spawn()?);
                input = reader.into();
            }
            println!(
                "{:?}",
                Vec::from_iter(children.iter().map(|child| child.wait().code()))
            );
        }
        ["output", words @ ..] => {
            let output = command(words).output()?;
            println!(
                "{} {} {}",
                output.status.code(),
                output.stdout.len(),
                output.stderr.len()
            );
        }
        // Has each line back before it sends the next, which only a pipe that streams allows.
        ["converse", words @ ..] => {
            let ((input, mut to_it), (from_it, output)) = (pipe(), pipe());
            started.push(command(words).stdin(input).stdout(output).spawn()?);
            let mut lines = BufReader::new(from_it).lines();
            for line in ["one", "two"] {
                writeln!(to_it, "{line}")?;
                println!("{}", lines.next().ok_or("it ended")??);
            }
        }
        ["start", count, words @ ..] => {
            for _ in 0..count.parse().expect("a count") {
                started.push(command(words).spawn()?);
            }
        }
        ["kill"] => started.iter().for_each(Child::kill),
        ["wait"] => println!(
            "{:?}",
            Vec::from_iter(started.drain(..).map(|child| child.wait().code()))
        ),
        // It must be the command `family`.
        ["bomb"] => {
            started.extend([
                command(&["family", "bomb"]).spawn()?,
                command(&["family", "bomb"]).spawn()?,
            ]);
            run(&["wait"], started)?;
        }
        ["await", path] => {
            // A file exists a moment before its bytes do.
            while !std::fs::metadata(path).is_ok_and(|file| file.len() > 0) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        ["write", path, text] => std::fs::write(path, text)?,
        ["show", path] => println!("{}", std::fs::read_to_string(path)?),
        // Runs the words after it as this program's own, with `,` spelt `then`.
        ["nested", words @ ..] => words
            .split(|word| *word == "then")
            .try_for_each(|step| run(step, started))?,
        _ => panic!("no such step: {step:?}"),
    }
    Ok(())
}

fn command(words: &[&str]) -> Command {
    let (settings, words) = words.split_at(
        words
            .iter()
            .position(|word| !word.contains(['@', '=']))
            .expect("a name"),
    );
    let command = Command::new(words[0]).args(words[1..].iter().copied());
    settings
        .iter()
        .fold(command, |command, setting| match setting.split_once('=') {
            Some((name, value)) => command.env(name, value),
            None => command.current_dir(&setting[1..]),
        })
}
