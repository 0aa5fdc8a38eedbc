//! One set of permissions: commands, keys, channels and databases.

use proto::{Args, glob};
use shard::command::{Categories, Flags, KeyAccess};

use super::databases::Databases;
use super::has_gap;
use super::request::{Denial, channels, key_accesses, pattern_option};
use crate::catalog::{self, CommandInfo};

pub(super) const SYNTAX: &str = "Syntax error";
const UNKNOWN: &str = "Unknown command or category name in ACL";

#[derive(Clone, PartialEq)]
pub struct Selector {
    /// What holds for a command that no rule names.
    all_commands: bool,
    /// The last one that applies wins.
    command_rules: Vec<CommandRule>,
    all_keys: bool,
    key_patterns: Vec<KeyPattern>,
    all_channels: bool,
    channel_patterns: Vec<Vec<u8>>,
    databases: Databases,
}

#[derive(Clone, PartialEq)]
struct CommandRule {
    allows: bool,
    /// `@category`, `command`, or `command|word` for a subcommand or a first argument.
    target: String,
    category: Categories,
}

#[derive(Clone, PartialEq)]
struct KeyPattern {
    reads: bool,
    writes: bool,
    pattern: Vec<u8>,
}

/// Checking.
impl Selector {
    pub(super) fn new(all_channels: bool) -> Self {
        Self {
            all_commands: false,
            command_rules: Vec::new(),
            all_keys: false,
            key_patterns: Vec::new(),
            all_channels,
            channel_patterns: Vec::new(),
            databases: Databases::All,
        }
    }

    pub(super) fn everything() -> Self {
        Self { all_commands: true, all_keys: true, ..Self::new(true) }
    }

    #[inline]
    pub(super) fn allows_everything(&self) -> bool {
        self.all_commands
            && self.command_rules.is_empty()
            && self.all_keys
            && self.all_channels
            && matches!(self.databases, Databases::All)
    }

    pub(super) fn check<'a>(
        &self,
        command: &CommandInfo,
        args: Args<'a>,
        db: usize,
    ) -> Result<(), Denial<'a>> {
        let rule = self.command_rules.iter().rfind(|rule| rule.applies_to(command, args));
        if !rule.map_or(self.all_commands, |rule| rule.allows)
            && !command.spec.flags.contains(Flags::NO_AUTH)
        {
            return Err(Denial::Command);
        }
        self.databases.check(command, args, db)?;
        if !self.all_keys {
            let mut keys = key_accesses(command, args).enumerate();
            if let Some((position, (key, _))) =
                keys.find(|(_, (key, access))| !self.allows_key(key, *access))
            {
                return Err(Denial::Key(position, key));
            }
            let reads_all = self.key_patterns.iter().any(|keys| keys.reads && keys.pattern == b"*");
            if !reads_all && let Some(option) = pattern_option(command, args) {
                return Err(Denial::UnnamedKeys(option));
            }
        }
        let (names, are_patterns) = channels(command, args);
        match names.enumerate().find(|(_, name)| !self.allows_channel(name, are_patterns)) {
            Some((position, name)) => Err(Denial::Channel(position, name)),
            None => Ok(()),
        }
    }

    pub(super) fn reads(&self, key: &[u8]) -> bool {
        self.all_keys || self.allows_key(key, KeyAccess::ACCESS)
    }

    /// It takes a pattern that matches the prefix and ends with a wildcard for whatever follows.
    pub(super) fn reads_all_under(&self, prefix: &[u8]) -> bool {
        let covers = |pattern: &[u8]| is_open_ended(pattern) && glob::matches(pattern, prefix);
        self.all_keys || self.key_patterns.iter().any(|keys| keys.reads && covers(&keys.pattern))
    }

    fn allows_key(&self, key: &[u8], access: KeyAccess) -> bool {
        let reads = access.contains(KeyAccess::ACCESS);
        let writes = access.intersects(KeyAccess::INSERT | KeyAccess::UPDATE | KeyAccess::DELETE);
        let mut patterns = self.key_patterns.iter();
        patterns.any(|keys| {
            (keys.reads || !reads) && (keys.writes || !writes) && glob::matches(&keys.pattern, key)
        })
    }

    /// A subscription to a pattern needs that very pattern.
    pub(super) fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let allows = |allowed: &Vec<u8>| {
            if is_pattern { allowed == name } else { glob::matches(allowed, name) }
        };
        self.all_channels || self.channel_patterns.iter().any(allows)
    }
}

