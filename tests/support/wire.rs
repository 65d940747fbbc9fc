//! Carries any number of connections to a loopback port, until a test breaks them.

use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::{Arc, Weak};
use std::{io, thread};

use parking_lot::Mutex;

use super::listen;

pub struct Wire {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_down: bool,
    /// Weak, so that a connection that has ended keeps no descriptor.
    accepted: Vec<Weak<TcpStream>>,
}

impl Wire {
    pub fn to(far_port: u16) -> Self {
        let ((listener, port), state) = (listen(), Arc::<Mutex<State>>::default());
        let shared = Arc::downgrade(&state);
        thread::spawn(move || {
            while let (Ok((near, _)), Some(state)) = (listener.accept(), shared.upgrade()) {
                let mut state = state.lock();
                if !state.is_down
                    && let Ok(far) = TcpStream::connect((Ipv4Addr::LOCALHOST, far_port))
                {
                    let (near, far) = (Arc::new(near), Arc::new(far));
                    state.accepted.push(Arc::downgrade(&near));
                    for (from, to) in [(near.clone(), far.clone()), (far, near)] {
                        thread::spawn(move || {
                            let _ = (to.set_nodelay(true), io::copy(&mut &*from, &mut &*to));
                            let _ = to.shutdown(Shutdown::Write);
                        });
                    }
                }
            }
        });
        Self { port, state }
    }

    /// Breaks the connections that are open. What is on its way to the far end still gets there.
    pub fn cut(&self) {
        for stream in self.state.lock().accepted.drain(..).filter_map(|it| it.upgrade()) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    /// Cuts the open connections. While the wire is down, each new one is closed at once.
    pub fn set_up(&self, is_up: bool) {
        self.state.lock().is_down = !is_up;
        self.cut();
    }
}
