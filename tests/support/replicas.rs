//! Joining servers as primary and replica, and waiting for them to agree.

use super::{Content, Launch, Server, wait_until};

impl Launch {
    pub fn replica_of(self, port: u16) -> Self {
        self.set("replicaof", &format!("127.0.0.1 {port}"))
    }
}

impl Server {
    #[track_caller]
    pub fn follow(&self, port: u16) {
        self.client().ok(&format!("REPLICAOF 127.0.0.1 {port}"));
    }

    /// Waits until this replica has applied all that `primary` has done so far.
    #[track_caller]
    pub fn catch_up_with(&self, primary: &Server) {
        let (mut ours, mut theirs) = (self.client(), primary.client());
        let end = theirs.info_number("master_repl_offset");
        wait_until("the replica has caught up", || {
            if ours.info("master_link_status") != "up" {
                let status = ours.ok("INFO replication").text();
                assert!(!status.contains("master_link_halted:1"), "{status}");
                return false;
            }
            ours.info("master_replid") == theirs.info("master_replid")
                && ours.info_number("slave_repl_offset") >= end
        });
    }

    /// Once caught up, this replica must hold what `primary` does, to the millisecond.
    #[track_caller]
    pub fn assert_mirrors(&self, primary: &Server) {
        self.catch_up_with(primary);
        let expected = Content::read(primary.client());
        assert!(expected.key_count() > 0, "there is nothing to compare");
        assert_eq!(expected.difference(&Content::read(self.client()), 0), None);
    }

    /// How many full and how many partial syncs this primary has served since it started.
    #[track_caller]
    pub fn syncs(&self) -> (u64, u64) {
        let mut client = self.client();
        (client.info_number("sync_full"), client.info_number("sync_partial_ok"))
    }
}
