//! Changes as counts of lines, and as a summary.

use super::{Change, Pair, Style};
use crate::output::{count, put, quoted};
use bstr::{BString, ByteSlice};

pub struct Counts {
    change: Change,
    /// In bytes, if it is binary.
    added: usize,
    deleted: usize,
    is_binary: bool,
}

impl Counts {
    pub fn of(pair: &Pair, style: &Style) -> Self {
        let (added, deleted) = match pair.is_binary {
            _ if pair.sides[0] == pair.sides[1] => (0, 0),
            true => (pair.sides[1].len(), pair.sides[0].len()),
            false => (style.hunks(pair).iter()).fold((0, 0), |(added, deleted), hunk| {
                (added + hunk.new.len(), deleted + hunk.old.len())
            }),
        };
        Self {
            change: pair.change.clone(),
            added,
            deleted,
            is_binary: pair.is_binary,
        }
    }
}

pub fn show(files: &[Counts], style: &Style) {
    for Counts {
        change,
        added,
        deleted,
        is_binary,
    } in files.iter().filter(|_| style.numstat)
    {
        put(if *is_binary {
            "-\t-\t".to_owned()
        } else {
            format!("{added}\t{deleted}\t")
        });
        match &change.renamed {
            _ if !style.ends_with_nul => say!("{}", name(change)),
            Some((from, _)) => put([b"\0", &from[..], b"\0", &change.path, b"\0"].concat()),
            None => put([&change.path[..], b"\0"].concat()),
        }
    }
    if let Some(width) = style.stat {
        show_graph(files, width);
    }
    if !files.is_empty() && (style.stat.is_some() || style.shortstat) {
        let texts = || files.iter().filter(|file| !file.is_binary);
        let (added, deleted) = (
            texts().map(|it| it.added).sum(),
            texts().map(|it| it.deleted).sum(),
        );
        put(format!(" {} changed", count(files.len(), "file")));
        if added > 0 || deleted == 0 {
            put(format!(", {}(+)", count(added, "insertion")));
        }
        if deleted > 0 || added == 0 {
            put(format!(", {}(-)", count(deleted, "deletion")));
        }
        say!();
    }
}

pub fn summarise(change: &Change) {
    let path = quoted(&change.path);
    if let Some((_, likeness)) = change.renamed {
        say!(" rename {} ({likeness}%)", name(change));
    }
    match (change.old, change.new) {
        (None, Some(new)) => say!(" create mode {:o} {path}", new.mode),
        (Some(old), None) => say!(" delete mode {:o} {path}", old.mode),
        (Some(old), Some(new)) if old.mode != new.mode => {
            let path = if change.renamed.is_some() {
                String::new()
            } else {
                format!(" {path}")
            };
            say!(" mode change {:o} => {:o}{path}", old.mode, new.mode);
        }
        _ => {}
    }
}

fn show_graph(files: &[Counts], width: usize) {
    let digits = |number: usize| number.to_string().len();
    let widest = |binary: bool, of: &dyn Fn(&Counts) -> usize| {
        files
            .iter()
            .filter(|file| file.is_binary == binary)
            .map(of)
            .max()
            .unwrap_or(0)
    };
    let most = widest(false, &|file| file.added + file.deleted);
    let binary_width = widest(true, &|file| 10 + digits(file.added) + digits(file.deleted));
    let number_width = digits(most).max(if binary_width > 0 { 3 } else { 0 });
    let mut name_width = files
        .iter()
        .map(|file| name(&file.change).len())
        .max()
        .unwrap_or(0);
    let (mut graph_width, fixed) = (most.max(binary_width), number_width + 6);
    let width = width.max(16 + fixed);
    if name_width + fixed + graph_width > width {
        if graph_width + fixed > width * 3 / 8 {
            graph_width = (width * 3 / 8).saturating_sub(fixed).max(6);
        }
        name_width = name_width.min(width - fixed - graph_width);
        graph_width = width - fixed - name_width;
    }
    let scale = |lines: usize| {
        if lines == 0 {
            0
        } else {
            1 + (lines as u64 * (graph_width as u64 - 1) / most as u64) as usize
        }
    };
    for Counts {
        change,
        added,
        deleted,
        is_binary,
    } in files
    {
        let mut name = name(change).to_string();
        if name.len() > name_width {
            let end = &name[name.len() + 3 - name_width..];
            name = format!("...{}", &end[end.find('/').unwrap_or(0)..]);
        }
        put(format!(" {name:name_width$} | "));
        let (mut plus, mut minus, total) = (*added, *deleted, added + deleted);
        if *is_binary {
            let sizes = if total > 0 {
                format!(" {deleted} -> {added} bytes")
            } else {
                String::new()
            };
            say!("{:>number_width$}{sizes}", "Bin");
            continue;
        }
        if graph_width <= most {
            let marks = scale(total).max(if plus > 0 && minus > 0 { 2 } else { 0 });
            let fewer = scale(plus.min(minus));
            (plus, minus) = if plus < minus {
                (fewer, marks - fewer)
            } else {
                (marks - fewer, fewer)
            };
        }
        let gap = if total > 0 { " " } else { "" };
        say!(
            "{total:>number_width$}{gap}{}{}",
            "+".repeat(plus),
            "-".repeat(minus)
        );
    }
}

/// A rename is such as `src/{old => new}/file`.
fn name(change: &Change) -> BString {
    let (old, new) = (change.old_path(), &change.path);
    if change.renamed.is_none() {
        return quoted(new);
    }
    if quoted(old) != *old || quoted(new) != *new {
        return format!("{} => {}", quoted(old), quoted(new)).into();
    }
    let alike = old
        .iter()
        .zip(new.iter())
        .take_while(|(a, b)| a == b)
        .count();
    let start = old[..alike].rfind_byte(b'/').map_or(0, |slash| slash + 1);
    // The two may share the slash between them.
    let rest = start.saturating_sub(1);
    let alike = old[rest..]
        .iter()
        .rev()
        .zip(new[rest..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let end = old[old.len() - alike..]
        .find_byte(b'/')
        .map_or(0, |slash| alike - slash);
    let [from, to] = [old, new].map(|path| {
        path.get(start..path.len() - end)
            .unwrap_or_default()
            .as_bstr()
    });
    match start + end {
        0 => format!("{from} => {to}").into(),
        _ => format!(
            "{}{{{from} => {to}}}{}",
            old[..start].as_bstr(),
            old[old.len() - end..].as_bstr()
        )
        .into(),
    }
}
