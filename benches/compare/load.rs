//! The load generator: one thread, epoll, and one batch in flight on each connection.
//!
//! Replies are counted, not decoded. An error or a missing value fails the figure, since a server
//! that fails quickly must not look fast.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};

use crate::replies::{Counter, Tolerated};
use crate::request::{Batch, Items, Source};
use crate::support::certificates::TlsStream;
use crate::support::{PATIENCE, Server};

pub const CONNECTIONS: usize = 50;

const READ_BYTES: usize = 256 << 10;

pub enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream>),
}

/// What a stretch of load got done.
#[derive(Clone, Copy)]
pub struct Served {
    pub requests: u64,
    pub reply_bytes: u64,
}

/// Connections that all send the same kind of request.
#[derive(Clone, Copy)]
pub struct Traffic<'a> {
    /// Taken in turn, through each batch and on to the next connection's.
    pub commands: &'a [&'a str],
    pub items: Items,
    pub connections: usize,
    pub pipeline: usize,
    /// Requests per second over all connections, or `None` for as many as are served.
    pub rate: Option<u32>,
}

impl<'a> Traffic<'a> {
    pub fn random(commands: &'a [&'a str], items: u32, pipeline: usize) -> Self {
        Self {
            commands,
            items: Items::AtRandom(items),
            connections: CONNECTIONS,
            pipeline,
            rate: None,
        }
    }
}

/// Sends `command` once for each of `items`.
pub fn fill(server: &Server, command: &str, items: u32) {
    fill_tolerating(Tolerated::Nothing, server, command, items);
}

pub fn fill_tolerating(tolerated: Tolerated, server: &Server, command: &str, items: u32) {
    let (commands, items) = (&[command], Items::EachOnce(items));
    let traffic = Traffic { commands, items, connections: 8, pipeline: 500, rate: None };
    Load { tolerated, ..Load::new(server, &[traffic]) }.finish();
}

/// What paced traffic met with.
pub struct Experience {
    pub worst_latency: Duration,
    pub requests_per_second: f64,
}

/// Keeps up `traffic` from another thread while `work` runs.
pub fn during<T>(server: &Server, traffic: Traffic, work: impl FnOnce() -> T) -> (Experience, T) {
    struct RaiseOnDrop<'a>(&'a AtomicBool);
    impl Drop for RaiseOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let mut load = Load::new(server, &[traffic]);
    load.run_for(Duration::from_millis(300));
    load.worst_latency = Duration::ZERO;
    let (start, before, done) = (Instant::now(), load.answered[0], AtomicBool::new(false));
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| load.run_while(|_| !done.load(Ordering::Relaxed)));
        let _done = RaiseOnDrop(&done);
        work()
    });
    load.drain();
    let requests_per_second = (load.answered[0] - before) as f64 / start.elapsed().as_secs_f64();
    (Experience { worst_latency: load.worst_latency, requests_per_second }, outcome)
}

pub struct Load {
    epoll: OwnedFd,
    connections: Vec<Connection>,
    /// These two have an element for each kind of traffic.
    sources: Vec<Source>,
    answered: Vec<u64>,
    /// Connections with nothing in flight.
    idle: Vec<usize>,
    worst_latency: Duration,
    sending: bool,
    pub tolerated: Tolerated,
    buffer: Vec<u8>,
    reply_bytes: u64,
}

struct Connection {
    stream: Stream,
    traffic: usize,
    batch: Batch,
    replies: Counter,
    awaited: usize,
    sent_at: Instant,
    /// When the next batch is due, and the time between batches, which is zero if unpaced.
    due: Instant,
    period: Duration,
}

impl Load {
    pub fn new(server: &Server, traffics: &[Traffic]) -> Self {
        Self::over(|| Stream::Plain(server.client().into_stream()), traffics)
    }

