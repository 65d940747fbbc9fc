//! Messages per second that reach all of 50 subscribers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::load::CONNECTIONS;
use crate::machine;
use crate::report::Figure;
use crate::support::{Server, encode};
use crate::throughput::{PIPELINE, rate};
use crate::trial::{Scenario, Trial};

const PUBLISH: Figure = rate("publish", "PUBLISH to 50 subscribers, pipeline 16", 1.5);

pub const FAN_OUT: Scenario = Scenario::new(&[PUBLISH], fan_out);

const SUBSCRIBERS: usize = 50;
const MESSAGES_PER_ROUND: usize = CONNECTIONS * PIPELINE;
const TEXT: &str = r#"{"id":4821907,"name":"marisa","plan":"team","total_score":83125}"#;

/// One round is read while the server works on the next, so no backlog builds up.
struct Rounds {
    publishers: Vec<TcpStream>,
    subscribers: Vec<TcpStream>,
    requests: Vec<u8>,
    replies: Vec<u8>,
    message: Vec<u8>,
    received: Vec<u8>,
}

fn fan_out(trial: &mut Trial) {
    machine::on_separate_cores(trial.launch(Some("always")), |server| {
        let (mut rounds, window) = (Rounds::new(server), trial.scaled_time(Duration::from_secs(1)));
        rounds.publish();
        rounds.run_for(window);
        let mut rates = [(); 5].map(|()| rounds.run_for(window));
        rates.sort_by(f64::total_cmp);
        trial.record(&PUBLISH, rates[2], "each message counted once");
    });
}

impl Rounds {
    fn new(server: &Server) -> Self {
        let subscriber = |_| {
            let mut client = server.client();
            client.ok("SUBSCRIBE news");
            client.into_stream()
        };
        let (mut request, mut message) = (Vec::new(), Vec::new());
        encode(&mut request, &["PUBLISH", "news", TEXT]);
        encode(&mut message, &["message", "news", TEXT]);
        Self {
            publishers: (0..CONNECTIONS).map(|_| server.client().into_stream()).collect(),
            subscribers: (0..SUBSCRIBERS).map(subscriber).collect(),
            requests: request.repeat(PIPELINE),
            replies: format!(":{SUBSCRIBERS}\r\n").repeat(PIPELINE).into_bytes(),
            received: vec![0; message.len() * MESSAGES_PER_ROUND],
            message,
        }
    }

    fn run_for(&mut self, window: Duration) -> f64 {
        let (start, mut messages) = (Instant::now(), 0);
        while start.elapsed() < window {
            self.publish();
            self.receive();
            messages += MESSAGES_PER_ROUND;
        }
        messages as f64 / start.elapsed().as_secs_f64()
    }

    fn publish(&mut self) {
        for publisher in &mut self.publishers {
            publisher.write_all(&self.requests).expect("the server takes requests");
        }
    }

    fn receive(&mut self) {
        for publisher in &mut self.publishers {
            let replies = &mut self.received[..self.replies.len()];
            publisher.read_exact(replies).expect("a reply per request");
            assert!(*replies == *self.replies, "the server replied {}", replies.escape_ascii());
        }
        for subscriber in &mut self.subscribers {
            subscriber.read_exact(&mut self.received).expect("every message");
            assert!(self.received.ends_with(&self.message), "a subscriber got something else");
        }
    }
}
