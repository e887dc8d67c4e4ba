//! Checks that a request was refused, and in which words.

use foldsmith::{Error, ErrorKind};

#[track_caller]
pub fn assert_says<T>(outcome: Result<T, Error>, words: &str) {
    error_saying(outcome, &[words]);
}

#[track_caller]
pub fn refused<T>(outcome: Result<T, Error>, kind: ErrorKind, words: &str) {
    refused_with_all(outcome, kind, &[words]);
}

#[track_caller]
pub fn refused_with_all<T>(outcome: Result<T, Error>, kind: ErrorKind, phrases: &[&str]) {
    let error = error_saying(outcome, phrases);
    assert_eq!(error.kind(), kind, "{error}");
}

#[track_caller]
fn error_saying<T>(outcome: Result<T, Error>, phrases: &[&str]) -> Error {
    let Err(error) = outcome else { panic!("no error, where one about {phrases:?} was due") };
    assert!(phrases.iter().all(|phrase| error.to_string().contains(phrase)), "{error:?} should mention {phrases:?}");
    error
}
