//! Room for the deepest recursion that the limits allow the bytecode executor, whatever thread the caller is on.

use std::cell::Cell;

pub const EXECUTOR_STACK: usize = if cfg!(debug_assertions) {
    64 << 20
} else {
    16 << 20
};

thread_local!(static HAS_ROOM: Cell<bool> = const { Cell::new(false) });

/// Says that this thread has [`EXECUTOR_STACK`] bytes beyond what reading takes. A thread for each
/// schedule is then not needed, which would take a fifth of a lint's time.
pub fn declare_room() {
    HAS_ROOM.set(true);
}

pub(crate) fn on_large_stack<T: Send>(
    work: impl FnOnce() -> Result<T, String> + Send,
) -> Result<T, String> {
    if HAS_ROOM.get() {
        return work();
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(EXECUTOR_STACK)
            .spawn_scoped(scope, work);
        let thread = thread.map_err(|error| format!("it could not be examined: {error}"))?;
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
