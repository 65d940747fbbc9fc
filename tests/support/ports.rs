//! Loopback ports that no other test, in this process or another, can come to use.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

/// A port for a child process to listen on, as often as it starts. Until it does, connections are
/// refused.
pub struct Port {
    pub number: u16,
    /// Bound, but not listening. Linux then hands the port to nobody who asks for a free one, and
    /// still lets a server bind it by number. Other systems would refuse that server.
    _claim: Option<Socket>,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).expect("a socket");
        socket.set_reuse_address(true).expect("a socket option");
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).expect("a free port");
        let address = socket.local_addr().ok().and_then(|address| address.as_socket());
        let number = address.expect("a bound address").port();
        Self { number, _claim: cfg!(target_os = "linux").then_some(socket) }
    }
}

/// A [`Port`] that stays reserved until this process ends.
pub fn spare_port() -> u16 {
    std::mem::ManuallyDrop::new(Port::reserve()).number
}

/// A listener on a free port, and that port.
pub fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
    let port = listener.local_addr().expect("a bound address").port();
    (listener, port)
}
