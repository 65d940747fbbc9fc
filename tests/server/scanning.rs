//! A scan yields everything that was there throughout, however the table changes under it.

use std::collections::BTreeSet;

use crate::support::Client;
use crate::{connected, for_each};

const STABLE: usize = 1000;
const CHURN: usize = 16_000;
const CHURN_PER_CALL: usize = 2000;

/// Commands in which `{}` stands for an element's name, or for the cursor.
struct Collection {
    add: &'static str,
    remove: &'static str,
    scan: &'static str,
    /// Items of a reply per element.
    width: usize,
}

#[test]
fn scan_misses_no_key_while_the_table_grows_and_shrinks() {
    check(&Collection { add: "SET {} v", remove: "DEL {}", scan: "SCAN {}", width: 1 });
}

#[test]
fn hscan_misses_no_field_while_the_hash_grows_and_shrinks() {
    check(&Collection { add: "HSET k {} v", remove: "HDEL k {}", scan: "HSCAN k {}", width: 2 });
}

#[test]
fn sscan_misses_no_member_while_the_set_grows_and_shrinks() {
    check(&Collection { add: "SADD k {}", remove: "SREM k {}", scan: "SSCAN k {}", width: 1 });
}

#[test]
fn zscan_misses_no_member_while_the_sorted_set_grows_and_shrinks() {
    check(&Collection { add: "ZADD k 1 {}", remove: "ZREM k {}", scan: "ZSCAN k {}", width: 2 });
}

fn check(collection: &Collection) {
    let (_server, mut client) = connected();
    let on = |command: &'static str, prefix: &'static str| {
        move |number| command.replace("{}", &format!("{prefix}:{number}"))
    };
    for_each(&mut client, 0..STABLE, on(collection.add, "stable"));
    for change in [collection.add, collection.remove] {
        let mut changed = 0;
        let seen = scan(&mut client, collection, |client| {
            let end = CHURN.min(changed + CHURN_PER_CALL);
            for_each(client, changed..end, on(change, "churn"));
            changed = end;
        });
        assert_eq!(changed, CHURN, "the scan ended before the changes did");
        let missed = (0..STABLE).find(|number| !seen.contains(&format!("stable:{number}")));
        assert_eq!(missed, None, "during {change}");
    }
    assert_eq!(scan(&mut client, collection, |_| ()).len(), STABLE, "nothing removed is yielded");
}

fn scan(
    client: &mut Client,
    collection: &Collection,
    mut between_calls: impl FnMut(&mut Client),
) -> BTreeSet<String> {
    let (mut cursor, mut seen) = ("0".to_owned(), BTreeSet::new());
    for _ in 0..10 * CHURN {
        let reply = client.ok(&format!("{} COUNT 20", collection.scan.replace("{}", &cursor)));
        let page = reply.items()[1].items();
        seen.extend(page.iter().step_by(collection.width).map(|name| name.text()));
        cursor = reply.items()[0].text();
        if cursor == "0" {
            return seen;
        }
        between_calls(client);
    }
    panic!("the scan does not end");
}
