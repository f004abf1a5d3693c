use crate::secrets::{BLANK, Secrets, StreamScrubber, WINDOW_BYTES};
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use proptest::prelude::*;

fn knowing(secret: &str) -> Secrets {
    let secrets = Secrets::default();
    secrets.add(secret, secret);
    secrets
}

#[test]
fn common_encodings_of_a_secret_are_blanked() {
    let mut text = r#"a/b+c="x a%2Fb%2Bc%3D%22x YS9iK2M9Ing= a\/b+c=\"x"#.to_owned();
    knowing("a/b+c=\"x").scrub_text(&mut text);
    assert_eq!(text, "******** **************** ***********= **********");
}

#[test]
fn a_secret_is_blanked_however_each_character_is_escaped_and_a_near_miss_is_not() {
    for (secret, spellings) in [
        (
            "ab/c+d=",
            &[
                "ab/c%2Bd%3D",
                "%61b%2fc%2bd=",
                "ab%252Fc%25252Bd%3D",
                "ab/c d=",
                r"ab\/c\u002Bd\u003d",
                r"ab\\\/c\\u002bd\x3d",
                r"ab\057c\u{2b}d\U0000003d",
                "ab&#x2F;c&#43;d&#0000061;",
                "ab&sol;c&plus;d&equals;",
                r"ab&amp;#47;c\u0026#43;d%26%2361%3B",
                "ab%5C%2Fc&percnt;2Bd%u003D",
            ][..],
        ),
        (
            "a%41&lt;b c\\/",
            &[
                r"a%41&lt;b c\\\/",
                "a%2541%26lt%3Bb+c%5C%2F",
                r"a%41&amp;lt;b c\/",
            ],
        ),
        (
            "pé😀x",
            &[
                r"p\u00e9\ud83d\ude00x",
                "p%C3%A9%F0%9F%98%80x",
                "p&eacute;&#x1F600;x",
            ],
        ),
    ] {
        for spelling in spellings {
            // What stands before it would swallow its start, if the text were decoded as a whole.
            for before in ["", "%", "%4", "&", "&#x", r"\u00"] {
                let mut text = format!("{before}{spelling}.");
                knowing(secret).scrub_text(&mut text);
                assert_eq!(
                    text,
                    format!("{}.", "*".repeat(before.len() + spelling.len())),
                    "{spelling}"
                );
            }
            let mut text = (*spelling).to_owned();
            knowing(&format!("{secret}-other")).scrub_text(&mut text);
            assert_eq!(text, *spelling);
        }
    }
}

#[test]
fn an_escaped_secret_is_found_in_a_headers_name_and_where_a_preview_cuts_it() {
    let secrets = knowing("S3cr/3t+0123456789");
    assert!(
        secrets.is_in_header_name("x-s3cr%2f3t%2b0123456789")
            && !secrets.is_in_header_name("x-s3cr%2f3t")
    );
    let mut json =
        br#"[{"preview":"x=S3cr%2F3t%2"},{"preview":"S3cr\\/3t+0"},{"preview":"S3cr/3t."}]"#
            .to_vec();
    secrets.scrub_json(&mut json);
    assert_eq!(
        json,
        br#"[{"preview":"x=***********"},{"preview":"***********"},{"preview":"S3cr/3t."}]"#
    );
}

#[test]
fn an_end_that_begins_an_escape_and_a_window_that_ends_in_a_secret_hide_nothing() {
    let mut text = "s3cr3t%2Fx%254f".to_owned();
    knowing("s3cr3t/x%4").scrub_text(&mut text);
    assert_eq!(text, "*".repeat(14) + "f");
    let mut text = "s3cr3t%2Fx%5Cf".to_owned();
    knowing("s3cr3t/x\\").scrub_text(&mut text);
    assert_eq!(text, "*".repeat(13) + "f");
    let mut bytes = [
        &vec![b'.'; WINDOW_BYTES - 7][..],
        b"s3cr3t%2Fx",
        &vec![b'.'; WINDOW_BYTES],
    ]
    .concat();
    knowing("s3cr3t/x").scrub(&mut bytes);
    assert_eq!(
        bytes
            .iter()
            .filter(|byte| **byte != b'.')
            .collect::<Vec<_>>(),
        [&b'*'; 10]
    );
}

