//! Measures a group of cases. Its servers run side by side and take turns, so that a slow spell
//! of the machine falls on all of them.

use std::time::{Duration, Instant};

use super::Options;
use super::summary::{Measured, Results, Row};
use super::table::{Case, Group};
use crate::failures::Failures;
use crate::load::{Load, Stream, Traffic};
use crate::machine;
use crate::request::{Batch, Items, ROUND_SEPARATOR, Source};
use crate::support::certificates::Authority;
use crate::support::{Client, Program, Server};

/// A case that either side might have won is measured again, for this many windows.
const SECOND_LOOK_WINDOWS: u32 = 3;
const CLEAR_LEAD: f64 = 1.25;

struct Contender<'a> {
    server: Server,
    client: Client,
    tls: Option<(&'a Authority, u16)>,
}

pub fn measure(group: &Group, options: &Options, results: &mut Results, failures: &mut Failures) {
    let is_wanted = |case: &&Case| {
        (case.pipeline > 1 || !options.pipelined)
            && options.wants(&format!("{}: {}", group.title, case.name()))
    };
    let cases: Vec<_> = group.cases.iter().filter(is_wanted).collect();
    if cases.is_empty() {
        return;
    }
    let authority = group.uses_tls.then(Authority::new);
    let start = || start_all(group, options, authority.as_ref());
    let window = group.window.unwrap_or(Duration::from_millis(options.window_ms));
    let work = |mut contenders: Vec<Contender>| {
        for Contender { server, client, .. } in &mut contenders {
            // A peer would sync for every 16 KB that the one connection sends.
            client.ok("CONFIG SET appendfsync no");
            group.fills.iter().for_each(|(round, items)| fill(server, round, *items));
            for line in ["CONFIG SET appendfsync always", "SET synced 1", "DEL synced"] {
                client.ok(line);
            }
            client.wait_for_saves();
        }
        for case in cases {
            failures.attempt(&format!("{}: {}", group.title, case.name()), |_| {
                let mut row = compare(&mut contenders, group, case, window);
                if row.lead(options.by_cpu).is_some_and(|lead| lead < CLEAR_LEAD)
                    && group.window.is_none()
                {
                    row = compare(&mut contenders, group, case, window * SECOND_LOOK_WINDOWS);
                }
                results.add(row);
            });
        }
    };
    if group.has_io_threads { work(start()) } else { machine::apart(start, work) }
}

fn start_all<'a>(
    group: &Group,
    options: &Options,
    authority: Option<&'a Authority>,
) -> Vec<Contender<'a>> {
    let mut contenders = Vec::new();
    for program in options.programs() {
        let io_threads: &[&str] = match program {
            _ if !group.has_io_threads => &["1"],
            Program::Perdure => &["2"],
            _ => &["1", "2"],
        };
        for count in io_threads {
            let mut launch = options.launch(program, Some("always")).set("io-threads", count);
            for (directive, value) in &group.settings {
                launch = launch.set(directive, value);
            }
            let mut tls = None;
            if let Some(authority) = authority {
                let (secured, port) = authority.secure(launch);
                (launch, tls) = (secured.set("tls-auth-clients", "no"), Some((authority, port)));
            }
            let server = launch.start();
            contenders.push(Contender { client: server.client(), server, tls });
        }
    }
    contenders
}

/// Sends `round` for each item in order, as the ids of a stream need.
pub fn fill(server: &Server, round: &str, items: u32) {
    let (commands, pipeline) = (&[round], (items as usize / 100).clamp(1, 500));
    let items = Items::EachOnce(items);
    Load::new(server, &[Traffic { commands, items, connections: 1, pipeline, rate: None }])
        .finish();
}

fn compare(contenders: &mut [Contender], group: &Group, case: &Case, window: Duration) -> Row {
    let mut row = Row::new(&group.title, case.name(), case.pipeline > 1);
    for (round, contender) in rounds(contenders, &case.round).iter().zip(contenders) {
        let program = contender.server.program();
        match contender.measure(case, round, window) {
            Ok(measured) => {
                let wants_rewrites = group.settings.iter().any(|it| it.0.starts_with("auto-aof"));
                assert!(
                    !wants_rewrites || measured.rewrites > 0,
                    "{} made no rewrite",
                    program.name()
                );
                row.offer(program, measured);
            }
            // Each peer lacks a few commands that the other has.
            Err(error) => assert!(program != Program::Perdure, "{}: {error}", case.text),
        }
    }
    row
}

