//! A cluster of one server.

use crate::support::Reply;
use crate::{connected, quick};

#[test]
fn the_server_owns_every_slot_at_the_address_that_was_dialled() {
    let mut server = quick().set("cluster-enabled", "yes").start();
    let mut client = server.client();
    let (id, port) = (client.ok("CLUSTER MYID"), i64::from(server.port()));
    let node =
        vec![Reply::bulk("127.0.0.1"), Reply::Integer(port), id.clone(), Reply::Array(vec![])];
    let range = [Reply::Integer(0), Reply::Integer(16383), Reply::Array(node)];
    assert_eq!(client.ok("CLUSTER SLOTS").items()[0].items(), range);
    let shards = client.ok("CLUSTER SHARDS");
    assert_eq!(shards.items()[0].field("nodes").items()[0].field("port").integer(), port);
    assert!(
        client.ok("CLUSTER NODES").text().starts_with(&format!("{} 127.0.0.1:{port}@", id.text()))
    );
    assert_eq!(client.ok("HELLO").field("mode").text(), "cluster");
    assert_eq!(client.info("cluster_enabled"), "1");
    server.restart();
    assert_eq!(server.client().ok("CLUSTER MYID"), id);
    assert!(connected().0.client().run("CLUSTER SLOTS").error().contains("disabled"));
}

#[test]
fn the_keys_of_a_command_or_a_transaction_must_share_a_slot() {
    let server = quick().set("cluster-enabled", "yes").start();
    let mut client = server.client();
    client.ok("MSET {u}a 1 {u}b 2 u 3");
    assert!(client.run("MSET a 1 b 2").error().starts_with("CROSSSLOT"));
    let replies = client.pipeline(&["MULTI", "SET a 1", "SET b 2", "EXEC"]);
    assert!(replies[3].error().starts_with("CROSSSLOT"));
    assert!(client.call(&["EVAL", "redis.call('SELECT', 1)", "0"]).is_error());
    client.ok("SET other 1");
    assert_eq!(client.ok("DBSIZE").integer(), 4);
    let slot = client.ok("CLUSTER KEYSLOT u").integer();
    assert_eq!(client.ok(&format!("CLUSTER COUNTKEYSINSLOT {slot}")).integer(), 3);
    assert_eq!(client.ok(&format!("CLUSTER GETKEYSINSLOT {slot} 2")).items().len(), 2);
}
