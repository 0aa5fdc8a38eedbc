//! What one script may leave to the next.

use crate::session::{LIMIT, Session};

#[test]
fn a_script_changes_nothing_that_the_next_one_sees() {
    let mut session = Session::new();
    for change in [
        "x = 1",
        "redis.call = 1",
        "rawset(_G, 'x', 1)",
        "setmetatable(string, {})",
        "table.insert(math, 1)",
        "getmetatable('').__index.len = 1",
        "select(2, pairs(cjson)).null = 1",
    ] {
        let refusal = "-ERR user_script:1: Attempt to modify a readonly table...";
        session.check(&format!("{change} => {refusal}"));
    }
    session.check(
        "return io => -ERR user_script:1: Script attempted to access nonexistent global variable 'io'...
        local names = {} for name in pairs(os) do names[#names + 1] = name end return names => ['clock']
        return {loadstring('return 7')(), type(loadstring(string.dump(function() end)))} => [7, 'nil']
        local pieces = {'8', 'return '} return load(function() return table.remove(pieces) end)() => 8
        return cjson.encode_max_depth(1) => 1
        return cjson.encode({{}}) => '[{}]'",
    );
}

#[test]
fn the_collector_is_set_back_after_a_run() {
    let mut session = Session::new();
    for tuning in ["'stop'", "'setpause', 1e9", "'setstepmul', 1"] {
        session.check(&format!(
            "collectgarbage({tuning}) collectgarbage('count') error({{err = 'over'}}) => -over
            for i = 1, 5e4 do local garbage = {{}} end => nil
            return {{collectgarbage('setpause', 7), collectgarbage('setstepmul', 7)}} => [200, 200]"
        ));
    }
}

#[test]
fn garbage_and_grown_buffers_are_not_left_to_the_next_run() {
    for script in [
        "local s = ('x'):rep(2e5) return #(s .. s .. s) => 600000",
        "local function f(n) return n > 0 and 1 + f(n - 1) or 0 end return f(8000) => 8000",
        "local t = {} for i = 1, 2e4 do t[i] = 'n' .. i end => nil",
    ] {
        let mut session = Session::new();
        session.check(script);
        assert!(session.sandbox.lua.heap_bytes() < LIMIT / 8, "{script}");
    }
}

#[test]
fn the_host_can_end_whatever_runs_for_long() {
    for script in [
        "while true do pcall(function() while true do end end) end",
        "('a'):rep(99):find(('.-'):rep(99) .. 'b')",
        "for i = 1, 20 do collectgarbage() end",
    ] {
        let mut session = Session::new();
        session.checkpoints = 10;
        session.check(&format!("{script} => -ERR killed"));
    }
}
