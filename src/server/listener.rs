//! Opens the listening sockets and admits clients.

use std::fs::{self, Permissions};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, SockAddr, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::Semaphore;

use super::io_threads::{DESCRIPTORS_PER_THREAD, Spawner};
use super::transport::{TOO_MANY_CLIENTS, Transport, say_farewell};
use super::{ServeError, Server, connection};
use crate::config::Config;
use crate::engine::Endpoints;
use crate::transfer::tls::TlsAcceptor;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const DENIED: &str = "-DENIED Perdure is running in protected mode: it has no password, so it accepts \
    connections from the loopback interface only. Set one with `requirepass`. If the network is \
    trusted, you can set `protected-mode no` instead.\r\n";

pub enum Listener {
    Tcp(TcpListener),
    Tls(TcpListener),
    Unix(UnixListener, SocketFile),
}

/// Removes a Unix socket's file when the server stops.
pub struct SocketFile(Box<Path>);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Listener {
    pub fn address(&self) -> io::Result<String> {
        match self {
            Self::Tcp(listener) => Ok(listener.local_addr()?.to_string()),
            Self::Tls(listener) => Ok(format!("{} (TLS)", listener.local_addr()?)),
            Self::Unix(_, file) => Ok(file.0.display().to_string()),
        }
    }
}

/// Each client takes a descriptor, and the log must not be left without one. Returns a permit for
/// each socket, since one in a TLS handshake or about to be refused counts in no `maxclients`.
pub fn reserve_descriptors(config: &mut Config) -> Arc<Semaphore> {
    const RESERVED: usize = 60;
    const FOR_REFUSALS: usize = 4;
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let available = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(u32::MAX.into());
    let reserved = RESERVED + DESCRIPTORS_PER_THREAD * config.io_threads;
    let fitting = (available as usize).saturating_sub(reserved).max(1);
    if fitting < config.maxclients {
        tracing::warn!("maxclients is lowered to {fitting}, since `ulimit -n` is {available}");
        config.maxclients = fitting;
    }
    Arc::new(Semaphore::new(fitting + FOR_REFUSALS))
}

pub fn bind_all(config: &Config) -> Result<Vec<Listener>, ServeError> {
    let mut listeners = Vec::new();
    let ports = [(config.port, false), (config.tls.port, true)].into_iter().filter(|it| it.0 != 0);
    for ((port, is_tls), typed) in
        ports.flat_map(|port| config.bind.iter().map(move |it| (port, it)))
    {
        let address = typed.strip_prefix('-').unwrap_or(typed);
        match bind(address, port, config) {
            Ok(listener) if is_tls => listeners.push(Listener::Tls(listener)),
            Ok(listener) => listeners.push(Listener::Tcp(listener)),
            Err(error) if address != typed && error.kind() != io::ErrorKind::AddrInUse => {
                tracing::debug!("Not listening on {address}: {error}");
            }
            Err(source) => {
                return Err(ServeError::Listen { address: address.into(), port, source });
            }
        }
    }
    if let Some(path) = &config.unixsocket {
        let path = Path::new(std::ffi::OsStr::from_bytes(path));
        let failed = |source| ServeError::UnixSocket { path: path.into(), source };
        listeners.push(bind_unix(path, config).map_err(failed)?);
    }
    if listeners.is_empty() { Err(ServeError::NoListener) } else { Ok(listeners) }
}

