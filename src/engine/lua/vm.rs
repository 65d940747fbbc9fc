//! A safe interface to Lua's stack.
//!
//! Lua raises errors with `longjmp`, which must not pass a Rust frame that owns anything. So:
//!
//! - Only raw operations are offered, with their indices and types checked first.
//! - The memory limit binds only while Lua code runs. Rust code that builds values in a loop calls
//!   `check_memory` instead. No value has a finalizer, so collecting garbage cannot raise either.
//! - A native function returns its error, which is raised once its frames are gone.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, NonNull};

use mlua_sys::{self as ffi, lua_State};

use super::context::Context;
use super::native::{Native, Raise};

/// Lua raises an error if a table outgrows 2^26 entries, which takes more than this.
const MAX_LIMIT_BYTES: usize = 2 << 30;
const INSTRUCTIONS_PER_POLL: c_int = 2000;
/// Strings that always exist, each under the handle of its position, so that a name among them is
/// pushed without hashing. Lua makes the last two where it cannot raise, and would end the process
/// if that took memory which was short.
const KEPT_STRINGS: [&str; 11] = [
    "KEYS",
    "ARGV",
    "err",
    "ok",
    "double",
    "big_number",
    "verbatim_string",
    "map",
    "set",
    "C stack overflow",
    "error in error handling",
];
const ALIGNMENT: usize = 8;

pub struct Vm {
    state: *mut lua_State,
    shared: NonNull<Shared>,
}

// SAFETY: the state and `Shared` are reachable only through this value, and use no thread-locals.
unsafe impl Send for Vm {}

/// What the allocator, the hook and native functions find through the state.
struct Shared {
    used_bytes: Cell<usize>,
    limit_bytes: Cell<usize>,
    is_in_lua: Cell<bool>,
    /// Valid during `Stack::call`, the only time that Lua code runs.
    context: Cell<*mut Context<'static>>,
}

/// The stack of one native call, or the whole stack between calls. Indices start at 1.
pub struct Stack<'a> {
    state: *mut lua_State,
    shared: &'a Shared,
    /// The values up to here are a native function's arguments, which stay in place.
    arg_count: c_int,
    /// Nothing up to here may be popped.
    floor: c_int,
    top: c_int,
    capacity: c_int,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table,
    /// JSON's null.
    Null,
    Other(&'static str),
}

/// Keeps a value alive until it is released.
#[derive(Clone, Copy)]
pub struct Handle(c_int);

impl Vm {
    /// The state has the standard libraries that reach nothing outside it, and `os`.
    pub fn new() -> Self {
        let shared = NonNull::from(Box::leak(Box::new(Shared {
            used_bytes: 0.into(),
            limit_bytes: MAX_LIMIT_BYTES.into(),
            is_in_lua: false.into(),
            context: ptr::null_mut::<Context>().into(),
        })));
        let libraries: [ffi::lua_CFunction; 5] = [
            ffi::luaopen_base,
            ffi::luaopen_table,
            ffi::luaopen_string,
            ffi::luaopen_math,
            ffi::luaopen_os,
        ];
        // SAFETY: `shared` outlives the state, and only a failed allocation could raise here.
        let state = unsafe {
            let state = ffi::lua_newstate(allocate, shared.as_ptr().cast());
            for open in libraries {
                ffi::lua_pushcclosure(state, open, 0);
                ffi::lua_call(state, 0, 0);
            }
            ffi::lua_sethook(state, Some(poll), ffi::LUA_MASKCOUNT, INSTRUCTIONS_PER_POLL);
            state
        };
        let mut vm = Self { state, shared };
        let stack = &mut vm.stack(MAX_LIMIT_BYTES);
        for (position, text) in (1..).zip(KEPT_STRINGS) {
            stack.push(Value::String(text.as_bytes()));
            assert_eq!(stack.pop_handle().0, position);
        }
        vm
    }

    pub fn used_bytes(&self) -> usize {
        // SAFETY: it lives until `drop`.
        unsafe { self.shared.as_ref() }.used_bytes.get()
    }

