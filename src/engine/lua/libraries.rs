//! The functions that the keyspace's libraries register.
//!
//! A library that a client loads is compiled first, and refused if that fails. One that arrives
//! in any other way is data that must be kept, and is compiled when a function is next looked for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ahash::HashMap;

use super::Callable;
use super::context::{Context, Task};
use super::flags::{Flags, without_shebang};
use super::native::Returned;
use super::sandbox::{Sandbox, error_on_top};
use super::vm::{Handle, Stack, Value};
use crate::engine::{Error, Outcome};
use crate::keyspace::Libraries;

const LOAD_TIMEOUT: Duration = Duration::from_millis(500);
/// A stored library has loaded before, and must not be lost to a slow moment.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Compiled {
    /// Made on first use, and taken out while a function runs.
    pub(super) sandbox: Option<Box<Sandbox>>,
    source: Libraries,
    by_library: BTreeMap<String, Arc<[Function]>>,
    /// Names are in lower case.
    by_name: HashMap<Vec<u8>, Callable>,
}

pub struct Function {
    pub name: Vec<u8>,
    pub description: Option<Vec<u8>>,
    pub flags: Flags,
    callback: Handle,
}

impl Compiled {
    pub fn library_count(&self) -> usize {
        self.by_library.len()
    }

    pub fn function_count(&self) -> usize {
        self.by_name.len()
    }

    pub fn functions_of(&self, library: &str) -> &[Function] {
        self.by_library.get(library).map_or(&[], |functions| functions)
    }

    pub(super) fn find(&self, name: &[u8]) -> Option<Callable> {
        self.by_name.get(name).or_else(|| self.by_name.get(&name.to_ascii_lowercase())).copied()
    }

    /// Catches up with the keyspace. A library that fails has no functions.
    #[inline]
    pub fn follow(&mut self, stored: &Libraries, limit_bytes: usize) {
        if !self.source.is_same(stored) {
            let _ = self.switch(stored, limit_bytes, true);
        }
    }

    /// Takes on a client's change to the libraries that it follows, or fails and changes nothing.
    pub fn change_to(&mut self, wanted: &Libraries, limit_bytes: usize) -> Outcome {
        self.switch(wanted, limit_bytes, false)
    }

    fn switch(&mut self, wanted: &Libraries, limit_bytes: usize, is_stored: bool) -> Outcome {
        if wanted.iter().len() == 0 {
            *self = Self { source: wanted.clone(), ..Self::default() };
            return Ok(());
        }
        let sandbox = self.sandbox.get_or_insert_default();
        let timeout = if is_stored { RELOAD_TIMEOUT } else { LOAD_TIMEOUT };
        let (mut by_library, mut by_name) = (BTreeMap::new(), HashMap::default());
        let outcome = wanted.iter().try_for_each(|(library, code)| {
            let tolerate = |error: Error| {
                if !is_stored {
                    return Err(error);
                }
                tracing::warn!("Library {library} is unusable: {}", error.text().escape_ascii());
                Ok(())
            };
            let functions = match self.by_library.get(library) {
                Some(functions) if self.source.get(library) == Some(code) => functions.clone(),
                _ => compile(sandbox, code, limit_bytes, timeout)
                    .or_else(|error| tolerate(error).map(|()| Arc::default()))?,
            };
            by_library.insert(library.to_owned(), functions.clone());
            functions.iter().try_for_each(|Function { name, callback, flags, .. }| {
                by_name
                    .insert(
                        name.to_ascii_lowercase(),
                        Callable { function: *callback, flags: Some(*flags) },
                    )
                    .map_or(Ok(()), |_| {
                        tolerate(Error::joined(&[b"ERR Function ", name, b" already exists"]))
                    })
            })
        });
        if outcome.is_ok() {
            std::mem::swap(&mut self.by_library, &mut by_library);
            (self.source, self.by_name) = (wanted.clone(), by_name);
        }
        let unused = by_library.values().filter(|functions| Arc::strong_count(functions) == 1);
        unused.for_each(|functions| release(&mut sandbox.vm.stack(limit_bytes), functions));
        outcome
    }
}

fn release(stack: &mut Stack, functions: &[Function]) {
    functions.iter().for_each(|function| stack.release(function.callback));
}

