//! A rate limiter in Lua, with `appendfsync always`.

use crate::load::Traffic;
use crate::machine;
use crate::report::Figure;
use crate::throughput::{PIPELINE, WINDOW, measure, rate};
use crate::trial::{Scenario, Trial};

const LIMITER: Figure = rate("limiter-script", "Sliding-window limiter script, pipeline 16", 1.5);

pub const SLIDING_WINDOW: Scenario = Scenario::new(&[LIMITER], sliding_window);

/// Its arguments are the window in milliseconds, the limit, and an id for the request.
const SCRIPT: &str = "local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - ARGV[1])
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[2]) then return 0 end
redis.call('ZADD', KEYS[1], now, ARGV[3])
redis.call('PEXPIRE', KEYS[1], ARGV[1])
return 1";

fn sliding_window(trial: &mut Trial) {
    let users = trial.scaled(100_000);
    machine::on_separate_cores(trial.launch(Some("always")), |server| {
        let sha = server.client().call(&["SCRIPT", "LOAD", SCRIPT]).text();
        let request = format!("EVALSHA {sha} 1 limit:{{id}} 1000 100 {{100000000..999999999}}");
        measure(trial, server, &LIMITER, WINDOW, &[Traffic::random(&[&request], users, PIPELINE)]);
    });
}
