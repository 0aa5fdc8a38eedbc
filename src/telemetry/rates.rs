//! The figures of `INFO` that are about the last second.

/// Figures per second, over the last one.
#[derive(Clone, Default)]
pub struct Rates {
    pub commands: f64,
    pub input_bytes: f64,
    pub output_bytes: f64,
    pub repl_input_bytes: f64,
    pub repl_output_bytes: f64,
    /// The CPU seconds of each shard's thread. Empty during the first second.
    pub thread_loads: Vec<f64>,
    /// Over the last few seconds.
    pub largest_buffers: BufferSizes,
}

/// The largest that any one client has, in bytes.
#[derive(Clone, Copy, Default)]
pub struct BufferSizes {
    pub input: usize,
    pub output: usize,
}

impl BufferSizes {
    pub fn max(self, other: Self) -> Self {
        Self { input: self.input.max(other.input), output: self.output.max(other.output) }
    }
}
