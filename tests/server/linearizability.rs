//! What many clients see during saves and across `kill -9` fits one order of their commands.
//!
//! An object is two keys, so that transactions and scripts can be seen half done. Each object's
//! history is checked alone, and ends with a read after the crash.

use std::thread;

use parking_lot::Mutex;
use todc_utils::linearizability::WGLChecker;
use todc_utils::linearizability::history::{Action, History};
use todc_utils::specifications::Specification;

use crate::for_each;
use crate::support::{Client, Launch, Reply, Server, from_env, seeded, wait_until};

const CLIENTS: usize = 12;
const OBJECTS: usize = 4;
const EVENTS_PER_CRASH: usize = 2400;

const SWAP: &str = "local a, b = redis.call('GET', KEYS[1]) or 0, redis.call('GET', KEYS[2]) or 0 \
    redis.call('SET', KEYS[1], b) redis.call('SET', KEYS[2], a) return {a, b}";

/// A missing key counts as 0.
type Pair = [i64; 2];

#[derive(Clone, Copy, Debug)]
enum Command {
    Get(usize),
    GetBoth,
    Set(usize, i64),
    SetBoth(Pair),
    Take(usize),
    Add(usize, i64),
    /// A transaction.
    Transfer(i64),
    /// A script.
    Swap,
}

/// With the numbers in its reply, unless a crash came first.
#[derive(Clone, Debug)]
struct Operation(Command, Option<Vec<i64>>);

/// By client, in the order of real time.
type Events = Vec<(usize, Action<Operation>)>;

struct Model;

impl Specification for Model {
    type State = Pair;
    type Operation = Operation;

    fn init() -> Pair {
        [0, 0]
    }

    fn apply(Operation(command, reply): &Operation, &before: &Pair) -> (bool, Pair) {
        let mut after = before;
        match *command {
            Command::Get(_) | Command::GetBoth => {}
            Command::Set(side, value) => after[side] = value,
            Command::SetBoth(values) => after = values,
            Command::Take(side) => after[side] = 0,
            Command::Add(side, amount) => after[side] += amount,
            Command::Transfer(amount) => after = [before[0] - amount, before[1] + amount],
            Command::Swap => after.reverse(),
        }
        let expected: &[i64] = match *command {
            Command::Get(side) | Command::Set(side, _) | Command::Take(side) => &[before[side]],
            Command::GetBoth | Command::Swap => &before,
            Command::SetBoth(_) => &[],
            Command::Add(side, _) => &[after[side]],
            Command::Transfer(_) => &after,
        };
        (reply.as_ref().is_none_or(|reply| reply == expected), after)
    }
}

impl Command {
    fn random(rng: &mut fastrand::Rng) -> Self {
        let (side, value) = (rng.usize(..2), rng.i64(1..1 << 40));
        match rng.u8(..10) {
            0 | 1 => Self::Get(side),
            2 | 3 => Self::GetBoth,
            4 => Self::Set(side, value),
            5 => Self::SetBoth([value, -value]),
            6 => Self::Take(side),
            7 => Self::Add(side, value),
            8 => Self::Transfer(value),
            _ => Self::Swap,
        }
    }

    fn run(self, client: &mut Client, object: usize) -> Option<Vec<i64>> {
        let keys = [0, 1].map(|side| format!("{object}:{side}"));
        let [a, b] = &keys;
        let lines = match self {
            Self::Get(side) => format!("GET {}", keys[side]),
            Self::GetBoth => format!("MGET {a} {b}"),
            Self::Set(side, value) => format!("SET {} {value} GET", keys[side]),
            Self::SetBoth([first, second]) => format!("MSET {a} {first} {b} {second}"),
            Self::Take(side) => format!("GETDEL {}", keys[side]),
            Self::Add(side, amount) => format!("INCRBY {} {amount}", keys[side]),
            Self::Transfer(amount) => {
                format!("MULTI\nDECRBY {a} {amount}\nINCRBY {b} {amount}\nEXEC")
            }
            Self::Swap => return Some(numbers(&client.try_call(&["EVAL", SWAP, "2", a, b]).ok()?)),
        };
        client.try_pipeline(&lines.lines().collect::<Vec<_>>()).ok()?.last().map(numbers)
    }
}

fn numbers(reply: &Reply) -> Vec<i64> {
    match reply {
        Reply::Status(_) => Vec::new(),
        Reply::NullBulk => vec![0],
        Reply::Integer(number) => vec![*number],
        Reply::Array(items) => items.iter().flat_map(numbers).collect(),
        text => vec![text.text().parse().unwrap()],
    }
}

