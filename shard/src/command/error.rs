//! Error replies.

use proto::Args;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// An error reply's text, starting with its code.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.text())]
pub struct Error(Text);

/// Unlike a `Cow`, it has a small tag, which makes success cheap to return and to test for.
#[derive(Clone, Debug)]
enum Text {
    Fixed(&'static str),
    Built(Box<str>),
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Error {
    pub const SYNTAX: Self = Self::fixed("ERR syntax error");
    pub const NOT_INTEGER: Self = Self::fixed("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::fixed("ERR value is not a valid float");
    pub const NO_SUCH_KEY: Self = Self::fixed("ERR no such key");
    pub const OVERFLOW: Self = Self::fixed("ERR increment or decrement would overflow");
    pub const DB_OUT_OF_RANGE: Self = Self::fixed("ERR DB index is out of range");
    pub const WRONG_TYPE: Self =
        Self::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const OOM: Self = Self::fixed("OOM command not allowed when used memory > 'maxmemory'.");

    pub const fn fixed(text: &'static str) -> Self {
        Self(Text::Fixed(text))
    }

    pub fn new(text: impl Into<Box<str>>) -> Self {
        Self(Text::Built(text.into()))
    }

    pub fn arity(command: &str) -> Self {
        Self::new(format!("ERR wrong number of arguments for '{command}' command"))
    }

    /// For a subcommand whose arguments make no sense.
    pub fn subcommand_syntax(args: Args) -> Self {
        let [container, word] = [0, 1].map(|index| String::from_utf8_lossy(args.at(index)));
        Self::new(format!(
            "ERR unknown subcommand or wrong number of arguments for '{word}'. Try {} HELP.",
            container.to_uppercase()
        ))
    }

    /// Whether it is a refusal for lack of memory.
    pub fn is_oom(&self) -> bool {
        self.text().starts_with("OOM ")
    }

    pub fn text(&self) -> &str {
        match &self.0 {
            Text::Fixed(text) => text,
            Text::Built(text) => text,
        }
    }
}