/// Whether a pattern ends with a `*` that can be neither escaped nor inside an unclosed `[`.
fn is_open_ended(pattern: &[u8]) -> bool {
    let last_bracket = pattern.iter().rposition(|byte| b"[]".contains(byte));
    let is_closed = |at: usize| !matches!(pattern[..=at], [.., b'['] | [.., b'\\' | b'-', b']']);
    pattern.ends_with(b"*") && !pattern.ends_with(b"\\*") && last_bracket.is_none_or(is_closed)
}

impl CommandRule {
    fn applies_to(&self, command: &CommandInfo, args: Args) -> bool {
        let name = command.spec.name;
        let is_within = |whole: &str, part: &str| {
            whole.strip_prefix(part).is_some_and(|rest| rest.starts_with('|'))
        };
        let names_first_argument = || {
            let word = self.target.get(name.len() + 1..).filter(|_| is_within(&self.target, name));
            word.zip(args.get(1))
                .is_some_and(|(word, arg)| arg.eq_ignore_ascii_case(word.as_bytes()))
        };
        command.categories.intersects(self.category)
            || self.target == name
            || is_within(name, &self.target)
            || names_first_argument()
    }
}

/// Changing.
impl Selector {
    pub(super) fn apply(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        match (&rule.to_ascii_lowercase()[..], rule) {
            _ if has_gap(rule) => return Err(SYNTAX),
            (b"allkeys" | b"~*", _) => (self.all_keys, self.key_patterns) = (true, Vec::new()),
            (b"resetkeys", _) => (self.all_keys, self.key_patterns) = (false, Vec::new()),
            (b"allchannels" | b"&*", _) => {
                (self.all_channels, self.channel_patterns) = (true, Vec::new())
            }
            (b"resetchannels", _) => {
                (self.all_channels, self.channel_patterns) = (false, Vec::new())
            }
            (b"allcommands" | b"+@all", _) => {
                (self.all_commands, self.command_rules) = (true, Vec::new())
            }
            (b"nocommands" | b"-@all", _) => {
                (self.all_commands, self.command_rules) = (false, Vec::new())
            }
            (b"alldbs", _) => self.databases = Databases::All,
            (b"resetdbs", _) => self.databases = Databases::Only([].into()),
            ([b'd', b'b', b'=', numbers @ ..], _) => self.databases = Databases::listed(numbers)?,
            (_, [b'~' | b'%', ..]) => self.add_key_pattern(rule)?,
            (_, [b'&', pattern @ ..]) => self.add_channel_pattern(pattern)?,
            ([sign @ (b'+' | b'-'), target @ ..], _) => {
                self.add_command_rule(*sign == b'+', str::from_utf8(target).map_err(|_| UNKNOWN)?)?;
            }
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    fn add_key_pattern(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        if self.all_keys {
            return Err(
                "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and \
                does not have any effect. Try 'resetkeys' to start with an empty list of patterns",
            );
        }
        let tilde = rule.iter().position(|&byte| byte == b'~').unwrap_or(rule.len());
        let (reads, writes) = match &rule[..tilde].to_ascii_uppercase()[..] {
            b"" | b"%RW" | b"%WR" => (true, true),
            b"%R" => (true, false),
            b"%W" => (false, true),
            _ => return Err(SYNTAX),
        };
        let pattern = rule.get(tilde + 1..).unwrap_or_default().to_vec();
        match self.key_patterns.iter_mut().find(|known| known.pattern == pattern) {
            Some(known) => {
                (known.reads, known.writes) = (known.reads || reads, known.writes || writes)
            }
            None => self.key_patterns.push(KeyPattern { reads, writes, pattern }),
        }
        // It would be written as `~*`, which nothing may follow.
        if self.key_patterns.iter().any(|keys| keys.reads && keys.writes && keys.pattern == b"*") {
            self.apply(b"allkeys")?;
        }
        Ok(())
    }

    fn add_channel_pattern(&mut self, pattern: &[u8]) -> Result<(), &'static str> {
        if self.all_channels {
            return Err(
                "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid \
                and does not have any effect. Try 'resetchannels' to start with an empty list of channels",
            );
        }
        if !self.channel_patterns.iter().any(|known| known == pattern) {
            self.channel_patterns.push(pattern.to_vec());
        }
        Ok(())
    }

    fn add_command_rule(&mut self, allows: bool, target: &str) -> Result<(), &'static str> {
        let category = match target.strip_prefix('@') {
            Some(name) if catalog::is_absent_category(name) => Categories::empty(),
            Some(name) => Categories::from_name(&name.to_uppercase()).ok_or(UNKNOWN)?,
            None => check_target(allows, target).map(|()| Categories::empty())?,
        };
        let within = format!("{target}|");
        self.command_rules
            .retain(|rule| rule.target != target && !rule.target.starts_with(&within));
        self.command_rules.push(CommandRule { allows, target: target.to_owned(), category });
        Ok(())
    }
}

