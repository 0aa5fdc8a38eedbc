//! Where users come from: `user` lines, the `aclfile` and `requirepass`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use strum::{Display, VariantArray};

use super::error::{Origin, printable_name};
use super::load::{read_bounded, unreadable};
use super::values::words;
use super::{Config, Error, rewrite, syntax};
use crate::acl::Users;

/// `acl-pubsub-default`.
#[derive(Clone, Copy, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum NewChannels {
    AllChannels,
    ResetChannels,
}

/// The words after `user`, and where they stand.
pub type Declaration = (Origin, Vec<Vec<u8>>);

impl Config {
    pub fn new_users_get_all_channels(&self) -> bool {
        self.new_channels == NewChannels::AllChannels
    }

    /// Takes the users that the config file's `declarations`, or else the `aclfile`, define.
    pub(super) fn load_users(&mut self, declarations: &[Declaration]) -> Result<(), Error> {
        let declared = match (&self.aclfile, declarations) {
            (None, _) => self.define_users(declarations),
            (Some(_), []) => self.read_aclfile(),
            (Some(_), [(origin, _), ..]) => {
                Err(origin.error("users belong either here or in the aclfile, not in both"))
            }
        }?;
        self.users = declared.with_fallback_password(&self.requirepass);
        self.declared_users = Arc::new(declared);
        Ok(())
    }

    /// `ACL LOAD`.
    pub fn with_aclfile_loaded(&self) -> Result<Self, Error> {
        let mut config = self.clone();
        config.load_users(&[]).map(|()| config)
    }

    /// Words in an ACL file are never quoted, as in Redis's.
    fn read_aclfile(&self) -> Result<Users, Error> {
        let path = self.dir.join(self.aclfile.clone().unwrap_or_default());
        let text = File::open(&path).and_then(read_bounded);
        let text = text.map_err(|error| unreadable(&path, &Origin::CommandLine, error))?;
        let mut declarations = Vec::new();
        for (line, number) in syntax::lines(&text).zip(1..) {
            let origin = Origin::Line(path.clone(), number);
            let mut words = words(syntax::split_bom(line.text).1);
            match words.next() {
                None | Some([b'#', ..]) => {}
                Some(first) if first.eq_ignore_ascii_case(b"user") => {
                    declarations.push((origin, words.map(Vec::from).collect()))
                }
                Some(_) => return Err(origin.error("a line should start with 'user' and a name")),
            }
        }
        self.define_users(&declarations)
    }

    /// `ACL SAVE`. Returns this config with the new file noted, so that no reload takes it for an edit.
    pub fn write_aclfile(&self) -> io::Result<Self> {
        let path = self.dir.join(self.aclfile.clone().unwrap_or_default());
        let path = path.canonicalize().unwrap_or(path);
        let text: Vec<_> =
            self.users_to_save().lines().flat_map(|line| line.into_iter().chain(*b"\n")).collect();
        rewrite::replace(&path, fs::metadata(&path).ok(), &text)?;
        let declared_users = Arc::new(self.read_aclfile().map_err(io::Error::other)?);
        Ok(Self { declared_users, ..self.clone() })
    }

    fn define_users(&self, declarations: &[Declaration]) -> Result<Users, Error> {
        let (mut users, mut seen) = (Users::default(), HashSet::new());
        for (origin, words) in declarations {
            let (name, rules) =
                words.split_first().ok_or_else(|| origin.error("user: the name is missing"))?;
            if !seen.insert(name) {
                return Err(
                    origin.error(format_args!("Duplicate user '{}' found", printable_name(name)))
                );
            }
            let rules = Vec::from_iter(rules.iter().map(Vec::as_slice));
            users
                .set(name, &rules, self.new_users_get_all_channels(), true)
                .map_err(|reason| origin.error(reason))?;
        }
        Ok(users)
    }
}
