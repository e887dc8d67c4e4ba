//! What a host's threads must offer.

/// The most threads that anything can be planned for.
pub(crate) const MAX_THREADS: usize = 1 << 16;

/// Implement this to run calls on your own threads, and pass it to [`Call::pool`](crate::Call::pool).
///
/// ```
/// struct Scoped;
///
/// impl foldsmith::Pool for Scoped {
///     fn run(&self, tasks: usize, task: &(dyn Fn() + Sync)) {
///         std::thread::scope(|scope| {
///             (1..tasks).for_each(|_| drop(scope.spawn(task)));
///             task();
///         });
///     }
/// }
/// ```
pub trait Pool: Sync {
    /// Calls `task` `tasks` times, in parallel as far as it can, and returns when all calls have.
    ///
    /// Each call takes whatever work is left and never waits for another. So any schedule gives the same result: one
    /// call after another, fewer calls, or more. A kernel's task never unwinds: a panic in it becomes the call's error.
    fn run(&self, tasks: usize, task: &(dyn Fn() + Sync));

    /// Whether the pool's threads are spinning for work right now. The default is false. A job of only a few
    /// microseconds is given to the pool only if this is true.
    fn is_awake(&self) -> bool {
        false
    }
}
