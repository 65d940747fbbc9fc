//! The store on a simulated disk and clock, with its background work done step by step.

mod capture;
mod damage;
mod gate;
mod import;
mod moments;
mod replay;
mod replica;
mod retention;
mod rig;
mod simulation;
mod space;
mod switching;
#[path = "../../../tests/workload/mod.rs"]
mod workload;
