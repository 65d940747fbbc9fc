//! Stands between a replica and its primary, and cuts their link where a test says.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};

use crate::support::{PATIENCE, listen, retry_until};

pub struct Proxy {
    listener: TcpListener,
    pub port: u16,
}

impl Proxy {
    pub fn new() -> Self {
        let (listener, port) = listen();
        listener.set_nonblocking(true).unwrap();
        Self { listener, port }
    }

    /// The replica's next connection.
    pub fn accept(&self) -> TcpStream {
        let (stream, _) = retry_until("the replica connects", || self.listener.accept().ok());
        stream.set_nonblocking(false).and(stream.set_nodelay(true)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// Carries one connection until `limit` of the primary's bytes have passed, in pieces of
    /// random sizes, or until an end hangs up.
    pub fn carry(&self, primary_port: u16, limit: u64) {
        let replica = self.accept();
        let primary = TcpStream::connect((Ipv4Addr::LOCALHOST, primary_port)).unwrap();
        primary.set_nodelay(true).and(primary.set_read_timeout(Some(PATIENCE))).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let _ = io::copy(&mut &replica, &mut &primary);
                let _ = primary.shutdown(Shutdown::Both);
            });
            let (mut source, mut random) =
                ((&primary).take(limit), fastrand::Rng::with_seed(limit));
            let mut piece = [0; 2000];
            while let Ok(len @ 1..) = source.read(&mut piece[..random.usize(1..2000)])
                && (&replica).write_all(&piece[..len]).is_ok()
            {}
            // The replica reads all that was passed on, and then hangs up.
            let _ = replica.shutdown(Shutdown::Write);
        });
    }
}
