//! `sed`.

mod addresses;
mod script;
mod substitute;

use super::{
    pattern::Syntax,
    tool::{About, Done, Input, Stop, Tool, base_name, join, line_end, parent, usage, without},
};
use crate::sys::{
    executor,
    files::{self, Kind},
    streams,
};
use bashkit::graft::{Fd, Opening, read_to_end};
use script::{Action, Address, Command, Script, Substitution, characters};
use std::collections::{HashMap, VecDeque};

const SPEC: &str = "n|quiet|silent e|expression= f|file= E|r|regexp-extended i|in-place? s|separate \
    z|null-data u|unbuffered l|line-length= follow-symlinks";
const UNREADABLE: i32 = 2;
const UNWRITABLE: i32 = 4;

struct Editor<'a> {
    script: &'a Script,
    is_quiet: bool,
    end: u8,
    line_length: u64,
    /// For each command, whether its range is open, and the line that opened it.
    ranges: Vec<Range>,
    space: Line,
    hold: Line,
    last_pattern: Option<usize>,
    has_substituted: bool,
    /// Text, or else the name of a file.
    appended: Vec<Result<Vec<u8>, &'a str>>,
    /// The last line that was printed had no end.
    owes_end: bool,
    writers: HashMap<&'a str, Fd>,
    readers: HashMap<&'a str, Option<Input>>,
    waiting: VecDeque<String>,
    input: Option<(String, Input)>,
    number: u64,
    quit: Option<i32>,
}

#[derive(Clone, Default)]
struct Line {
    text: Vec<u8>,
    lacks_end: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Range {
    Waiting,
    Open(u64),
    Closed,
}

/// How a cycle ends.
#[derive(PartialEq)]
enum Ending {
    Print,
    Delete,
    /// With what is left in the pattern space.
    Again,
}

pub async fn sed(tool: &mut Tool<'_>) -> Done {
    let mut options = tool.options(SPEC)?;
    let mut parts = Vec::new();
    for (flag, value) in &options.given {
        match *flag {
            "e" => parts.push(value.clone()),
            "f" => parts.push(
                String::from_utf8_lossy(without(&tool.read(value).await?, b'\n')).into_owned(),
            ),
            _ => {}
        }
    }
    if parts.is_empty() {
        if options.operands.is_empty() {
            return usage("no script. Usage: sed [OPTION]... SCRIPT [FILE]...");
        }
        parts.push(options.operands.remove(0));
    }
    let text = parts.join("\n");
    let script = script::parse(
        &text,
        if options.has("E") {
            Syntax::Extended
        } else {
            Syntax::Basic
        },
    )?;
    let mut editor = Editor {
        script: &script,
        is_quiet: options.has("n") || text.lines().next() == Some("#n"),
        end: line_end(&options),
        line_length: options.number("l")?.unwrap_or(70),
        ranges: Vec::new(),
        space: Line::default(),
        hold: Line::default(),
        last_pattern: None,
        has_substituted: false,
        appended: Vec::new(),
        owes_end: false,
        writers: HashMap::new(),
        readers: HashMap::new(),
        waiting: VecDeque::new(),
        input: None,
        number: 0,
        quit: None,
    };
    tool.trouble = UNWRITABLE;
    for command in &script.commands {
        if let Action::File('w' | 'W', name)
        | Action::Substitute(Substitution {
            file: Some(name), ..
        }) = &command.action
        {
            let opened = files::open(&tool.path(name), Opening::Truncate);
            editor
                .writers
                .insert(name, opened.about(format!("couldn't open file {name}"))?);
        }
    }
    let names = options.operands_or("-");
    match options.value("i") {
        Some(_) if options.operands.is_empty() => return usage("no input files"),
        Some(suffix) => {
            for name in names {
                let done = editor
                    .edit_in_place(tool, &name, suffix, options.has("follow-symlinks"))
                    .await;
                tool.go_on(done).await?;
            }
        }
        None => {
            for group in names.chunks(if options.has("s") { 1 } else { names.len() }) {
                editor.edit(tool, group).await?;
            }
        }
    }
    editor
        .quit
        .filter(|status| *status != 0)
        .map_or(Ok(()), |status| Err(Stop::Status(status)))
}

impl Line {
    fn append(&mut self, end: u8, other: &Self) {
        self.text.extend([end].iter().chain(&other.text));
        self.lacks_end = other.lacks_end;
    }
}

impl<'a> Editor<'a> {
    /// The file is written only once all of its new text is known.
    async fn edit_in_place(
        &mut self,
        tool: &mut Tool<'_>,
        name: &str,
        suffix: &str,
        follows: bool,
    ) -> Done {
        let path = tool.path(name);
        let kind = files::status(&path, false).map(|status| status.kind).ok();
        if kind.is_some_and(|kind| kind != Kind::File && kind != Kind::Link) {
            return usage(format!("couldn't edit {name}: not a regular file"));
        }
        tool.flush().await?;
        let (edited, is_over) = (streams::buffer(Vec::new()), self.quit.is_some());
        let stdout = tool.stdout.replace(edited.clone());
        self.owes_end = false;
        let done = self
            .edit(tool, &[name.to_owned()])
            .await
            .and(tool.flush().await);
        tool.stdout = stdout;
        done?;
        if is_over || self.input.take().is_none() {
            return Ok(());
        }
        let mode =
            (!suffix.is_empty() || kind == Some(Kind::Link)).then(|| files::mode(&path, true));
        if !suffix.is_empty() {
            let pattern = if suffix.contains('*') {
                suffix.to_owned()
            } else {
                format!("*{suffix}")
            };
            let backup = join(parent(&path), &pattern.replace('*', base_name(&path)));
            files::write(&backup, &files::read(&path).await?)
                .await
                .about(format!("cannot rename {name}"))?;
            files::set_mode(&backup, mode.unwrap_or_default())?;
        }
        let replaces_link = kind == Some(Kind::Link) && !follows;
        if replaces_link {
            files::remove_file(&path).about(format!("couldn't edit {name}"))?;
        }
        files::write(&path, &read_to_end(&edited).await?)
            .await
            .about(format!("couldn't edit {name}"))?;
        Ok(mode
            .filter(|_| replaces_link)
            .map_or(Ok(()), |mode| files::set_mode(&path, mode))?)
    }

