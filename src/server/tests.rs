//! The server's own connections on a disk that has stopped answering.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::{IoThreads, Server, listener};
use crate::config::Config;
use crate::disk::sim::SimDisk;
use crate::resp::encode;

fn send(client: &mut TcpStream, args: &[&str]) -> std::io::Result<()> {
    let mut request = Vec::new();
    encode::command(&mut request, args);
    client.write_all(&request)
}

#[track_caller]
fn expect(client: &mut TcpStream, reply: &str) {
    let mut found = vec![0; reply.len()];
    client.read_exact(&mut found).unwrap();
    assert_eq!(String::from_utf8_lossy(&found), reply);
}

fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_stalled_disk_holds_writers_back_in_bounded_memory_while_reads_and_messages_go_on() {
    const WRITERS: usize = 40;
    let threads = IoThreads::start(1).unwrap();
    let runtime = threads.first();
    let disk = SimDisk::default();
    let (server, _stops) = Server::new(disk.disk(), Config::default()).unwrap();
    let socket = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = socket.local_addr().unwrap();
    runtime.block_on(async { server.spawn_tasks() });
    let descriptors = tokio::sync::Semaphore::new(100).into();
    let gate = listener::Gate { server: server.clone(), descriptors, threads: threads.spawner() };
    runtime.spawn(gate.accept(listener::Listener::Tcp(socket)));
    let store = std::thread::spawn({
        let server = server.clone();
        move || server.store.run()
    });
    wait_until(|| server.store.is_loaded());
    let connect = || {
        let client = TcpStream::connect(address).unwrap();
        client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        client
    };
    let mut reader = connect();
    send(&mut reader, &["SET", "read", "me"]).unwrap();
    expect(&mut reader, "+OK\r\n");

    let mut listener = connect();
    send(&mut listener, &["CONFIG", "SET", "notify-keyspace-events", "K$"]).unwrap();
    send(&mut listener, &["SUBSCRIBE", "__keyspace@0__:written"]).unwrap();
    expect(
        &mut listener,
        "+OK\r\n*3\r\n$9\r\nsubscribe\r\n$22\r\n__keyspace@0__:written\r\n:1\r\n",
    );
    let mut subscriber = connect();
    send(&mut subscriber, &["SUBSCRIBE", "c"]).unwrap();
    expect(&mut subscriber, "*3\r\n$9\r\nsubscribe\r\n$1\r\nc\r\n:1\r\n");

    let stall = disk.stall.write();
    let value = "v".repeat(50_000);
    let mut writers: Vec<_> = (0..WRITERS).map(|_| connect()).collect();
    writers.iter_mut().for_each(|writer| send(writer, &["SET", "written", &value]).unwrap());
    wait_until(|| server.store.is_congested());
    for _ in 0..200 {
        send(&mut reader, &["GET", "read"]).unwrap();
        expect(&mut reader, "$2\r\nme\r\n");
    }
    assert!(server.store.log.backlog_bytes() < 7 * value.len());
    send(&mut reader, &["PUBLISH", "c", "m"]).unwrap();
    expect(&mut subscriber, "*3\r\n$7\r\nmessage\r\n$1\r\nc\r\n$1\r\nm\r\n");
    for client in [&writers[0], &listener] {
        client.set_nonblocking(true).unwrap();
        assert!(client.peek(&mut [0]).is_err(), "a write was revealed without a sync");
        client.set_nonblocking(false).unwrap();
    }

    drop(stall);
    writers.iter_mut().for_each(|writer| expect(writer, "+OK\r\n"));
    expect(&mut listener, "*3\r\n$7\r\nmessage\r\n");
    server.store.stop();
    store.join().unwrap().unwrap();
}
