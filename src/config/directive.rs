//! A row of the table, and the macro that turns the rows into [`Config`].

use shard::Settings;

use super::Config;
use super::kinds::Syntax;

const IMMUTABLE: &str = "can't set immutable config";

pub struct Directive {
    /// The name, then any aliases, separated by `|`.
    pub names: &'static str,
    pub doc: &'static str,
    pub field: Field<Config>,
    /// What `shard.N.<name>` sets.
    pub per_shard: Option<Field<Settings>>,
    /// Why `CONFIG SET` refuses it, if it does.
    pub fixed: Option<&'static str>,
    /// The default in words, where it depends on the machine.
    pub default_is: Option<&'static str>,
}

/// A typed field of `Owner`, seen as text.
pub struct Field<Owner> {
    pub syntax: &'static dyn Syntax,
    pub get: fn(&Owner) -> Vec<u8>,
    pub set: fn(&mut Owner, &[u8]) -> Result<(), String>,
}

impl Directive {
    pub const fn new(names: &'static str, doc: &'static str, field: Field<Config>) -> Self {
        let doc = doc.trim_ascii();
        Self { names, doc, field, per_shard: None, fixed: None, default_is: None }
    }

    pub const fn start_up_only(self) -> Self {
        Self { fixed: Some(IMMUTABLE), ..self }
    }

    /// Start-up only, because a client could use it to make the server write anywhere.
    pub const fn protected(self) -> Self {
        Self { fixed: Some("can't set protected config"), ..self }
    }

    pub const fn per_shard(self, field: Field<Settings>) -> Self {
        Self { per_shard: Some(field), ..self }
    }

    pub const fn default_is(self, words: &'static str) -> Self {
        Self { default_is: Some(words), ..self }
    }

    pub fn name(&self) -> &'static str {
        first_name(self.names)
    }
}

pub fn first_name(names: &str) -> &str {
    names.split_once('|').map_or(names, |(name, _aliases)| name)
}

macro_rules! field {
    ($($path:ident).+, $kind:expr) => {
        super::directive::Field {
            syntax: &$kind,
            get: |owner| $kind.show(&owner.$($path).+),
            set: |owner, text| $kind.read(text, &mut owner.$($path).+),
        }
    };
}

macro_rules! directives {
    (
        server($machine:ident) {$(
            $(#[doc = $doc:literal])+
            $names:literal => $vis:vis $field:ident: $type:ty = $default:expr, $kind:expr
            $(, $modifier:ident($($argument:expr)?))*;
        )*}
        shard {$(
            $(#[doc = $shard_doc:literal])+
            $shard_names:literal => $($path:ident).+, $shard_kind:expr;
        )*}
    ) => {
        /// All the server's settings. It has no `Debug`, because some of them are secret.
        #[derive(Clone)]
        pub struct Config {
            /// The config file, as an absolute path.
            pub file: Option<PathBuf>,
            $($(#[doc = $doc])+ $vis $field: $type,)*
            /// What a shard runs with unless it has a setting of its own.
            pub(super) inherited: shard::Settings,
            /// Shards' own settings, by shard and directive.
            pub(super) own: BTreeMap<(usize, &'static str), Vec<u8>>,
            /// The values given to directives that have no effect.
            pub(super) ignored: BTreeMap<&'static str, Vec<u8>>,
            pub(super) machine: Machine,
            pub(super) invocation: std::sync::Arc<super::load::Invocation>,
            /// What the files and the flags came to when the files were last read or written.
            pub(super) on_disk: Option<std::sync::Arc<Config>>,
            /// The users in the files at that time, without `requirepass`.
            pub(super) declared_users: std::sync::Arc<crate::acl::Users>,
            pub users: crate::acl::Users,
            /// Present while `tls-port` is set.
            pub tls: Option<std::sync::Arc<rustls::ServerConfig>>,
            /// Present while `tls-replication` is on.
            pub tls_client: Option<std::sync::Arc<rustls::ClientConfig>>,
            /// The client that has sent `CLIENT IMPORT ON`.
            pub importer: Option<u64>,
        }

        impl Config {
            pub(super) fn defaults($machine: Machine) -> Self {
                Self {
                    file: None,
                    $($field: $default,)*
                    inherited: shard::Settings::default(),
                    own: BTreeMap::new(),
                    ignored: BTreeMap::new(),
                    machine: $machine,
                    invocation: Default::default(),
                    on_disk: None,
                    declared_users: Default::default(),
                    users: Default::default(),
                    tls: None,
                    tls_client: None,
                    importer: None,
                }
            }
        }

        pub static DIRECTIVES: &[Directive] = &[
            $(Directive::new($names, concat!($($doc),+), field!($field, $kind))
                $(.$modifier($($argument)?))*,)*
            $(Directive::new(
                $shard_names,
                concat!($($shard_doc),+),
                field!(inherited.$($path).+, $shard_kind),
            )
            .per_shard(field!($($path).+, $shard_kind)),)*
        ];
    };
}

pub(super) use {directives, field};