    /// Edits the files as one stream.
    async fn edit(&mut self, tool: &mut Tool<'_>, names: &[String]) -> Done {
        (self.waiting, self.input, self.number) = (names.iter().cloned().collect(), None, 0);
        let start = |command: &Command| match command.first {
            Some(Address::Line(0)) => Range::Open(0),
            _ => Range::Waiting,
        };
        self.ranges = self.script.commands.iter().map(start).collect();
        let mut ending = Ending::Print;
        while self.quit.is_none() && (ending == Ending::Again || self.read(tool, false).await?) {
            self.has_substituted &= ending == Ending::Again;
            ending = self.cycle(tool).await?;
            if ending == Ending::Print && !self.is_quiet {
                self.print_space(tool);
            }
            if !self.appended.is_empty() {
                self.print_appended(tool).await;
            }
            tool.spill().await?;
        }
        Ok(())
    }

    async fn is_at_end(&mut self, tool: &mut Tool<'_>) -> Done<bool> {
        loop {
            if let Some((name, input)) = &mut self.input {
                match input.is_at_end(tool).await {
                    Ok(false) => return Ok(false),
                    Ok(true) => {}
                    Err(Stop::Error(error)) => {
                        return usage(format!("read error on {name}: {error}"));
                    }
                    Err(other) => return Err(other),
                }
            }
            let Some(name) = self.waiting.pop_front() else {
                return Ok(true);
            };
            match tool.open(&name) {
                Ok(input) => self.input = Some((name, input)),
                Err(error) => {
                    tool.warn(format!("can't read {name}: {error}")).await;
                    tool.status = UNREADABLE;
                }
            }
        }
    }

    /// Returns whether there was a line.
    async fn read(&mut self, tool: &mut Tool<'_>, appends: bool) -> Done<bool> {
        let (false, Some((_, input))) = (self.is_at_end(tool).await?, &mut self.input) else {
            return Ok(false);
        };
        let line = input.line(tool, self.end).await?.unwrap_or_default();
        if appends {
            self.space.text.push(self.end)
        } else {
            self.space.text.clear()
        }
        self.space.text.extend_from_slice(without(line, self.end));
        self.space.lacks_end = !line.ends_with(&[self.end]);
        self.number += 1;
        Ok(true)
    }

    async fn cycle(&mut self, tool: &mut Tool<'_>) -> Done<Ending> {
        let (script, mut next) = (self.script, 0);
        while let Some(command) = script.commands.get(next) {
            let at = next;
            next += 1;
            if self.selects(tool, at).await? == command.is_negated {
                if let Action::Block(end) = command.action {
                    next = end;
                }
                continue;
            }
            match &command.action {
                Action::Block(_) => {}
                Action::Plain(letter) => {
                    if let Some(ending) = self.plain(tool, *letter).await? {
                        return Ok(ending);
                    }
                }
                Action::Text('a', text) => self.appended.push(Ok(text.clone())),
                Action::Text('i', text) => self.print(tool, text),
                Action::Text(_, text) => {
                    if !matches!(self.ranges[at], Range::Open(_)) {
                        self.print(tool, text);
                    }
                    return Ok(Ending::Delete);
                }
                Action::Jump(letter, target) => {
                    if *letter == 'b'
                        || std::mem::take(&mut self.has_substituted) == (*letter == 't')
                    {
                        next = *target;
                        executor::pace().await;
                        tool.spill().await?;
                    }
                }
                Action::Numbered('l', width) => {
                    self.list(tool, width.unwrap_or(self.line_length) as usize)
                }
                Action::Numbered(letter, status) => {
                    self.quit = Some(status.unwrap_or(0) as i32);
                    self.appended.retain(|_| *letter == 'q');
                    return Ok(if *letter == 'q' {
                        Ending::Print
                    } else {
                        Ending::Delete
                    });
                }
                Action::File('r', name) => self.appended.push(Err(name)),
                Action::File('R', name) => {
                    if let Some(input) = self
                        .readers
                        .entry(name)
                        .or_insert_with(|| tool.open(name).ok())
                    {
                        self.appended.extend(
                            input
                                .line(tool, self.end)
                                .await?
                                .map(|line| Ok(line.to_vec())),
                        );
                    }
                }
                Action::File(letter, name) => self.write(tool, name, *letter == 'W').await?,
                Action::Substitute(command) => {
                    let pattern = self.pattern(command.pattern)?;
                    let Some(text) = substitute::substitute(command, pattern, &self.space.text)?
                    else {
                        continue;
                    };
                    (self.space.text, self.has_substituted) = (text, true);
                    if command.prints {
                        self.print_space(tool);
                    }
                    if let Some(name) = &command.file {
                        self.write(tool, name, false).await?;
                    }
                }
                Action::Transliterate(pairs) => {
                    let swapped = characters(&self.space.text).flat_map(|c| {
                        pairs
                            .iter()
                            .find(|(from, _)| from == c)
                            .map_or(c, |(_, to)| to)
                    });
                    self.space.text = swapped.copied().collect();
                }
            }
        }
        Ok(Ending::Print)
    }

