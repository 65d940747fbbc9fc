//! Scripts give the replies and errors that they give in Redis.

use crate::support::{Launch, Program};

#[test]
fn scripts_reply_as_in_redis_in_both_protocols() {
    let servers = [Launch::perdure().start(), Launch::new(Program::Redis).start()];
    let mut clients = servers.each_ref().map(|server| server.client());
    for protocol in ["HELLO 2", "HELLO 3"] {
        clients.iter_mut().for_each(|client| drop(client.pipeline(&[protocol, "FLUSHALL"])));
        for script in include_str!("scripts.txt").lines() {
            let [ours, theirs] = clients.each_mut().map(|it| it.call(&["EVAL", script, "0"]));
            assert_eq!(ours, theirs, "{protocol}: {script}");
        }
    }
}
