//! `cat`, `nl`, `tee`, `wc` and `yes`.

use super::{
    pattern::{Pattern, Syntax},
    tool::{About, Done, Tool, usage, without},
};
use crate::sys::{files, streams};
use bashkit::graft::Opening;

pub async fn cat(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(
        "A|show-all b|number-nonblank e E|show-ends n|number s|squeeze-blank t T|show-tabs u v|show-nonprinting",
    )?;
    let any = |names: &[&str]| options.last_of(names).is_some();
    let (ends, tabs, controls) = (
        any(&["A", "e", "E"]),
        any(&["A", "t", "T"]),
        any(&["A", "e", "t", "v"]),
    );
    let (numbers, skips_blank, squeezes) = (any(&["n", "b"]), options.has("b"), options.has("s"));
    let (mut number, mut is_at_start, mut was_blank) = (0u64, true, false);
    for name in options.operands_or("-") {
        let Some(mut input) = tool.input(&name).await else {
            continue;
        };
        if !input.ahead().is_empty()
            && tool
                .stdout
                .as_ref()
                .is_some_and(|out| files::are_open_on_one(out, &input.fd))
        {
            tool.fail(format!("{name}: input file is output file"))
                .await;
            continue;
        }
        if options.given.is_empty() {
            while let Some(chunk) = input.chunk(tool).await? {
                tool.print(chunk).await?;
            }
        }
        while let Some(line) = input.line(tool, b'\n').await? {
            let is_blank = is_at_start && line == b"\n";
            if std::mem::replace(&mut was_blank, is_blank) && is_blank && squeezes {
                continue;
            }
            if numbers && is_at_start && !(is_blank && skips_blank) {
                number += 1;
                tool.put(format!("{number:6}\t"));
            }
            for (at, &byte) in line.iter().enumerate() {
                match byte {
                    b'\n' => tool.put(if ends { "$\n" } else { "\n" }),
                    b'\t' => tool.put(if tabs { "^I" } else { "\t" }),
                    b'\r' if ends && line[at..] == *b"\r\n" => tool.put("^M"),
                    _ if controls => {
                        tool.put(if byte > 127 { "M-" } else { "" });
                        match byte & 127 {
                            low @ (0..32 | 127) => tool.put([b'^', low ^ 64]),
                            low => tool.put([low]),
                        }
                    }
                    _ => tool.put([byte]),
                }
            }
            is_at_start = line.ends_with(b"\n");
            tool.spill().await?;
        }
    }
    Ok(())
}

pub async fn nl(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(
        "b|body-numbering= h|header-numbering= f|footer-numbering= i|line-increment= n|number-format= \
         p|no-renumber s|number-separator= v|starting-line-number= w|number-width=",
    )?;
    let mut styles = Vec::new();
    for (section, default) in [("f", "n"), ("b", "t"), ("h", "n")] {
        styles.push(match options.value(section).unwrap_or(default) {
            style @ ("a" | "t" | "n") => (style, None),
            style if style.starts_with('p') => {
                ("p", Some(Pattern::new(&style[1..], Syntax::Basic, false)?))
            }
            style => return usage(format!("invalid numbering style: '{style}'")),
        });
    }
    let (first, step): (i64, i64) = (
        options.number("v")?.unwrap_or(1),
        options.number("i")?.unwrap_or(1),
    );
    let (width, separator) = (
        options.number("w")?.unwrap_or(6usize),
        options.value("s").unwrap_or("\t"),
    );
    let (format, mut number, mut section) = (options.value("n").unwrap_or("rn"), first, 1);
    if !matches!(format, "ln" | "rn" | "rz") || width > u16::MAX.into() {
        return usage(format!(
            "invalid line numbering format: '{format}', {width} wide"
        ));
    }
    for name in options.operands_or("-") {
        let Some(mut input) = tool.input(&name).await else {
            continue;
        };
        while let Some(line) = input.line(tool, b'\n').await? {
            let line = without(line, b'\n');
            if let Some(next) = [&br"\:"[..], br"\:\:", br"\:\:\:"]
                .iter()
                .position(|mark| *mark == line)
            {
                (section, number) = (next, if options.has("p") { number } else { first });
                tool.put("\n");
                continue;
            }
            let is_numbered = match &styles[section] {
                (_, Some(pattern)) => pattern.is_match(line)?,
                (style, None) => *style == "a" || *style == "t" && !line.is_empty(),
            };
            tool.put(match format {
                _ if !is_numbered => " ".repeat(width + separator.len()),
                "ln" => format!("{number:<width$}{separator}"),
                "rz" => format!("{number:0width$}{separator}"),
                _ => format!("{number:width$}{separator}"),
            });
            number += step * i64::from(is_numbered);
            tool.put(line);
            tool.print("\n").await?;
        }
    }
    Ok(())
}

