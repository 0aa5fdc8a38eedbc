//! Completions. In each shell, a first word that names no tool means the server and its directives.

use super::{Parameter, Tool};
use crate::config::Completion;

pub fn bash(directives: &[Parameter], tools: &[Tool]) -> String {
    let arm = |pattern: &str, parameters: &[Parameter]| {
        let (mut values, mut words) = (String::new(), Vec::new());
        for Parameter { names, value, completion, .. } in parameters {
            words.extend(names.iter().cloned());
            let action = match completion {
                Completion::Words(operands) if names.is_empty() => {
                    words.extend(operands.iter().cloned());
                    continue;
                }
                _ if names.is_empty() || value.is_none() => continue,
                Completion::Words(choices) => format!("words='{}'", choices.join(" ")),
                Completion::Path => "return".to_owned(),
                Completion::Nothing => "compopt +o default; return".to_owned(),
            };
            values += &format!("        {}) {action} ;;\n", names.join(" | "));
        }
        let words = words.join(" ");
        format!(
            "    {pattern})\n        case $3 in\n{values}        *) words='{words}' ;;\n        esac ;;\n"
        )
    };
    let arms: String = tools.iter().map(|tool| arm(tool.name, &tool.parameters)).collect();
    let (server, names) = (arm("*", directives), names(tools));
    format!(
        r#"_slotcache() {{
    local words tool=
    ((COMP_CWORD > 1)) && tool=${{COMP_WORDS[1]}}
    case $tool in
{arms}{server}    esac
    ((COMP_CWORD == 1)) && words+=' {names}'
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -o default -F _slotcache slotcache
"#
    )
}

pub fn zsh(directives: &[Parameter], tools: &[Tool]) -> String {
    let arguments = |parameters: &[Parameter]| {
        let mut specs = String::new();
        for Parameter { names, value, meaning, completion, .. } in parameters {
            let action = match completion {
                Completion::Words(choices) => format!(":value:({})", choices.join(" ")),
                Completion::Nothing if !names.is_empty() => ":value: ".to_owned(),
                _ => ":file:_files".to_owned(),
            };
            let (action, meaning) =
                (if value.is_some() { &action } else { "" }, meaning.replace(']', "\\]"));
            let options = names.iter().map(|name| format!("*{name}[{meaning}]{action}"));
            for spec in options.chain(names.is_empty().then(|| format!("*{action}"))) {
                specs += &format!(" \\\n        {}", quoted(&spec));
            }
        }
        specs
    };
    let arm = |Tool { name, parameters, .. }: &Tool| {
        format!(
            "{name})\n    shift words; ((CURRENT--))\n    _arguments{} ;;\n",
            arguments(parameters)
        )
    };
    let arms: String = tools.iter().map(arm).collect();
    let (server, names) = (arguments(directives), names(tools));
    format!(
        r#"#compdef slotcache
local tool=
((CURRENT > 2)) && tool=$words[2]
case $tool in
{arms}*)
    _arguments '1:command or file:{{compadd {names}; _files}}'{server} ;;
esac
"#
    )
}

pub fn fish(directives: &[Parameter], tools: &[Tool]) -> String {
    let mut script = String::new();
    let mut add = |condition: &str, options: String, meaning: &str| {
        script +=
            &format!("complete -c slotcache -n '{condition}'{options} -d {}\n", quoted(meaning));
    };
    for Tool { name, summary, .. } in tools {
        add("__fish_is_first_arg", format!(" -a {name}"), summary);
    }
    let of_tools = tools
        .iter()
        .map(|tool| (format!("__fish_seen_subcommand_from {}", tool.name), &tool.parameters[..]));
    let of_server = (format!("not __fish_seen_subcommand_from {}", names(tools)), directives);
    for (condition, parameters) in of_tools.chain([of_server]) {
        for Parameter { names, value, meaning, completion, .. } in parameters {
            let option = |name: &String| match name.strip_prefix("--") {
                Some(long) => format!(" -l {long}"),
                None => format!(" -s {}", &name[1..]),
            };
            let values = match completion {
                Completion::Words(choices) => format!(" -x -a '{}'", choices.join(" ")),
                _ if names.is_empty() => continue,
                _ if value.is_none() => String::new(),
                Completion::Path => " -r".to_owned(),
                Completion::Nothing => " -x".to_owned(),
            };
            add(&condition, names.iter().map(option).chain([values]).collect(), meaning);
        }
    }
    script
}

fn names(tools: &[Tool]) -> String {
    Vec::from_iter(tools.iter().map(|tool| tool.name)).join(" ")
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
