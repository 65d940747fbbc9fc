//! Real client libraries and tools. `tests/clients` has their programs and their versions.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::{Launch, PATIENCE, Program, Server, spare_port, wait_until};

fn in_project(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    assert!(path.exists(), "{} is missing: run `tests/interop --install`", path.display());
    path
}

/// A command that cannot outlive a failed test for long.
fn bounded(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=2", &PATIENCE.as_secs().to_string()]).arg(program.as_ref());
    command
}

/// Runs a program to its successful end, and kills the server whenever it prints `crash`.
/// Returns how often it did.
fn run_client(launch: Launch, file: &str, scenario: &str) -> usize {
    let mut server = launch.start();
    let mut command = match file.ends_with(".py") {
        true => bounded(in_project("target/clients/python/bin/python")),
        false => bounded("node"),
    };
    let errors = server.home().join("client-errors");
    command.arg(in_project("tests/clients").join(file));
    command.args([&server.port().to_string(), scenario]);
    command.env("NODE_PATH", in_project("target/clients/node_modules"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(std::fs::File::create(&errors).unwrap()).spawn().unwrap();
    let mut crashes = 0;
    for line in BufReader::new(child.stdout.take().unwrap()).lines() {
        if line.unwrap() == "crash" {
            server.kill_and_restart();
            writeln!(child.stdin.as_mut().unwrap(), "restarted").unwrap();
            crashes += 1;
        }
    }
    let status = child.wait().unwrap();
    assert!(status.success(), "{scenario}: {status}\n{}", std::fs::read_to_string(errors).unwrap());
    crashes
}

#[test]
fn redis_py_works_in_both_protocols_and_its_lock_excludes() {
    for scenario in ["resp2", "resp3", "lock"] {
        run_client(Launch::perdure(), "libraries.py", scenario);
    }
}

#[test]
fn redis_py_caches_on_the_client_until_the_key_changes() {
    run_client(Launch::perdure(), "libraries.py", "client-side-cache");
}

#[test]
fn redis_py_works_as_a_cluster_client() {
    run_client(Launch::perdure().set("cluster-enabled", "yes"), "libraries.py", "cluster");
}

#[test]
fn django_caches() {
    run_client(Launch::perdure(), "libraries.py", "django");
}

#[test]
fn node_redis_and_ioredis_work() {
    for scenario in ["node-redis", "ioredis"] {
        run_client(Launch::perdure(), "libraries.js", scenario);
    }
}

#[test]
fn bullmq_loses_no_accepted_job_in_a_crash() {
    assert_eq!(run_client(Launch::perdure(), "libraries.js", "bullmq"), 1);
}

#[test]
fn celery_loses_no_accepted_task_in_a_crash() {
    assert_eq!(run_client(Launch::perdure(), "celery_queue.py", "celery"), 1);
}

/// Runs `redis-cli` or `redis-benchmark`, and checks that its output has each of `expected`.
#[track_caller]
fn run_tool(server: &Server, tool: &str, options: &str, input: &str, expected: &[&str]) {
    let input_file = server.home().join("input");
    std::fs::write(&input_file, input).unwrap();
    let mut command = bounded(Program::Redis.binary(tool));
    command.args(["-h", "127.0.0.1", "-p", &server.port().to_string()]).args(options.split(' '));
    let output = command.stdin(std::fs::File::open(input_file).unwrap()).output().unwrap();
    let [text, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success() && errors.is_empty(), "{options}: {text}{errors}");
    for part in expected {
        assert!(text.contains(part), "{options}: no `{part}` in {text}");
    }
}

#[test]
fn redis_cli_pipes_keys_in_and_finds_the_big_and_the_hot_ones() {
    let server = Launch::perdure().set("maxmemory-policy", "allkeys-lfu").start();
    let input: String =
        (0..1000).map(|n| format!("SET key:{n} {n}\r\nRPUSH long {n}\r\nGET key:7\r\n")).collect();
    run_tool(&server, "cli", "--pipe", &input, &["errors: 0, replies: 3000"]);
    run_tool(&server, "cli", "--bigkeys", "", &["Sampled 1001 keys", "\"long\" has 1000 items"]);
    run_tool(&server, "cli", "--memkeys", "", &["Sampled 1001 keys", "found \"long\" has"]);
    run_tool(&server, "cli", "--hotkeys", "", &["keyname: \"key:7\""]);
}

#[test]
fn redis_benchmark_runs_its_default_tests() {
    let server = Launch::perdure().start();
    run_tool(&server, "benchmark", "-n 200 -c 10 -q", "", &["PING_INLINE: ", "MSET (10 keys): "]);
    assert_eq!(server.client().ok("GET counter:__rand_int__").text(), "200");
}

#[test]
fn prometheus_exporter_scrapes_without_an_error() {
    let server = Launch::perdure().start();
    server.client().pipeline(&["SET a 1", "RPUSH jobs x y z", "XADD events * a 1"]);
    let address = format!("127.0.0.1:{}", spare_port());
    let mut command =
        bounded(in_project("target/clients/debian/usr/bin/prometheus-redis-exporter"));
    command.arg(format!("--redis.addr=redis://127.0.0.1:{}", server.port()));
    command.arg(format!("--web.listen-address={address}"));
    command.args(["--check-keys=jobs", "--check-streams=events", "--check-key-groups=(.*)"]);
    let exporter = command.stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the exporter listens", || TcpStream::connect(&address).is_ok());
    let (mut stream, mut metrics) = (TcpStream::connect(&address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut metrics).unwrap();
    let pid = rustix::process::Pid::from_child(&exporter);
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    let log = String::from_utf8(exporter.wait_with_output().unwrap().stderr).unwrap();
    assert!(!log.contains("level=error"), "{log}");
    for expected in [
        "redis_up 1",
        r#"redis_exporter_last_scrape_error{err=""} 0"#,
        r#"redis_db_keys{db="db0"} 3"#,
        r#"redis_commands_total{cmd="rpush"} 1"#,
        r#"redis_key_size{db="db0",key="jobs"} 3"#,
        r#"redis_stream_length{db="db0",stream="events"} 1"#,
        r#"redis_key_group_count{db="db0",key_group="jobs"} 1"#,
    ] {
        assert!(metrics.lines().any(|line| line == expected), "no `{expected}` in {metrics}");
    }
}
