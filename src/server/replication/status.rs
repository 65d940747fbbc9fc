//! ROLE and INFO's replication section, in the forms that Sentinel and clients read.

use std::sync::atomic::Ordering::Relaxed;

use super::{Link, Replica, Upstream};
use crate::engine::{Fields, Info, Section, Standing};
use crate::resp::Reply;
use crate::server::Server;

impl Server {
    pub(in crate::server) fn reply_with_role(&self, reply: &mut Reply, repl_offset: u64) {
        let state = self.replication.state.lock();
        let Some(upstream) = &state.upstream else {
            let online: Vec<_> =
                state.replicas.iter().filter(|replica| replica.is_online).collect();
            reply.array(3);
            reply.bulk("master");
            reply.integer(repl_offset);
            reply.array(online.len());
            online.iter().for_each(|replica| {
                reply.bulks([
                    &replica.host,
                    &replica.port.to_string(),
                    &replica.applied.to_string(),
                ])
            });
            return;
        };
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(&upstream.address.host);
        reply.integer(upstream.address.port);
        reply.bulk(match upstream.link {
            Link::Connecting | Link::Halted => "connect",
            Link::Syncing => "sync",
            Link::Up => "connected",
        });
        reply.integer(if upstream.link == Link::Up { repl_offset as i64 } else { -1 });
    }

    pub(in crate::server) fn describe_replication(&self, info: &mut Info, standing: &Standing) {
        let (state, journal) = (self.replication.state.lock(), standing.journal);
        if let Some(mut fields) = info.section(Section::Stats) {
            fields.add("sync_full", state.full_syncs).add("sync_partial_ok", state.partial_syncs);
            fields.add("sync_partial_err", state.refused_partial_syncs);
        }
        let Some(mut fields) = info.section(Section::Replication) else { return };
        fields.add("role", if state.upstream.is_some() { "slave" } else { "master" });
        if let Some(upstream) = &state.upstream {
            describe_upstream(&mut fields, upstream, standing);
        }
        // Sentinel would try to reach a tool at port 0, so tools are only counted.
        let (replicas, tools): (Vec<_>, Vec<_>) =
            state.replicas.iter().partition(|replica| replica.port != 0);
        fields.add("connected_slaves", replicas.len()).add("connected_tools", tools.len());
        if standing.config.min_replicas_to_write > 0
            && standing.config.min_replicas_max_lag_seconds > 0
        {
            fields
                .add("min_slaves_good_slaves", self.store.replication.good_replicas.load(Relaxed));
        }
        for (index, replica) in replicas.iter().enumerate() {
            fields.add(format_args!("slave{index}"), describe_replica(replica));
        }
        let parent = journal.lineage().ancestors.first();
        fields
            .add("master_failover_state", "no-failover")
            .add("master_replid", hex::encode(journal.lineage().id.0));
        fields
            .add("master_replid2", hex::encode(parent.map_or([0; 20], |parent| parent.history.0)));
        fields.add("master_repl_offset", journal.repl_offset());
        fields.add(
            "second_repl_offset",
            parent.map_or(-1, |parent| i128::from(parent.repl_offset) + 1),
        );
        fields
            .flag("repl_backlog_active", journal.logging)
            .add("repl_backlog_size", standing.config.repl_backlog_size);
    }
}

fn describe_replica(
    Replica { host, port, applied, is_online, last_heard, .. }: &Replica,
) -> String {
    let state = if *is_online { "online" } else { "wait_bgsave" };
    let lag = last_heard.elapsed().as_secs();
    format!("ip={host},port={port},state={state},offset={applied},lag={lag}")
}

fn describe_upstream(fields: &mut Fields, upstream: &Upstream, standing: &Standing) {
    let (is_up, config, repl_offset) =
        (upstream.link == Link::Up, standing.config, standing.journal.repl_offset());
    fields.add("master_host", &upstream.address.host).add("master_port", upstream.address.port);
    fields.add("master_link_status", if is_up { "up" } else { "down" });
    fields.add(
        "master_last_io_seconds_ago",
        if is_up { upstream.last_heard.elapsed().as_secs() as i64 } else { -1 },
    );
    fields.flag("master_sync_in_progress", upstream.link == Link::Syncing);
    fields.add("slave_read_repl_offset", repl_offset).add("slave_repl_offset", repl_offset);
    if !is_up {
        fields.add(
            "master_link_down_since_seconds",
            upstream.lost_at.map_or(-1, |lost| lost.elapsed().as_secs() as i64),
        );
    }
    fields.flag("master_link_halted", upstream.link == Link::Halted);
    if let Some(error) = &upstream.last_error {
        fields.add("master_link_error", error);
    }
    fields
        .add("slave_priority", config.replica_priority)
        .flag("slave_read_only", config.replica_read_only);
    fields.flag("replica_announced", config.replica_announced);
}