    pub fn over(connect: impl Fn() -> Stream, traffics: &[Traffic]) -> Self {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).expect("an epoll instance");
        let sources = traffics.iter().map(|traffic| Source::new(traffic.items)).collect();
        let mut connections = Vec::new();
        for (index, traffic) in traffics.iter().enumerate() {
            for number in 0..traffic.connections {
                let connection = Connection::new(connect(), index, traffic, number);
                let token = epoll::EventData::new_u64(connections.len() as u64);
                epoll::add(&epoll, connection.stream.socket(), token, epoll::EventFlags::IN)
                    .expect("epoll takes a socket");
                connections.push(connection);
            }
        }
        let (idle, answered) = ((0..connections.len()).collect(), vec![0; traffics.len()]);
        Self {
            epoll,
            connections,
            sources,
            answered,
            idle,
            worst_latency: Duration::ZERO,
            sending: true,
            tolerated: Tolerated::Nothing,
            buffer: vec![0; READ_BYTES],
            reply_bytes: 0,
        }
    }

    /// Returns the requests per second that the first kind of traffic achieved.
    pub fn run_for(&mut self, duration: Duration) -> f64 {
        let (start, before) = (Instant::now(), self.answered[0]);
        self.run_while(|_| start.elapsed() < duration);
        (self.answered[0] - before) as f64 / start.elapsed().as_secs_f64()
    }

    /// Sends for `duration`, and at least once, and then drains.
    pub fn burst(&mut self, duration: Duration) -> Served {
        let (requests, reply_bytes) = (self.answered[0], self.reply_bytes);
        self.sending = true;
        self.run_for(duration);
        self.drain();
        Served {
            requests: self.answered[0] - requests,
            reply_bytes: self.reply_bytes - reply_bytes,
        }
    }

    /// Completes the rounds that were begun, and waits for their replies.
    pub fn drain(&mut self) {
        self.sending = false;
        self.finish();
    }

    /// Runs until there is nothing to send or to wait for.
    pub fn finish(&mut self) {
        self.run_while(|load| load.idle.len() < load.connections.len());
    }

    fn run_while(&mut self, go_on: impl Fn(&Self) -> bool) {
        let mut events = Vec::with_capacity(self.connections.len());
        let tick = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        let mut last_reply = Instant::now();
        loop {
            let mut idle = std::mem::take(&mut self.idle);
            idle.retain(|&index| !self.send(index, Instant::now()));
            self.idle = idle;
            if !go_on(self) {
                return;
            }
            match epoll::wait(&self.epoll, spare_capacity(&mut events), Some(&tick)) {
                Ok(0) | Err(rustix::io::Errno::INTR) => {
                    assert!(last_reply.elapsed() < PATIENCE, "the server stopped answering");
                }
                Ok(_) => last_reply = Instant::now(),
                Err(error) => panic!("epoll failed: {error}"),
            }
            for event in events.drain(..) {
                self.receive(event.data.u64() as usize, last_reply);
            }
        }
    }

    /// Sends the connection's next batch if one is due.
    fn send(&mut self, index: usize, now: Instant) -> bool {
        let connection = &mut self.connections[index];
        if !(self.sending || connection.batch.is_within_round()) || connection.due > now {
            return false;
        }
        let (bytes, count) = connection.batch.fill(&mut self.sources[connection.traffic]);
        connection.stream.send(bytes);
        (connection.awaited, connection.sent_at) = (count, now);
        connection.due += connection.period;
        count > 0
    }

    fn receive(&mut self, index: usize, now: Instant) {
        let connection = &mut self.connections[index];
        let bytes = connection.stream.receive(&mut self.buffer);
        let count = connection.replies.count(bytes, self.tolerated);
        self.reply_bytes += bytes.len() as u64;
        self.answered[connection.traffic] += count as u64;
        connection.awaited = connection.awaited.checked_sub(count).expect("a reply per request");
        if connection.awaited == 0 {
            self.worst_latency = self.worst_latency.max(now - connection.sent_at);
            if !self.send(index, now) {
                self.idle.push(index);
            }
        }
    }
}

impl Connection {
    fn new(stream: Stream, index: usize, traffic: &Traffic, number: usize) -> Self {
        let commands = traffic.commands.iter().copied().cycle().skip(number * traffic.pipeline);
        let gap = |rate| Duration::from_secs(traffic.pipeline as u64) / rate;
        let gap = traffic.rate.map_or(Duration::ZERO, gap);
        Self {
            stream,
            traffic: index,
            batch: Batch::new(commands, traffic.pipeline),
            replies: Counter::default(),
            awaited: 0,
            sent_at: Instant::now(),
            due: Instant::now() + gap * number as u32,
            period: gap * traffic.connections as u32,
        }
    }
}

impl Stream {
    fn socket(&self) -> &TcpStream {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => &stream.sock,
        }
    }

    pub fn send(&mut self, bytes: &[u8]) {
        let outcome = match self {
            Self::Plain(socket) => socket.write_all(bytes),
            Self::Tls(stream) => stream.write_all(bytes),
        };
        outcome.expect("the server takes requests");
    }

    /// Reads once.
    pub fn receive<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        let outcome = match self {
            Self::Plain(socket) => socket.read(buffer),
            Self::Tls(stream) => stream.read(buffer),
        };
        let read = outcome.expect("a reply");
        assert!(read > 0, "the server closed a connection");
        &buffer[..read]
    }
}
