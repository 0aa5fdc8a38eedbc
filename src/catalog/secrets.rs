//! Keeps passwords out of the slow log and `MONITOR`.

use proto::Args;

use super::registry::CommandInfo;

const REDACTED: &[u8] = b"(redacted)";
const SECRET_DIRECTIVES: &[&str] = &[
    "requirepass",
    "masterauth",
    "masteruser",
    "primaryauth",
    "primaryuser",
    "tls-key-file-pass",
    "tls-client-key-file-pass",
];

/// A command's arguments, with its secrets replaced.
pub fn shown<'a>(command: &CommandInfo, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> {
    let name = command.spec.name;
    args.iter_from(0).enumerate().map(move |(index, arg)| {
        let follows = |distance, word: &str| {
            index > distance && args[index - distance].eq_ignore_ascii_case(word.as_bytes())
        };
        let is_secret = match name {
            "auth" => index > 0,
            "acl|setuser" | "acl|getuser" | "acl|deluser" => index > 1,
            "hello" => follows(1, "auth") || follows(2, "auth"),
            "config|set" => SECRET_DIRECTIVES.iter().any(|directive| follows(1, directive)),
            _ => false,
        };
        if is_secret { REDACTED } else { arg }
    })
}
