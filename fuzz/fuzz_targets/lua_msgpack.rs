#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| perdure::fuzzing::lua_msgpack(data));