    /// An empty stack.
    #[inline]
    pub fn stack(&mut self, limit_bytes: usize) -> Stack<'_> {
        // SAFETY: no call is in progress, since every `Stack` borrows this value.
        let stack = unsafe {
            ffi::lua_settop(self.state, 0);
            Stack::of(self.state)
        };
        stack.shared.limit_bytes.set(limit_bytes.min(MAX_LIMIT_BYTES));
        stack
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: both were made in `new`, and the state is the last to use `shared`.
        unsafe {
            ffi::lua_close(self.state);
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}

impl<'a> Stack<'a> {
    /// # Safety
    /// `state` belongs to a `Vm` that outlives `'a`, and its frame has `LUA_MINSTACK` free slots.
    #[inline]
    unsafe fn of(state: *mut lua_State) -> Self {
        let mut shared = ptr::null_mut();
        // SAFETY: the allocator's data is the `Shared` of that `Vm`.
        let (shared, top) = unsafe {
            ffi::lua_getallocf(state, &mut shared);
            (&*shared.cast::<Shared>(), ffi::lua_gettop(state))
        };
        Self { state, shared, arg_count: top, floor: top, top, capacity: top + ffi::LUA_MINSTACK }
    }

    pub fn top(&self) -> i32 {
        self.top
    }

    pub fn arg_count(&self) -> i32 {
        self.arg_count
    }

    /// A missing argument is nil.
    #[inline]
    pub fn arg(&self, index: i32) -> Value<'a> {
        // SAFETY: arguments are never popped or replaced.
        if index > self.arg_count { Value::Nil } else { unsafe { self.read(index) } }
    }

