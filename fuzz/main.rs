//! Feeds the target that `FUZZ_TARGET` names, since one binary for each would take minutes to link.
//! With `FUZZ_SEEDS`, it only writes every target's first inputs and a dictionary to that folder.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, io};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use perdure::fuzzing::{TARGETS, Target, dictionary, mutate_commands};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.iter().find(|target| target.name == name);
    found.expect("FUZZ_TARGET names one of the targets in src/fuzzing/mod.rs")
});

fuzz_target!(
    init: {
        if let Some(folder) = env::var_os("FUZZ_SEEDS") {
            write_seeds(folder.as_ref()).expect("the folder can be written");
            std::process::exit(0);
        }
    },
    |data: &[u8]| (TARGET.run)(data)
);

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if TARGET.name == "commands" && !seed.is_multiple_of(8) {
        let mutated = mutate_commands(&data[..size], seed);
        if mutated.len() <= max_size {
            data[..mutated.len()].copy_from_slice(&mutated);
            return mutated.len();
        }
    }
    fuzzer_mutate(data, size, max_size)
});

fn write_seeds(folder: &Path) -> io::Result<()> {
    for target in TARGETS {
        fs::create_dir_all(folder.join(target.name))?;
        for (number, seed) in (target.seeds)().into_iter().enumerate() {
            fs::write(folder.join(target.name).join(format!("seed-{number}")), seed)?;
        }
    }
    let spell = |word: &Vec<u8>| String::from_iter(word.iter().map(|it| format!("\\x{it:02x}")));
    let lines = dictionary().into_iter().map(|word| format!("\"{}\"\n", spell(&word)));
    fs::write(folder.join("words.dict"), String::from_iter(lines))
}
