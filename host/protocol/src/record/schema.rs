//! Keeps the published schema the same as the types. The black-box tests check real logs against
//! it.

use super::Line;
use schemars::generate::SchemaSettings;

#[test]
fn the_published_schema_is_that_of_the_types() {
    let mut schema = SchemaSettings::draft2020_12()
        .into_generator()
        .into_root_schema_for::<Line>();
    schema.insert("title".into(), "A line of a wasmhost audit log".into());
    let derived = serde_json::to_string_pretty(&schema).unwrap() + "\n";

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/audit.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, &derived).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == derived,
        "the records have changed: run `UPDATE_SCHEMA=1 scripts/test --lib schema`"
    );
}
