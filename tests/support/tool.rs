//! Runs the tools, and makes data for them.

use std::path::Path;
use std::process::{Command, Stdio};

use super::Client;

pub struct Ran {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// Runs `perdure` in `folder` with the words of `line`.
pub fn tool(folder: &Path, line: &str) -> Ran {
    tool_fed(folder, line, Stdio::null())
}

pub fn tool_fed(folder: &Path, line: &str, input: impl Into<Stdio>) -> Ran {
    let mut command = Command::new(env!("CARGO_BIN_EXE_perdure"));
    command.args(line.split_whitespace()).current_dir(folder).stdin(input);
    let output = command.output().expect("the binary runs");
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    let code = output.status.code().unwrap_or_else(|| panic!("`{line}` crashed: {stderr}"));
    Ran { code, stdout: output.stdout, stderr }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.text(), self.stderr);
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.stdout).expect("one JSON value")
    }
}

/// A command that needs Redis 7.4 or Valkey 9.
pub const FIELD_DEADLINE: &str = "HPEXPIREAT small:hash 4102444800000 FIELDS 1 a";
/// A function library, which needs Redis 7.
pub const LIBRARY: &str =
    "#!lua name=sample\nredis.register_function('one', function() return 1 end)";

/// Writes small and large values of every type, the same on every server since Redis 6.2.
pub fn write_sample(client: &mut Client) {
    let mut commands = vec![
        "SET small:string hello PXAT 4102444800000",
        "SET small:number -12345",
        "SETBIT large:string 9000000 1",
        "PFADD small:counter a b c",
        "RPUSH small:list a 1 a",
        "SADD small:set a b",
        "SADD small:numbers 3 -1 70000",
        "ZADD small:zset -inf a 0.1 b 1e300 c inf d",
        "HSET small:hash a 1 b two",
        "XADD small:stream 1-1 a 1 b 2",
        "XADD small:stream 2-0 c 3",
        "XGROUP CREATE small:stream readers 0",
        "XREADGROUP GROUP readers ann COUNT 1 STREAMS small:stream >",
        "XCLAIM small:stream readers ann 0 1-1 TIME 1700000000000 RETRYCOUNT 3",
        "XGROUP CREATECONSUMER small:stream readers idle",
    ];
    let large = (1..=700).flat_map(|n| {
        [
            format!("RPUSH large:list item-{n}"),
            format!("SADD large:set member-{n}"),
            format!("ZADD large:zset {n}.5 member-{n}"),
            format!("HSET large:hash field-{n} {n}"),
            format!("XADD large:stream {n}-0 number {n}"),
        ]
    });
    let large: Vec<_> = large.collect();
    commands.extend(large.iter().map(String::as_str));
    commands.extend([
        "PEXPIREAT large:set 4102444800001",
        "SELECT 9",
        "SET elsewhere 9",
        "SELECT 0",
    ]);
    assert_eq!(client.pipeline(&commands).iter().find(|reply| reply.is_error()), None);
    assert!(!client.call(&[&b"SET"[..], b"\xff\x00\r\n", b"\xfe\""]).is_error());
    assert!(!client.call(&["SET", "", ""]).is_error());
}
