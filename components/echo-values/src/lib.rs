//! A library component with a function for each kind of value.

use exports::example::values::{other, values};

wit_bindgen::generate!({ generate_all });

struct Component;

export!(Component);

impl Guest for Component {
    fn setting(key: String) -> Option<String> {
        wasi::config::store::get(&key).unwrap()
    }

    fn repeat(text: String, times: u32) -> String {
        println!("repeating");
        text.repeat(times as usize)
    }
}

impl values::Guest for Component {
    fn echo(value: values::Everything) -> values::Everything {
        value
    }

    fn save(file_name: String, text: String, fail: Option<bool>) -> Result<u64, String> {
        std::fs::write(file_name, &text).map_err(|error| format!("{:?}", error.kind()))?;
        if fail == Some(true) {
            Err("told to fail".to_owned())
        } else {
            Ok(text.len() as u64)
        }
    }

    fn ping() {}
}

impl other::GuestCursor for Component {}

impl other::Guest for Component {
    type Cursor = Self;

    fn open() -> other::Cursor {
        other::Cursor::new(Self)
    }

    fn ping() -> String {
        "pong".to_owned()
    }
}