    async fn plain(&mut self, tool: &mut Tool<'_>, letter: char) -> Done<Option<Ending>> {
        let first_end = || memchr::memchr(self.end, &self.space.text);
        match letter {
            '=' => self.print(tool, format!("{}\n", self.number).as_bytes()),
            'F' => self.print(
                tool,
                format!("{}\n", self.input.as_ref().map_or("-", |(name, _)| name)).as_bytes(),
            ),
            'D' if let Some(end) = first_end() => {
                self.space.text.drain(..=end);
                executor::pace().await;
                return Ok(Some(Ending::Again));
            }
            'd' | 'D' => return Ok(Some(Ending::Delete)),
            'P' if let Some(end) = first_end() => {
                let first = self.space.text[..=end].to_vec();
                self.print(tool, &first);
            }
            'p' | 'P' => self.print_space(tool),
            'g' => self.space.clone_from(&self.hold),
            'h' => self.hold.clone_from(&self.space),
            'G' => self.space.append(self.end, &self.hold),
            'H' => self.hold.append(self.end, &self.space),
            'x' => std::mem::swap(&mut self.space, &mut self.hold),
            'z' => self.space.text.clear(),
            _ if self.is_at_end(tool).await? => return Ok(Some(Ending::Print)),
            _ => {
                if letter == 'n' && !self.is_quiet {
                    self.print_space(tool);
                }
                self.print_appended(tool).await;
                self.read(tool, letter == 'N').await?;
            }
        }
        Ok(None)
    }

    fn print(&mut self, tool: &mut Tool<'_>, bytes: &[u8]) {
        if std::mem::take(&mut self.owes_end) {
            tool.put([self.end]);
        }
        tool.put(bytes);
    }

    fn print_space(&mut self, tool: &mut Tool<'_>) {
        self.print(tool, b"");
        tool.put(&self.space.text);
        self.owes_end = self.space.lacks_end;
        tool.out.extend((!self.owes_end).then_some(self.end));
    }

    async fn print_appended(&mut self, tool: &mut Tool<'_>) {
        for appended in std::mem::take(&mut self.appended) {
            let bytes = match appended {
                Ok(text) => text,
                // As in GNU's, a file that is missing is empty. One that is refused is not.
                Err(name) => match files::read(&tool.path(name)).await {
                    Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                        return tool.fail(format!("can't read {name}: {error}")).await;
                    }
                    read => read.unwrap_or_default(),
                },
            };
            self.print(tool, &bytes);
        }
    }

    async fn write(&mut self, tool: &mut Tool<'_>, name: &str, only_first: bool) -> Done {
        let text = &self.space.text;
        let end = memchr::memchr(self.end, text)
            .filter(|_| only_first)
            .unwrap_or(text.len());
        tool.flush().await?;
        self.writers[name]
            .write(&[&text[..end], &[self.end]].concat())
            .await
            .about(name)
    }

    fn list(&mut self, tool: &mut Tool<'_>, width: usize) {
        let (mut out, mut column) = (String::new(), 0);
        for &byte in &self.space.text {
            let shown = match b"\\\x07\x08\x0c\n\r\t\x0b"
                .iter()
                .position(|special| *special == byte)
            {
                Some(at) => format!("\\{}", &"\\abfnrtv"[at..=at]),
                None if (b' '..=b'~').contains(&byte) => char::from(byte).to_string(),
                None => format!("\\{byte:03o}"),
            };
            if width > 1 && column + shown.len() >= width {
                out.push_str("\\\n");
                column = 0;
            }
            column += shown.len();
            out.push_str(&shown);
        }
        self.print(tool, (out + "$\n").as_bytes());
    }
}