fn check_target(allows: bool, target: &str) -> Result<(), &'static str> {
    let (name, word) =
        target.split_once('|').map_or((target, None), |(name, word)| (name, Some(word)));
    let Some(command) = catalog::named(name.as_bytes()) else {
        return catalog::is_absent(name).then_some(()).ok_or(UNKNOWN);
    };
    let is_subcommand = |word: &str| command.subcommand(word.as_bytes()).is_some();
    match word.map(|word| (word, word.split_once('|'))) {
        None => Ok(()),
        Some(("", _)) => Err(SYNTAX),
        Some((_, Some((word, _)))) if is_subcommand(word) => {
            Err("Allowing first-arg of a subcommand is not supported")
        }
        Some((word, None)) if is_subcommand(word) || (allows && command.subcommands.is_empty()) => {
            Ok(())
        }
        Some(_) if catalog::is_absent(target) => Ok(()),
        Some(_) => Err(UNKNOWN),
    }
}

/// Showing.
impl Selector {
    pub fn commands(&self) -> String {
        let sign = |allows| if allows { '+' } else { '-' };
        let rules =
            self.command_rules.iter().map(|rule| format!(" {}{}", sign(rule.allows), rule.target));
        format!("{}@all{}", sign(self.all_commands), rules.collect::<String>())
    }

    pub fn keys(&self) -> Vec<u8> {
        let patterns = self.key_patterns.iter().map(|KeyPattern { reads, writes, pattern }| {
            let prefix = if *reads && *writes {
                "~"
            } else if *reads {
                "%R~"
            } else {
                "%W~"
            };
            [prefix.as_bytes(), pattern].concat()
        });
        if self.all_keys { b"~*".to_vec() } else { patterns.collect::<Vec<_>>().join(&b' ') }
    }

    pub fn channels(&self) -> Vec<u8> {
        let patterns = self.channel_patterns.iter().map(|pattern| [b"&", &pattern[..]].concat());
        if self.all_channels { b"&*".to_vec() } else { patterns.collect::<Vec<_>>().join(&b' ') }
    }

    /// Nothing unless they are limited, so that Redis and its clients can read the other users.
    pub fn databases(&self) -> Option<String> {
        (self.databases != Databases::All).then(|| self.databases.to_string())
    }

    pub(super) fn describe(&self) -> Vec<u8> {
        let reset = if self.all_channels { "" } else { "resetchannels" };
        let mut parts = vec![
            self.keys(),
            reset.into(),
            self.channels(),
            self.databases().unwrap_or_default().into(),
            self.commands().into(),
        ];
        parts.retain(|part| !part.is_empty());
        parts.join(&b' ')
    }
}