pub async fn tee(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("a|append i|ignore-interrupts")?;
    let opening = if options.has("a") {
        Opening::Append
    } else {
        Opening::Truncate
    };
    let mut copies = Vec::new();
    for name in &options.operands {
        match files::open(&tool.path(name), opening) {
            Ok(fd) => copies.push((name, fd)),
            Err(error) => tool.fail(format!("{name}: {error}")).await,
        }
    }
    let mut input = tool.open("-")?;
    while let Some(chunk) = input.chunk(tool).await? {
        for (name, fd) in &copies {
            fd.write(chunk).await.about(name)?;
        }
        tool.print(chunk).await?;
    }
    Ok(())
}

pub async fn yes(tool: &mut Tool<'_>) -> Done {
    let line = tool.options("+")?.operands_or("y").join(" ") + "\n";
    let lines = line.repeat(8192usize.div_ceil(line.len()));
    loop {
        tool.print(&lines).await?;
    }
}

pub async fn wc(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("l|lines w|words m|chars c|bytes L|max-line-length")?;
    let mut wanted = ["l", "w", "m", "c", "L"].map(|name| options.has(name));
    if options.given.is_empty() {
        wanted = [true, true, false, true, false];
    }
    let (mut rows, mut total, mut is_unsized) = (Vec::new(), [0u64; 5], false);
    for name in options.operands_or("-") {
        let Some(mut input) = tool.input(&name).await else {
            if files::is_directory(&tool.path(&name)) {
                is_unsized = true;
                rows.push(([0; 5], name));
            }
            continue;
        };
        is_unsized |= streams::of(&input.fd).file().is_none();
        let (mut counts, mut is_in_word, mut column) = ([0; 5], false, 0);
        while let Some(chunk) = input.chunk(tool).await? {
            counts[0] += memchr::memchr_iter(b'\n', chunk).count() as u64;
            counts[3] += chunk.len() as u64;
            for &byte in chunk
                .iter()
                .take_while(|_| wanted[1] || wanted[2] || wanted[4])
            {
                let (is_space, is_start) = (matches!(byte, 9..=13 | b' '), byte & 0xC0 != 0x80);
                let is_word = !is_space && (is_in_word || !byte.is_ascii_control());
                counts[1] += u64::from(is_word && !is_in_word);
                counts[2] += u64::from(is_start);
                is_in_word = is_word;
                column = match byte {
                    b'\n' | b'\r' | 12 => 0,
                    b'\t' => column / 8 * 8 + 8,
                    _ => column + u64::from(is_start && !byte.is_ascii_control()),
                };
                counts[4] = counts[4].max(column);
            }
        }
        total = std::array::from_fn(|at| {
            if at == 4 {
                total[at].max(counts[at])
            } else {
                total[at] + counts[at]
            }
        });
        rows.push((counts, name));
    }
    let is_lone =
        options.operands.len() < 2 && wanted.iter().filter(|is_wanted| **is_wanted).count() == 1;
    let width = if is_lone {
        1
    } else {
        total[3]
            .to_string()
            .len()
            .max(if is_unsized { 7 } else { 1 })
    };
    if options.operands.len() > 1 {
        rows.push((total, "total".to_owned()));
    }
    for (counts, name) in rows {
        let shown = counts
            .iter()
            .zip(wanted)
            .filter(|(_, is_wanted)| *is_wanted);
        let mut words: Vec<_> = shown.map(|(count, _)| format!("{count:width$}")).collect();
        words.extend((!options.operands.is_empty()).then_some(name));
        tool.print(words.join(" ") + "\n").await?;
    }
    Ok(())
}
