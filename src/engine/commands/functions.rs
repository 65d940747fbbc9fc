//! FUNCTION: keeps libraries of Lua code, which FCALL runs.

use crate::engine::args::{self, Keyword, Options};
use crate::engine::lua::Kind;
use crate::engine::{Args, Call, Command, Error, Keys, Outcome};
use crate::interop::dump::{PayloadError, read_functions, write_functions};
use crate::keyspace::{Libraries, LibraryError};
use crate::resp::glob;

pub const COMMANDS: &[Command] = &[Command::container(
    "function",
    &[
        Command::write("function|load", -3, load).keys(Keys::None),
        Command::delete("function|delete", 3, delete).keys(Keys::None),
        Command::delete("function|flush", -2, flush).keys(Keys::None),
        Command::read("function|list", -2, list).keys(Keys::None),
        Command::read("function|dump", 2, dump).keys(Keys::None),
        Command::write("function|restore", -3, restore).keys(Keys::None),
        Command::control("function|kill", 2, |call, _| super::scripts::kill(call, Kind::Function)),
        Command::control("function|stats", 2, stats),
        Command::help("function|help"),
    ],
)];

impl From<LibraryError> for Error {
    fn from(error: LibraryError) -> Self {
        Self::formatted(format_args!("ERR {error}"))
    }
}

/// `FUNCTION LOAD [REPLACE] code`
fn load(call: &mut Call, args: Args) -> Outcome {
    let (options, code) = (&args[2..args.len() - 1], args[args.len() - 1]);
    if let Some(unknown) = options.iter().find(|option| !option.eq_ignore_ascii_case(b"replace")) {
        return Err(Error::joined(&[b"ERR Unknown option given: ", unknown]));
    }
    let mut libraries = call.db.libraries().clone();
    call.reply.bulk(libraries.add(code, !options.is_empty())?);
    store(call, libraries)
}

/// What comes from the log or a primary is stored whether or not it compiles here.
fn store(call: &mut Call, libraries: Libraries) -> Outcome {
    if !call.is_replay() {
        compile_stored(call);
        call.scripts.compiled.change_to(&libraries, call.config.lua_memory_limit)?;
    }
    call.db.set_libraries(libraries);
    Ok(())
}

fn compile_stored(call: &mut Call) {
    call.scripts.compiled.follow(call.db.libraries(), call.config.lua_memory_limit);
}

fn delete(call: &mut Call, args: Args) -> Outcome {
    let mut libraries = call.db.libraries().clone();
    if !libraries.remove(args[2]) {
        return Err(Error::new("ERR Library not found"));
    }
    store(call, libraries)?;
    call.reply.ok();
    Ok(())
}

/// `FUNCTION FLUSH [ASYNC | SYNC]`
fn flush(call: &mut Call, args: Args) -> Outcome {
    optional_word(args, 2)?;
    check_flush_mode(args, "ERR FUNCTION FLUSH only supports SYNC|ASYNC option")?;
    call.db.set_libraries(Libraries::default());
    compile_stored(call);
    call.reply.ok();
    Ok(())
}

pub fn check_flush_mode(args: Args, refusal: &'static str) -> Outcome {
    args::is_flush_mode(&args[2..]).then_some(()).ok_or(Error::new(refusal))
}

