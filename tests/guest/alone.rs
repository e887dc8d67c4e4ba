//! Runs a part of a test in a copy of this program.

use std::ffi::OsStr;
use std::process::{self, Command, Stdio};
use std::{env, thread};

const IS_COPY: &str = "FOLDSMITH_TEST_IS_COPY";
const DONE: &str = "\nthe copy has finished";

pub struct Printed {
    pub process: u32,
    pub output: String,
    /// The library's lines on standard error, without their prefix.
    pub log: Vec<String>,
}

pub fn is_the_copy() -> bool {
    env::var_os(IS_COPY).is_some()
}

/// Runs `work` in a new process with `variables`, which gets there by running the calling test again. So all calls in
/// one test must pass the same work.
pub fn alone(variables: &[(&str, &dyn AsRef<OsStr>)], work: impl FnOnce()) -> Printed {
    if is_the_copy() {
        work();
        println!("{DONE}");
        process::exit(0);
    }
    let mut copy = Command::new(env::current_exe().unwrap());
    copy.args([thread::current().name().unwrap(), "--exact", "--nocapture", "--include-ignored"]);
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("FOLDSMITH_")) {
        copy.env_remove(name);
    }
    copy.env(IS_COPY, "1").envs(variables.iter().map(|&(name, value)| (name, value)));
    let copy = copy.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (process, ended) = (copy.id(), copy.wait_with_output().unwrap());
    let [output, errors] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(ended.status.success() && output.contains(DONE), "{}\n{output}\n{errors}", ended.status);
    let log = errors.lines().filter_map(|line| line.strip_prefix("foldsmith: ")).map(str::to_owned).collect();
    Printed { process, output, log }
}