/// Each server's round, with its own payload in place of `{dump:key}` or `{foreign:key}`. For the
/// latter, Perdure gets the first peer's.
fn rounds(contenders: &mut [Contender], round: &str) -> Vec<String> {
    let foreign = round.split_once("{foreign:");
    let Some((head, rest)) = foreign.or(round.split_once("{dump:")) else {
        return vec![round.into(); contenders.len()];
    };
    let (key, tail) = rest.split_once('}').expect("a closing brace");
    let with_own_payload = |contender: &mut Contender| {
        format!("{head}{{0x{}}}{tail}", hex::encode(contender.client.call(&["DUMP", key]).bytes()))
    };
    let mut rounds: Vec<_> = contenders.iter_mut().map(with_own_payload).collect();
    if foreign.is_some() && rounds.len() > 1 && contenders[0].server.program() == Program::Perdure {
        rounds[0] = rounds[1].clone();
    }
    rounds
}

impl Contender<'_> {
    fn measure(&mut self, case: &Case, round: &str, window: Duration) -> Result<Measured, String> {
        let items = Items::Scattered(case.items);
        let (connections, pipeline, warm_up) = (case.connections, case.pipeline, window / 4);
        let start = Instant::now();
        self.try_once(round, items)?;
        let is_warm = start.elapsed() > warm_up;
        let traffic = Traffic { commands: &[round], items, connections, pipeline, rate: None };
        let mut load = Load::over(|| self.connect(), &[traffic]);
        load.tolerated = case.tolerated;
        if !is_warm {
            load.burst(warm_up);
        }
        self.client.ok("CONFIG RESETSTAT");

        let (modes_before, cpu_before) =
            (self.seconds_by_mode(), machine::cpu_seconds(self.server.pid()));
        let (start, own_before) = (Instant::now(), machine::thread_cpu_time());
        let served = load.burst(window);
        let (elapsed, own) = (start.elapsed(), machine::thread_cpu_time() - own_before);
        let (cpu_seconds, modes) =
            (self.settled_cpu_seconds() - cpu_before, self.seconds_by_mode());
        let (requests, [user, kernel]) =
            (served.requests as f64, [0, 1].map(|at| modes[at] - modes_before[at]));
        let measured = Measured {
            seconds: elapsed.as_secs_f64() / requests,
            cpu_seconds: Some(cpu_seconds / requests),
            kernel_share: (user + kernel > 0.0).then(|| kernel / (user + kernel)),
            locked_seconds: self.info("engine_locked_usec").map(|usec| usec / 1e6 / requests),
            load_share: Some(own.div_duration_f64(elapsed)),
            reply_bytes: Some(served.reply_bytes as f64 / requests),
            rewrites: self.client.info_number("aof_rewrites"),
        };
        // A rewrite that went on would take the next server's time.
        self.client.wait_for_saves();
        Ok(measured)
    }

    /// The time in the server's own code, and in the kernel. These are the counters of `/proc`,
    /// which rounds them to hundredths of a second.
    fn seconds_by_mode(&mut self) -> [f64; 2] {
        ["used_cpu_user", "used_cpu_sys"].map(|name| self.info(name).expect("a field of INFO"))
    }

    fn info(&mut self, name: &str) -> Option<f64> {
        let info = self.client.ok("INFO cpu stats").text();
        info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.parse().ok())
    }

    /// The processor time used so far, once the work that the server put off is done. That would
    /// otherwise take the next server's time.
    fn settled_cpu_seconds(&self) -> f64 {
        const STEP: Duration = Duration::from_millis(1);
        let mut before = machine::cpu_seconds(self.server.pid());
        loop {
            std::thread::sleep(STEP);
            let now = machine::cpu_seconds(self.server.pid());
            if now - std::mem::replace(&mut before, now) < STEP.as_secs_f64() / 4.0 {
                return now;
            }
        }
    }

    fn try_once(&mut self, round: &str, items: Items) -> Result<(), String> {
        let mut batch = Batch::new([round].into_iter(), round.split(ROUND_SEPARATOR).count());
        let (bytes, count) = batch.fill(&mut Source::new(items));
        self.client.write(bytes);
        let replies: Vec<_> = (0..count).map(|_| self.client.read()).collect();
        replies.iter().find(|it| it.is_error()).map_or(Ok(()), |it| Err(it.error().into()))
    }

    fn connect(&self) -> Stream {
        let Some((authority, port)) = self.tls else {
            return Stream::Plain(self.server.client().into_stream());
        };
        let mut stream = Stream::Tls(Box::new(authority.connect(port, None).expect("a TLS port")));
        stream.send(b"PING\r\n");
        stream.receive(&mut [0; 16]);
        stream
    }
}