fn compile(
    sandbox: &mut Sandbox,
    code: &[u8],
    limit_bytes: usize,
    timeout: Duration,
) -> Result<Arc<[Function]>, Error> {
    let (stack, parts) = (&mut sandbox.vm.stack(limit_bytes), sandbox.parts);
    stack.push_handle(parts.error_handler);
    if !stack.compile(c"@user_function", without_shebang(code)) {
        return Err(error_on_top(stack, "ERR Error compiling function: ", None));
    }
    let show = |stack: &mut Stack, globals| {
        stack.push_handle(parts.lookup);
        stack.set_field("__index", |stack| stack.push_handle(globals));
        stack.pop(1);
    };
    let task = Task::Loading { timeout, registered: Vec::new() };
    let mut context = Context::new(task, &mut sandbox.scratch);
    show(stack, parts.loading_globals);
    let has_run = stack.call(0, &mut context);
    show(stack, parts.globals);
    let Task::Loading { registered, .. } = context.task else { unreachable!("a task stays") };
    if !has_run {
        release(stack, &registered);
        let error = error_on_top(stack, "ERR ", None);
        return Err(Error::joined(&[b"ERR Error registering functions: ", error.text()]));
    }
    if registered.is_empty() {
        return Err(Error::new("ERR No functions registered"));
    }
    Ok(registered.into())
}

/// `redis.register_function(name, callback)`, or with one table of named arguments.
pub fn register(stack: &mut Stack, context: &mut Context) -> Returned {
    let Task::Loading { registered, .. } = &mut context.task else {
        return Err(misuse("{} can only be called on FUNCTION LOAD command").into());
    };
    let (name, description, flags) = match (stack.arg_count(), stack.arg(1)) {
        (1, Value::Table) => named_arguments(stack)?,
        (2, name) => {
            let name =
                name.text().ok_or_else(|| misuse("first argument to {} must be a string"))?;
            if stack.arg(2) != FUNCTION {
                return Err(misuse("second argument to {} must be a function").into());
            }
            stack.push_copy(2);
            (name.into_owned(), None, Flags::default())
        }
        (1, _) => {
            let text = "calling {} with a single argument is only applicable to Lua table \
                (representing named arguments).";
            return Err(misuse(text).into());
        }
        _ => return Err(misuse("wrong number of arguments to {}").into()),
    };
    if !Libraries::is_name(&name) {
        return Err(Error::from(crate::keyspace::LibraryError::Name).into());
    }
    if registered.iter().any(|other| other.name.eq_ignore_ascii_case(&name)) {
        return Err(Error::new("ERR Function already exists in the library").into());
    }
    let text_bytes = name.len() + description.as_ref().map_or(0, Vec::len);
    stack.check_memory(text_bytes * (registered.len() + 1))?;
    registered.push(Function { name, description, flags, callback: stack.pop_handle() });
    Ok(())
}

const FUNCTION: Value = Value::Other("function");

fn misuse(text: &str) -> Error {
    Error::formatted(format_args!("ERR {}", text.replace("{}", "server.register_function")))
}

/// A function's name, description and flags.
type Declaration = (Vec<u8>, Option<Vec<u8>>, Flags);

/// Also pushes the callback.
fn named_arguments(stack: &mut Stack) -> Result<Declaration, Error> {
    let (mut name, mut description, mut flags) = (None, None, Flags::default());
    stack.for_each(1, |stack, key| {
        let value = stack.get(key + 1);
        let text = |problem| value.text().map(Vec::from).ok_or_else(|| misuse(problem));
        match stack.get(key) {
            Value::String(b"function_name") => {
                name = Some(text("function_name argument given to {} must be a string")?);
            }
            Value::String(b"description") => {
                description = Some(text("description argument given to {} must be a string")?);
            }
            Value::String(b"callback") if value == FUNCTION => {}
            Value::String(b"callback") => {
                return Err(misuse("callback argument given to {} must be a function"));
            }
            Value::String(b"flags") if value == Value::Table => {
                stack.for_each(key + 1, |stack, position| {
                    let known = stack.get(position + 1).text().and_then(|name| flags.with(&name));
                    known.map(|known| flags = known).ok_or_else(|| misuse("unknown flag given"))
                })?;
            }
            Value::String(b"flags") => {
                return Err(misuse(
                    "flags argument to {} must be a table representing function flags",
                ));
            }
            _ => return Err(misuse("unknown argument given to {}")),
        }
        Ok(())
    })?;
    let name = name.ok_or_else(|| misuse("{} must get a function name argument"))?;
    stack.push_field(1, "callback");
    if stack.get(stack.top()) != FUNCTION {
        return Err(misuse("{} must get a callback argument"));
    }
    Ok((name, description, flags))
}
