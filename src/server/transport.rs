//! The two directions of a client's connection, whatever carries it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream, tcp, unix};

pub const TOO_MANY_CLIENTS: &str = "-ERR max number of clients reached\r\n";

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;

pub struct Transport {
    pub reader: Reader,
    pub writer: Writer,
}

pub enum Writer {
    Socket(Socket),
    /// A stream with a layer of its own, such as TLS.
    Layered(Box<dyn AsyncWrite + Send + Unpin>),
}

/// Shared, so that the engine can ask whether a blocked client is still there.
#[derive(Clone)]
pub enum Socket {
    Tcp(Arc<tcp::OwnedWriteHalf>),
    Unix(Arc<unix::OwnedWriteHalf>),
}

impl Transport {
    pub fn tcp(stream: TcpStream) -> Self {
        let (reader, writer) = stream.into_split();
        Self { reader: Box::new(reader), writer: Writer::Socket(Socket::Tcp(writer.into())) }
    }

    pub fn unix(stream: UnixStream) -> Self {
        let (reader, writer) = stream.into_split();
        Self { reader: Box::new(reader), writer: Writer::Socket(Socket::Unix(writer.into())) }
    }

    pub fn layered(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self { reader: Box::new(reader), writer: Writer::Layered(Box::new(writer)) }
    }
}

impl Writer {
    pub fn socket(&self) -> Option<Socket> {
        if let Self::Socket(socket) = self { Some(socket.clone()) } else { None }
    }
}

impl Socket {
    /// Asks the kernel, since the connection's task may not have read up to the end yet.
    pub fn has_ended(&self) -> bool {
        #[cfg(target_os = "linux")]
        const ENDED: PollFlags = PollFlags::RDHUP;
        #[cfg(not(target_os = "linux"))]
        const ENDED: PollFlags = PollFlags::HUP;
        let socket = match self {
            Self::Tcp(half) => PollFd::new::<TcpStream>((**half).as_ref(), ENDED),
            Self::Unix(half) => PollFd::new::<UnixStream>((**half).as_ref(), ENDED),
        };
        poll(&mut [socket], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }

    #[inline]
    fn poll_write(&self, context: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        loop {
            // `send` has a shorter way through the kernel than `writev`.
            let written = match (self, parts) {
                (Self::Tcp(half), [bytes]) => half.try_write(bytes),
                (Self::Tcp(half), _) => half.try_write_vectored(parts),
                (Self::Unix(half), _) => half.try_write_vectored(parts),
            };
            if !written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                return Poll::Ready(written);
            }
            ready!(match self {
                Self::Tcp(half) => (**half).as_ref().poll_write_ready(context),
                Self::Unix(half) => (**half).as_ref().poll_write_ready(context),
            })?;
        }
    }
}

impl AsyncWrite for Writer {
    #[inline]
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    #[inline]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        match self.get_mut() {
            Self::Socket(socket) => socket.poll_write(context, parts),
            Self::Layered(stream) => Pin::new(stream).poll_write_vectored(context, parts),
        }
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Socket(_) => Poll::Ready(Ok(())),
            Self::Layered(stream) => Pin::new(stream).poll_flush(context),
        }
    }

    /// A socket is shut down when it is dropped.
    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Socket(_) => Poll::Ready(Ok(())),
            Self::Layered(stream) => Pin::new(stream).poll_shutdown(context),
        }
    }
}

/// Tells a client why it is being closed, unless it does not read.
pub async fn say_farewell(writer: &mut Writer, error: &str) {
    let say = async {
        writer.write_all(error.as_bytes()).await?;
        writer.shutdown().await
    };
    let _ = tokio::time::timeout(Duration::from_secs(1), say).await;
}
