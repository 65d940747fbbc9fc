//! Cluster mode against a Redis cluster of one, and several servers behind twemproxy.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::support::{Client, Launch, Program, Reply, spare_port, wait_until};

#[rustfmt::skip]
const REQUESTS: &[&str] = &[
    "CLUSTER KEYSLOT plain", "CLUSTER KEYSLOT a{tag}b{other}", "CLUSTER KEYSLOT {}{tag}",
    "CLUSTER KEYSLOT {{tag}}", "CLUSTER KEYSLOT }open{", "MSET {t}a 1 {t}b 2", "MGET a b",
    "CLUSTER COUNTKEYSINSLOT 15891", "CLUSTER COUNTKEYSINSLOT 16384", "CLUSTER GETKEYSINSLOT 0 -1",
    "SELECT 0", "SELECT 1", "MOVE a 1", "SWAPDB 0 1", "COPY {t}a {t}c DB 1", "COPY {t}a {t}c DB 0",
    "SORT {t}l BY x*", "SORT {t}l BY {t}*", "SORT {t}l GET #", "SORT {t}l GET *{t}",
    "SSUBSCRIBE a b", "WATCH a b", "EVAL return 2 a b", "READONLY", "READWRITE", "ASKING",
    "MULTI", "SET a 1", "SET b 2", "EXEC", "MULTI", "MSET a 1 b 2", "EXEC", "DBSIZE",
];

#[test]
fn cluster_mode_answers_as_a_redis_cluster_of_one_does() {
    let launch = |program| Launch::new(program).set("cluster-enabled", "yes");
    let ours = launch(Program::Perdure).start();
    let bus_port = spare_port();
    let redis = launch(Program::Redis).set("cluster-port", &bus_port.to_string()).start();
    let [mut ours, mut theirs] = [ours.client(), redis.client()];
    theirs.ok("CLUSTER ADDSLOTSRANGE 0 16383");
    wait_until("the cluster is up", || theirs.ok("CLUSTER INFO").text().contains("state:ok"));
    for request in REQUESTS {
        assert_eq!(ours.run(request), theirs.run(request), "{request}");
    }
}

struct Proxy(Child);

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn nutcracker_spreads_keys_over_servers_and_a_crash_loses_none() {
    let mut shards = [(); 3].map(|()| Launch::perdure().start());
    let config = shards[0].home().join("nutcracker.yml");
    let start_proxy = |ports: [u16; 3]| {
        let [port, stats_port] = [spare_port(), spare_port()];
        let mut text = format!(
            "shop:\n  listen: 127.0.0.1:{port}\n  redis: true\n  hash: murmur\n  hash_tag: \"{{}}\"\n  \
             distribution: ketama\n  auto_eject_hosts: false\n  servers:\n"
        );
        text.extend((0..3).map(|at| format!("    - 127.0.0.1:{}:1 shard{at}\n", ports[at])));
        std::fs::write(&config, text).unwrap();
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/peers/nutcracker/usr");
        let mut command = Command::new(root.join("sbin/nutcracker"));
        command.args(["-a", "127.0.0.1", "-s", &stats_port.to_string(), "-c"]).arg(&config);
        command.arg("-o").arg(config.with_extension("log"));
        command.env("LD_LIBRARY_PATH", root.join("lib")).stderr(Stdio::null());
        let proxy = Proxy(command.spawn().expect("`tests/interop --install` has unpacked it"));
        wait_until("the proxy listens", || Client::connect(port).is_ok());
        (proxy, Client::connect(port).unwrap())
    };
    let (_proxy, mut client) = start_proxy(shards.each_ref().map(|shard| shard.port()));
    let keys: Vec<_> = (0..300).map(|number| format!("key:{number}")).collect();
    let writes: Vec<_> = keys.iter().map(|key| format!("SET {key} {key}")).collect();
    assert!(client.pipeline(&writes).iter().all(|reply| *reply == Reply::ok()));
    let sizes = shards.each_ref().map(|shard| shard.client().ok("DBSIZE").integer());
    assert!(sizes.iter().sum::<i64>() == 300 && sizes.iter().all(|&size| size > 50), "{sizes:?}");
    client.ok("RPUSH {job}:todo a");
    client.ok("RPOPLPUSH {job}:todo {job}:doing");

    shards.iter_mut().for_each(|shard| shard.kill_and_restart());
    let (_proxy, mut client) = start_proxy(shards.each_ref().map(|shard| shard.port()));
    let keys: Vec<_> = keys.iter().map(String::as_str).collect();
    assert_eq!(client.call(&[&["MGET"], &keys[..]].concat()), Reply::bulks(&keys));
    assert_eq!(client.ok("LRANGE {job}:doing 0 -1"), Reply::bulks(&["a"]));
}