#[test]
fn what_is_held_back_is_bounded_whatever_the_stream() {
    for unit in ["%", "\\", "&", "%25", "&amp;", r"\u005c", "&#000000000000"] {
        let (mut stream, text) = (
            StreamScrubber::new(knowing("s3cr3t/x")),
            unit.repeat(4000 / unit.len()),
        );
        let passed: usize = text
            .as_bytes()
            .chunks(7)
            .map(|chunk| stream.push(chunk.to_vec().into()).len())
            .sum();
        assert!(text.len() - passed < 1000, "{unit}");
    }
}

#[test]
fn a_secret_is_found_where_a_preview_cuts_it_and_inside_longer_base64() {
    let secrets = knowing("s3cr3t-0123456789");
    let mut json = br#"{"a":"s3cr3t-01","preview":"x=s3cr3t-01"}"#.to_vec();
    secrets.scrub_json(&mut json);
    assert_eq!(json, br#"{"a":"s3cr3t-01","preview":"x=*********"}"#);
    for before in ["", "a", "ab"] {
        let mut text = BASE64_STANDARD_NO_PAD.encode(format!("{before}s3cr3t-0123456789."));
        secrets.scrub_text(&mut text);
        assert!(text.matches('*').count() >= 20, "{text}");
    }
}

#[test]
fn a_line_passes_at_once_and_a_tail_is_held_whatever_it_is() {
    let mut stream = StreamScrubber::new(knowing("secret"));
    assert_eq!(stream.push("data: 1\n\n".into()), "data: 1\n\n");
    assert_eq!(stream.push("zz".into()), "");
    assert_eq!(stream.finish(), "zz");
}

#[test]
fn a_right_guess_before_a_secret_looks_like_a_wrong_one() {
    let scrubbed = |secret: &str, mut text: String| {
        knowing(secret).scrub_text(&mut text);
        text
    };
    let secret = "9f3c71ab52e04d68c1a7";
    for (before, left) in [
        (r"9f\ud80\ud80", ""),
        (r"9e\ud80\ud80", ""),
        ("%3", ""),
        ("%4", ""),
        ("9f", "9f"),
        ("%20 x=", "%20 x="),
    ] {
        let blanks = "*".repeat(before.len() - left.len() + secret.len());
        assert_eq!(
            scrubbed(secret, format!("{before}{secret}")),
            format!("{left}{blanks}")
        );
    }
    assert_eq!(scrubbed("a/9f3c71", "a/%3a/9f3c71".into()), "a/**********");
    let text = "%5Cud80".repeat(9) + "9f3c71ab52e04d68%2Fc1%2Ba7%3D";
    assert_eq!(
        scrubbed("9f3c71ab52e04d68/c1+a7=", text.clone()),
        "*".repeat(text.len())
    );
}

/// What a guest might put next to a secret: parts of escapes, and guesses.
fn fragments() -> impl Strategy<Value = String> {
    let part = r"%|%[2-6]|%25|%5C|%u00|\\|\\x[36]?|\\0?6|\\u(00[36]?|d8|d80|d83d|dc0|de00|\{)?|\\U0{5,6}3?|&|&#x?|&amp;?|[;}/+=. ]|[0-9a-f]{1,2}";
    prop::collection::vec((part, prop_oneof![4 => Just(1), 1 => 2..12_usize]), 0..6).prop_map(
        |parts| {
            parts
                .iter()
                .map(|(part, times)| part.repeat(*times))
                .collect()
        },
    )
}

/// How a server might spell what it echoes.
fn spell(text: &str, way: u8) -> String {
    let quote = |text: &str| {
        percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
    };
    match way {
        0 => text.to_owned(),
        1 => quote(text),
        2 => quote(&quote(text)),
        3 => text.replace('\\', r"\\").replace('/', r"\/"),
        4 => text
            .bytes()
            .map(|byte| format!("%{byte:02x}"))
            .collect::<Vec<_>>()
            .concat(),
        5 => text
            .bytes()
            .map(|byte| format!("\\u{byte:04x}"))
            .collect::<Vec<_>>()
            .concat(),
        _ => text
            .bytes()
            .map(|byte| format!("&#x{byte:x};"))
            .collect::<Vec<_>>()
            .concat(),
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(4000))]

    #[test]
    fn what_a_guest_gets_is_the_same_for_any_secret_whatever_it_puts_around_the_echo(
        digits in ["[0-9a-f]{20}", "[0356]{4}[0-9a-f]{16}"],
        shape in prop::sample::select(&[["", "", ""], ["", "/+", "="], ["/", "", ""], ["", "-", "%4"]][..]),
        (guessed, before, after) in (0..8_usize, fragments(), fragments()),
        (way, spells_all, size) in (0..7_u8, any::<bool>(), 1..400_usize),
    ) {
        let secrets = digits.map(|digits| [shape[0], &digits[..16], shape[1], &digits[16..], shape[2]].concat());
        let around = [format!("{}{before}", &secrets[0][..guessed]), after];
        let [before, after] = around.map(|text| if spells_all { spell(&text, way) } else { text });
        let mut received = Vec::new();
        for secret in &secrets {
            let spelling = spell(secret, way);
            let (mut stream, text) = (StreamScrubber::new(knowing(secret)), format!("{before}{spelling}{after}"));
            let mut chunks: Vec<_> = text.as_bytes().chunks(size).map(|chunk| stream.push(chunk.to_vec().into())).collect();
            chunks.push(stream.finish());
            prop_assert_eq!(&chunks.concat()[before.len()..][..spelling.len()], &vec![BLANK; spelling.len()][..], "{}", text);
            received.push(chunks);
        }
        prop_assert_eq!(&received[0], &received[1]);
    }
}

