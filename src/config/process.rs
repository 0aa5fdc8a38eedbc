//! The settings that concern the process: its CPUs, its OOM score and the system's log.

use strum::{Display, VariantArray};

/// `syslog-facility`, with its code in the protocol.
#[derive(Clone, Copy, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Facility {
    User = 1,
    Local0 = 16,
    Local1,
    Local2,
    Local3,
    Local4,
    Local5,
    Local6,
    Local7,
}