fn alone(command: Command, reply: &[i64]) -> [(usize, Action<Operation>); 2] {
    let operation = Operation(command, Some(reply.into()));
    [(CLIENTS, Action::Call(operation.clone())), (CLIENTS, Action::Response(operation))]
}

fn is_linearizable(events: Events) -> bool {
    WGLChecker::<Model>::is_linearizable(History::from_actions(events))
}

/// Returns the object and the command that the crash left without a reply.
fn work(
    (id, mut client): (usize, Client),
    mut rng: fastrand::Rng,
    histories: &Mutex<[Events; OBJECTS]>,
) -> (usize, Command) {
    loop {
        let (object, command) = (rng.usize(..OBJECTS), Command::random(&mut rng));
        histories.lock()[object].push((id, Action::Call(Operation(command, None))));
        let reply @ Some(_) = command.run(&mut client, object) else { return (object, command) };
        histories.lock()[object].push((id, Action::Response(Operation(command, reply))));
    }
}

/// Runs the clients, kills the server and starts it again. `states` go from before that to after.
fn record(
    server: &mut Server,
    states: &mut [Pair; OBJECTS],
    rng: &mut fastrand::Rng,
) -> [Events; OBJECTS] {
    let histories = Mutex::new(states.map(|state| alone(Command::SetBoth(state), &[]).to_vec()));
    let unanswered: Vec<_> = thread::scope(|scope| {
        let mut spawn = |id| {
            let (client, rng, histories) = ((id, server.client()), rng.fork(), &histories);
            scope.spawn(move || work(client, rng, histories))
        };
        let clients: Vec<_> = (0..CLIENTS).map(&mut spawn).collect();
        let mut saver = server.client();
        wait_until("the clients have done enough, and a save has ended", || {
            // It is refused while the one before runs.
            saver.run("BGSAVE");
            let events: usize = histories.lock().iter().map(Vec::len).sum();
            events >= EVENTS_PER_CRASH && saver.info_number("rdb_saves") > 0
        });
        server.kill();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    server.start();
    let (mut histories, mut client) = (histories.into_inner(), server.client());
    for (object, state) in states.iter_mut().enumerate() {
        *state = Command::GetBoth.run(&mut client, object).unwrap().try_into().unwrap();
        histories[object].extend(alone(Command::GetBoth, state));
    }
    // Placed after the last read, such a command counts as never having run.
    for (id, (object, command)) in unanswered.into_iter().enumerate() {
        histories[object].push((id, Action::Response(Operation(command, None))));
    }
    histories
}

fn start() -> (Server, fastrand::Rng) {
    let server = Launch::perdure().set("io-threads", "4").start();
    // With these, a save lasts long enough for writes to fall within it.
    for_each(&mut server.client(), 0..3000, |number| format!("SET other:{number} {number:0200}"));
    (server, seeded())
}

#[test]
fn histories_are_linearizable_through_saves_and_crashes() {
    let ((mut server, mut rng), mut states) = (start(), [Model::init(); OBJECTS]);
    let (crashes, mut operations) = (from_env("PERDURE_CRASHES").unwrap_or(6), 0);
    for crash in 0..crashes {
        for events in record(&mut server, &mut states, &mut rng) {
            operations += events.len() / 2;
            assert!(is_linearizable(events.clone()), "crash {crash}: {events:?}");
        }
    }
    println!("{operations} operations across {crashes} crashes");
}

#[test]
fn a_doctored_history_is_rejected() {
    let ((mut server, mut rng), mut states) = (start(), [Model::init(); OBJECTS]);
    let [real, ..] = record(&mut server, &mut states, &mut rng);
    assert!(is_linearizable(real.clone()));

    let mut torn = real.clone();
    let first_read = torn.iter_mut().find_map(|(_, action)| match action {
        Action::Response(Operation(Command::GetBoth, reply)) => reply.as_mut(),
        _ => None,
    });
    first_read.unwrap()[1] = i64::MIN;
    assert!(!is_linearizable(torn));

    // A read that follows an acknowledged write, and does not show it.
    let mut stale = real;
    stale.extend(alone(Command::SetBoth([1, 2]), &[]));
    stale.extend(alone(Command::GetBoth, &states[0]));
    assert!(!is_linearizable(stale));
}
