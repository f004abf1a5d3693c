//! Whether a command applies to the present line.

use super::{Editor, Range, script::Address};
use crate::tools::{
    pattern::Pattern,
    tool::{Done, Stop, Tool},
};

impl<'a> Editor<'a> {
    pub(super) async fn selects(&mut self, tool: &mut Tool<'_>, at: usize) -> Done<bool> {
        let (command, number) = (&self.script.commands[at], self.number);
        let Some(first) = &command.first else {
            return Ok(true);
        };
        let Some(last) = &command.last else {
            return self.matches(tool, first).await;
        };
        let opens = !matches!(self.ranges[at], Range::Open(_));
        let start = match (self.ranges[at], first) {
            (Range::Open(start), _) => start,
            // The line itself may have been passed over, by `N` or in a block.
            (Range::Waiting, Address::Line(line)) if number >= *line => number,
            (_, Address::Line(_)) => return Ok(false),
            _ if self.matches(tool, first).await? => number,
            _ => return Ok(false),
        };
        let (is_in, closes) = match *last {
            Address::Line(line) => {
                let is_first = opens && !matches!(first, Address::Line(first) if *first != number);
                (number <= line || is_first, number >= line)
            }
            Address::More(lines) => (true, number >= start + lines),
            Address::Multiple(of) => (true, of == 0 || number >= start.next_multiple_of(of)),
            Address::Match(_) if opens => (true, false),
            _ => (true, self.matches(tool, last).await?),
        };
        self.ranges[at] = if closes {
            Range::Closed
        } else {
            Range::Open(start)
        };
        Ok(is_in)
    }

    async fn matches(&mut self, tool: &mut Tool<'_>, address: &Address) -> Done<bool> {
        match *address {
            Address::Line(line) => Ok(self.number == line),
            Address::Last => self.is_at_end(tool).await,
            Address::Match(index) => self.pattern(index)?.is_match(&self.space.text),
            Address::Every(first, step) => {
                Ok(self.number >= first && (self.number - first).is_multiple_of(step))
            }
            Address::More(_) | Address::Multiple(_) => Ok(false),
        }
    }

    pub(super) fn pattern(&mut self, index: Option<usize>) -> Done<&'a Pattern> {
        self.last_pattern = index.or(self.last_pattern);
        let index = self
            .last_pattern
            .ok_or(Stop::Error("no previous regular expression".into()))?;
        Ok(&self.script.patterns[index])
    }
}
