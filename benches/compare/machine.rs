//! What the benchmark asks of Linux: cores, memory figures and a slower disk.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

use crate::support::{Launch, Server};

/// Writes out what earlier steps left in the page cache, so that the next does not pay for it.
pub fn flush_disks() {
    rustix::fs::sync();
}

/// Runs `work` on one core, with a server that has another to itself.
pub fn on_separate_cores(launch: Launch, work: impl FnOnce(&Server)) {
    apart(|| launch.start(), |server| work(&server));
}

/// Runs `work` on one core, and the servers that `start` makes on another.
pub fn apart<T>(start: impl FnOnce() -> T, work: impl FnOnce(T)) {
    /// What follows a failed figure must have all the cores again.
    struct RestoreOnDrop(CpuSet);
    impl Drop for RestoreOnDrop {
        fn drop(&mut self) {
            sched_setaffinity(None, &self.0).expect("the cores are allowed");
        }
    }

    let allowed = sched_getaffinity(None).expect("the thread's cores");
    let _restore = RestoreOnDrop(allowed);
    let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    let (first, last) = cores.next().zip(cores.next_back()).expect("the benchmark needs two cores");
    let move_to = |core| {
        let mut only = CpuSet::new();
        only.set(core);
        sched_setaffinity(None, &only).expect("the core is allowed");
    };
    // A process inherits the cores of the thread that starts it.
    move_to(first);
    let servers = start();
    move_to(last);
    work(servers);
}

pub fn allow_many_connections() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).expect("a valid limit");
}

/// The processor time so far of the threads that a process has now.
pub fn cpu_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("a running process").flatten();
    let times = threads.filter_map(|it| fs::read_to_string(it.path().join("schedstat")).ok());
    times.filter_map(|text| text.split(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e9
}

pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("a time that is not negative")
}

/// Builds the library that delays every sync, and returns its path.
pub fn slow_fsync_library() -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/compare/slow_fsync.c");
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("slow_fsync.so");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-O2", "-o"]).args([&library, &source]);
    assert!(compiler.status().expect("cc is installed").success(), "cc failed");
    library
}

/// One of the sums in `smaps_rollup`, or zero for a process that has just ended.
fn memory_bytes(pid: &str, label: &str) -> f64 {
    let sums = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
    let kibibytes = sums.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"));
    kibibytes.map_or(0.0, |number| number.trim().parse::<f64>().expect("a number") * 1024.0)
}

pub fn resident_bytes(server: &Server) -> f64 {
    memory_bytes(&server.pid().to_string(), "Rss:")
}

/// The memory of a process and its children, counting once each page that they share.
pub fn proportional_bytes(pid: u32) -> f64 {
    // The children are read first. Were one to end between the two readings, its share of the pages
    // would be counted again in the parent, so such a sample is taken anew.
    loop {
        let before = children(pid);
        let theirs: Vec<_> = before.iter().map(|child| memory_bytes(child, "Pss:")).collect();
        let own = memory_bytes(&pid.to_string(), "Pss:");
        let still_there = |(child, &bytes): (&String, &f64)| bytes == 0.0 || has_memory(child);
        if before.iter().zip(&theirs).all(still_there) {
            return own + theirs.iter().sum::<f64>();
        }
    }
}

/// False from the moment a process begins to give its memory back.
fn has_memory(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/statm")).is_ok_and(|sizes| !sizes.starts_with("0 "))
}

fn children(pid: u32) -> Vec<String> {
    let parent = pid.to_string();
    let is_child = |name: &String| {
        let status = fs::read_to_string(format!("/proc/{name}/stat")).unwrap_or_default();
        // The parent's id is the second field after the command's name, which may hold spaces.
        status.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(1)) == Some(&parent)
    };
    let entries = fs::read_dir("/proc").expect("/proc is mounted").flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| name.parse::<u32>().is_ok()).filter(is_child).collect()
}

/// The highest [`proportional_bytes`] seen while `work` runs.
pub fn peak_bytes_during(pid: u32, work: impl FnOnce() + Send) -> f64 {
    std::thread::scope(|scope| {
        let worker = scope.spawn(work);
        let mut peak = proportional_bytes(pid);
        while !worker.is_finished() {
            std::thread::sleep(Duration::from_millis(20));
            peak = peak.max(proportional_bytes(pid));
        }
        assert!(peak > 0.0, "the process's memory could not be read");
        peak
    })
}

/// Runs a tool, which must succeed. Returns its seconds and its peak bytes.
pub fn measure_tool(command: &mut Command) -> (f64, f64) {
    let (start, mut seconds) = (Instant::now(), 0.0);
    let mut tool = command.spawn().expect("the tool runs");
    let peak_bytes = peak_bytes_during(tool.id(), || {
        assert!(tool.wait().expect("it is our child").success(), "{command:?} failed");
        seconds = start.elapsed().as_secs_f64();
    });
    (seconds, peak_bytes)
}
