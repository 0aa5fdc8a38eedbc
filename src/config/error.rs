use std::fmt;
use std::path::{Path, PathBuf};

/// Why settings were refused. The text is one line and never holds a directive's value. For
/// `CONFIG` it is the whole reply, `ERR` included.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{origin}: {reason}")]
    Load { origin: Origin, reason: String },
    #[error("{name} does not fit the running settings: {reason}")]
    Reload { name: String, reason: String },
    #[error("the config came from a pipe or a device, which cannot be read again")]
    NothingToReload,
    #[error("{0} has become empty; if that is meant, put a comment in it")]
    Emptied(String),
    #[error("ERR Unknown option or number of arguments for CONFIG SET - '{0}'")]
    UnknownOption(String),
    #[error("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    Set { name: String, reason: String },
    #[error("ERR The server is running without a config file")]
    NoFile,
    #[error("ERR Rewriting config file: {0}")]
    Rewrite(String),
}

/// Where a setting was written.
#[derive(Clone, Debug)]
pub enum Origin {
    CommandLine,
    Variable(String),
    /// A file and a line, counted from 1.
    Line(PathBuf, usize),
}

impl Origin {
    pub fn error(&self, reason: impl fmt::Display) -> Error {
        Error::Load { origin: self.clone(), reason: reason.to_string() }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CommandLine => f.write_str("command line"),
            Self::Variable(name) => f.write_str(name),
            Self::Line(file, line) => write!(f, "{}:{line}", printable_path(file)),
        }
    }
}

pub fn printable_path(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "?")
}

/// The start of a name that a user typed, fit for one line of text.
pub fn printable_name(name: &[u8]) -> String {
    name[..name.len().min(128)].escape_ascii().to_string()
}
