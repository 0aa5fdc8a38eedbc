//! The command line, as `redis-server` takes it: `[FILE] [--directive value ...] [-]`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use proto::words;

use super::printable_path;
use super::secrets::is_secret_directive;
use super::syntax::Statement;

#[derive(Default)]
pub struct Flags {
    pub file: Option<PathBuf>,
    /// Whether a `-` came first or last.
    pub read_stdin: bool,
    pub statements: Vec<Statement>,
}

impl Flags {
    pub fn parse(args: &[OsString]) -> Result<Self, String> {
        let mut flags = Self::default();
        for (index, arg) in args.iter().enumerate() {
            let bytes = arg.as_bytes();
            match (bytes, flags.statements.last_mut()) {
                (_, Some(last)) if last.words.is_empty() && is_value_for(last, bytes) => {
                    last.words.push(bytes.to_vec());
                }
                (b"-", _) if index == 0 || index == args.len() - 1 => flags.read_stdin = true,
                ([b'-', b'-', flag @ ..], _) => flags.statements.push(statement(flag)?),
                (_, Some(last)) => last.words.push(bytes.to_vec()),
                (_, None) if index == 0 && !bytes.starts_with(b"-") => {
                    flags.file = Some(arg.into())
                }
                (_, None) => {
                    return Err(format!(
                        "argument {} should be a --directive, as in --port 7000; see --help",
                        index + 1
                    ));
                }
            }
        }
        Ok(flags)
    }

    /// The same command line, with `***` for each value that is a secret.
    pub fn without_secrets(&self) -> String {
        let statements = self.statements.iter().map(|Statement { name, words }| {
            let words = if is_secret_directive(name) { b"***".to_vec() } else { words.join(&b' ') };
            format!("--{} {}", name.escape_ascii(), String::from_utf8_lossy(&words))
        });
        let (file, input) =
            (self.file.as_deref().map(printable_path), self.read_stdin.then(|| "-".into()));
        Vec::from_iter(file.into_iter().chain(statements).chain(input)).join(" ")
    }
}

/// A value may look like a flag, as in `--requirepass --x`, but `--save` may stand alone.
fn is_value_for(statement: &Statement, arg: &[u8]) -> bool {
    statement.name != b"save" || !arg.starts_with(b"--")
}

/// Reads `name`, `name=value` or `name value ...`.
fn statement(flag: &[u8]) -> Result<Statement, String> {
    let name_length = flag.iter().take_while(|b| **b != b'=' && !b.is_ascii_whitespace()).count();
    let (name, rest) = flag.split_at(name_length);
    let words = match rest {
        [b'=', value @ ..] => vec![value.to_vec()],
        _ => words::split(rest).map_err(|error| error.to_string())?,
    };
    Ok(Statement { words, ..Statement::new(name) })
}
