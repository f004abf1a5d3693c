//! `cut`.

use super::tool::{Done, Stop, Tool, line_end, usage, without};

pub async fn cut(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(
        "b|bytes= c|characters= f|fields= d|delimiter= s|only-delimited complement output-delimiter= z|zero-terminated",
    )?;
    let Some((unit, list)) = options.last_of(&["b", "c", "f"]) else {
        return usage("you must specify a list of bytes, characters, or fields");
    };
    let ranges: Option<Vec<_>> = list.split([',', ' ']).map(range).collect();
    let ranges = ranges.ok_or(Stop::Error(format!(
        "invalid list '{list}': positions are numbered from 1, and rise"
    )))?;
    let delimiter = match options.value("d").map(str::as_bytes) {
        Some(_) if unit != "f" => {
            return usage("an input delimiter may be specified only when operating on fields");
        }
        None => b'\t',
        Some([]) => 0,
        Some([byte]) => *byte,
        Some(_) => return usage("the delimiter must be a single character"),
    };
    let usual = [delimiter];
    let joint = options
        .value("output-delimiter")
        .map_or(&usual[..usize::from(unit == "f")], str::as_bytes);
    let (end, inverts, skips_whole) = (
        line_end(&options),
        options.has("complement"),
        options.has("s"),
    );
    let is_wanted = |index: usize| {
        ranges
            .iter()
            .any(|(first, last)| (*first..=*last).contains(&(index + 1)))
            != inverts
    };
    for name in options.operands_or("-") {
        let Some(mut input) = tool.input(&name).await else {
            continue;
        };
        while let Some(line) = input.line(tool, end).await? {
            let (line, mut has_printed) = (without(line, end), false);
            if unit != "f" {
                for (index, byte) in line
                    .iter()
                    .enumerate()
                    .filter(|(index, _)| is_wanted(*index))
                {
                    if std::mem::replace(&mut has_printed, true) && !is_wanted(index - 1) {
                        tool.put(joint);
                    }
                    tool.put([*byte]);
                }
            } else if line.contains(&delimiter) {
                let fields = line.split(|byte| *byte == delimiter).enumerate();
                let fields: Vec<_> = fields
                    .filter(|(index, _)| is_wanted(*index))
                    .map(|(_, field)| field)
                    .collect();
                tool.put(fields.join(joint));
            } else if skips_whole {
                continue;
            } else {
                tool.put(line);
            }
            tool.print([end]).await?;
        }
    }
    Ok(())
}

fn range(text: &str) -> Option<(usize, usize)> {
    let (first, last) = match text.split_once('-').unwrap_or((text, text)) {
        ("", last) => (1, last.parse().ok()?),
        (first, "") => (first.parse().ok()?, usize::MAX),
        (first, last) => (first.parse().ok()?, last.parse().ok()?),
    };
    (1..=last).contains(&first).then_some((first, last))
}
