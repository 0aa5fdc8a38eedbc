//! Asking whether the system has memory to give, as under `ulimit -v`.
//!
//! An allocation that fails ends the process. So whatever grows to a size of a client's choosing
//! first tries an allocation, which costs no more than a system call since it is never written to.

/// What writes leave to the system. Half of it is for requests, replies and the work of commands,
/// so that a server which takes no more writes can still be read and emptied.
pub const RESERVE_BYTES: usize = 64 << 20;
/// Less than this is taken from the reserve without asking.
pub const UNASKED_BYTES: usize = 4 << 20;

/// Whether the system could give `bytes` at this moment.
#[cold]
pub fn can_allocate(bytes: usize) -> bool {
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok()
}

/// Whether a command may take `bytes` for a while.
#[inline]
pub fn can_spare(bytes: usize) -> bool {
    bytes < UNASKED_BYTES || can_allocate(bytes.saturating_add(RESERVE_BYTES / 2))
}

/// [`can_spare`] for `bytes` that are to be copied about, or are in a buffer that doubles.
#[inline]
pub fn can_spare_copies_of(bytes: usize) -> bool {
    bytes < UNASKED_BYTES || can_spare(bytes.saturating_mul(3))
}
