//! An interpreter with the libraries that scripts may use, and nothing else.

use std::time::Duration;

use super::context::{Context, Scratch, Task};
use super::native::{Native, Raise, Returned};
use super::vm::{Handle, Stack, Value, Vm};
use super::{api, json, libraries, msgpack, numbers, packing};
use crate::engine::{Error, REDIS_VERSION};

const LIBRARIES: [(&str, &[(&str, Native)]); 6] = [
    ("redis", api::FUNCTIONS),
    ("cjson", json::FUNCTIONS),
    ("cmsgpack", msgpack::FUNCTIONS),
    ("struct", packing::FUNCTIONS),
    ("bit", numbers::BIT_FUNCTIONS),
    ("math", numbers::MATH_FUNCTIONS),
];

/// For `sandbox.lua`.
const HELPERS: &[(&str, Native)] = &[
    ("compile", load_string),
    ("guard_write", |stack, _| guard(stack, check_writable)),
    ("guard_pattern", |stack, _| guard(stack, check_pattern)),
    ("guard_range", |stack, _| guard(stack, check_range)),
    ("guard_poll", |stack, _| guard(stack, |_, context| context.poll())),
    ("register_function", libraries::register),
    ("fail", |stack, _| Err(Raise::message(String::from_utf8_lossy(&stack.text_arg(1, "fail")?)))),
];

pub struct Sandbox {
    pub vm: Vm,
    pub scratch: Scratch,
    pub parts: Parts,
}

#[derive(Clone, Copy)]
pub struct Parts {
    /// The table behind the read-only `_G`.
    pub globals: Handle,
    /// What takes its place while a library loads.
    pub loading_globals: Handle,
    /// The metatable of `_G`, whose `__index` is one of those two.
    pub lookup: Handle,
    pub error_handler: Handle,
}

impl Default for Sandbox {
    fn default() -> Self {
        let (mut vm, mut scratch) = (Vm::new(), Scratch::default());
        let stack = &mut vm.stack(usize::MAX);
        stack.push_native(note_error_position);
        let is_compiled = stack.compile(c"=sandbox", include_bytes!("sandbox.lua"));
        push_natives(stack);
        let task = Task::Loading { timeout: Duration::MAX, registered: Vec::new() };
        let has_run = is_compiled && stack.call(1, &mut Context::new(task, &mut scratch));
        assert!(has_run, "{}", error_on_top(stack, "", None).text().escape_ascii());
        let [globals, loading_globals, lookup] =
            ["globals", "loading_globals", "lookup"].map(|name| {
                stack.push_field(stack.top(), name);
                stack.pop_handle()
            });
        stack.pop(1);
        let parts = Parts { globals, loading_globals, lookup, error_handler: stack.pop_handle() };
        stack.collect_garbage();
        Self { vm, scratch, parts }
    }
}

impl Sandbox {
    pub fn used_bytes(&self) -> usize {
        self.vm.used_bytes()
    }
}

fn push_natives(stack: &mut Stack) {
    let push_library = |stack: &mut Stack, functions: &[(&str, Native)]| {
        stack.push(Value::Table);
        for &(name, native) in functions {
            stack.set_field(name, |stack| stack.push_native(native));
        }
    };
    stack.push(Value::Table);
    for (name, functions) in LIBRARIES {
        stack.set_field(name, |stack| push_library(stack, functions));
    }
    stack.set_field("sandbox", |stack| {
        push_library(stack, HELPERS);
        stack.set_field("null", |stack| stack.push(Value::Null));
    });
    let parts = REDIS_VERSION.split('.').flat_map(str::parse::<f64>);
    let version = Value::Number(parts.fold(0.0, |version, part| version * 256.0 + part));
    stack.set_field("constants", |stack| {
        stack.push_tagged("REDIS_VERSION", Value::String(REDIS_VERSION.as_bytes()));
        stack.set_field("REDIS_VERSION_NUM", |stack| stack.push(version));
    });
}

fn guard(stack: &mut Stack, check: Native) -> Returned {
    stack.push_copy(1);
    stack.guard(check);
    Ok(())
}

/// `sandbox.lua` marks the metatables of its stand-ins with null as their first element.
fn check_writable(stack: &mut Stack, _: &mut Context) -> Returned {
    if stack.arg(1) == Value::Table && stack.push_metatable(1) {
        stack.push_element(stack.top(), 1);
        if stack.get(stack.top()) == Value::Null {
            return Err(Raise::message("Attempt to modify a readonly table"));
        }
    }
    Ok(())
}

/// Lua's matcher recurses on the C stack, without a limit, at each repetition and capture.
fn check_pattern(stack: &mut Stack, _: &mut Context) -> Returned {
    const MAX_DEPTH: usize = 20_000;
    let is_deep = |pattern: &[u8]| {
        pattern.iter().filter(|byte| b"-?*+()".contains(byte)).nth(MAX_DEPTH).is_some()
    };
    match stack.arg(2) {
        Value::String(pattern) if pattern.len() > MAX_DEPTH && is_deep(pattern) => {
            Err(Raise::message("pattern too complex"))
        }
        _ => Ok(()),
    }
}

/// Lua's `unpack` overflows on a huge range.
fn check_range(stack: &mut Stack, _: &mut Context) -> Returned {
    for index in [2, 3] {
        if stack.number_arg_or(index, "unpack", 0.0)?.abs() >= 1e9 {
            return Err(Raise::message("too many results to unpack"));
        }
    }
    // The end is then the table's length, which a sparse table can make huge.
    if matches!(stack.arg(3), Value::Nil) && stack.number_arg_or(2, "unpack", 1.0)? < 0.0 {
        return Err(Raise::message("too many results to unpack"));
    }
    Ok(())
}

fn load_string(stack: &mut Stack, _: &mut Context) -> Returned {
    let code = stack.text_arg(1, "loadstring")?;
    if !stack.compile(c"=loadstring", &code) {
        stack.push(Value::Nil);
        stack.move_top_to(stack.top() - 1);
    }
    Ok(())
}

fn note_error_position(stack: &mut Stack, context: &mut Context) -> Returned {
    context.error_position = stack.position();
    stack.push_copy(1);
    Ok(())
}

/// Words the error that `compile` or `call` left. `lead` goes before one that has no code yet.
/// `origin` is the script's name and where it failed.
pub fn error_on_top(stack: &mut Stack, lead: &str, origin: Option<(&[u8], String)>) -> Error {
    let top = stack.top();
    let mut text = match stack.get(top) {
        Value::Table => {
            stack.push_field(top, "err");
            let text = stack.get(top + 1).text();
            text.map_or(b"ERR unknown error".to_vec(), |text| text.into_owned())
        }
        Value::String(Raise::OUT_OF_MEMORY) => return out_of_memory(stack),
        other => {
            let text = other.text().unwrap_or(other.type_name().as_bytes().into());
            [lead.as_bytes(), &text].concat()
        }
    };
    if let Some((name, position)) = origin {
        text.extend([b" script: ", name, b", on @", position.as_bytes(), b"."].concat());
    }
    Error::joined(&[&text])
}

/// Lua 5.1 does not collect its garbage when it runs out, so this does.
pub fn out_of_memory(stack: &mut Stack) -> Error {
    stack.pop(stack.top());
    stack.collect_garbage();
    Error::new("ERR Lua needs more memory than lua-memory-limit allows")
}
