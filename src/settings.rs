//! The environment variables that switch something on or off. Each is read once.

use std::env;
use std::path::PathBuf;

use crate::lazy::Lazy;
use crate::stderr;

pub(crate) static SETTINGS: Lazy<Settings> = Lazy::new(Settings::read);

pub(crate) struct Settings {
    pub logs_compiles: bool,
    pub logs_runs: bool,
    pub dump: Option<PathBuf>,
    pub perf_map: bool,
    pub fallback: bool,
}

impl Settings {
    fn read() -> Self {
        let only_compiles = word("FOLDSMITH_LOG") == "compile";
        let logs_runs = !only_compiles && switch("FOLDSMITH_LOG", false, "on, off or compile");
        Self {
            logs_compiles: only_compiles || logs_runs,
            logs_runs,
            dump: env::var_os("FOLDSMITH_DUMP").filter(|folder| !folder.is_empty()).map(PathBuf::from),
            perf_map: switch("FOLDSMITH_PERF_MAP", false, "on or off"),
            fallback: switch("FOLDSMITH_FALLBACK", true, "on or off"),
        }
    }
}

/// A variable's value, without the space around it and in lower case. It is empty if the variable is not set.
pub(crate) fn word(name: &str) -> String {
    env::var_os(name).unwrap_or_default().to_string_lossy().trim().to_lowercase()
}

/// Reads an on/off variable. An unknown value gives a warning and the default, since a typo should not fail the host's
/// calls.
fn switch(name: &str, default: bool, choices: &str) -> bool {
    match word(name).as_str() {
        "" => default,
        "1" | "on" | "true" | "yes" => true,
        "0" | "off" | "false" | "no" => false,
        other => {
            stderr::print(format_args!("{name} is ignored: it must be {choices}, not {other:?}"));
            default
        }
    }
}
