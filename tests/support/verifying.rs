//! Runs `perdure verify`, and makes differences for it to find.

use std::path::Path;

use super::Client;
use super::tool::tool;

/// Each finding as `status name aspect,aspect`.
#[track_caller]
pub fn findings(folder: &Path, arguments: &str, exit_code: i32) -> Vec<String> {
    let verdict = tool(folder, &format!("verify {arguments} --json")).exits(exit_code).json();
    let text = |value: &serde_json::Value| value.as_str().unwrap_or("?").to_owned();
    let line = |finding: &serde_json::Value| {
        let differences = finding["differences"].as_array().expect("a list");
        let aspects: Vec<_> = differences.iter().map(|it| text(&it["aspect"])).collect();
        let name = finding.get("key").unwrap_or(&finding["library"]);
        format!("{} {} {}", text(&finding["status"]), text(name), aspects.join(","))
    };
    verdict["findings"].as_array().expect("a list").iter().map(line).collect()
}

#[track_caller]
pub fn assert_equal(folder: &Path, arguments: &str) {
    assert_eq!(findings(folder, arguments, 0), [""; 0], "{arguments}");
}

/// Changes one value, one deadline and one group of `write_sample`, and returns the findings.
pub fn change_three_things(client: &mut Client, status: &str) -> [String; 3] {
    client.ok("HSET large:hash field-350 other");
    client.ok("PEXPIREAT large:set 4102444800002");
    client.ok("XGROUP SETID small:stream readers 2-0");
    ["large:hash value", "large:set deadline", "small:stream group"]
        .map(|it| format!("{status} {it}"))
}

/// Values of over a megabyte, which are read in pieces. They are the same on every server.
pub fn write_huge(client: &mut Client) {
    let padding = "x".repeat(1_000);
    let commands: Vec<_> = (0..1_500)
        .flat_map(|n| {
            [
                format!("APPEND huge:string {n}{padding}"),
                format!("RPUSH huge:list {n}{padding}"),
                format!("SADD huge:set {n}{padding}"),
                format!("ZADD huge:zset {n}.1 {n}{padding}"),
                format!("HSET huge:hash {n} {padding}"),
            ]
        })
        .collect();
    for batch in commands.chunks(500) {
        assert_eq!(client.pipeline(batch).iter().find(|reply| reply.is_error()), None);
    }
}
