//! `tr`. As GNU's, it works on bytes.

use super::{
    format::escape,
    glob::is_in_class,
    pattern::next,
    tool::{Done, Stop, Tool, usage},
};

pub async fn tr(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("+ c|C|complement d|delete s|squeeze-repeats t|truncate-set1")?;
    let (deletes, squeezes) = (options.has("d"), options.has("s"));
    let (first, second) = match (&options.operands[..], deletes, squeezes) {
        ([first], true, false) | ([first], false, true) => (first, None),
        ([first, second], false, _) | ([first, second], true, true) => (first, Some(second)),
        _ => return usage("it takes two sets to translate, and one to delete or to squeeze"),
    };
    let mut from = set(first, 0)?;
    if options.has("c") {
        from = (0..=255).filter(|byte| !from.contains(byte)).collect();
    }
    let to = second.map(|second| set(second, from.len())).transpose()?;
    // What each byte becomes.
    let mut map: [Option<u8>; 256] = std::array::from_fn(|byte| Some(byte as u8));
    for (index, byte) in from.iter().enumerate() {
        map[usize::from(*byte)] = match &to {
            _ if deletes => None,
            Some(to) if index < to.len() => Some(to[index]),
            Some(to) if !options.has("t") => Some(*to.last().ok_or(Stop::Error(
                "when not truncating set1, string2 must be non-empty".into(),
            ))?),
            _ => continue,
        };
    }
    let (squeezed, mut last, mut input) = (to.unwrap_or(from), None, tool.open("-")?);
    while let Some(chunk) = input.chunk(tool).await? {
        for byte in chunk.iter().filter_map(|byte| map[usize::from(*byte)]) {
            if last.replace(byte) != Some(byte) || !squeezes || !squeezed.contains(&byte) {
                tool.out.push(byte);
            }
        }
        tool.spill().await?;
    }
    Ok(())
}

/// A `[x*]` brings it up to `length`.
fn set(mut rest: &str, length: usize) -> Done<Vec<u8>> {
    let (mut bytes, mut filler) = (Vec::new(), None);
    while !rest.is_empty() {
        if let Some((name, after)) = rest.strip_prefix("[:").and_then(|it| it.split_once(":]")) {
            is_in_class(name, 'a')
                .ok_or(Stop::Error(format!("invalid character class '{name}'")))?;
            bytes
                .extend((0..128).filter(|byte| is_in_class(name, char::from(*byte)) == Some(true)));
            rest = after;
            continue;
        }
        if let Some(mut inside) = rest.strip_prefix('[')
            && let [byte] = one(&mut inside)[..]
            && let Some((count, after)) = inside.strip_prefix('*').and_then(|it| it.split_once(']'))
            && let Ok(count) = format!("0{count}").parse::<u8>()
        {
            filler = filler.or((count == 0).then_some((bytes.len(), byte)));
            bytes.extend(std::iter::repeat_n(byte, count.into()));
            rest = after;
            continue;
        }
        bytes.extend(one(&mut rest));
        if let Some(after) = rest.strip_prefix('-').filter(|after| !after.is_empty()) {
            rest = after;
            let (low, high) = (bytes.pop().unwrap_or(0), one(&mut rest));
            if high[0] < low {
                return usage("range-endpoints are in reverse collating sequence order");
            }
            bytes.extend((low..high[0]).chain(high));
        }
    }
    if let Some((at, byte)) = filler {
        bytes.splice(at..at, vec![byte; length.saturating_sub(bytes.len())]);
    }
    Ok(bytes)
}

fn one(rest: &mut &str) -> Vec<u8> {
    match next(rest) {
        Some('\\') => {
            let c = escape(rest);
            u8::try_from(c).map_or(c.to_string().into(), |byte| vec![byte])
        }
        c => c.map_or(Vec::new(), |c| c.to_string().into()),
    }
}