/// Escapes each character of `text` in the way that the next of `choices` picks.
fn escape(text: &str, choices: &mut impl Iterator<Item = u8>) -> String {
    let spell = |c: char| match (choices.next().unwrap_or(0), u32::from(c)) {
        (0..=3, _) if !"%&\\".contains(c) => c.to_string(),
        (0 | 4, code) => format!("%{code:02X}"),
        (1 | 5, code) => format!("\\u{code:04x}"),
        (2 | 6, code) => format!("&#{code};"),
        (_, code) => format!("&#x{code:x};"),
    };
    text.chars().map(spell).collect()
}

proptest! {
    #![proptest_config(crate::testing::seeded(500))]

    #[test]
    fn chunking_changes_nothing(chunks in prop::collection::vec("(sec|ret|secret|x|\n){0,4}", 0..8)) {
        let mut stream = StreamScrubber::new(knowing("secret"));
        let mut passed: Vec<u8> = chunks.iter().flat_map(|chunk| stream.push(chunk.clone().into())).collect();
        passed.extend(stream.finish());
        prop_assert_eq!(String::from_utf8(passed).unwrap(), chunks.concat().replace("secret", "******"));
    }

    #[test]
    fn a_secret_under_two_layers_of_any_escapes_is_blanked_in_chunks_of_any_size(
        secret in r"[a-f0-9/+=%&;#\\u ]{8,40}[a-f=%&]",
        around in ["[g-t%&\n]{0,200}\\.", "\\.[g-t%&\n]{0,200}"],
        choices in prop::collection::vec(0..8_u8, 0..400),
        size in 1..50_usize,
    ) {
        let choices = &mut choices.into_iter();
        let spelling = escape(&escape(&secret, choices), choices);
        let (mut stream, text) = (StreamScrubber::new(knowing(&secret)), around.join(&spelling));
        let mut passed: Vec<u8> = text.as_bytes().chunks(size).flat_map(|chunk| stream.push(chunk.to_vec().into())).collect();
        passed.extend(stream.finish());
        prop_assert_eq!(String::from_utf8(passed).unwrap(), around.join(&"*".repeat(spelling.len())), "{}", spelling);
    }

    #[test]
    fn scrubbed_json_keeps_its_shape(secret in r#"[n1"\\u0:,é]{6,8}"#, text in "[n1\"\\\\u0:,é\n\u{1}]{0,12}") {
        let mut json = serde_json::to_vec(&serde_json::json!({"n": 10, "u1": format!("{text}{secret}")})).unwrap();
        knowing(&secret).scrub_json(&mut json);
        let value: serde_json::Value = serde_json::from_slice(&json).unwrap();
        prop_assert_eq!(&value["n"], 10);
        prop_assert!(value["u1"].as_str().unwrap().contains('*'));
    }
}
