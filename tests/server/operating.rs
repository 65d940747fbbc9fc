//! Statistics, the config file, and running as a service.

use std::fs;
use std::os::unix::net::UnixDatagram;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Client, PATIENCE, Reply, spare_port, wait_until};
use crate::{connected, quick};

/// The directives that the files shipped with Redis 7 and 8, Valkey and Debian leave uncommented.
const STOCK_DIRECTIVES: &str = "protected-mode yes;tcp-backlog 511;timeout 0;tcp-keepalive 300;\
    daemonize no;supervised auto;loglevel notice;databases 16;always-show-logo no;\
    hide-user-data-from-log yes;set-proc-title yes;proc-title-template \"{title} {server-mode}\";\
    locale-collate \"\";stop-writes-on-bgsave-error yes;rdbcompression yes;rdbchecksum yes;\
    dbfilename dump.rdb;rdb-del-sync-files no;replica-serve-stale-data yes;replica-read-only yes;\
    repl-diskless-sync yes;repl-diskless-sync-delay 5;repl-diskless-sync-max-replicas 0;\
    repl-diskless-load disabled;dual-channel-replication-enabled no;repl-disable-tcp-nodelay no;\
    replica-priority 100;acllog-max-len 128;lazyfree-lazy-eviction no;lazyfree-lazy-user-flush no;\
    oom-score-adj no;oom-score-adj-values 0 200 800;disable-thp yes;appendonly no;\
    appendfilename \"appendonly.aof\";appenddirname \"appendonlydir\";appendfsync everysec;\
    no-appendfsync-on-rewrite no;auto-aof-rewrite-min-size 64mb;aof-load-truncated yes;\
    aof-use-rdb-preamble yes;aof-timestamp-enabled no;lua-time-limit 5000;\
    slowlog-log-slower-than 10000;slowlog-max-len 128;latency-monitor-threshold 0;\
    notify-keyspace-events \"\";list-compress-depth 0;activerehashing yes;\
    client-output-buffer-limit normal 0 0 0;client-output-buffer-limit replica 256mb 64mb 60;\
    client-output-buffer-limit pubsub 32mb 8mb 60;hz 10;dynamic-hz yes;jemalloc-bg-thread yes;\
    aof-rewrite-incremental-fsync yes;rdb-save-incremental-fsync yes;";

#[test]
fn commands_and_errors_are_counted_until_a_reset() {
    let (_server, mut client) = connected();
    client.ok("CONFIG RESETSTAT");
    client.pipeline(&["SET a 1", "LPUSH a 1", "LPUSH b 1", "LPUSH", "NOSUCH"]);
    let info = client.ok("INFO all").text();
    let line = |name: &str| info.lines().find(|line| line.starts_with(name)).expect(name);
    assert!(line("cmdstat_lpush:calls=2,").ends_with("rejected_calls=1,failed_calls=1"));
    assert_eq!(line("errorstat_ERR"), "errorstat_ERR:count=2");
    assert_eq!(line("errorstat_WRONGTYPE"), "errorstat_WRONGTYPE:count=1");
    assert!(line("latency_percentiles_usec_set:p50=").contains(",p99.9="));
    let histogram = client.ok("LATENCY HISTOGRAM LPUSH");
    assert_eq!(histogram.field("lpush").field("calls").integer(), 2);
    assert!(!client.ok("INFO").text().contains("cmdstat_"));
    client.ok("CONFIG RESETSTAT");
    assert!(!client.ok("INFO commandstats").text().contains("lpush"));
}

#[test]
fn slow_commands_are_kept_abridged_and_without_secrets() {
    let (_server, mut client) = connected();
    client.ok("CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 2 latency-monitor-threshold 1");
    client.call(&["EVAL", "for i = 1, 3000000 do end", "0"]);
    client.ok("CONFIG SET masterauth hunter2");
    client.ok(&format!("SADD {}{}", "k".repeat(130), " m".repeat(40)));
    let log = client.ok("SLOWLOG GET");
    let [sadd, config] = log.items() else { panic!("{log:?}") };
    let args = sadd.items()[3].items();
    assert!(args[1].text().ends_with("k... (2 more bytes)"));
    assert_eq!(args[31..], [Reply::bulk("... (11 more arguments)")]);
    assert!(sadd.items()[4].text().starts_with("127.0.0.1:"));
    assert_eq!(config.items()[3].items()[3].text(), "(redacted)");
    assert!(!client.ok("LATENCY HISTORY command").items().is_empty());
}

#[test]
fn a_stock_file_starts_under_systemd_and_is_rewritten() {
    let folder = tempfile::tempdir().unwrap();
    let [file, socket, pid_file] = ["conf", "socket", "pid"].map(|name| folder.path().join(name));
    let text = STOCK_DIRECTIVES.replace(';', "\n") + &format!("pidfile {}\n", pid_file.display());
    fs::write(&file, text).unwrap();
    let systemd = UnixDatagram::bind(&socket).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let expect = |state: &str| {
        let mut message = [0; 64];
        let len = systemd.recv(&mut message).unwrap();
        assert_eq!(message[..len].trim_ascii(), state.as_bytes());
    };
    let launch = quick().config_file(&file).set("logfile", "../messages");
    let mut server = launch.env("NOTIFY_SOCKET", &socket).prepare();
    fs::create_dir_all(server.dir()).unwrap();
    server.start();
    expect("READY=1");
    assert_eq!(fs::read_to_string(&pid_file).unwrap(), format!("{}\n", server.pid()));
    let rewrite = ["MULTI", "CONFIG SET maxmemory 1gb", "CONFIG REWRITE", "EXEC"];
    assert_eq!(server.client().pipeline(&rewrite)[3].items(), [Reply::ok(), Reply::ok()]);
    wait_until("the file is rewritten", || {
        fs::read_to_string(&file).unwrap().contains("\nmaxmemory 1073741824\n")
    });
    server.stop();
    expect("STOPPING=1");
    assert!(!pid_file.exists());
    let messages = fs::read_to_string(server.dir().join("../messages")).unwrap();
    assert!(messages.contains("These settings have no effect here: activerehashing"));
}

#[test]
fn a_daemon_listens_by_the_time_its_parent_ends() {
    struct Daemon(Pid);
    impl Drop for Daemon {
        fn drop(&mut self) {
            kill_process(self.0, Signal::KILL).unwrap();
        }
    }

    let mut parent = quick().set("daemonize", "yes").set("pidfile", "../pid").prepare();
    parent.spawn();
    assert!(parent.wait().success(), "{}", parent.output());
    let pid = fs::read_to_string(parent.dir().join("../pid")).unwrap();
    let _daemon = Daemon(Pid::from_raw(pid.trim().parse().unwrap()).unwrap());
    assert_eq!(Client::connect(parent.port()).unwrap().info("process_id"), pid.trim());
    parent.set("port", &spare_port().to_string());
    parent.spawn();
    assert!(!parent.wait().success(), "a second server took the same folder");
    assert!(parent.output().starts_with("perdure: "));
}
