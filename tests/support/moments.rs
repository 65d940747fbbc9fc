//! What a restore must give for any source, from any place.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use super::repository::Repository;
use super::tool::Ran;
use super::{Client, Server, now_ms, seeded};

/// Lists by database and name. Any write that is lost, doubled or reordered shows in them.
pub type State = BTreeMap<(u64, String), Vec<String>>;

/// Random writes to a server, and the state that they should have left at each moment.
pub struct Model {
    pub random: fastrand::Rng,
    state: State,
    pub moments: Vec<(u64, State)>,
}

impl Model {
    pub fn seeded() -> Self {
        Self { random: seeded(), state: State::new(), moments: Vec::new() }
    }

    pub fn write(&mut self, source: &Server) {
        let (mut commands, mut db) = (vec!["INCR rounds".to_owned()], 0);
        for _ in 0..self.random.usize(1..8) {
            let (key, item) =
                (format!("key{}", self.random.u8(..5)), self.random.u32(..).to_string());
            match self.random.u8(..20) {
                0 => {
                    commands.push("FLUSHDB".into());
                    self.state.retain(|name, _| name.0 != db);
                }
                1..=3 => {
                    db = self.random.u64(..3);
                    commands.push(format!("SELECT {db}"));
                }
                4 | 5 => {
                    commands.push(format!("DEL {key}"));
                    self.state.remove(&(db, key));
                }
                _ => {
                    let pushes = [key, "all".into()].map(|key| {
                        self.state.entry((db, key.clone())).or_default().push(item.clone());
                        format!("RPUSH {key} {item}")
                    });
                    commands.extend([&["MULTI".into()][..], &pushes, &["EXEC".into()]].concat());
                }
            }
        }
        assert!(!source.client().pipeline(&commands).iter().any(|reply| reply.is_error()));
    }

    /// The writes so far must have got their times by now.
    pub fn note_moment(&mut self) {
        self.moments.push((now_ms(), self.state.clone()));
        sleep(Duration::from_millis(2));
    }

    /// Each moment restores exactly, or else fails and names the `damaged` object. Returns how many fail.
    #[track_caller]
    pub fn verify(
        &self,
        run: impl Fn(&str) -> Ran,
        home: &std::path::Path,
        damaged: Option<&str>,
    ) -> usize {
        let at = self.moments.iter().map(|(time_ms, state)| (format!("--at {time_ms}"), state));
        let fails = |(options, expected): &(String, &State)| {
            let ran = run(&format!("restore REPO past.jsonl --replace {options}"));
            if let Some(name) = damaged.filter(|_| ran.code != 0) {
                let refusal = ran.exits(2).stderr;
                assert!(refusal.contains(name), "{name}: {refusal}");
                return true;
            }
            ran.exits(0);
            let lines = std::fs::read_to_string(home.join("past.jsonl")).expect("the output");
            assert_eq!(state_in(&lines), **expected, "{options}");
            false
        };
        at.chain([(String::new(), &self.state)]).filter(fails).count()
    }
}

fn state_in(lines: &str) -> State {
    let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).expect("JSON"));
    let text = |value: &Value| value.as_str().expect("text").to_owned();
    let list = |line: Value| {
        let items = line["value"].as_array()?.iter().map(text).collect();
        Some(((line["db"].as_u64().unwrap_or(0), text(&line["key"])), items))
    };
    lines.filter_map(list).collect()
}

pub fn key_count(client: &mut Client) -> i64 {
    client.ok("DBSIZE").integer()
}

pub fn moments_equal_the_model_and_damage_never_yields_others(
    source: &Server,
    repository: &Repository,
) {
    let mut model = Model::seeded();
    repository.back_up(source, "");
    for round in 0..5 {
        model.write(source);
        repository.back_up(source, if round == 2 { "--full" } else { "" });
        model.note_moment();
    }
    model.write(source);
    repository.back_up(source, "");
    let verify =
        |model: &Model, damaged| model.verify(|it| repository.run(it), repository.home(), damaged);
    verify(&model, None);

    let (logs, parts) = (repository.names(".log"), repository.names(".000000"));
    // Each run of the tool costs far more on S3.
    let tried = if repository.place.starts_with("s3:") { 1 } else { logs.len() };
    for log in model.random.choose_multiple(&logs, tried) {
        let intact = repository.read(log);
        repository.remove(log);
        verify(&model, Some(log));
        repository.write(log, &intact);
    }
    let part = &parts[1];

    let mut damaged = repository.read(part);
    let at = model.random.usize(..damaged.len());
    damaged[at] ^= 1;
    repository.write(part, &damaged);
    assert_eq!(verify(&model, Some(part)), 0, "the first base and the log cover every moment");
}
