//! Runs scripts in one sandbox, as the server would.

use std::thread;

use proto::{Protocol, Reply, Value};
use slotcache_lua::convert::{ReplyWriter, error_text, push_reply};
use slotcache_lua::{Host, Outcome, Raise, Request, STACK_BYTES, Sandbox, Settings, Stack};

pub const LIMIT: usize = 2 << 20;

pub struct Session {
    pub sandbox: Sandbox,
    pub limit: usize,
    /// How many checkpoints a run may pass.
    pub checkpoints: usize,
}

/// A host whose `redis.call` takes its argument for the reply.
struct Echo {
    checkpoints_left: usize,
    settings: Settings,
}

impl Host for Echo {
    fn checkpoint(&mut self) -> Outcome {
        let left = self.checkpoints_left.checked_sub(1);
        self.checkpoints_left = left.ok_or(Raise::reply("ERR killed"))?;
        Ok(())
    }

    fn serve(&mut self, _: Request, stack: &mut Stack) -> Outcome {
        let mut wire = stack.text_argument(1).unwrap();
        push_reply(stack, &mut wire)
    }

    fn settings(&mut self) -> &mut Settings {
        &mut self.settings
    }
}

impl Session {
    pub fn new() -> Self {
        Self { sandbox: Sandbox::new("7.4.0"), limit: LIMIT, checkpoints: usize::MAX }
    }

    pub fn run(&mut self, script: &str) -> Value {
        thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            builder.spawn_scoped(scope, || self.run_here(script)).unwrap().join().unwrap()
        })
    }

    /// Checks lines of `script => reply`. A reply that ends in `...` is a prefix.
    #[track_caller]
    pub fn check(&mut self, lines: &str) {
        for (script, expected) in lines.lines().map(|line| line.rsplit_once(" => ").unwrap()) {
            let reply = show(&self.run(script.trim()));
            let is_right = match expected.strip_suffix("...") {
                Some(prefix) => reply.starts_with(prefix),
                None => reply == expected,
            };
            assert!(is_right, "{script} => {reply}, not {expected}");
        }
    }

    fn run_here(&mut self, script: &str) -> Value {
        let mut host = Echo { checkpoints_left: self.checkpoints, settings: Settings::default() };
        let mut out = Reply::default();
        self.sandbox.lua.enter(self.limit as u64, |stack| {
            if let Err(message) = stack.compile(script.as_bytes(), c"@user_script") {
                return out.error(message);
            }
            let result = stack.top();
            if stack.run(result, &mut host).is_err() {
                return out.error(error_text(stack, result));
            }
            let mut writer =
                ReplyWriter { out: &mut out, protocol: Protocol::Resp2, max_len: LIMIT };
            writer.write(stack, result, 0).unwrap();
        });
        Value::read(&mut out.as_contiguous().unwrap()).unwrap()
    }
}

fn show(value: &Value) -> String {
    match value {
        Value::Null => "nil".into(),
        Value::Status(text) => text.clone(),
        Value::Error(text) => format!("-{text}"),
        Value::Integer(number) => number.to_string(),
        Value::Bulk(bytes) => format!("'{}'", String::from_utf8_lossy(bytes)),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(show)).join(", ")),
        other => format!("{other:?}"),
    }
}
