//! `PERDURE_SEED` picks the workload and where the link is cut.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::proxy::Proxy;
use super::work;
use crate::quick;
use crate::support::{Content, from_env};

#[test]
fn both_sides_end_equal_wherever_the_link_is_cut() {
    let seed = from_env("PERDURE_SEED").unwrap_or(0);
    println!("PERDURE_SEED={seed}");
    let (primary, proxy, mut random) =
        (quick().start(), Proxy::new(), fastrand::Rng::with_seed(seed));
    work(&primary, seed, 300);
    let mut replica = quick().replica_of(proxy.port).start();
    let is_cutting = AtomicBool::new(true);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // Bounded, so that it also ends if the test fails.
            let rounds = (1..2000).take_while(|_| is_cutting.load(Relaxed));
            rounds.for_each(|round| work(&primary, seed + round, 50));
        });
        // In the handshake and in the snapshot, and then mostly in the stream.
        for limit in [random.u64(..20), random.u64(20..90), random.u64(90..3000)] {
            proxy.carry(primary.port(), limit);
        }
        let mut limit = 20_000;
        while replica.client().ok("EXISTS rounds").integer() == 0 {
            proxy.carry(primary.port(), random.u64(limit..2 * limit));
            limit *= 2;
        }
        for cut in 0..40 {
            let limit = if cut % 4 == 0 { 300 } else { 10_000 };
            proxy.carry(primary.port(), random.u64(..limit));
        }
        is_cutting.store(false, Relaxed);
    });
    let (full_syncs, partial_syncs) = primary.syncs();
    assert!(partial_syncs >= 20, "{partial_syncs} partial syncs");
    replica.set("replicaof", &format!("127.0.0.1 {}", primary.port()));
    replica.kill_and_restart();
    replica.assert_mirrors(&primary);
    assert_eq!(primary.syncs().0, full_syncs);
}

#[test]
fn old_data_stays_in_memory_and_on_disk_when_a_full_sync_breaks_off() {
    let (primary, mut replica, proxy) = (quick().start(), quick().start(), Proxy::new());
    work(&primary, 1, 300);
    work(&replica, 2, 300);
    primary.client().ok("SAVE");
    let snapshot_bytes = primary.snapshots()[0].metadata().unwrap().len();
    let old = Content::read(replica.client());
    replica.follow(proxy.port);
    for limit in [200, snapshot_bytes / 2, snapshot_bytes - 200] {
        proxy.carry(primary.port(), limit);
        assert_eq!(old.difference(&Content::read(replica.client()), 0), None, "{limit} bytes");
    }
    assert_eq!(primary.syncs().0, 3);
    replica.kill_and_restart();
    assert_eq!(old.difference(&Content::read(replica.client()), 0), None);
    replica.follow(primary.port());
    replica.assert_mirrors(&primary);
}
