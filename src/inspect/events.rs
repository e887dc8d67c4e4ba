//! Each event goes to `tracing`, and as one line to standard error if `FOLDSMITH_LOG` asks for it.

use std::fmt::{self, Display};
use std::time::Instant;

use tracing::Level;

use crate::settings::SETTINGS;
use crate::stderr::print;

/// The description of a compilation or a run, for a log. It is only built if something is listening.
pub(crate) struct Subject {
    pub problem: String,
    pub target: &'static str,
    pub plan: String,
}

/// `items` with a separator between each two.
pub(crate) fn joined(items: impl IntoIterator<Item: Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Goes to the host's subscriber if it listens, and otherwise to standard error.
pub(crate) fn warn(message: fmt::Arguments<'_>) {
    if tracing::enabled!(target: "foldsmith", Level::WARN) {
        tracing::warn!(target: "foldsmith", "{message}");
    } else {
        print(message);
    }
}

fn is_logging_compiles() -> bool {
    SETTINGS.logs_compiles || tracing::enabled!(target: "foldsmith", Level::DEBUG)
}

pub(crate) fn declined(target: &str, reason: impl Display) {
    if is_logging_compiles() {
        let reason = reason.to_string();
        tracing::debug!(target: "foldsmith", { target, reason }, "declined");
        if SETTINGS.logs_compiles {
            print(format_args!("declined target={target} reason={reason:?}"));
        }
    }
}

macro_rules! timed_event {
    ($level:expr, $is_printed:expr, $verb:expr, $started:expr, $describe:expr) => {{
        let us = $started.elapsed().as_nanos() as f64 / 1000.0;
        let Subject { problem, target, plan } = $describe();
        tracing::event!(target: "foldsmith", $level, { problem, target, plan, us }, "{}", $verb);
        if $is_printed {
            print(format_args!("{} problem={problem:?} target={target} plan={plan:?} us={us:.1}", $verb));
        }
    }};
}

pub(crate) fn compiled(started: Instant, describe: impl FnOnce() -> Subject) {
    if is_logging_compiles() {
        timed_event!(Level::DEBUG, SETTINGS.logs_compiles, "compile", started, describe);
    }
}

/// Times a run, if anyone wants to hear of it.
#[derive(Clone, Copy)]
pub(crate) struct RunTimer(Option<Instant>);

impl RunTimer {
    #[inline]
    pub fn start() -> Self {
        Self((SETTINGS.logs_runs || tracing::enabled!(target: "foldsmith", Level::TRACE)).then(Instant::now))
    }

    /// Reports a run that has succeeded. `verb` is `run`, or `launch` if the work has only been handed to a GPU.
    #[inline]
    pub fn report(self, verb: &str, describe: impl Fn() -> Subject) {
        #[cold]
        fn report(verb: &str, started: Instant, describe: &dyn Fn() -> Subject) {
            timed_event!(Level::TRACE, SETTINGS.logs_runs, verb, started, describe);
        }
        if let Some(started) = self.0 {
            report(verb, started, &describe);
        }
    }
}
