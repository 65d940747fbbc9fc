use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use super::setting::{Setting, Storage};
use super::syntax::Syntax;
use super::table::SETTINGS;
use super::*;

fn load(args: &[&str]) -> Result<Config, String> {
    let args: Vec<OsString> = args.iter().map(OsString::from).collect();
    Config::from_args(&args).map_err(|error| error.to_string())
}

fn load_file(text: impl AsRef<[u8]>, options: &[&str]) -> Result<Config, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let path = file.path().to_str().unwrap();
    let config = load(&[&[path], options].concat()).map_err(|error| error.replace(path, "FILE"))?;
    Ok(Config { file: None, ..config })
}

fn value(config: &Config, name: &str) -> String {
    String::from_utf8(config.matching(&[name.as_bytes()]).remove(0).1).unwrap()
}

fn change(pairs: &[&str]) -> Result<Config, String> {
    Config::default().with_changes(&pairs.iter().map(|text| text.as_bytes()).collect::<Vec<_>>())
}

#[test]
fn options_take_every_form_that_redis_server_takes() {
    let cases: [(&[&str], &str, &str); 13] = [
        (&["--port=7000", "--hz", "5"], "port", "7000"),
        (&["--requirepass=a= b"], "requirepass", "a= b"),
        (&["--save", ""], "save", ""),
        (&["--save"], "save", ""),
        (&["--save", "--port", "1"], "save", ""),
        (&["--save", "60", "1"], "save", "60 1"),
        (&["--save", "60 1", "--save", "5", "9"], "save", "60 1 5 9"),
        (&["--save", "60 1", "--save", "", "--save", "5 9"], "save", "5 9"),
        (&["--bind", "127.0.0.2", "-::1"], "bind", "127.0.0.2 -::1"),
        (&["--port 7000", "--HZ", "5"], "port", "7000"),
        (&["--requirepass", "--a \"b' \\é", "--port", "1"], "requirepass", "--a \"b' \\é"),
        (&["--proto-max-bulk-len", "2Mb"], "proto-max-bulk-len", "2097152"),
        (&["--list-max-ziplist-size", "-3"], "list-max-listpack-size", "-3"),
    ];
    for (args, name, expected) in cases {
        assert_eq!(value(&load(args).unwrap(), name), expected, "{args:?}");
    }
}

#[test]
fn options_come_after_the_file() {
    let config = load_file("port 1\nsave 9 9\n", &["--port", "2", "--save", "1 1"]).unwrap();
    assert_eq!((config.port, value(&config, "save").as_str()), (2, "9 9 1 1"));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = load_file("port 7000\nappendfsync no\nsave 60 1\n", &[]).unwrap();
    assert_eq!((clean.port, clean.appendfsync), (7000, Fsync::No));
    let variants: [&[u8]; 4] = [
        b"\xef\xbb\xbfport 7000\r\n\r\nappendfsync no\r\nsave 60 1",
        b"# it's caf\xe9\rport 7000\rappendfsync no\rsave 60 1\r",
        b"  PORT\t7000 \n\t# note\nAppendFsync NO\nSave  60\t1\n",
        b"port \"7000\"\n'appendfsync' 'no'\nsave \"60 1\"\n",
    ];
    for text in variants {
        assert_eq!(load_file(text, &[]).as_ref(), Ok(&clean), "{}", text.escape_ascii());
    }
}

#[test]
fn includes_are_read_in_place_and_in_order() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("b.conf", "port 2"), ("a.conf", "port 1\nhz 1"), ("c.txt", "port 3")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let text = format!("hz 9\ninclude \"{}/*.conf\"\ndatabases 4", folder.path().display());
    let config = load_file(text, &[]).unwrap();
    assert_eq!((config.port, value(&config, "hz").as_str(), config.databases), (2, "1", 4));

    let looping = folder.path().join("loop");
    fs::write(&looping, format!("include \"{}\"", looping.display())).unwrap();
    assert!(load(&[looping.to_str().unwrap()]).unwrap_err().ends_with("without end"));
}

