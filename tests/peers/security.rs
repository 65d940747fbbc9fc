//! ACL against Redis's, and TLS with Redis's own client and server.

use std::process::Command;

use crate::support::certificates::Authority;
use crate::support::{Launch, Program, Reply, wait_until};

#[rustfmt::skip]
const RULES: &[&str] = &[
    "on", "off", "reset", "nopass", "resetpass", ">one", ">two", "allkeys", "resetkeys", "~a*",
    "%R~b", "%W~b", "%W~c", "%X~c", "&news", "&n*", "allchannels", "resetchannels", "+@all", "-@all",
    "+@read", "+@write", "-@dangerous", "-@fast", "+@pubsub", "+@nothing", "+get", "-GET", "+set",
    "+config", "-config|set", "+config|get", "-config", "+select|0", "-select", "+nothing", "nothing",
    "(+copy ~b ~c)", "(+@all %R~* &x)", "(on)", "clearselectors",
];

#[rustfmt::skip]
const REQUESTS: &[&str] = &[
    "GET a1", "GET c", "STRLEN c", "SET c 1", "SET c 1 GET", "COPY b c", "DEL b", "LPOP c", "KEYS *",
    "CONFIG GET a", "CONFIG SET a b", "SELECT 0", "SELECT 1", "PUBLISH news a", "PSUBSCRIBE n*",
    "PSUBSCRIBE ne*", "SUBSCRIBE x", "AUTH a",
];

#[test]
fn random_rules_make_the_same_user_as_in_redis() {
    let servers = [Program::Perdure, Program::Redis].map(|it| Launch::new(it).start());
    let mut clients = servers.each_ref().map(|server| server.client());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut rule = || random.choice(RULES).unwrap();
        let change = format!("ACL SETUSER u {} {}", rule(), rule());
        let mut lines = vec![change.clone(), "ACL GETUSER u".into(), "ACL LIST".into()];
        lines.extend(REQUESTS.iter().map(|request| format!("ACL DRYRUN u {request}")));
        let [ours, theirs] = clients.each_mut().map(|client| client.pipeline(&lines));
        for ((line, ours), theirs) in lines.iter().zip(&ours).zip(&theirs) {
            assert_eq!(ours, theirs, "{line} after {change}");
        }
    }
}

#[test]
fn redis_cli_and_redis_itself_talk_to_perdure_over_mutual_tls() {
    let authority = Authority::new();
    let secure = |program| authority.secure(Launch::new(program).set("tls-replication", "yes"));
    let (launch, port) = secure(Program::Perdure);
    let _first = launch.set("tls-protocols", "TLSv1.2").start();
    let mut cli = Command::new(Program::Redis.binary("cli"));
    cli.args(["-h", "127.0.0.1", "-p", &port.to_string(), "--tls"]);
    for (option, file) in
        [("--cacert", "ca.crt"), ("--cert", "client.crt"), ("--key", "client.key")]
    {
        cli.args([option, &authority.path(file)]);
    }
    assert_eq!(cli.args(["SET", "key", "value"]).output().unwrap().stdout, b"OK\n");

    let (launch, middle_port) = secure(Program::Redis);
    let middle = launch.set("repl-diskless-sync-delay", "0").start();
    middle.client().ok(&format!("REPLICAOF 127.0.0.1 {port}"));
    middle.client().wait_for_info("master_link_status", "up");
    let last = secure(Program::Perdure).0.start();
    last.client().ok(&format!("REPLICAOF 127.0.0.1 {middle_port}"));
    wait_until("the key has passed through Redis", || {
        last.client().run("GET key") == Reply::bulk("value")
    });
}
