//! The figures of `INFO` that are about the last second.

/// Figures per second, over the last one.
#[derive(Clone, Default)]
pub struct Rates {
    pub commands: f64,
    pub input_bytes: f64,
    pub output_bytes: f64,
    /// The CPU seconds of each shard's thread. Empty during the first second.
    pub thread_loads: Vec<f64>,
}
