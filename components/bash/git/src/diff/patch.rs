//! One change as a patch.

use super::{Pair, Source, Style, lines};
use crate::{
    output::{put, quoted},
    store::HASH,
};
use std::ops::Range;

const MAX_FUNCTION_BYTES: usize = 80;

pub fn show(pair: &Pair, style: &Style, source: Source) {
    let change = &pair.change;
    let prefixes = match (style.has_prefixes, style.is_reversed) {
        (false, _) => ["", ""],
        (true, false) => ["a/", "b/"],
        (true, true) => ["b/", "a/"],
    };
    let named = |side: usize, path: &[u8]| {
        quoted(
            &[
                prefixes[side].as_bytes(),
                path.strip_prefix(b"/").unwrap_or(path),
            ]
            .concat(),
        )
    };
    let names = [named(0, change.old_path()), named(1, &change.path)];
    if change.letter() == 'U' {
        return say!("* Unmerged path {}", change.path);
    }
    say!("diff --git {} {}", names[0], names[1]);
    let mut kept_mode = String::new();
    match (change.old, change.new) {
        (None, Some(new)) => say!("new file mode {:o}", new.mode),
        (Some(old), None) => say!("deleted file mode {:o}", old.mode),
        (Some(old), Some(new)) if old.mode != new.mode => {
            say!("old mode {:o}\nnew mode {:o}", old.mode, new.mode)
        }
        (old, _) => kept_mode = format!(" {:o}", old.map_or(0, |old| old.mode)),
    }
    if let (Some((from, likeness)), Source::Repository(_)) = (&change.renamed, source) {
        say!(
            "similarity index {likeness}%\nrename from {}\nrename to {}",
            quoted(from),
            quoted(&change.path)
        );
    }
    let ids = [change.old, change.new].map(|item| item.map_or(HASH.null(), |item| item.id));
    if ids[0] == ids[1] {
        return;
    }
    let [old, new] = ids.map(|id| {
        if style.has_full_index {
            id.to_string()
        } else {
            source.short(id)
        }
    });
    say!("index {old}..{new}{kept_mode}");
    let [old, new] = [0, 1].map(|side| {
        if ids[side].is_null() {
            "/dev/null".into()
        } else {
            names[side].to_string()
        }
    });
    if pair.is_binary {
        return say!("Binary files {old} and {new} differ");
    }
    let hunks = style.hunks(pair);
    for (sign, name) in [("---", old), ("+++", new)]
        .iter()
        .filter(|_| !hunks.is_empty())
    {
        say!(
            "{sign} {name}{}",
            if name.contains(' ') { "\t" } else { "" }
        );
    }
    show_hunks(
        &hunks,
        [0, 1].map(|side| lines::split(&pair.sides[side])),
        style.context,
    );
}

fn show_hunks(hunks: &[lines::Hunk], [old, new]: [Vec<&[u8]>; 2], context: usize) {
    let (mut function, mut searched) = (None, 0);
    for group in hunks.chunk_by(|a, b| b.old.start - a.old.end <= context.saturating_mul(2)) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let (before, after) = (
            context.min(first.old.start),
            context.min(old.len() - last.old.end),
        );
        let start = first.old.start - before;
        put(format!(
            "@@ -{} +{} @@",
            span(start..last.old.end + after),
            span(first.new.start - before..last.new.end + after)
        ));
        let starts_function =
            |line: &&&[u8]| line[0].is_ascii_alphabetic() || b"_$".contains(&line[0]);
        function = old[searched..start]
            .iter()
            .rfind(starts_function)
            .or(function);
        searched = start;
        if let Some(line) = function {
            let line = line[..line.len().min(MAX_FUNCTION_BYTES)].trim_ascii_end();
            put(" ");
            put(line.utf8_chunks().next().map_or("", |chunk| chunk.valid()));
        }
        say!();
        let mut next = first.new.start - before;
        for hunk in group {
            show_lines(" ", &new[next..hunk.new.start]);
            show_lines("-", &old[hunk.old.clone()]);
            show_lines("+", &new[hunk.new.clone()]);
            next = hunk.new.end;
        }
        show_lines(" ", &new[next..next + after]);
    }
}

fn show_lines(sign: &str, lines: &[&[u8]]) {
    for line in lines {
        put(sign);
        put(line);
        if !line.ends_with(b"\n") {
            put("\n\\ No newline at end of file\n");
        }
    }
}

fn span(lines: Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.end),
        length => format!("{},{length}", lines.start + 1),
    }
}
