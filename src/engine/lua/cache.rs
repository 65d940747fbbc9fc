//! Compiled scripts by their SHA-1. Their code is kept in the interpreter, under its memory limit.

use ahash::HashMap;

use super::flags::{Flags, without_shebang};
use super::sandbox::{Sandbox, error_on_top, out_of_memory};
use super::vm::{Handle, Value};
use crate::engine::Error;

/// Of the scripts that came only with EVAL, the least recently used beyond these are dropped.
const MAX_EVICTABLE: usize = 500;

/// In lower-case hexadecimal.
pub type Sha = [u8; 40];

#[derive(Default)]
pub struct Cache {
    /// Made on first use, and taken out while a script runs.
    pub(super) sandbox: Option<Box<Sandbox>>,
    scripts: HashMap<Sha, Script>,
    evictable: Vec<Sha>,
    uses: u64,
    pub evictions: u64,
}

#[derive(Clone, Copy)]
pub struct Script {
    pub(super) function: Handle,
    /// `None` without a shebang.
    pub(super) flags: Option<Flags>,
    code: Handle,
    last_use: u64,
}

pub fn sha_of(bytes: &[u8]) -> Sha {
    let mut sha = [0; 40];
    hex::encode_to_slice(sha1_smol::Sha1::from(bytes).digest().bytes(), &mut sha)
        .expect("the sizes match");
    sha
}

impl Cache {
    pub const NO_SCRIPT: Error = Error::new("NOSCRIPT No matching script. Please use EVAL.");

    pub fn len(&self) -> usize {
        self.scripts.len()
    }

    #[inline]
    pub fn find(&mut self, sha: &[u8]) -> Result<(Sha, Script), Error> {
        let mut sha = Sha::try_from(sha).map_err(|_| Self::NO_SCRIPT)?;
        sha.make_ascii_lowercase();
        let script = self.scripts.get_mut(&sha).ok_or(Self::NO_SCRIPT)?;
        self.uses += 1;
        script.last_use = self.uses;
        Ok((sha, *script))
    }

    pub fn code(&mut self, sha: &[u8]) -> Result<Vec<u8>, Error> {
        let (_, script) = self.find(sha)?;
        let mut stack = self.sandbox.get_or_insert_default().vm.stack(usize::MAX);
        stack.push_handle(script.code);
        Ok(stack.get(1).text().unwrap_or_default().into_owned())
    }

    /// Adds a script that stays until a flush.
    pub fn load(&mut self, code: &[u8], limit_bytes: usize) -> Result<Sha, Error> {
        let sha = sha_of(code);
        if !self.scripts.contains_key(&sha) {
            self.compile(sha, code, limit_bytes)?;
        }
        self.evictable.retain(|other| *other != sha);
        Ok(sha)
    }

    pub fn find_or_add(&mut self, code: &[u8], limit_bytes: usize) -> Result<(Sha, Script), Error> {
        let sha = sha_of(code);
        self.find(&sha).or_else(|_| {
            self.compile(sha, code, limit_bytes)?;
            if self.evictable.len() == MAX_EVICTABLE {
                self.evict();
            }
            self.evictable.push(sha);
            self.find(&sha)
        })
    }

    pub fn flush(&mut self) {
        *self = Self { evictions: self.evictions, ..Self::default() };
    }

    fn compile(&mut self, sha: Sha, code: &[u8], limit_bytes: usize) -> Result<(), Error> {
        let flags = Flags::in_shebang(code)?;
        let stack = &mut self.sandbox.get_or_insert_default().vm.stack(limit_bytes);
        if !stack.compile(c"@user_script", without_shebang(code)) {
            return Err(error_on_top(stack, "ERR Error compiling script (new function): ", None));
        }
        stack.check_memory(code.len()).map_err(|_| out_of_memory(stack))?;
        stack.push(Value::String(code));
        let (code, function) = (stack.pop_handle(), stack.pop_handle());
        self.scripts.insert(sha, Script { function, flags, code, last_use: self.uses });
        Ok(())
    }

    fn evict(&mut self) {
        let last_use = |&index: &usize| self.scripts[&self.evictable[index]].last_use;
        let oldest = (0..self.evictable.len()).min_by_key(last_use).unwrap_or(0);
        if let Some(script) = self.scripts.remove(&self.evictable.swap_remove(oldest)) {
            let mut stack = self.sandbox.get_or_insert_default().vm.stack(usize::MAX);
            [script.function, script.code].into_iter().for_each(|handle| stack.release(handle));
            self.evictions += 1;
        }
    }
}
