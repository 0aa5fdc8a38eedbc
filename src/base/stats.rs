//! Counters that belong to no shard.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A count that one thread raises and any thread may read or reset. Having one writer, it needs
/// no locked instruction.
#[derive(Default)]
pub struct Counter {
    value: AtomicU64,
    value_at_reset: AtomicU64,
}

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.value.store(self.value.load(Relaxed) + amount, Relaxed);
    }

    /// For a count that several threads raise.
    pub fn add_shared(&self, amount: u64) {
        self.value.fetch_add(amount, Relaxed);
    }

    /// The count with all that has been reset.
    #[inline]
    pub fn ever(&self) -> u64 {
        self.value.load(Relaxed)
    }

    pub fn get(&self) -> u64 {
        self.value.load(Relaxed).saturating_sub(self.value_at_reset.load(Relaxed))
    }

    pub fn reset(&self) {
        self.value_at_reset.store(self.value.load(Relaxed), Relaxed);
    }
}

macro_rules! counters {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Default)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: Counter,)*
        }

        impl $name {
            pub fn reset(&self) {
                $(self.$field.reset();)*
            }
        }
    };
}

counters! {
    /// Written by one shard thread.
    ThreadStats {
        commands,
        net_input_bytes,
        net_output_bytes,
        reads,
        writes,
        query_limit_disconnections,
        output_limit_disconnections,
    }
}

counters! {
    /// Counters of the whole server. Most are written by one thread at a time.
    ServerStats {
        connections_received,
        rejected_connections,

        replayed_commands,
        repl_input_bytes,
        /// Shared by the threads that feed replicas.
        repl_output_bytes,
        full_syncs,
        partial_syncs,
        refused_partial_syncs,
    }
}
