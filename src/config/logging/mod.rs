//! The log. A record is always one line, whatever text a client managed to put in it.

mod writer;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;

use anyhow::Context;
use env_logger::{Builder, Logger, Target};
use log::{Level, LevelFilter, Log, Metadata, Record};

use self::writer::{LOGFILE, Writer};
use super::table::Config;

const FILTER_VARIABLE: &str = "RUST_LOG";

/// Starts the log. `RUST_LOG`, if set, takes the place of `loglevel`.
pub fn start(config: &Config) -> anyhow::Result<()> {
    let mut builder = Builder::new();
    match std::env::var(FILTER_VARIABLE) {
        Ok(filters) => builder.parse_filters(&filters),
        Err(_) => builder.filter_module(env!("CARGO_CRATE_NAME"), LevelFilter::Trace),
    };
    builder.format(|out, record| {
        writeln!(out, "[{} {:<5}] {}", out.timestamp_millis(), record.level(), one_line(record))
    });
    open_logfile(config)?;
    builder
        .target(Target::Pipe(Box::new(Writer::start().context("cannot start the log's thread")?)));
    if config.logfile.is_none() && is_stderr_the_journal() {
        builder.format(|out, record| {
            writeln!(out, "<{}>{}", syslog_priority(record.level()), one_line(record))
        });
    }
    let primary = builder.build();
    log::set_max_level(primary.filter());
    let syslog = config.syslog_enabled.then(|| Syslog::new(config)).transpose()?;
    log::set_boxed_logger(Box::new(Outputs { primary, syslog }))?;
    follow(config);
    Ok(())
}

/// Applies a change of `loglevel`.
pub fn follow(config: &Config) {
    if std::env::var_os(FILTER_VARIABLE).is_none() {
        log::set_max_level(config.loglevel.filter());
    }
}

/// Opens `logfile`, if there is one. Doing so again moves on from a file that was rotated.
pub fn open_logfile(config: &Config) -> anyhow::Result<()> {
    let Some(path) = &config.logfile else { return Ok(()) };
    let file = File::options().create(true).append(true).open(path);
    let file = file.with_context(|| format!("cannot open the logfile {}", path.display()))?;
    *LOGFILE.lock() = Some(file);
    Ok(())
}

struct Outputs {
    /// Writes to the console, the journal or the logfile.
    primary: Logger,
    syslog: Option<Syslog>,
}

impl Log for Outputs {
    fn enabled(&self, metadata: &Metadata) -> bool {
        self.primary.enabled(metadata)
    }

    fn log(&self, record: &Record) {
        if let Some(syslog) = self.syslog.as_ref().filter(|_| self.primary.matches(record)) {
            syslog.send(record);
        }
        self.primary.log(record);
    }

    fn flush(&self) {}
}

/// The socket is not connected, so the system's logger may start late or restart.
struct Syslog {
    socket: UnixDatagram,
    path: PathBuf,
    facility: u8,
    ident: String,
}

impl Syslog {
    fn new(config: &Config) -> anyhow::Result<Self> {
        let path = config.syslog_socket.clone().context("syslog-enabled needs a syslog-socket")?;
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        let ident = config.syslog_ident.escape_ascii().to_string();
        Ok(Self { socket, path, facility: config.syslog_facility as u8, ident })
    }

    fn send(&self, record: &Record) {
        let priority = self.facility * 8 + syslog_priority(record.level());
        let (ident, pid) = (&self.ident, std::process::id());
        let message = format!("<{priority}>{ident}[{pid}]: {}", one_line(record));
        // A logger that is absent or behind loses the record, and holds up no shard.
        let _ = self.socket.send_to(message.as_bytes(), &self.path);
    }
}

fn one_line(record: &Record) -> String {
    let mut line = String::new();
    for character in record.args().to_string().chars() {
        match character.is_control() {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    line
}

/// Children inherit the variable, so it also names the stream that it speaks of.
fn is_stderr_the_journal() -> bool {
    let stream = rustix::fs::fstat(io::stderr()).map(|of| format!("{}:{}", of.st_dev, of.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

fn syslog_priority(level: Level) -> u8 {
    match level {
        Level::Error => 3,
        Level::Warn => 4,
        Level::Info => 6,
        Level::Debug | Level::Trace => 7,
    }
}