/// `FUNCTION LIST [LIBRARYNAME pattern] [WITHCODE]`
fn list(call: &mut Call, args: Args) -> Outcome {
    let (mut pattern, mut with_code) = (None, false);
    let mut options = Options(&args[2..]);
    while let Ok(option) = options.value() {
        match Keyword::new(option).as_str() {
            "WITHCODE" if !with_code => with_code = true,
            "LIBRARYNAME" if pattern.is_none() => {
                let missing = Error::new("ERR library name argument was not given");
                let text = options.value().map_err(|_| missing)?;
                pattern = Some(args::pattern(text)?.to_ascii_lowercase());
            }
            _ => return Err(Error::joined(&[b"ERR Unknown argument ", option])),
        }
    }
    compile_stored(call);
    let pattern = pattern.as_deref().unwrap_or(b"*");
    let is_wanted = |name: &str| glob::matches(pattern, name.to_ascii_lowercase().as_bytes());
    let wanted: Vec<_> = call.db.libraries().iter().filter(|(name, _)| is_wanted(name)).collect();
    call.reply.array(wanted.len());
    for (name, code) in wanted {
        call.reply.map(3 + usize::from(with_code));
        for text in ["library_name", name, "engine", "LUA", "functions"] {
            call.reply.bulk(text);
        }
        let functions = call.scripts.compiled.functions_of(name);
        call.reply.array(functions.len());
        for function in functions {
            let flags = function.flags.names();
            call.reply.map(3);
            call.reply.bulk("name");
            call.reply.bulk(&function.name);
            call.reply.bulk("description");
            call.reply.bulk_or_null(function.description.as_ref());
            call.reply.bulk("flags");
            call.reply.set(flags.len());
            flags.iter().for_each(|flag| call.reply.status(flag));
        }
        if with_code {
            call.reply.bulk("library_code");
            call.reply.bulk(code);
        }
    }
    Ok(())
}

fn stats(call: &mut Call, _: Args) -> Outcome {
    if call.scripts.running.is_none() {
        compile_stored(call);
    }
    let (reply, scripts) = (&mut *call.reply, &*call.scripts);
    reply.map(2);
    reply.bulk("running_script");
    match &scripts.running {
        None => reply.null(),
        Some(running) if running.kind == Kind::Script => return Err(running.refusal()),
        Some(running) => {
            reply.map(3);
            reply.bulk("name");
            reply.bulk(&running.name);
            reply.bulk("command");
            reply.bulks(&running.request);
            reply.bulk("duration_ms");
            reply.integer(running.elapsed.as_millis());
        }
    }
    for (key, pairs) in [("engines", 1), ("LUA", 2)] {
        reply.bulk(key);
        reply.map(pairs);
    }
    reply.bulk("libraries_count");
    reply.integer(scripts.compiled.library_count());
    reply.bulk("functions_count");
    reply.integer(scripts.compiled.function_count());
    Ok(())
}

fn dump(call: &mut Call, _: Args) -> Outcome {
    let mut payload = Vec::new();
    write_functions(&mut payload, call.db.libraries().iter().map(|(_, code)| code));
    call.reply.bulk(payload);
    Ok(())
}

/// `FUNCTION RESTORE payload [APPEND | REPLACE | FLUSH]`. It is logged as loads, which every
/// replica takes whichever server wrote the payload.
fn restore(call: &mut Call, args: Args) -> Outcome {
    let policy = optional_word(args, 3)?;
    let policy = policy.as_ref().map_or("APPEND", Keyword::as_str);
    let mut libraries = match policy {
        "APPEND" | "REPLACE" => call.db.libraries().clone(),
        "FLUSH" => Libraries::default(),
        _ => {
            return Err(Error::new(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
    };
    let codes = read_functions(args[2]).map_err(|error| match error {
        PayloadError::Footer => Error::new("ERR DUMP payload version or checksum are wrong"),
        _ => Error::formatted(format_args!("ERR {error}")),
    })?;
    for code in &codes {
        libraries.add(code, policy == "REPLACE").map_err(|error| match error {
            LibraryError::Exists(name) => {
                Error::formatted(format_args!("ERR Library {name} already exists"))
            }
            other => other.into(),
        })?;
    }
    if policy == "FLUSH" || !codes.is_empty() {
        store(call, libraries)?;
    }
    if policy == "FLUSH" {
        call.effects.log(&[b"FUNCTION", b"FLUSH"]);
    }
    codes.iter().for_each(|code| call.effects.log(&[b"FUNCTION", b"LOAD", b"REPLACE", code]));
    call.reply.ok();
    Ok(())
}

/// The argument `at`, which must be the last if it is there.
fn optional_word(args: Args, at: usize) -> Result<Option<Keyword>, Error> {
    if args.len() > at + 1 {
        return Err(Error::bad_subcommand(args));
    }
    Ok(args.get(at).map(|word| Keyword::new(word)))
}
