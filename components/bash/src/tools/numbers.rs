//! `seq` and `expr`.

use super::{
    options::Options,
    pattern::{Pattern, Syntax},
    tool::{Done, Stop, Tool, usage},
};

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 6] = [
    &["|"],
    &["&"],
    &["<", "<=", "=", "==", "!=", ">=", ">"],
    &["+", "-"],
    &["*", "/", "%"],
    &[":"],
];

/// It counts in whole numbers of the smallest decimal place, so no step is lost to rounding.
pub async fn seq(tool: &mut Tool<'_>) -> Done {
    let mut args = tool.call.args.to_vec();
    if let Some(at) = args
        .iter()
        .position(|arg| arg.starts_with('-') && arg.parse::<f64>().is_ok())
    {
        args.insert(at, "--".to_owned());
    }
    let mut options = Options::parse("s|separator= w|equal-width f|format=", &args)?;
    options.operands.retain(|operand| operand != "--");
    let texts = match &options.operands[..] {
        [last] => ["1", "1", last],
        [first, last] => [first, "1", last],
        [first, step, last] => [first, step, last].map(String::as_str),
        _ => return usage("it takes [FIRST [INCREMENT]] LAST"),
    };
    let places = texts.map(|text| {
        text.split_once('.')
            .map_or(0, |(_, fraction)| fraction.len())
    });
    let (shown, scale) = (
        places[0].max(places[1]),
        places.into_iter().max().unwrap_or(0),
    );
    let [first, step, last] = [0, 1, 2].map(|at| {
        let digits = texts[at].replacen('.', "", 1) + &"0".repeat(scale - places[at]);
        digits
            .parse::<i64>()
            .or_else(|_| usage(format!("invalid floating point argument: '{}'", texts[at])))
    });
    let (first, step, last) = (first?, step?, last?);
    if step == 0 {
        return usage("invalid Zero increment value");
    }
    let (before, flags, after) = match options.value("f") {
        None => ("", "", ""),
        Some(format) => (format.split_once('%'))
            .and_then(|(before, rest)| {
                rest.split_once(['g', 'f'])
                    .map(|(flags, after)| (before, flags, after))
            })
            .filter(|(_, flags, after)| {
                flags.bytes().all(|it| it == b'.' || it.is_ascii_digit()) && !after.contains('%')
            })
            .ok_or(Stop::Error(
                "-f takes one %g or %f here, with a width and a precision".into(),
            ))?,
    };
    let (width, precision) = flags.split_once('.').unwrap_or((flags, ""));
    let is_fixed = options
        .value("f")
        .is_some_and(|format| format[..format.len() - after.len()].ends_with('f'));
    let text = |number: i64| {
        let real = number as f64 / 10f64.powi(scale as i32);
        match (is_fixed, scale) {
            (true, _) => format!("{real:.*}", precision.parse::<u8>().unwrap_or(6).into()),
            (false, 0) => number.to_string(),
            _ if options.has("f") => real.to_string(),
            _ => format!("{real:.shown$}"),
        }
    };
    let has_zeros = options.has("w") || width.starts_with('0');
    let width = if options.has("w") {
        text(first).len().max(text(last).len())
    } else {
        width.parse::<u8>().unwrap_or(0).into()
    };
    let (mut next, mut joint) = (Some(first), None);
    while let Some(number) = next.filter(|number| {
        if step > 0 {
            *number <= last
        } else {
            *number >= last
        }
    }) {
        let text = text(number);
        let (sign, digits) = text.split_at(usize::from(has_zeros && number < 0));
        let padding = if has_zeros { "0" } else { " " }.repeat(width.saturating_sub(text.len()));
        tool.put(
            joint
                .replace(options.value("s").unwrap_or("\n"))
                .unwrap_or_default(),
        );
        tool.print([before, sign, &padding, digits, after].concat())
            .await?;
        next = number.checked_add(step);
    }
    tool.print(joint.map_or("", |_| "\n")).await
}

