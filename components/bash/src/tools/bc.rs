//! `bc`, as a calculator: exact decimals, variables, `scale` and `sqrt`. It has no statements and no library.

use super::tool::{Done, Stop, Tool, usage};
use num_bigint::{BigInt, Sign};
use std::collections::HashMap;

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 4] = [
    &["<=", ">=", "==", "!=", "<", ">"],
    &["+", "-"],
    &["*", "/", "%"],
    &["^"],
];
const LINE_LENGTH: usize = 68;

/// `digits`, of which the last `scale` are after the point.
#[derive(Clone, Default)]
struct Number {
    digits: BigInt,
    scale: u32,
}

struct Calculator<'a> {
    rest: &'a str,
    variables: HashMap<&'a str, Number>,
}

pub async fn bc(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("l|mathlib q|quiet")?;
    let mut text = String::new();
    for name in options.operands.iter().map(String::as_str).chain(["-"]) {
        text += &String::from_utf8_lossy(&tool.read(name).await?);
    }
    let scale = Number {
        digits: if options.has("l") { 20 } else { 0 }.into(),
        scale: 0,
    };
    let mut calculator = Calculator {
        rest: "",
        variables: HashMap::from([("scale", scale)]),
    };
    for statement in text
        .split([';', '\n'])
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .take_while(|it| *it != "quit")
    {
        let assignment = statement
            .split_once('=')
            .filter(|(name, value)| is_variable(name.trim()) && !value.starts_with('='));
        calculator.rest = assignment.map_or(statement, |(_, value)| value);
        let value = calculator.evaluate(0)?;
        if !calculator.rest.trim().is_empty() {
            return Err(unsupported(statement));
        }
        match assignment {
            Some((name, _)) => drop(calculator.variables.insert(name.trim(), value)),
            None => tool.put(
                Vec::from_iter(value.text().as_bytes().chunks(LINE_LENGTH)).join(&b"\\\n"[..]),
            ),
        }
        tool.put(if assignment.is_some() { "" } else { "\n" });
    }
    Ok(())
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !matches!(name, "ibase" | "obase" | "last")
}

fn unsupported(text: &str) -> Stop {
    Stop::Error(format!(
        "cannot read '{text}'. Only arithmetic, variables, scale and sqrt are here. Use awk or python"
    ))
}

impl Calculator<'_> {
    fn eat(&mut self, wanted: &str) -> bool {
        self.rest
            .trim_start()
            .strip_prefix(wanted)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn scale(&self) -> Done<u32> {
        u32::try_from(self.variables["scale"].at(0)).or_else(|_| usage("scale is out of range"))
    }

    fn evaluate(&mut self, level: usize) -> Done<Number> {
        let Some(operators) = OPERATORS.get(level) else {
            return self.primary();
        };
        let mut left = self.evaluate(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            let right = self.evaluate(level + usize::from(*operator != "^"))?;
            left = left.apply(operator, &right, self.scale()?)?;
        }
        Ok(left)
    }

    fn primary(&mut self) -> Done<Number> {
        if self.eat("-") {
            return self.primary().map(|number| Number {
                digits: -number.digits,
                ..number
            });
        }
        let is_root = self.eat("sqrt(");
        if is_root || self.eat("(") {
            let inner = self.evaluate(0)?;
            let scale = inner.scale.max(self.scale()?);
            return match (self.eat(")"), is_root, inner.digits.sign()) {
                (false, ..) => Err(unsupported(self.rest)),
                (_, false, _) => Ok(inner),
                (.., Sign::Minus) => usage("Square root of a negative number"),
                _ => Ok(Number {
                    digits: inner.at(2 * scale).sqrt(),
                    scale,
                }),
            };
        }
        let (text, word) = (self.rest.trim_start(), |c: char| {
            c.is_ascii_alphanumeric() || c == '.' || c == '_'
        });
        let (word, rest) = text.split_at(text.find(|c| !word(c)).unwrap_or(text.len()));
        self.rest = rest;
        if is_variable(word) {
            return Ok(self.variables.get(word).cloned().unwrap_or_default());
        }
        let (whole, fraction) = word.split_once('.').unwrap_or((word, ""));
        let digits = [whole, fraction]
            .concat()
            .parse()
            .map_err(|_| unsupported(text))?;
        Ok(Number {
            digits,
            scale: fraction.len() as u32,
        })
    }
}

impl Number {
    /// Its digits with `scale` of them after the point, cut off and not rounded.
    fn at(&self, scale: u32) -> BigInt {
        let factor = BigInt::from(10).pow(scale.abs_diff(self.scale));
        if scale >= self.scale {
            &self.digits * factor
        } else {
            &self.digits / factor
        }
    }

    fn cut(&self, scale: u32) -> Self {
        Self {
            digits: self.at(scale.min(self.scale)),
            scale: scale.min(self.scale),
        }
    }

    fn apply(&self, operator: &str, other: &Self, wanted: u32) -> Done<Self> {
        let scale = self.scale.max(other.scale);
        Ok(match operator {
            "+" => Self {
                digits: self.at(scale) + other.at(scale),
                scale,
            },
            "-" => Self {
                digits: self.at(scale) - other.at(scale),
                scale,
            },
            "*" => Self {
                digits: &self.digits * &other.digits,
                scale: self.scale + other.scale,
            }
            .cut(scale.max(wanted)),
            "/" | "%" if other.digits.sign() == Sign::NoSign => return usage("Divide by zero"),
            "/" => Self {
                digits: self.at(scale + wanted) / other.at(scale),
                scale: wanted,
            },
            "%" => self.apply(
                "-",
                &self
                    .apply("/", other, wanted)?
                    .apply("*", other, u32::MAX)?,
                wanted,
            )?,
            "^" => {
                let power = i16::try_from(other.at(0)).ok().filter(|_| other.scale == 0);
                let power = power.ok_or(Stop::Error(
                    "the exponent must be a small whole number".into(),
                ))?;
                let times = u32::from(power.unsigned_abs());
                let exact = Self {
                    digits: self.digits.pow(times),
                    scale: self.scale * times,
                };
                if power < 0 {
                    Self {
                        digits: 1.into(),
                        scale: 0,
                    }
                    .apply("/", &exact, wanted)?
                } else {
                    exact.cut(wanted.max(self.scale))
                }
            }
            _ => {
                let order = self.at(scale).cmp(&other.at(scale));
                let sign = ['<', '=', '>'][(order as i8 + 1) as usize];
                Self {
                    digits: u8::from(if operator == "!=" {
                        order.is_ne()
                    } else {
                        operator.contains(sign)
                    })
                    .into(),
                    scale: 0,
                }
            }
        })
    }

    fn text(&self) -> String {
        let digits = self.digits.magnitude().to_string();
        let padded = "0".repeat((self.scale as usize).saturating_sub(digits.len())) + &digits;
        let (whole, fraction) = padded.split_at(padded.len() - self.scale as usize);
        match self.digits.sign() {
            Sign::NoSign => "0".to_owned(),
            sign => [
                if sign == Sign::Minus { "-" } else { "" },
                whole,
                if self.scale > 0 { "." } else { "" },
                fraction,
            ]
            .concat(),
        }
    }
}
