//! Compiled scripts by their SHA-1. Their code counts against the interpreter's memory limit.

use std::sync::Arc;

use ahash::HashMap;

use super::Callable;
use super::flags::{Flags, without_shebang};
use super::sandbox::{Sandbox, error_on_top, out_of_memory};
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
    /// Spares EVAL the SHA-1 of a script that it has seen.
    sha_by_code: HashMap<Arc<[u8]>, Sha>,
    evictable: Vec<Sha>,
    uses: u64,
    pub evictions: u64,
}

struct Script {
    callable: Callable,
    code: Arc<[u8]>,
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
    pub fn find(&mut self, sha: &[u8]) -> Result<(Sha, Callable), Error> {
        let mut sha = Sha::try_from(sha).map_err(|_| Self::NO_SCRIPT)?;
        let callable = self.use_script(&sha).or_else(|| {
            sha.make_ascii_lowercase();
            self.use_script(&sha)
        });
        Ok((sha, callable.ok_or(Self::NO_SCRIPT)?))
    }

    #[inline]
    fn use_script(&mut self, sha: &Sha) -> Option<Callable> {
        let script = self.scripts.get_mut(sha)?;
        self.uses += 1;
        script.last_use = self.uses;
        Some(script.callable)
    }

    pub fn code(&mut self, sha: &[u8]) -> Result<&[u8], Error> {
        let (sha, _) = self.find(sha)?;
        Ok(&self.scripts[&sha].code)
    }

    /// Adds a script that stays until a flush.
    pub fn load(&mut self, code: &[u8], limit_bytes: usize) -> Result<Sha, Error> {
        let Some(&sha) = self.sha_by_code.get(code) else { return self.add(code, limit_bytes) };
        self.evictable.retain(|other| *other != sha);
        Ok(sha)
    }

    pub fn find_or_add(
        &mut self,
        code: &[u8],
        limit_bytes: usize,
    ) -> Result<(Sha, Callable), Error> {
        if let Some(&sha) = self.sha_by_code.get(code) {
            return self.find(&sha);
        }
        let sha = self.add(code, limit_bytes)?;
        if self.evictable.len() == MAX_EVICTABLE {
            self.evict();
        }
        self.evictable.push(sha);
        self.find(&sha)
    }

    pub fn flush(&mut self) {
        *self = Self { evictions: self.evictions, ..Self::default() };
    }

    fn add(&mut self, code: &[u8], limit_bytes: usize) -> Result<Sha, Error> {
        let (sha, flags) = (sha_of(code), Flags::in_shebang(code)?);
        if self.scripts.contains_key(&sha) {
            return Err(Error::new(
                "ERR another script has the same SHA-1; change this one's text",
            ));
        }
        let stack = &mut self.sandbox.get_or_insert_default().vm.stack(limit_bytes);
        if !stack.compile(c"@user_script", without_shebang(code)) {
            return Err(error_on_top(stack, "ERR Error compiling script (new function): ", None));
        }
        stack.check_memory(code.len()).map_err(|_| out_of_memory(stack))?;
        stack.charge(code.len().cast_signed());
        let (callable, code) = (Callable { function: stack.pop_handle(), flags }, Arc::from(code));
        self.sha_by_code.insert(Arc::clone(&code), sha);
        self.scripts.insert(sha, Script { callable, code, last_use: self.uses });
        Ok(sha)
    }

    fn evict(&mut self) {
        let last_use = |&index: &usize| self.scripts[&self.evictable[index]].last_use;
        let oldest = (0..self.evictable.len()).min_by_key(last_use).unwrap_or(0);
        if let Some(script) = self.scripts.remove(&self.evictable.swap_remove(oldest)) {
            let mut stack = self.sandbox.get_or_insert_default().vm.stack(usize::MAX);
            stack.release(script.callable.function);
            stack.charge(-script.code.len().cast_signed());
            self.sha_by_code.remove(&script.code);
            self.evictions += 1;
        }
    }
}
