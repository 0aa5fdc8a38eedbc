//! `slotcache import`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::config::Config;
use crate::import::{self, Endpoint, Location, Login, Plan, Skips};

/// Merges RDB files and live servers into a running slotcache.
///
/// Every source is checked before anything is written. Keys that clash, and keys of types that
/// slotcache lacks, are named on standard output and stop the import unless they may be skipped.
#[derive(Parser)]
#[command(name = "slotcache import", bin_name = "slotcache import", no_binary_name = true)]
pub struct Options {
    /// An RDB file, HOST:PORT, or redis://[USER[:PASSWORD]@]HOST[:PORT], with rediss:// for TLS.
    /// Any node of a cluster stands for all of it
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// The slotcache to import into, as HOST:PORT or a URL
    #[arg(long, value_name = "HOST:PORT")]
    server: String,
    /// Go on applying the sources' writes until Ctrl-C or SIGTERM
    #[arg(long)]
    follow: bool,
    /// Check the sources, and write nothing
    #[arg(long, conflicts_with = "follow")]
    dry_run: bool,
    /// Of a key that is in several places, keep the server's copy, or else the first source's
    #[arg(long)]
    skip_clashes: bool,
    /// Leave out keys of types that slotcache lacks
    #[arg(long)]
    skip_unsupported: bool,
    /// The user to log in to the server as
    #[arg(long, help_heading = ACCESS)]
    user: Option<String>,
    /// The server's password. Other users can see a command line, so prefer the variable
    #[arg(short = 'a', long, env = "REDISCLI_AUTH", hide_env_values = true, help_heading = ACCESS)]
    password: Option<String>,
    /// The user to log in to the sources as
    #[arg(long, value_name = "USER", help_heading = ACCESS)]
    source_user: Option<String>,
    /// The sources' password
    #[arg(long, value_name = "PASSWORD", help_heading = ACCESS)]
    #[arg(env = "SOURCE_AUTH", hide_env_values = true)]
    source_password: Option<String>,
    /// The authorities that signed the certificates of rediss:// servers
    #[arg(long, value_name = "FILE", help_heading = ACCESS)]
    cacert: Option<PathBuf>,
    /// A certificate to show to them
    #[arg(long, value_name = "FILE", requires_all = ["key", "cacert"], help_heading = ACCESS)]
    cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "cert", help_heading = ACCESS)]
    key: Option<PathBuf>,
}

const ACCESS: &str = "Passwords and TLS";

pub fn run(args: &[OsString]) -> Result<()> {
    let options = Options::parse_from(args);
    let tls = options.cacert.map(|file| Config::tls_for_tool(file, options.cert, options.key));
    let tls = tls.transpose()?;
    let login = |user: Option<String>, password: Option<String>| Login {
        user: user.unwrap_or_default().into(),
        password: password.unwrap_or_default().into(),
    };
    let source_login = login(options.source_user, options.source_password);
    let sources = options.sources.iter().map(|of| Location::parse(of, &source_login, tls.as_ref()));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let is_live = |source: &Location| matches!(source, Location::Server(_));
    ensure!(!options.follow || sources.iter().any(is_live), "--follow needs a live source");
    let server_login = login(options.user, options.password);
    import::run(Plan {
        sources,
        server: Endpoint::parse(&options.server, &server_login, tls.as_ref())?,
        follows: options.follow,
        is_dry_run: options.dry_run,
        skips: Skips { clashes: options.skip_clashes, unsupported: options.skip_unsupported },
    })
}