pub async fn expr(tool: &mut Tool<'_>) -> Done {
    let mut args = tool.call.args;
    let value = evaluate(&mut args, 0)?;
    if let Some(extra) = args.first() {
        return usage(format!("syntax error: unexpected argument '{extra}'"));
    }
    tool.status = is_false(&value).into();
    tool.print(value + "\n").await
}

fn take<'a>(args: &mut &'a [String]) -> Done<&'a str> {
    args.split_off_first()
        .map(String::as_str)
        .ok_or(Stop::Error("syntax error: missing argument".into()))
}

fn evaluate(args: &mut &[String], level: usize) -> Done<String> {
    let Some(operators) = OPERATORS.get(level) else {
        return primary(args);
    };
    let mut left = evaluate(args, level + 1)?;
    while args
        .first()
        .is_some_and(|arg| operators.contains(&arg.as_str()))
    {
        left = apply(take(args)?, left, evaluate(args, level + 1)?)?;
    }
    Ok(left)
}

fn primary(args: &mut &[String]) -> Done<String> {
    Ok(match take(args)? {
        "(" => {
            let inner = evaluate(args, 0)?;
            take(args)?;
            inner
        }
        "+" => take(args)?.to_owned(),
        "length" => primary(args)?.chars().count().to_string(),
        "match" => apply(":", primary(args)?, primary(args)?)?,
        "index" => {
            let (text, wanted) = (primary(args)?, primary(args)?);
            text.chars()
                .position(|c| wanted.contains(c))
                .map_or(0, |at| at + 1)
                .to_string()
        }
        "substr" => match (
            primary(args)?,
            primary(args)?.parse::<usize>(),
            primary(args)?.parse(),
        ) {
            (text, Ok(start @ 1..), Ok(length)) => {
                text.chars().skip(start - 1).take(length).collect()
            }
            _ => String::new(),
        },
        word => word.to_owned(),
    })
}

fn apply(operator: &str, left: String, right: String) -> Done<String> {
    let numbers = left.parse::<i128>().ok().zip(right.parse::<i128>().ok());
    Ok(match operator {
        "|" => [left, right]
            .into_iter()
            .find(|value| !is_false(value))
            .unwrap_or("0".into()),
        "&" if is_false(&left) || is_false(&right) => "0".to_owned(),
        "&" => left,
        ":" => {
            let pattern = Pattern::new(
                &format!("^{}", right.trim_start_matches('^')),
                Syntax::Basic,
                false,
            )?;
            let group = usize::from(pattern.group_count() > 1);
            let found = pattern
                .groups(left.as_bytes(), 0, true)?
                .and_then(|groups| groups.get(group)?.clone());
            let text = found.and_then(|range| left.get(range)).unwrap_or_default();
            if group > 0 {
                text.to_owned()
            } else {
                text.chars().count().to_string()
            }
        }
        "+" | "-" | "*" | "/" | "%" => {
            let (left, right) = numbers.ok_or(Stop::Error("non-integer argument".into()))?;
            let results = [
                left.checked_add(right),
                left.checked_sub(right),
                left.checked_mul(right),
                left.checked_div(right),
                left.checked_rem(right),
            ];
            let result = "+-*/%".find(operator).and_then(|at| results[at]);
            result
                .ok_or(Stop::Error(
                    if right == 0 {
                        "division by zero"
                    } else {
                        "the result is too large"
                    }
                    .into(),
                ))?
                .to_string()
        }
        _ => {
            let order = numbers.map_or_else(|| left.cmp(&right), |(left, right)| left.cmp(&right));
            let sign = ['<', '=', '>'][(order as i8 + 1) as usize];
            u8::from(if operator == "!=" {
                order.is_ne()
            } else {
                operator.contains(sign)
            })
            .to_string()
        }
    })
}

fn is_false(value: &str) -> bool {
    value.is_empty() || value.parse() == Ok(0)
}
