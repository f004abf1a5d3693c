//! `[env]`: the guest's variables.

use crate::{
    reader::{Field, Parsed, parse_name},
    tokens::TokenGrant,
};
use serde::Serialize;
use std::collections::BTreeMap;
use toml::de::DeValue;

/// Where one of the guest's variables gets its value.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum EnvValue {
    Literal(String),
    /// Copied from this variable of the host when a session starts.
    Inherited {
        from: String,
    },
}

/// Reads `[env]`. It refuses a variable that copies the source of one of `tokens`, or that has the
/// name of a token's placeholder.
pub(crate) fn read(
    field: &Field,
    tokens: &BTreeMap<String, TokenGrant>,
) -> Parsed<BTreeMap<String, EnvValue>> {
    let mut variables = BTreeMap::new();
    for (name, field) in field.open_table()?.fields() {
        parse_name(name).map_err(|invalid| field.mistake(invalid.problem, invalid.help))?;
        if let Some((token, _)) = tokens
            .iter()
            .find(|(_, token)| token.placeholder.as_deref() == Some(name))
        {
            return Err(field.mistake(
                format!("is also the placeholder of token `{token}`"),
                "remove one of the two",
            ));
        }
        variables.insert(name.to_owned(), read_value(&field, tokens)?);
    }
    Ok(variables)
}

fn read_value(field: &Field, tokens: &BTreeMap<String, TokenGrant>) -> Parsed<EnvValue> {
    let literal = match field.value() {
        DeValue::Table(_) => return read_inherited(field, tokens),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        _ => field.string()?.to_owned(),
    };
    if literal.contains('\0') {
        return Err(field.mistake(
            "holds a NUL character",
            "remove it: a guest would see the value cut short",
        ));
    }
    Ok(EnvValue::Literal(literal))
}

fn read_inherited(field: &Field, tokens: &BTreeMap<String, TokenGrant>) -> Parsed<EnvValue> {
    let source = field
        .table(&["from"])?
        .required("from", "\"HOST_VARIABLE\"")?;
    let from = source.parse(parse_name)?;
    match tokens.iter().find(|(_, token)| {
        let inputs = token.source.inputs();
        inputs.variables.contains(&&*from) || inputs.optional_variables.contains(&&*from)
    }) {
        Some((token, _)) => Err(source.mistake(
            format!("would hand token `{token}` to the guest"),
            "remove it; if a client insists on the variable, set `placeholder` on the token",
        )),
        None => Ok(EnvValue::Inherited { from }),
    }
}