    #[inline]
    pub fn get(&self, index: i32) -> Value<'_> {
        // SAFETY: the borrow keeps the value on the stack.
        unsafe { self.read(index) }
    }

    /// # Safety
    /// The value stays on the stack for `'v`.
    #[inline]
    unsafe fn read<'v>(&self, index: c_int) -> Value<'v> {
        assert!((1..=self.top).contains(&index));
        // SAFETY: the index is valid, and each accessor fits the type.
        unsafe {
            match ffi::lua_type(self.state, index) {
                ffi::LUA_TNIL => Value::Nil,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, index) != 0),
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, index)),
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let start = ffi::lua_tolstring(self.state, index, &mut len);
                    Value::String(std::slice::from_raw_parts(start.cast(), len))
                }
                ffi::LUA_TTABLE => Value::Table,
                ffi::LUA_TLIGHTUSERDATA => Value::Null,
                ffi::LUA_TFUNCTION => Value::Other("function"),
                _ => Value::Other("thread"),
            }
        }
    }

    /// Whether `slots` more values fit. Code that pushes more than a few must ask first.
    #[inline]
    pub fn reserve(&mut self, slots: i32) -> bool {
        let state = self.state;
        // SAFETY: this only allocates.
        let extend = || unsafe { ffi::lua_checkstack(state, slots) } != 0;
        if self.top + slots > self.capacity && extend() {
            self.capacity = self.top + slots;
        }
        self.top + slots <= self.capacity
    }

    /// Accounts for a push, which must follow.
    #[inline]
    fn grow(&mut self) -> *mut lua_State {
        assert!(self.reserve(1));
        self.top += 1;
        self.state
    }

    /// Accounts for pops, which must follow.
    #[inline]
    fn shrink(&mut self, slots: c_int) -> *mut lua_State {
        assert!((0..=self.top - self.floor).contains(&slots));
        self.top -= slots;
        self.state
    }

    /// `Table` pushes a new one, and `Other` nil.
    #[inline]
    pub fn push(&mut self, value: Value) {
        let state = self.grow();
        // SAFETY: there is room, and these only allocate.
        unsafe {
            match value {
                Value::Nil | Value::Other(_) => ffi::lua_pushnil(state),
                Value::Boolean(value) => ffi::lua_pushboolean(state, value.into()),
                Value::Number(value) => ffi::lua_pushnumber(state, value),
                Value::String(text) => {
                    ffi::lua_pushlstring_(state, text.as_ptr().cast(), text.len())
                }
                Value::Table => ffi::lua_createtable(state, 0, 0),
                Value::Null => ffi::lua_pushlightuserdata(state, ptr::null_mut()),
            }
        }
    }

    #[inline(always)]
    pub fn push_name(&mut self, name: &str) {
        match KEPT_STRINGS.iter().position(|&kept| kept == name) {
            Some(index) => self.push_handle(Handle(index as c_int + 1)),
            None => self.push(Value::String(name.as_bytes())),
        }
    }

    /// A new table with room for this many elements and other fields.
    #[inline]
    pub fn push_table(&mut self, elements: usize, fields: u8) {
        // SAFETY: there is room, and this only allocates.
        unsafe { ffi::lua_createtable(self.grow(), elements.min(1 << 16) as c_int, fields.into()) }
    }

    pub fn push_copy(&mut self, index: i32) {
        assert!((1..=self.top).contains(&index));
        // SAFETY: there is room, and the index is valid.
        unsafe { ffi::lua_pushvalue(self.grow(), index) }
    }

    pub fn push_native(&mut self, native: Native) {
        // SAFETY: there is room, and the closure replaces its upvalue.
        unsafe {
            ffi::lua_pushlightuserdata(self.grow(), native as *mut c_void);
            ffi::lua_pushcclosure(self.state, enter_native, 1);
        }
    }

    /// Replaces the standard function on top with one that `check` may refuse, and that otherwise
    /// runs in the same frame, so that its errors keep their name and position.
    pub fn guard(&mut self, check: Native) {
        assert!(self.top > self.floor && self.reserve(2));
        // SAFETY: there is room, and the function needs no upvalues of its own.
        unsafe {
            assert!(ffi::lua_iscfunction(self.state, -1) != 0);
            assert!(ffi::lua_getupvalue(self.state, -1, 1).is_null());
            ffi::lua_pushlightuserdata(self.state, check as *mut c_void);
            ffi::lua_insert(self.state, -2);
            ffi::lua_pushcclosure(self.state, enter_guarded, 2);
        }
    }

    #[inline]
    pub fn push_handle(&mut self, handle: Handle) {
        // SAFETY: there is room, and the registry is a table.
        unsafe { ffi::lua_rawgeti_(self.grow(), ffi::LUA_REGISTRYINDEX, handle.0) }
    }

    #[inline]
    pub fn pop(&mut self, slots: i32) {
        // SAFETY: the values are there.
        unsafe { ffi::lua_settop(self.shrink(slots), self.top) }
    }

    /// Shifts the values from `index` up to make room.
    pub fn move_top_to(&mut self, index: i32) {
        assert!((self.floor + 1..=self.top).contains(&index));
        // SAFETY: the index is valid.
        unsafe { ffi::lua_insert(self.state, index) }
    }

    pub fn pop_handle(&mut self) -> Handle {
        // SAFETY: the value is there, and the slot above it is Lua's own spare.
        Handle(unsafe { ffi::luaL_ref(self.shrink(1), ffi::LUA_REGISTRYINDEX) })
    }

    pub fn release(&mut self, handle: Handle) {
        assert!(self.reserve(1));
        // SAFETY: there is room. Releasing twice would only confuse two handles.
        unsafe { ffi::luaL_unref(self.state, ffi::LUA_REGISTRYINDEX, handle.0) }
    }

    #[inline]
    fn table(&self, index: c_int) -> c_int {
        assert!((1..=self.top).contains(&index));
        // SAFETY: the index is valid.
        assert!(unsafe { ffi::lua_type(self.state, index) } == ffi::LUA_TTABLE);
        index
    }

    #[inline]
    pub fn push_element(&mut self, table: i32, position: i32) {
        let table = self.table(table);
        // SAFETY: there is room, and it is a table.
        unsafe { ffi::lua_rawgeti_(self.grow(), table, position) }
    }

    #[inline(always)]
    pub fn push_field(&mut self, table: i32, name: &str) {
        let table = self.table(table);
        self.push_name(name);
        // SAFETY: it is a table, and the value replaces the key.
        unsafe { ffi::lua_rawget_(self.state, table) }
    }

    /// Pops a value into the table beneath it.
    #[inline]
    pub fn set_element(&mut self, position: i32) {
        let table = self.table(self.top - 1);
        // SAFETY: it is a table, and the value is there.
        unsafe { ffi::lua_rawseti_(self.shrink(1), table, position) }
    }

    /// Pops a value and its key into the table beneath them, unless the key is nil or NaN.
    #[inline]
    pub fn set_pair(&mut self) -> bool {
        let (table, key) = (self.table(self.top - 2), self.get(self.top - 1));
        if key == Value::Nil || matches!(key, Value::Number(key) if key.is_nan()) {
            return false;
        }
        // SAFETY: it is a table, and the key is valid.
        unsafe { ffi::lua_rawset(self.shrink(2), table) };
        true
    }

    /// Calls `visit` with the index of each key, whose value is above it. It must not change the table.
    pub fn for_each<E>(
        &mut self,
        table: i32,
        mut visit: impl FnMut(&mut Self, i32) -> Result<(), E>,
    ) -> Result<(), E> {
        let (table, floor) = (self.table(table), self.floor);
        self.push(Value::Nil);
        let (key, mut outcome) = (self.top, Ok(()));
        self.floor = key;
        while outcome.is_ok() {
            // SAFETY: there is room, and the floor has kept the table's last key on top.
            if unsafe { ffi::lua_next(self.grow(), table) } == 0 {
                (self.top, self.floor) = (key - 1, floor);
                return outcome;
            }
            outcome = visit(self, key);
            self.pop(self.top - key);
        }
        self.floor = floor;
        self.pop(1);
        outcome
    }

    /// Pushes the table's metatable, if it has one.
    pub fn push_metatable(&mut self, table: i32) -> bool {
        let table = self.table(table);
        // SAFETY: there is room, and it is a table.
        let exists = unsafe { ffi::lua_getmetatable(self.grow(), table) } != 0;
        self.top -= c_int::from(!exists);
        exists
    }

    /// Pops a table, and makes it the metatable of the table beneath it.
    pub fn set_metatable(&mut self) {
        let (table, _) = (self.table(self.top - 1), self.table(self.top));
        // SAFETY: both are tables.
        unsafe { ffi::lua_setmetatable(self.shrink(1), table) };
    }

    /// Pushes the function, or returns false and pushes the message. Bytecode, which Lua does not
    /// verify, is refused.
    pub fn compile(&mut self, name: &CStr, code: &[u8]) -> bool {
        if code.starts_with(b"\x1b") {
            self.push(Value::String(b"attempt to load a binary chunk"));
            return false;
        }
        let state = self.grow();
        self.shared.is_in_lua.set(true);
        // SAFETY: there is room, and the parser catches its own errors.
        let status =
            unsafe { ffi::luaL_loadbuffer(state, code.as_ptr().cast(), code.len(), name.as_ptr()) };
        self.shared.is_in_lua.set(false);
        status == 0
    }

    /// Replaces a function and its arguments with its result, or returns false and leaves its error.
    /// The value beneath the function handles errors. Native functions may not call this.
    #[inline]
    pub fn call(&mut self, arg_count: i32, context: &mut Context) -> bool {
        let handler = self.top - arg_count - 1;
        assert!(handler > self.floor && self.shared.context.get().is_null());
        self.shared.context.set(ptr::from_mut(context).cast());
        self.shared.is_in_lua.set(true);
        // SAFETY: the values are there, the call is protected, and `context` outlasts it.
        let status = unsafe { ffi::lua_pcall(self.shrink(arg_count), arg_count, 1, handler) };
        self.shared.is_in_lua.set(false);
        self.shared.context.set(ptr::null_mut());
        if status != 0 {
            // SAFETY: this only sets fields of the state.
            unsafe {
                ffi::lua_sethook(self.state, Some(poll), ffi::LUA_MASKCOUNT, INSTRUCTIONS_PER_POLL)
            };
        }
        status == 0
    }

    /// The line that the innermost function written by a user has reached, such as `user_script:3`.
    pub fn position(&self) -> Option<String> {
        // SAFETY: the record is plain data, and `Sl` fills it without touching the stack.
        unsafe {
            let (mut frame, mut level) = (std::mem::zeroed::<ffi::lua_Debug>(), 0);
            while level < 16 && ffi::lua_getstack(self.state, level, &mut frame) != 0 {
                ffi::lua_getinfo(self.state, c"Sl".as_ptr(), &mut frame);
                let source = CStr::from_ptr(frame.short_src.as_ptr()).to_string_lossy();
                if source.starts_with("user_") {
                    return Some(format!("{source}:{}", frame.currentline));
                }
                level += 1;
            }
        }
        None
    }

    pub fn collect_garbage(&mut self) {
        // SAFETY: there are no finalizers.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0) };
    }

    /// Counts memory outside the state against its limit. A negative amount gives it back.
    pub fn charge(&mut self, bytes: isize) {
        self.shared.used_bytes.update(|used| used.saturating_add_signed(bytes));
    }

    /// Fails if the state would be past its limit with `extra_bytes` more.
    #[inline]
    pub fn check_memory(&self, extra_bytes: usize) -> Result<(), Raise> {
        let fits = self.shared.used_bytes.get().saturating_add(extra_bytes)
            <= self.shared.limit_bytes.get();
        if fits { Ok(()) } else { Err(Raise::OutOfMemory) }
    }
}

unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_bytes: usize,
    new_bytes: usize,
) -> *mut c_void {
    // SAFETY: Lua passes back the data given to `lua_newstate`.
    let shared = unsafe { &*shared.cast::<Shared>() };
    let used_bytes = (shared.used_bytes.get() - old_bytes).saturating_add(new_bytes);
    if new_bytes > old_bytes && used_bytes > shared.limit_bytes.get() && shared.is_in_lua.get() {
        return ptr::null_mut();
    }
    shared.used_bytes.set(used_bytes);
    // SAFETY: Lua 5.1 gives each block's true size, which is zero only for null. Sizes are within
    // the limit, or those of bytes that exist already.
    unsafe {
        let layout = |bytes| Layout::from_size_align_unchecked(bytes, ALIGNMENT);
        let moved = match (old_bytes, new_bytes) {
            (0, 0) => return ptr::null_mut(),
            (_, 0) => {
                alloc::dealloc(block.cast(), layout(old_bytes));
                return ptr::null_mut();
            }
            (0, _) => alloc::alloc(layout(new_bytes)),
            _ => alloc::realloc(block.cast(), layout(old_bytes), new_bytes),
        };
        if moved.is_null() {
            alloc::handle_alloc_error(layout(new_bytes));
        }
        moved.cast()
    }
}

