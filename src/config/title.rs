//! `proc-title-template`: what `ps` shows of the server.

use std::os::unix::ffi::OsStrExt;

use super::Config;
use super::error::printable_path;
use super::flags::Flags;
use super::kinds::{Kind, Phrase, Syntax};

type Expansion = fn(&Config) -> String;

const VARIABLES: [(&str, Expansion); 7] = [
    ("{title}", |_| program()),
    ("{listen-addr}", listen_address),
    ("{server-mode}", |config| if config.cluster_enabled { "[cluster]" } else { "" }.into()),
    ("{port}", |config| config.port.to_string()),
    ("{tls-port}", |config| config.tls_port.to_string()),
    ("{unixsocket}", |config| config.unixsocket.as_deref().map(printable_path).unwrap_or_default()),
    ("{config-file}", |config| config.file.as_deref().map_or("-".into(), printable_path)),
];

pub const DEFAULT_TEMPLATE: &str = "{title} {listen-addr} {server-mode}";

pub struct TitleTemplate;

impl Syntax for TitleTemplate {
    fn describe(&self) -> String {
        format!("text with {}", VARIABLES.map(|(name, _)| name).join(", "))
    }

    fn is_list(&self) -> bool {
        true
    }
}

impl Kind<Vec<u8>> for TitleTemplate {
    fn read(&self, text: &[u8], template: &mut Vec<u8>) -> Result<(), String> {
        if fill_in(text, |_| "_".into()).is_none_or(|title| title.is_empty()) {
            return Err("template format is invalid or contains unknown variables".into());
        }
        Phrase.read(text, template)
    }

    fn show(&self, template: &Vec<u8>) -> Vec<u8> {
        template.clone()
    }
}

impl Config {
    /// Without `set-proc-title`, it is the command line less its secrets.
    pub fn process_title(&self) -> String {
        if self.sets_title {
            return fill_in(&self.title_template, |value| value(self)).unwrap_or_default();
        }
        let flags = Flags::parse(&self.invocation.args).unwrap_or_default();
        format!("{} {}", program(), flags.without_secrets()).trim_end().to_owned()
    }
}

/// Returns `None` if the template has an unknown variable. `{{` stands for a brace.
fn fill_in(template: &[u8], get: impl Fn(fn(&Config) -> String) -> String) -> Option<String> {
    let template = String::from_utf8_lossy(template).replace(char::is_control, "?");
    let (mut title, mut rest) = (String::new(), template.as_str());
    while let Some(brace) = rest.find('{') {
        title += &rest[..brace];
        rest = &rest[brace..];
        let (name, value) = match VARIABLES.iter().find(|(name, _)| rest.starts_with(name)) {
            Some(&(name, value)) => (name, get(value)),
            None => ("{{", "{".into()),
        };
        title += &value;
        rest = rest.strip_prefix(name)?;
    }
    Some((title + rest).trim().to_owned())
}

fn program() -> String {
    let name = std::env::args_os().next().unwrap_or_default();
    String::from_utf8_lossy(name.as_bytes()).into_owned()
}

fn listen_address(config: &Config) -> String {
    let port = [config.port, config.tls_port].into_iter().find(|&port| port != 0);
    let ip = config.bind.first().map(|bind| bind.ip).filter(|ip| !ip.is_unspecified());
    match (port, &config.unixsocket) {
        (None, Some(path)) => format!("unixsocket:{}", printable_path(path)),
        _ => format!("{}:{}", ip.map_or("*".into(), |ip| ip.to_string()), port.unwrap_or(0)),
    }
}