fn bind(host: &str, port: u16, config: &Config) -> io::Result<TcpListener> {
    let host = match host {
        "*" => "0.0.0.0",
        "::*" => "::",
        host => host,
    };
    // As in Redis, a name stands for its IPv4 address if it has one.
    let address = (host, port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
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

/// A socket left by a crash is replaced. A live one, or any other file, is not.
fn bind_unix(path: &Path, config: &Config) -> io::Result<Listener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    let is_refusal = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(is_refusal) {
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SockAddr::unix(path)?)?;
    let file = SocketFile(path.into());
    // Nobody can connect before `listen`, and so not before the permissions hold.
    if config.unixsocketperm.0 != 0 {
        fs::set_permissions(path, Permissions::from_mode(config.unixsocketperm.0))?;
    }
    socket.listen(config.tcp_backlog.try_into().unwrap_or(i32::MAX))?;
    Ok(Listener::Unix(UnixListener::from_std(std::os::fd::OwnedFd::from(socket).into())?, file))
}

/// What accepted sockets pass through on their way to a thread.
#[derive(Clone)]
pub struct Gate {
    pub server: Arc<Server>,
    pub descriptors: Arc<Semaphore>,
    pub threads: Spawner,
}

impl Gate {
    pub async fn accept(self, listener: Listener) {
        loop {
            if let Err(error) = self.accept_one(&listener).await {
                tracing::warn!("Cannot accept a client: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }

    /// A socket leaves this thread's poller, so that it can join that of the thread which serves it.
    async fn accept_one(&self, listener: &Listener) -> io::Result<()> {
        let server = self.server.clone();
        match listener {
            Listener::Tcp(socket) | Listener::Tls(socket) => {
                let (stream, peer) = socket.accept().await?;
                let tls =
                    server.certificates.acceptor().filter(|_| matches!(listener, Listener::Tls(_)));
                let refusal = if tls.is_some() { "" } else { TOO_MANY_CLIENTS };
                self.spawn_or_refuse(stream.into_std()?, refusal, |it| {
                    admit(it, peer, tls, server)
                });
            }
            Listener::Unix(socket, file) => {
                let stream = socket.accept().await?.0.into_std()?;
                let address = format!("{}:0", file.0.display());
                self.spawn_or_refuse(stream, TOO_MANY_CLIENTS, |it| {
                    admit_unix(it, address, server)
                });
            }
        }
        Ok(())
    }

    /// A socket without a permit is closed before the next is accepted.
    fn spawn_or_refuse<S: AsFd, F: Future<Output = io::Result<()>> + Send + 'static>(
        &self,
        stream: S,
        refusal: &str,
        serve: impl FnOnce(S) -> F,
    ) {
        match self.descriptors.clone().try_acquire_owned() {
            Ok(permit) => {
                // An unboxed future would be held twice: once captured, and once awaited.
                let serving = Box::pin(serve(stream));
                self.threads.spawn(async move { (serving.await, drop(permit)) });
            }
            Err(_) => drop(SockRef::from(&stream).send(refusal.as_bytes())),
        }
    }
}

async fn admit(
    stream: std::net::TcpStream,
    peer: SocketAddr,
    tls: Option<TlsAcceptor>,
    server: Arc<Server>,
) -> io::Result<()> {
    let (is_denied, keepalive_seconds) = {
        let config = server.config.read();
        (is_denied(&config, peer), config.tcp_keepalive_seconds)
    };
    let stream = TcpStream::from_std(stream)?;
    stream.set_nodelay(true)?;
    if keepalive_seconds > 0 {
        // The kernel refuses more than this.
        let idle = Duration::from_secs(keepalive_seconds.min(32767).into());
        let interval = (idle / 3).max(Duration::from_secs(1));
        SockRef::from(&stream)
            .set_tcp_keepalive(&TcpKeepalive::new().with_time(idle).with_interval(interval))?;
    }
    let (local, descriptor) = (stream.local_addr()?.to_string(), stream.as_raw_fd());
    let endpoints = Endpoints { peer: peer.to_string(), local, descriptor, is_unix: false };
    let mut transport = match tls {
        None => Transport::tcp(stream),
        Some(tls) => Transport::layered(
            (tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await?)
                .inspect_err(|error| tracing::debug!("TLS handshake with {peer}: {error}"))?,
        ),
    };
    if is_denied {
        say_farewell(&mut transport.writer, DENIED).await;
        return Ok(());
    }
    connection::serve(transport, endpoints, &server)
        .await
        .inspect_err(|error| tracing::debug!("Client {peer}: {error}"))
}

async fn admit_unix(
    stream: std::os::unix::net::UnixStream,
    address: String,
    server: Arc<Server>,
) -> io::Result<()> {
    let descriptor = stream.as_raw_fd();
    let endpoints = Endpoints { peer: address.clone(), local: address, descriptor, is_unix: true };
    connection::serve(Transport::unix(UnixStream::from_std(stream)?), endpoints, &server).await
}

fn is_denied(config: &Config, peer: SocketAddr) -> bool {
    config.protected_mode
        && !config.security.needs_password
        && !peer.ip().to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protected_mode_admits_other_hosts_only_with_a_password() {
        let (local, remote) = ("[::1]:1".parse().unwrap(), "192.0.2.1:1".parse().unwrap());
        assert!(!is_denied(&Config::default(), local));
        assert!(is_denied(&Config::default(), remote));
        let mut with_password = Config::default();
        with_password.security.needs_password = true;
        assert!(!is_denied(&with_password, remote));
        assert!(!is_denied(&Config { protected_mode: false, ..Config::default() }, remote));
    }
}
