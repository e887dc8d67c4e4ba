//! Every operation of the vector IR, on every instruction set that this host has.
//!
//! A new set is tested as soon as `Isa::on_host` lists it. Programs are built with its own capabilities, so these tests
//! cover what it emits and what the builder expands for it. A wrong result prints the IR. To find a program that
//! crashes, run with `FOLDSMITH_TEST_TRACE=true` and `--test-threads=1`: see [`settings`].

mod arithmetic;
mod control;
#[path = "../../../tests/support/guarded.rs"]
mod guarded;
mod integers;
mod masks;
mod memory;
mod operation;
mod pressure;
mod rounding;
mod settings;
mod shuffles;
mod subject;
mod values;
