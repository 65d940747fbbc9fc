//! A blocking RESP2 and RESP3 client. Methods panic on a broken connection unless they return a
//! `Result`; an error reply is an ordinary [`Reply`].

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use super::{PATIENCE, Reply, wait_until};

pub struct Client {
    stream: BufReader<TcpStream>,
}

/// Appends a request to `out`.
pub fn encode(out: &mut Vec<u8>, args: &[impl AsRef<[u8]>]) {
    let mut digits = itoa::Buffer::new();
    let mut header = |out: &mut Vec<u8>, marker: u8, length: usize| {
        out.push(marker);
        out.extend_from_slice(digits.format(length).as_bytes());
        out.extend_from_slice(b"\r\n");
    };
    header(out, b'*', args.len());
    for arg in args {
        header(out, b'$', arg.as_ref().len());
        out.extend_from_slice(arg.as_ref());
        out.extend_from_slice(b"\r\n");
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

impl Client {
    pub fn connect(port: u16) -> io::Result<Self> {
        Self::over(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?)
    }

    pub fn over(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream: BufReader::new(stream) })
    }

    pub fn into_stream(self) -> TcpStream {
        self.stream.into_inner()
    }

    pub fn try_write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)
    }

    pub fn try_read(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.stream)
    }

    pub fn try_call(&mut self, args: &[impl AsRef<[u8]>]) -> io::Result<Reply> {
        let mut request = Vec::new();
        encode(&mut request, args);
        self.try_write(&request)?;
        self.try_read()
    }

    /// Sends every line at once, then reads their replies.
    pub fn try_pipeline(&mut self, lines: &[impl AsRef<str>]) -> io::Result<Vec<Reply>> {
        let mut requests = Vec::new();
        for line in lines {
            encode(&mut requests, &words(line.as_ref()));
        }
        self.try_write(&requests)?;
        lines.iter().map(|_| self.try_read()).collect()
    }

    #[track_caller]
    pub fn write(&mut self, bytes: &[u8]) {
        self.try_write(bytes).expect("the server takes the request");
    }

    #[track_caller]
    pub fn read(&mut self) -> Reply {
        self.try_read().expect("the server replies")
    }

    #[track_caller]
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Reply {
        self.try_call(args).expect("the server replies")
    }

    #[track_caller]
    pub fn pipeline(&mut self, lines: &[impl AsRef<str>]) -> Vec<Reply> {
        self.try_pipeline(lines).expect("the server replies")
    }

    /// Sends the words of `line` without waiting for the reply.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        let mut request = Vec::new();
        encode(&mut request, &words(line));
        self.write(&request);
    }

    /// Calls the words of `line`.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Reply {
        self.call(&words(line))
    }

    /// Calls the words of `line`, which must not fail.
    #[track_caller]
    pub fn ok(&mut self, line: &str) -> Reply {
        let reply = self.run(line);
        assert!(!reply.is_error(), "{line}: {reply:?}");
        reply
    }

    /// Whether the server ends the connection with nothing more to say.
    pub fn is_closed(&mut self) -> bool {
        match self.stream.fill_buf() {
            Ok(rest) => rest.is_empty(),
            Err(error) => error.kind() == io::ErrorKind::ConnectionReset,
        }
    }

    /// Whether the connection stays open and silent for `duration`.
    pub fn is_silent_for(&mut self, duration: Duration) -> bool {
        self.stream.get_ref().set_read_timeout(Some(duration)).expect("a valid timeout");
        let outcome = self.stream.fill_buf().map(drop);
        self.stream.get_ref().set_read_timeout(Some(PATIENCE)).expect("a valid timeout");
        outcome.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// One field of `INFO`.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        let info = self.ok("INFO").text();
        let found = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        let Some(value) = found else { panic!("INFO has no {field}") };
        value.to_owned()
    }

    #[track_caller]
    pub fn info_number(&mut self, field: &str) -> u64 {
        self.info(field).parse().expect("the field is a number")
    }

    #[track_caller]
    pub fn wait_for_info(&mut self, field: &str, value: &str) {
        wait_until(&format!("INFO has {field}:{value}"), || self.info(field) == value);
    }

    /// Waits until no save or rewrite is running or scheduled.
    #[track_caller]
    pub fn wait_for_saves(&mut self) {
        for field in ["aof_rewrite_scheduled", "aof_rewrite_in_progress", "rdb_bgsave_in_progress"]
        {
            self.wait_for_info(field, "0");
        }
    }
}
