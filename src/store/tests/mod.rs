//! The store on a simulated disk and clock, with its background work done step by step.

mod capture;
mod crashes;
mod damage;
mod gate;
mod import;
mod moments;
mod replay;
mod replica;
mod retention;
mod rig;
mod space;
#[path = "../../../tests/workload/mod.rs"]
mod workload;
