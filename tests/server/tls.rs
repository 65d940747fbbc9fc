//! TLS for clients, replicas and MIGRATE.

use std::fs;

use crate::quick;
use crate::support::certificates::Authority;
use crate::support::{Client, Reply, wait_until};

#[test]
fn a_client_gets_in_with_the_certificate_that_the_setting_asks_for() {
    let (own, foreign) = (Authority::new(), Authority::new());
    for (setting, admitted) in
        [("yes", [true, false, false]), ("optional", [true, true, false]), ("no", [true; 3])]
    {
        let (launch, port) = own.secure(quick().set("tls-auth-clients", setting));
        let _server = launch.start();
        let outcomes = [Some(&own), None, Some(&foreign)].map(|it| own.call(port, it, &["PING"]));
        assert_eq!(outcomes.map(|it| it.is_ok()), admitted, "tls-auth-clients {setting}");
        assert!(Client::connect(port).unwrap().try_call(&["PING"]).is_err());
    }
}

#[test]
fn a_large_value_passes_both_ways() {
    let (authority, value) = (Authority::new(), "0123456789".repeat(300_000));
    let (launch, port) = authority.secure(quick());
    let _server = launch.start();
    let call = |args: &[&str]| authority.call(port, Some(&authority), args).unwrap();
    assert_eq!(call(&["SET", "big", &value]), Reply::ok());
    assert!(call(&["GET", "big"]) == Reply::bulk(&value));
}

#[test]
fn replication_and_migrate_use_tls() {
    let authority = Authority::new();
    let (launch, port) = authority.secure(quick());
    let primary = launch.start();
    primary.client().ok("SET before 1");
    let (launch, replica_port) = authority.secure(quick().set("tls-replication", "yes"));
    let replica = launch.set("replicaof", &format!("127.0.0.1 {port}")).start();
    replica.client().wait_for_info("master_link_status", "up");
    assert!(primary.client().info("slave0").contains(&format!("port={replica_port},")));

    let source = authority.secure(quick().set("tls-cluster", "yes")).0.start();
    source.client().ok("SET after 2");
    source.client().ok(&format!("MIGRATE 127.0.0.1 {port} after 0 60000"));
    wait_until("the replica has both keys", || {
        replica.client().run("MGET before after") == Reply::bulks(&["1", "2"])
    });
}

#[test]
fn another_server_must_have_a_trusted_certificate_for_its_host() {
    let (own, foreign) = (Authority::new(), Authority::new());
    own.issue("server", "elsewhere.invalid");
    let targets = [&own, &foreign].map(|authority| {
        let (launch, port) = authority.secure(quick().set("tls-auth-clients", "no"));
        (launch.start(), port)
    });
    for (verifies, reached) in [("yes", [false, false]), ("no", [true, false])] {
        let launch = quick().set("tls-cluster", "yes").set("tls-verify-hostname", verifies);
        let source = own.secure(launch).0.start();
        source.client().ok("SET key 1");
        let migrate =
            |port| source.client().run(&format!("MIGRATE 127.0.0.1 {port} key 0 60000 COPY"));
        assert_eq!(targets.each_ref().map(|it| migrate(it.1) == Reply::ok()), reached);
    }
}

#[test]
fn renewed_files_are_taken_up_once_they_fit_together() {
    let (old, new) = (Authority::new(), Authority::new());
    let (launch, port) = old.secure(quick().set("tls-auth-clients", "no"));
    let server = launch.start();
    fs::copy(new.path("server.crt"), old.path("server.crt")).unwrap();
    wait_until("the mismatch is seen", || server.output().contains("Keeping the old TLS files"));
    old.call(port, None, &["PING"]).unwrap();
    fs::copy(new.path("server.key"), old.path("server.key")).unwrap();
    wait_until("the new certificate is shown", || new.call(port, None, &["PING"]).is_ok());
}

#[test]
fn unusable_files_stop_the_start_and_are_named() {
    let authority = Authority::new();
    for (directive, value, complaint) in [
        ("tls-key-file", authority.path("client.key"), "server.crt"),
        ("tls-key-file", authority.path("ca.crt"), "ca.crt for TLS: it holds no unencrypted"),
        ("tls-cert-file", authority.path("absent.crt"), "absent.crt"),
        ("tls-ca-cert-file", String::new(), "TLS needs `tls-ca-cert-file`"),
    ] {
        let output = authority.secure(quick()).0.set(directive, &value).prepare().start_refused();
        assert!(output.contains(complaint), "{output}");
    }
}