#[test]
fn a_refusal_names_the_line_and_the_reason() {
    let cases = [
        ("\r\nport 70000", "line 2: `port 70000`: argument must be between 0 and 65535 inclusive"),
        ("loadmodule x.so", "line 1: `loadmodule ...`: unknown or unsupported directive"),
        ("aof-load-truncated no", "line 1: `aof-load-truncated no`: only 'yes' is supported"),
        ("dir \"a", "line 1: `dir \"a`: unbalanced quotes"),
        ("save", "line 1: `save`: a value is missing"),
        ("save 60", "line 1: `save 60`: Invalid save parameters"),
        ("hz 1 #x", "line 1: `hz 1 #x`: expected one value, found 2. A comment needs a line"),
        ("include /no/such", "line 1: `include /no/such`: cannot read the config file /no/such"),
    ];
    for (text, expected) in cases {
        let error = load_file(text, &[]).unwrap_err();
        assert!(error.starts_with(&format!("FILE, {expected}")), "{error}");
    }
    assert!(load_file(b"\xff\xfeh\0z\0", &[]).unwrap_err().ends_with("save it as UTF-8"));
    assert!(load_file("", &["second.conf"]).unwrap_err().starts_with("unexpected argument"));
}

#[test]
fn a_refusal_names_the_next_step() {
    for (text, expected) in [
        ("prot 1", "Did you mean `port`?"),
        ("max_memory 1", "Did you mean `maxmemory`?"),
        ("password x", "Did you mean `requirepass`?"),
        ("zebra 1", "docs/configuration.md"),
        ("port=1", "only a space"),
        ("port: 1", "only a space"),
        ("port = 1", "only a space"),
        ("maxmemory 1.5gb", "such as 1500mb"),
        ("dir my data", "in quotes"),
        ("save 60", "Pairs of seconds and changes"),
    ] {
        let error = load_file(text, &[]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(load(&["--port", "1", "my.conf"]).unwrap_err().contains("config file first"));
    assert!(load(&["dump.rdb"]).unwrap_err().ends_with("--dir"));
}

#[test]
fn the_example_file_gives_the_defaults_and_each_of_its_suggestions_is_valid() {
    let text = include_str!("../../packaging/perdure.conf");
    let defaults = Config { appendonly_is_implied: false, ..Config::default() };
    assert_eq!(load_file(text, &[]).as_ref(), Ok(&defaults));
    let comments = text.lines().filter_map(|line| line.strip_prefix("# "));
    let is_directive = |line: &&str| line.starts_with(char::is_lowercase) && !line.ends_with('.');
    let suggestions: Vec<_> = comments.filter(is_directive).collect();
    assert!(suggestions.len() > 10);
    suggestions
        .iter()
        .for_each(|line| assert_ne!(load_file(line, &[]).unwrap(), Config::default()));
}

#[test]
fn a_refusal_never_shows_a_password() {
    let lines = [
        "requirepass hunter2 x",
        "requirepass \"hunter2",
        "requirepass=hunter2",
        "requirpas hunter2",
        "user default on \">hunter2",
        "port 1 requirepass hunter2",
    ];
    let errors = lines.map(|line| load_file(line, &[]));
    for error in errors.into_iter().chain([load(&["--port", "--requirepass", "hunter2"])]) {
        assert!(!error.as_ref().unwrap_err().contains("hunter2"), "{error:?}");
    }
}

#[test]
fn settings_without_effect_are_reported_back_and_listed() {
    let config = load(&["--hz", "50", "--port", "1", "--slave-lazy-flush", "YES"]).unwrap();
    assert_eq!(config.ignored(), ["hz", "replica-lazy-flush"]);
    assert_eq!(value(&config, "replica-lazy-flush"), "yes");
}

#[test]
fn config_get_lists_each_matching_name_once() {
    let found = Config::default().matching(&[b"PORT", b"po?t", b"HASH-*-entries", b"none"]);
    let names: Vec<_> = found.iter().map(|(name, _)| *name).collect();
    assert_eq!(names, ["PORT", "hash-max-listpack-entries", "hash-max-ziplist-entries"]);
}

#[test]
fn config_set_applies_every_pair() {
    let config =
        change(&["APPENDONLY", "no", "save", "5 0", "hll-sparse-max-bytes", "1k"]).unwrap();
    assert!(!config.appendonly);
    assert_eq!(config.save, [SavePoint { seconds: 5, changes: 0 }]);
    assert_eq!(config.encodings.hll_sparse_max_bytes, 1000);
}

#[test]
fn config_set_refuses_in_the_words_of_redis() {
    let cases: [(&[&str], &str); 7] = [
        (&["hz", "1", "save"], "syntax error"),
        (&["hz", "x", "Foo", "1"], "Unknown option or number of arguments for CONFIG SET - 'Foo'"),
        (&["DATABASES", "1"], "argument 'DATABASES') - can't set immutable config"),
        (&["hz", "1", "hz", "2"], "argument 'hz') - duplicate parameter"),
        (&["Appendonly", "1"], "argument 'appendonly') - argument must be 'yes' or 'no'"),
        (&["proto-max-bulk-len", "-1"], "argument must be a memory value"),
        (&["proto-max-bulk-len", "99999999999gb"], "1048576 and 9223372036854775807 inclusive"),
    ];
    for (pairs, expected) in cases {
        let error = change(pairs).unwrap_err();
        assert!(error.ends_with(expected), "{error}");
    }
}

#[test]
fn every_setting_accepts_what_it_reports() {
    for setting in SETTINGS {
        let mut config = Config::default();
        let reported = setting.get(&config);
        assert_eq!(setting.set(&mut config, &reported), Ok(()), "{}", setting.name);
        assert_eq!(setting.get(&config), reported, "{}", setting.name);
    }
}

fn manual_row(setting: &Setting) -> String {
    let code = |text: &str| format!("`{}`", if text.is_empty() { "\"\"" } else { text });
    let list = |names: &[&str]| names.iter().map(|name| code(name)).collect::<Vec<_>>().join(", ");
    let accepts = match setting.syntax {
        Syntax::Flag | Syntax::Choice(_) => list(setting.choices()),
        Syntax::Integer(min, i64::MAX) => format!("{min} or more"),
        Syntax::Integer(min, max) => format!("{min} to {max}"),
        Syntax::Size(0) => "a size".into(),
        Syntax::Size(min) => format!("a size, {min} or more"),
        Syntax::Only(value) => format!("only {}", code(value)),
        Syntax::Text => "text".into(),
        Syntax::Words => "words".into(),
    };
    let default = String::from_utf8(setting.get(&Config::default())).unwrap();
    let default = code(if setting.name == "dir" { "." } else { &default });
    let names = list(&setting.names().collect::<Vec<_>>());
    let live = if setting.changeable { "yes" } else { "no" };
    format!("| {names} | {default} | {accepts} | {live} | {} |", setting.about)
}

#[test]
fn the_manual_lists_the_table() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/configuration.md");
    let manual = fs::read_to_string(&path).unwrap();
    let mut expected = manual.split("\n## Settings\n").next().unwrap().to_owned();
    for (title, is_ignored) in [("Settings", false), ("Accepted without effect", true)] {
        writeln!(expected, "\n## {title}\n").unwrap();
        expected += "| Name | Default | Accepts | CONFIG SET | Notes |\n|---|---|---|---|---|\n";
        for setting in SETTINGS {
            if matches!(setting.storage, Storage::Ignored { .. }) == is_ignored {
                writeln!(expected, "{}", manual_row(setting)).unwrap();
            }
        }
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, expected).unwrap();
    } else {
        assert!(manual == expected, "run `UPDATE_DOCS=1 cargo test --lib the_manual`");
    }
}
