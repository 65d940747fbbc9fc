//! Three real Sentinels fail a primary over to one of its two replicas.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::support::{Client, Launch, Program, Reply, Server, spare_port, wait_until};

struct Sentinel {
    process: Child,
    port: u16,
}

impl Sentinel {
    fn start(folder: &Path, primary_port: u16) -> Self {
        let port = spare_port();
        let path = folder.join(format!("sentinel-{port}.conf"));
        let settings = format!(
            "bind 127.0.0.1\nport {port}\ndir \"{}\"\n\
             sentinel monitor main 127.0.0.1 {primary_port} 2\n\
             sentinel down-after-milliseconds main 5000\n\
             sentinel failover-timeout main 5000\n",
            folder.display()
        );
        fs::write(&path, settings).unwrap();
        let output = File::create(path.with_extension("log")).unwrap();
        let process =
            Command::new(Program::Redis.binary("sentinel")).arg(path).stdout(output).spawn();
        let sentinel = Self { process: process.unwrap(), port };
        wait_until("the Sentinel listens", || Client::connect(port).is_ok());
        // By default it would take ten seconds to notice each change of role.
        sentinel.ask("SENTINEL DEBUG info-period 500 publish-period 300");
        sentinel
    }

    fn ask(&self, line: &str) -> Reply {
        Client::connect(self.port).unwrap().ok(line)
    }

    fn primary_port(&self) -> u16 {
        self.ask("SENTINEL GET-MASTER-ADDR-BY-NAME main").items()[1].text().parse().unwrap()
    }

    fn knows_everyone(&self) -> bool {
        let is_linked = |replica: &&Reply| replica.field("master-link-status").text() == "ok";
        self.ask("SENTINEL SENTINELS main").items().len() == 2
            && self.ask("SENTINEL REPLICAS main").items().iter().filter(is_linked).count() == 2
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        let _ = self.process.kill().and(self.process.wait());
    }
}

/// A server with a config file, which Sentinel has it rewrite.
fn start(folder: &Path, name: &str, settings: &str) -> Server {
    let path = folder.join(name);
    fs::write(&path, format!("# Managed by Sentinel.\n{settings}\n")).unwrap();
    Launch::perdure().config_file(&path).start()
}

/// Pushes 1, 2, 3... until the server goes, and notes the last that both replicas confirmed.
fn write_until_killed(mut client: Client, list: usize, confirmed: &AtomicU64) {
    for number in 1..100_000 {
        let lines = [format!("RPUSH list{list} {number}"), "WAIT 2 1000".into()];
        let Ok(replies) = client.try_pipeline(&lines) else { return };
        if replies == [Reply::Integer(number as i64), Reply::Integer(2)] {
            confirmed.store(number, Relaxed);
        }
    }
}

#[test]
fn a_failover_keeps_every_confirmed_write_and_the_old_primary_rejoins() {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folder = home.path();
    let mut old = start(folder, "old.conf", "");
    let following = format!("replicaof 127.0.0.1 {}", old.port());
    let sibling = start(folder, "sibling.conf", &following);
    let mut preferred =
        start(folder, "preferred.conf", &format!("{following}\nreplica-priority 1"));
    [&sibling, &preferred].iter().for_each(|replica| replica.catch_up_with(&old));
    let sentinels = [(); 3].map(|()| Sentinel::start(folder, old.port()));
    wait_until("the Sentinels know everyone", || sentinels.iter().all(Sentinel::knows_everyone));

    let confirmed = [(); 4].map(|()| AtomicU64::new(0));
    std::thread::scope(|scope| {
        for (list, confirmed) in confirmed.iter().enumerate() {
            let client = old.client();
            scope.spawn(move || write_until_killed(client, list, confirmed));
        }
        wait_until("writes are confirmed", || confirmed.iter().all(|it| it.load(Relaxed) > 100));
        old.kill();
    });
    wait_until("the Sentinels name the new primary", || {
        sentinels.iter().all(|sentinel| sentinel.primary_port() == preferred.port())
    });
    for (list, confirmed) in confirmed.map(AtomicU64::into_inner).into_iter().enumerate() {
        let found = preferred.client().ok(&format!("LRANGE list{list} 0 {}", confirmed - 1));
        assert_eq!(
            found,
            Reply::Array((1..=confirmed).map(|n| Reply::bulk(n.to_string())).collect())
        );
    }

    preferred.client().ok("SET after failover");
    old.start();
    for replica in [&sibling, &old] {
        // Sentinel closes the connections of a server whose role it changes.
        let expected = format!("master_port:{}", preferred.port());
        wait_until("it follows the new primary", || {
            replica.client().try_call(&["INFO"]).is_ok_and(|info| info.text().contains(&expected))
        });
    }
    drop(sentinels);
    [&sibling, &old].iter().for_each(|replica| replica.assert_mirrors(&preferred));

    // The new roles are in the config files, beside the comments.
    let old_file = || fs::read_to_string(folder.join("old.conf")).unwrap();
    wait_until("the file is rewritten", || old_file().contains("replicaof"));
    preferred.kill_and_restart();
    old.kill_and_restart();
    assert_eq!(preferred.client().info("role"), "master");
    old.assert_mirrors(&preferred);
    assert!(old_file().starts_with("# Managed by"));
}
