//! Opens the listening sockets and admits clients.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use super::{ServeError, Server, connection};
use crate::config::Config;

const DENIED: &str = "-DENIED Perdure is running in protected mode: it has no password, so it accepts \
    connections from the loopback interface only. Set one with `requirepass`. If the network is \
    trusted, you can set `protected-mode no` instead.\r\n";

pub fn bind_all(config: &Config) -> Result<Vec<TcpListener>, ServeError> {
    // Each client takes a descriptor, and the log must not be left without one.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let mut listeners = Vec::new();
    for typed in config.bind.iter().filter(|_| config.port != 0) {
        let address = typed.strip_prefix('-').unwrap_or(typed);
        match bind(address, config) {
            Ok(listener) => listeners.push(listener),
            Err(error) if address != typed && error.kind() != io::ErrorKind::AddrInUse => {
                tracing::debug!("Not listening on {address}: {error}");
            }
            Err(source) => {
                return Err(ServeError::Listen {
                    address: address.into(),
                    port: config.port,
                    source,
                });
            }
        }
    }
    if listeners.is_empty() { Err(ServeError::NoListener) } else { Ok(listeners) }
}

fn bind(host: &str, config: &Config) -> io::Result<TcpListener> {
    let host = match host {
        "*" => "0.0.0.0",
        "::*" => "::",
        host => host,
    };
    // As in Redis, a name stands for its IPv4 address if it has one.
    let address = (host, config.port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(config.tcp_backlog.try_into().unwrap_or(i32::MAX))?;
    TcpListener::from_std(socket.into())
}

pub async fn accept(listener: TcpListener, server: Arc<Server>) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => drop(tokio::spawn(admit(stream, peer, server.clone()))),
            Err(error) => {
                tracing::warn!("Cannot accept a client: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn admit(mut stream: TcpStream, peer: SocketAddr, server: Arc<Server>) -> io::Result<()> {
    let (is_denied, keepalive_seconds) = {
        let config = server.config.read();
        (is_denied(&config, peer), config.tcp_keepalive_seconds)
    };
    if is_denied {
        return stream.write_all(DENIED.as_bytes()).await;
    }
    stream.set_nodelay(true)?;
    if keepalive_seconds > 0 {
        // The kernel refuses more than this.
        let idle = Duration::from_secs(keepalive_seconds.min(32767).into());
        let interval = (idle / 3).max(Duration::from_secs(1));
        SockRef::from(&stream)
            .set_tcp_keepalive(&TcpKeepalive::new().with_time(idle).with_interval(interval))?;
    }
    connection::serve(stream, &server)
        .await
        .inspect_err(|error| tracing::debug!("Client {peer}: {error}"))
}

fn is_denied(config: &Config, peer: SocketAddr) -> bool {
    config.protected_mode && config.requirepass.is_none() && !peer.ip().to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protected_mode_admits_other_hosts_only_with_a_password() {
        let (local, remote) = ("[::1]:1".parse().unwrap(), "192.0.2.1:1".parse().unwrap());
        assert!(!is_denied(&Config::default(), local));
        assert!(is_denied(&Config::default(), remote));
        for change in [[&b"requirepass"[..], b"secret"], [b"protected-mode", b"no"]] {
            assert!(!is_denied(&Config::default().with_changes(&change).unwrap(), remote));
        }
    }
}
