//! Keeps the generated parts of the manual in step with the tables that they come from.

use std::path::Path;
use std::{env, fs};

const MARKER: &str = "<!-- Generated: refresh with `UPDATE_DOCS=1 cargo test`. -->\n\n";

/// Checks, or refreshes, what follows the marker in a page of `docs/`.
#[track_caller]
pub fn assert_ends_with(page: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page);
    let text = fs::read_to_string(&path).unwrap();
    let (prose, found) = text.split_once(MARKER).unwrap();
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, [prose, MARKER, generated].concat()).unwrap();
    } else {
        assert_eq!(found, generated, "refresh it with `UPDATE_DOCS=1 cargo test`");
    }
}
