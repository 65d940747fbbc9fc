//! MEMORY, and what INFO says of memory.

use super::keys;
use crate::engine::{Args, Call, Command, Info, Keys, Outcome, Section};

pub const COMMANDS: &[Command] = &[Command::container(
    "memory",
    &[
        Command::read("memory|usage", -3, keys::memory_usage).keys(Keys::SECOND),
        Command::control("memory|stats", 2, stats),
        Command::control("memory|doctor", 2, doctor),
        Command::control("memory|purge", 2, purge),
        Command::control("memory|malloc-stats", 2, malloc_stats),
        Command::help("memory|help"),
    ],
)];

struct Memory {
    keys: usize,
    dataset_bytes: usize,
    /// Copies that a snapshot in progress has yet to write.
    capture_bytes: usize,
    used_bytes: usize,
    peak_bytes: usize,
    resident_bytes: usize,
}

impl Memory {
    fn measure(call: &mut Call) -> Self {
        let capture_bytes = call.db.capture_backlog_bytes();
        let used_bytes = call.db.used_bytes() + capture_bytes;
        Self {
            keys: call.db.totals().map(|totals| totals.keys).sum(),
            dataset_bytes: call.db.totals().map(|totals| totals.entry_bytes).sum(),
            capture_bytes,
            used_bytes,
            peak_bytes: call.stats.peak_bytes(used_bytes),
            resident_bytes: call.host.resident_bytes(),
        }
    }

    fn fragmentation(&self) -> f64 {
        self.resident_bytes as f64 / self.used_bytes as f64
    }

    fn fragmentation_bytes(&self) -> usize {
        self.resident_bytes.saturating_sub(self.used_bytes)
    }
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole as f64
}

pub fn describe(call: &mut Call, info: &mut Info) {
    let Some(mut fields) = info.section(Section::Memory) else { return };
    let (memory, limit) = (Memory::measure(call), call.config.memory);
    let Memory { used_bytes, peak_bytes, dataset_bytes, .. } = memory;
    fields
        .bytes("used_memory", used_bytes)
        .bytes("used_memory_rss", memory.resident_bytes)
        .bytes("used_memory_peak", peak_bytes)
        .add("used_memory_peak_perc", format_args!("{:.2}%", percent(used_bytes, peak_bytes)))
        .add("used_memory_overhead", used_bytes - dataset_bytes)
        .add("used_memory_dataset", dataset_bytes)
        .add("used_memory_dataset_perc", format_args!("{:.2}%", percent(dataset_bytes, used_bytes)))
        .bytes("maxmemory", limit.max_bytes)
        .add("maxmemory_policy", limit.policy.name())
        .add("mem_fragmentation_ratio", format_args!("{:.2}", memory.fragmentation()))
        .add("mem_fragmentation_bytes", memory.fragmentation_bytes())
        .add("mem_not_counted_for_evict", memory.capture_bytes)
        .add("mem_allocator", "mimalloc");
}

fn stats(call: &mut Call, _: Args) -> Outcome {
    let memory = Memory::measure(call);
    let counts = [
        ("peak.allocated", memory.peak_bytes),
        ("total.allocated", memory.used_bytes),
        ("overhead.total", memory.used_bytes - memory.dataset_bytes),
        ("keys.count", memory.keys),
        ("keys.bytes-per-key", memory.used_bytes.checked_div(memory.keys).unwrap_or(0)),
        ("dataset.bytes", memory.dataset_bytes),
        ("allocator.resident", memory.resident_bytes),
        ("fragmentation.bytes", memory.fragmentation_bytes()),
    ];
    let ratios = [
        ("dataset.percentage", percent(memory.dataset_bytes, memory.used_bytes)),
        ("peak.percentage", percent(memory.used_bytes, memory.peak_bytes)),
        ("fragmentation", memory.fragmentation()),
    ];
    call.reply.map(counts.len() + ratios.len());
    for (name, count) in counts {
        call.reply.bulk(name);
        call.reply.integer(count);
    }
    for (name, ratio) in ratios {
        call.reply.bulk(name);
        call.reply.double(ratio);
    }
    Ok(())
}

fn doctor(call: &mut Call, _: Args) -> Outcome {
    /// Buffers and the program itself explain this much.
    const NOTABLE_BYTES: usize = 128 << 20;
    let (memory, limit) = (Memory::measure(call), call.config.memory);
    let mut report = String::new();
    if limit.max_bytes > 0 && percent(memory.used_bytes, limit.max_bytes) > 90.0 {
        let policy = limit.policy.name();
        report += &format!("Over 90% of maxmemory is in use, and the policy is {policy}.\n");
    }
    if memory.fragmentation() > 1.5 && memory.fragmentation_bytes() > NOTABLE_BYTES {
        report += &format!(
            "The process holds {} MB more than the data needs. CLIENT LIST shows large buffers; \
             if large collections have shrunk, a restart packs the rest.\n",
            memory.fragmentation_bytes() >> 20
        );
    }
    call.reply.verbatim(if report.is_empty() { "No memory problem was found.\n" } else { &report });
    Ok(())
}

/// The server returns free pages to the system by itself.
fn purge(call: &mut Call, _: Args) -> Outcome {
    call.reply.ok();
    Ok(())
}

fn malloc_stats(call: &mut Call, _: Args) -> Outcome {
    call.reply.verbatim("Stats not supported for the current allocator");
    Ok(())
}
