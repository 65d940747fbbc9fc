//! `perdure inspect`

use std::fs;

use serde_json::json;

use crate::support::tool::tool;
use crate::{connected, for_each};

#[test]
fn the_report_says_where_the_bytes_go() {
    let (server, mut client) = connected();
    for_each(&mut client, 100..400, |n| format!("SET user:{n}:name 12345678 EX 7200"));
    for_each(&mut client, 0..130, |n| format!("ZADD scores {n} player-{n}"));
    client.ok("SELECT 3");
    client.ok("SETRANGE blob 9999 x");
    let report = tool(&server.home(), "inspect data --json --top 2").exits(0).json();

    let user_bytes = 300 * ("user:100:name".len() + 8 + 8);
    assert_eq!((&report["keys"], &report["types"]["string"]["keys"]), (&json!(302), &json!(301)));
    assert_eq!(report["databases"]["3"]["keys"], 1);
    assert_eq!(report["ttls"][3], json!({"ttl": "under a day", "keys": 300, "bytes": user_bytes}));
    let names = json!({"prefix": "user:*:name", "keys": 300, "bytes": user_bytes});
    let users = report["prefixes"].as_array().unwrap().iter().find(|it| it["prefix"] == "user:");
    assert_eq!(users.unwrap()["children"][0]["children"][0], names);
    let biggest: Vec<_> = report["biggest"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["key"], it["length"]]))
        .collect();
    assert!(
        biggest.len() == 2
            && biggest.contains(&json!(["blob", 10000]))
            && biggest.contains(&json!(["scores", 130]))
    );
    let threshold = &report["thresholds"][0];
    assert_eq!(
        json!([threshold["setting"], threshold["needed"]]),
        json!(["zset-max-listpack-entries", 130])
    );

    fs::write(server.home().join("wide.conf"), "zset-max-listpack-entries 256").unwrap();
    let report = tool(&server.home(), "inspect data --json --config wide.conf").exits(0).json();
    assert_eq!(report["thresholds"], json!([]));
}

#[test]
fn a_key_name_stays_text_on_a_terminal_on_a_page_and_in_json() {
    let (server, mut client) = connected();
    client.call(&[&b"SET"[..], b"\"><img src=x>\x1b[2J\xff", b"value"]);
    let text = tool(&server.home(), "inspect data --html page.html").exits(0).text();
    assert!(text.contains(r"<img src=x>\x1b[2J\xff") && !text.contains('\x1b'), "{text}");
    let page = fs::read_to_string(server.home().join("page.html")).unwrap();
    assert!(page.contains("&#34;&#62;&#60;img src=x") && !page.contains("<img"));
    let report = tool(&server.home(), "inspect data --json").exits(0).json();
    assert_eq!(report["biggest"][0]["key"], json!({"base64": "Ij48aW1nIHNyYz14PhtbMkr/"}));
}