/// Returns how many results the function left, or `None` with its error on top.
///
/// # Safety
/// `state` is running a C function or a hook, within `Stack::call`.
#[inline]
unsafe fn run_native(state: *mut lua_State, native: Native) -> Option<c_int> {
    // SAFETY: Lua gives both `LUA_MINSTACK` slots. Nothing else uses the context meanwhile,
    // because a native function runs no Lua code.
    let (mut stack, context) = unsafe {
        let stack = Stack::of(state);
        let context = &mut *stack.shared.context.get();
        (stack, context)
    };
    stack.shared.is_in_lua.set(false);
    let outcome = native(&mut stack, context).map_err(|raise| {
        stack.pop(stack.top - stack.floor);
        raise.push(&mut stack);
    });
    stack.shared.is_in_lua.set(true);
    outcome.ok().map(|()| stack.top - stack.floor)
}

unsafe extern "C-unwind" fn enter_native(state: *mut lua_State) -> c_int {
    // SAFETY: `push_native` stored the function, and this frame owns nothing.
    unsafe {
        let native = ffi::lua_touserdata(state, ffi::lua_upvalueindex(1));
        match run_native(state, std::mem::transmute::<*mut c_void, Native>(native)) {
            Some(result_count) => result_count,
            None => ffi::lua_error(state),
        }
    }
}

unsafe extern "C-unwind" fn enter_guarded(state: *mut lua_State) -> c_int {
    // SAFETY: `guard` stored both functions, and this frame owns nothing.
    unsafe {
        let leftovers = enter_native(state);
        ffi::lua_settop(state, -leftovers - 1);
        ffi::lua_tocfunction(state, ffi::lua_upvalueindex(2)).map_or(0, |original| original(state))
    }
}

unsafe extern "C-unwind" fn poll(state: *mut lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: a count hook may raise, and this frame owns nothing.
    unsafe {
        if run_native(state, |_, context| context.poll()).is_none() {
            // A script that catches the error gets it again at its next instruction.
            ffi::lua_sethook(state, Some(poll), ffi::LUA_MASKCOUNT, 1);
            ffi::lua_error(state);
        }
    }
}
