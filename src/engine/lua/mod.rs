//! Lua scripts and functions.
//!
//! - A script's commands take the same path as a transaction's, each with its own checks. So the
//!   log gets their effects as one unit and never the script, and the reply waits for all they read.
//! - Libraries are data in the keyspace. What is compiled here is only a cache of them.

mod api;
mod busy;
mod cache;
mod context;
mod flags;
mod json;
mod libraries;
mod msgpack;
mod native;
mod numbers;
mod packing;
mod replies;
mod run;
mod sandbox;
mod vm;

pub use busy::Running;
pub(super) use run::is_callable;
pub use run::{eval, evalsha, fcall};

use super::{Info, Section};

#[derive(Default)]
pub struct Scripts {
    pub cache: cache::Cache,
    pub compiled: libraries::Compiled,
    /// The script that has run past `busy-reply-threshold`.
    pub running: Option<Running>,
}

/// Scripts and functions each have an interpreter of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Script,
    Function,
}

/// A compiled script or function.
#[derive(Clone, Copy)]
pub struct Callable {
    function: vm::Handle,
    /// `None` for a script without a shebang, which is refused only at a command that is.
    flags: Option<flags::Flags>,
}

impl Scripts {
    pub fn describe(&self, info: &mut Info) {
        if let Some(mut fields) = info.section(Section::Memory) {
            let [eval_bytes, function_bytes] = [&self.cache.sandbox, &self.compiled.sandbox]
                .map(|sandbox| sandbox.as_ref().map_or(0, |sandbox| sandbox.used_bytes()));
            fields.bytes("used_memory_lua", eval_bytes).add("used_memory_vm_eval", eval_bytes);
            fields.add("used_memory_vm_functions", function_bytes);
            fields.bytes("used_memory_vm_total", eval_bytes + function_bytes);
            fields.add("number_of_cached_scripts", self.cache.len());
            fields.add("number_of_functions", self.compiled.function_count());
            fields.add("number_of_libraries", self.compiled.library_count());
        }
        if let Some(mut fields) = info.section(Section::Stats) {
            fields.add("evicted_scripts", self.cache.evictions);
        }
    }
}
