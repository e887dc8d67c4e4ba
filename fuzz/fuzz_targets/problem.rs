//! Any text is a problem or an error, and a problem's own text means the same again.
#![no_main]
#![allow(dead_code, unused_imports, unexpected_cfgs, reason = "the command line's files have other uses too")]

#[path = "../../cli/src/options.rs"]
mod options;
#[path = "../../cli/src/print.rs"]
mod print;
#[path = "../../cli/src/problem/mod.rs"]
mod problem;

use problem::Problem;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(problem) = text.parse::<Problem>() else { return };
    let again: Problem = problem.to_string().parse().unwrap();
    assert_eq!(again.to_string(), problem.to_string());
    let _ = again.describe(options::Placement::default()).map(|description| description.compile());
});
