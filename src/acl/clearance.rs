//! Which keys a reply may name, for a command that finds keys by itself.

use super::selector::Selector;

/// The selectors that allow the command. One of them must also let the user read the key.
#[derive(Default)]
pub struct Clearance<'a>(pub(super) Vec<&'a Selector>);

impl Clearance<'_> {
    pub fn covers(&self, key: &[u8]) -> bool {
        self.0.iter().any(|selector| selector.reads(key))
    }

    /// Whether it covers every key that starts so.
    pub fn covers_prefix(&self, prefix: &[u8]) -> bool {
        self.0.iter().any(|selector| selector.reads_all_under(prefix))
    }
}
