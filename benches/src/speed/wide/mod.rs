//! Every command family, at several sizes and through each interface.
//!
//! The parameters are odd on purpose: no buffer, threshold or batch size was chosen for them. The
//! runs are short, so this group finds weak cases; measure those again with `--seconds`.

mod families;

use std::time::Duration;

use anyhow::Result;

use super::cases::{Case, SHARED, Setup};
use crate::server::Launch;
use crate::transport::Transport;

const CONNECTIONS: usize = 23;
const DEPTH: usize = 16;
const RUNS: usize = 3;
const RUN_LENGTH: Duration = Duration::from_millis(40);

/// How much data a family's commands work on.
#[derive(Clone, Copy)]
struct Size {
    name: &'static str,
    keys: u32,
    members: u32,
    value_bytes: usize,
}

struct Family {
    name: &'static str,
    /// The first and the last are also measured through each interface.
    sizes: &'static [Size],
    preload: &'static [&'static str],
    /// A write and a read of one key, for the interfaces.
    typical: Option<&'static str>,
    /// Names and templates. None changes the size of the data for good.
    commands: &'static [(&'static str, &'static str)],
}

pub fn cases() -> Result<Vec<Case>> {
    let (mut cases, mut clustered) = (Vec::new(), Vec::new());
    for family in families::ALL {
        for (index, size) in family.sizes.iter().enumerate() {
            let Size { keys, members, value_bytes, .. } = *size;
            let setup = Setup { preload: family.preload, keys, members, value_bytes, ..SHARED };
            let case = |interface, name: &str, template: &str, depth| Case {
                name: format!("wide/{interface}/{}/{}/{name}/p{depth}", family.name, size.name),
                connections: CONNECTIONS,
                runs: RUNS,
                run_length: RUN_LENGTH,
                interface: Some(interface),
                ..setup.case(name, template, depth)
            };
            let commands = family.commands.iter();
            cases.extend(commands.map(|(name, template)| case("pipelined", name, template, DEPTH)));

            let is_extreme = index == 0 || index == family.sizes.len() - 1;
            let Some(typical) = family.typical.filter(|_| is_extreme) else { continue };
            let through = |interface, template: &str| case(interface, "typical", template, DEPTH);
            let (script, call) = as_script(typical)?;
            cases.extend([
                case("plain", "typical", typical, 1),
                through("multi", &format!("MULTI ; {typical} ; EXEC")),
                Case { script: Some(script), ..through("script", &call) },
                Case { transport: Transport::Tls, ..through("tls", typical) },
                Case { transport: Transport::Unix, ..through("unix", typical) },
            ]);
            if index == 0 {
                // Left to the scheduler, a lone client runs at either of two very different speeds.
                let launch = Launch { shards: Some(2), ..Launch::ONE_CORE };
                let (setup, alone) =
                    (Setup { launch, ..setup }, case("one-connection", "typical", typical, 1));
                cases.push(Case { setup, connections: 1, target: 0.95, ..alone });
            }
            let setup = Setup { launch: Launch { nodes: Some(2), ..Launch::DEFAULT }, ..setup };
            clustered.push(Case { setup, ..through("cluster", typical) });
        }
    }
    // Together, so that one cluster serves them all.
    cases.append(&mut clustered);
    Ok(cases)
}

/// A script that runs the commands of a one-key template, and the template that calls it.
fn as_script(template: &str) -> Result<(String, String)> {
    let words = proto::words::split(template.as_bytes())?;
    let words = words.into_iter().map(String::from_utf8).collect::<Result<Vec<_>, _>>()?;
    let mut arguments = Vec::new();
    let mut in_lua = |word: &String| match word.as_str() {
        "{key}" | "{same}" => "KEYS[1]".to_owned(),
        word if word.contains('{') => {
            arguments.push(word.to_owned());
            format!("ARGV[{}]", arguments.len())
        }
        word => format!("'{word}'"),
    };
    let call = |command: &[String]| {
        format!("redis.call({})", Vec::from_iter(command.iter().map(&mut in_lua)).join(", "))
    };
    let calls: Vec<_> = words.split(|word| word == ";").map(call).collect();
    let script = format!("return {{{}}}", calls.join(", "));
    let digest = sha1_smol::Sha1::from(&script).digest();
    Ok((script, format!("EVALSHA {digest} 1 {{key}} {}", arguments.join(" "))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_takes_what_varies_as_arguments() {
        let (script, call) = as_script("HSET {key} f{member} {value} ; HLEN {same}").unwrap();
        let calls = "redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]), redis.call('HLEN', KEYS[1])";
        assert_eq!(script, format!("return {{{calls}}}"));
        assert!(call.ends_with(" 1 {key} f{member} {value}"), "{call}");
    }
}
