//! Any description, however large, gets a plan or an error: for every target, and with no overflow on the way.
#![no_main]

mod draw;

use draw::Draw;
use foldsmith::{Balancer, Target};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut draw = Draw::new(bytes, usize::BITS);
    let target = draw.one_of(Target::ALL);
    match draw.below(8) {
        0 => check_balance(&mut draw),
        1..=3 => drop(draw.fuse().0.target(target).explain()),
        _ => drop(draw.reduce().0.target(target).explain()),
    }
});

/// Each job is the first of exactly one thread's reductions.
fn check_balance(draw: &mut Draw<'_>) {
    let (jobs, threads) = (draw.size(), draw.below(256));
    let balancer = Balancer::new(jobs, draw.size(), draw.size()).threads(threads);
    let Ok(balance) = balancer.scratch_limit(draw.size()).may_share(draw.flag()).balance() else { return };
    let leaders = (0..threads).filter_map(|thread| balance.assignment(thread)).filter(|own| own.rank() == 0);
    let covered = leaders.fold(0, |next, own| {
        assert_eq!(own.jobs().start, next);
        own.jobs().end
    });
    assert!(covered == jobs || balance.busy_threads() == 0);
}
