//! `slotcache(1)`, in roff.

use super::{Parameter, Tool};
use crate::base::VERSION;
use crate::cli::{ABOUT, SOURCES, USAGE};

pub fn page(directives: &[Parameter], tools: &[Tool]) -> String {
    let section = |Tool { name, description, parameters, .. }: &Tool| {
        format!(".SS slotcache {}\n{}\n{}", text(name), text(description), list(parameters))
    };
    let (about, usage, sources) = (text(ABOUT), text(&USAGE.join("\n")), text(SOURCES));
    let (tools, directives) = (tools.iter().map(section).collect::<String>(), list(directives));
    format!(
        ".TH SLOTCACHE 1 \"\" \"slotcache {VERSION}\"\n.ad l\n.nh\n\
         .SH NAME\nslotcache \\- {about}\n\
         .SH SYNOPSIS\n.nf\n{usage}\n.fi\n\
         .SH DESCRIPTION\n{sources}\n\
         .SH COMMANDS\n{tools}\
         .SH DIRECTIVES\n{directives}\
         .SH SEE ALSO\nThe manual is in /usr/share/doc/slotcache.\n"
    )
}

fn list(parameters: &[Parameter]) -> String {
    let entry = |Parameter { names, value, meaning, notes, .. }: &Parameter| {
        let names = (!names.is_empty()).then(|| format!("\\fB{}\\fR", text(&names.join(", "))));
        let value = value.as_ref().map(|value| format!("\\fI{}\\fR", text(value)));
        let heading = Vec::from_iter(names.into_iter().chain(value)).join(" ");
        let notes =
            if notes.is_empty() { String::new() } else { format!(".br\n{}\n", text(notes)) };
        format!(".TP\n{heading}\n{}\n{notes}", text(meaning))
    };
    parameters.iter().map(entry).collect()
}

/// Plain text, of which nothing can be taken for a request. An empty line starts a paragraph.
fn text(plain: &str) -> String {
    let line = |line: &str| match line.replace('\\', "\\e").replace('-', "\\-") {
        line if line.is_empty() => ".PP".to_owned(),
        line if line.starts_with(['.', '\'']) => format!("\\&{line}"),
        line => line,
    };
    Vec::from_iter(plain.lines().map(line)).join("\n")
}
