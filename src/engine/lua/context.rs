//! What native functions work with while Lua code runs.

use std::time::{Duration, Instant};

use super::json;
use super::libraries::Function;
use super::native::Returned;
use super::run::Run;
use crate::engine::Error;
use crate::resp::Reply;

pub struct Context<'a> {
    pub task: Task<'a>,
    pub scratch: &'a mut Scratch,
    pub json: json::Settings,
    /// Where an error that nothing caught was raised.
    pub error_position: Option<String>,
    /// The last error of a command, which the statistics have counted.
    pub command_error: Option<Error>,
    started: Instant,
}

pub enum Task<'a> {
    Running(Run<'a>),
    /// Code that may not reach the data: a library's body, or the sandbox's own.
    Loading {
        timeout: Duration,
        registered: Vec<Function>,
    },
}

/// What one call leaves for the next.
pub struct Scratch {
    pub buffer: Vec<u8>,
    pub reply: Reply,
    pub random_state: u64,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { buffer: Vec::new(), reply: Reply::default(), random_state: fastrand::u64(..) }
    }
}

impl Scratch {
    #[inline]
    pub fn empty_buffer(&mut self) -> &mut Vec<u8> {
        self.buffer.clear();
        &mut self.buffer
    }

    pub fn release_memory(&mut self) {
        for buffer in [&mut self.buffer, &mut self.reply.bytes] {
            buffer.clear();
            buffer.shrink_to(64 << 10);
        }
    }
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(task: Task<'a>, scratch: &'a mut Scratch) -> Self {
        let (json, started) = (json::Settings::DEFAULT, Instant::now());
        Self { task, scratch, json, error_position: None, command_error: None, started }
    }

    /// Called every so often. An error ends the code.
    pub fn poll(&mut self) -> Returned {
        let elapsed = self.started.elapsed();
        match &mut self.task {
            Task::Running(run) => Ok(run.attend(elapsed)?),
            Task::Loading { timeout, .. } if elapsed < *timeout => Ok(()),
            Task::Loading { .. } => Err(Error::new("ERR FUNCTION LOAD timeout").into()),
        }
    }
}

impl<'a> Task<'a> {
    pub fn run(&mut self) -> Result<&mut Run<'a>, Error> {
        match self {
            Self::Running(run) => Ok(run),
            Self::Loading { .. } => {
                Err(Error::new("ERR this cannot be called while a library loads"))
            }
        }
    }
}
