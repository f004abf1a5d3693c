//! What a tool's author sees in their own unit tests.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmhost_guest::{Error, Value, http, json, tasks, testing, tool, tools};

#[derive(Clone, Deserialize, Serialize, JsonSchema)]
struct Line {
    number: u32,
    text: String,
}

type Fallible<T> = Result<T, std::num::ParseIntError>;

/// Picks lines.
///
/// At most `limit`.
#[tool]
fn pick(
    /// Where to look.
    lines: &[Line],
    containing: &str,
    limit: Option<usize>,
    #[serde(default)] r#loop: bool,
) -> Vec<Line> {
    lines
        .iter()
        .filter(|line| r#loop || line.text.contains(containing))
        .take(limit.unwrap_or(9))
        .cloned()
        .collect()
}

#[tool(name = "parse-number")]
fn parse(text: String) -> Fallible<i8> {
    text.parse()
}

#[tool]
fn nothing() {}

wasmhost_guest::export!(pick, parse, nothing);

#[test]
fn a_signature_becomes_schemas_and_a_doc_comment_the_description() {
    let tool = testing::definition::<pick>();
    assert_eq!(
        (&*tool.name, &*tool.description),
        ("pick", "Picks lines.\n\nAt most `limit`.")
    );
    assert_eq!(
        tool.input_schema["required"],
        json!(["lines", "containing"])
    );
    assert_eq!(
        tool.input_schema["properties"]["lines"]["description"],
        "Where to look."
    );
    assert_eq!(tool.input_schema["properties"]["loop"]["default"], false);
    assert_eq!(
        tool.output_schema.unwrap()["items"]["properties"]["text"]["type"],
        "string"
    );
    assert_eq!(testing::definition::<parse>().name, "parse-number");
}

#[test]
fn a_value_is_the_result_and_an_err_is_a_failure_under_any_alias() {
    let lines = json!([{ "number": 1, "text": "a" }, { "number": 2, "text": "b" }]);
    assert_eq!(
        testing::call::<pick>(json!({ "lines": lines, "containing": "b" })),
        Ok(json!([lines[1]]))
    );
    assert_eq!(testing::call::<parse>(json!({ "text": "7" })), Ok(json!(7)));
    assert_eq!(
        testing::call::<parse>(json!({ "text": "x" })),
        Err("invalid digit found in string".into())
    );
    assert_eq!(testing::call::<nothing>(json!({})), Ok(Value::Null));
}

#[test]
fn wrong_input_names_the_field_and_its_type() {
    for (input, complaint) in [
        (
            json!({ "lines": [{ "number": "1", "text": "" }] }),
            "`lines[0].number`: invalid type: string \"1\", expected u32",
        ),
        (
            json!({ "lines": [{ "number": 1 }] }),
            "`lines[0]`: missing field `text`, expected string",
        ),
        (
            json!({ "lines": [] }),
            "missing field `containing`, expected string",
        ),
        (
            json!({ "line": [] }),
            "`line`: unknown field `line`, expected one of `lines`, `containing`, `limit`, `loop`",
        ),
    ] {
        assert_eq!(testing::call::<pick>(input), Err(complaint.into()));
    }
}

#[test]
fn the_host_refuses_until_the_test_answers() {
    assert!(matches!(
        tools::call::<u8>("add", [1, 2]),
        Err(Error::Denied(_))
    ));
    testing::on_tool("add", |input| {
        Ok(json!(
            input[0].as_u64().unwrap() + input[1].as_u64().unwrap()
        ))
    });
    assert_eq!(tools::call("add", [1, 2]), Ok(3));

    assert!(matches!(tasks::Task::same("").run(), Err(Error::Denied(_))));
    testing::on_task(|task| {
        let mut report = tasks::Report::default();
        report.stdout = task.stdin;
        Ok(report)
    });
    assert_eq!(tasks::Task::same("").stdin("x").run().unwrap().stdout, b"x");
}

#[test]
fn a_redirect_is_followed_and_headers_stay_with_their_origin() {
    testing::on_http(|request| {
        let location = match &*request.url {
            "https://a.example/x/start?q=a%20%26" => "next",
            "https://a.example/x/next" => "/last",
            "https://a.example/last" if !request.headers.is_empty() => "//b.example/end",
            "https://a.example/loop" => "loop",
            url => {
                return Ok(http::Response::new(
                    200,
                    format!("{url} {}", request.headers.len()),
                ));
            }
        };
        let mut response = http::Response::new(302, "");
        response
            .headers
            .push(("location".to_owned(), location.to_owned()));
        Ok(response)
    });
    let response = http::get("https://a.example/x/start#top")
        .query("q", "a &")
        .header("x-key", 1)
        .send()
        .unwrap();
    assert_eq!(response.text().unwrap(), "https://b.example/end 0");
    assert!(
        http::get("https://a.example/loop")
            .send()
            .unwrap_err()
            .to_string()
            .contains("redirects")
    );
    assert_eq!(
        http::post("https://a.example/loop").send().unwrap().status,
        302
    );
}

#[test]
fn a_command_is_refused_until_the_test_answers_it() {
    use wasmhost_guest::process::{Command, Output, Status};

    let count = || Command::new("wc").args(["-l"]).output();
    assert!(count().unwrap_err().to_string().contains("on_command"));
    wasmhost_guest::testing::on_command(|command| {
        Ok(Output {
            status: Status::Exited(3),
            stdout: command.args.join("+").into(),
            stderr: Vec::new(),
        })
    });
    let output = count().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (3, &b"wc+-l"[..]));
}
