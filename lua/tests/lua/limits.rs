//! Scripts at the limits of memory and nesting.

use proto::Value;

use crate::session::Session;

#[test]
fn what_passes_a_limit_is_an_error() {
    Session::new().check(
        r"local t = {} while true do t[#t + 1] = {} end => -ERR not enough memory...
        local t = {} for i = 1, 99 do t[i] = t end cmsgpack.pack(t) => -ERR not enough memory...
        local function f() return 1 + f() end f() => -ERR user_script:1: stack overflow...
        local function f() ('x'):gsub('.', f) end f() => -ERR C stack overflow...
        return ('a'):find(('a?'):rep(1e5)) => -ERR not enough memory...
        return ('a'):rep(1e4):gsub('.+', ('%0'):rep(1e4)) => -ERR not enough memory...
        return ('ab'):rep(2^62) => -ERR not enough memory...
        return (''):rep(2^62) => ''
        table.insert({}, -2^31, 1) => -ERR user_script:1: position out of bounds...
        table.remove({1}, 2^32) => -ERR user_script:1: position out of bounds...
        unpack({}, -2^31, 2^31 - 1) => -ERR user_script:1: too many results to unpack...
        cjson.decode(('['):rep(1e5)) => -ERR user_script:1: Found too many nested data structures...
        cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e5)) => -ERR user_script:1: stack overflow...
        local t = {} t[1] = t cjson.encode_max_depth(1e9) cjson.encode(t) => -ERR user_script:1: stack overflow...
        cmsgpack.unpack(('\145'):rep(1e5)) => -ERR user_script:1: stack overflow...
        cmsgpack.unpack('\221\255\255\255\255') => -ERR user_script:1: Missing bytes in input...
        cmsgpack.unpack('\129\192\1') => -ERR user_script:1: table index is nil...
        struct.unpack('bc0', '\127') => -ERR user_script:1: bad argument #2 to 'unpack' (data string too short)...",
    );
}

/// Defines `fill`, which leaves the heap no room for a string of a few bytes.
const FILL: &str = "local heap, full, pad = {}, 0, ('x'):rep(2 ^ 16) \
    for i = 1, 1000 do heap[i] = false end \
    local function grow(len) while true do heap[full + 1] = pad:sub(1, len) .. full full = full + 1 end end \
    local function fill() collectgarbage() collectgarbage('stop') \
        for bits = 16, -1, -1 do pcall(grow, 2 ^ bits) end end";

#[test]
fn coroutines_nested_too_deep_in_a_full_heap_are_an_error() {
    let script = "local threads, failure = {} \
        for depth = 1, 220 do \
            threads[depth] = coroutine.create(function() \
                coroutine.yield() \
                local resumed, why = coroutine.resume(threads[depth + 1]) \
                if not resumed then failure = failure or why end \
            end) \
            coroutine.resume(threads[depth]) \
        end \
        fill() coroutine.resume(threads[1]) return failure";
    let mut session = Session::new();
    session.check(&format!("{FILL} {script} => 'C stack overflow'\n return 1 => 1"));
}

#[test]
fn memory_can_run_out_at_any_point() {
    for work in [
        "local f = coroutine.wrap(function(...) coroutine.yield(...) error({}) end) f(1) pcall(f)",
        "coroutine.resume(coroutine.create(function() end), ('x'):rep(99):byte(1, -1))",
        "local thread = coroutine.create(function() end) for i = 1, 2 do coroutine.resume(thread) end",
        "local function f(n) if n > 0 then pcall(f, n - 1) end end f(20) xpcall(error, error)",
        "for word in ('one two'):gmatch('%a+') do word:gsub('.', {o = 0}):gsub('.', string.upper) end",
        "loadstring('local a = {1, x = 2} return function() return a end')()() loadstring('?')",
        "cjson.decode(cjson.encode({'a', {b = {}}})) cmsgpack.unpack(cmsgpack.pack({1, {c = 2}}))",
        "local t = {} for i = 1, 40 do t[i], t['k' .. i] = -i, i end table.sort(t) table.concat(t)",
        r"redis.call('*2\r\n+a\r\n$1\r\nb\r\n') collectgarbage()",
    ] {
        let mut session = Session::new();
        session.limit = 0;
        session.check("return => -not enough memory");
        session.limit = session.sandbox.lua.heap_bytes();
        let (script, done) = (format!("{work} return 'done'"), Value::bulk("done"));
        let succeeds = |_| {
            session.limit += 24;
            session.run(&script) == done
        };
        assert!((0..2000).position(succeeds) > Some(10), "{work}");
    }
}

#[test]
fn a_sparse_length_is_not_walked() {
    let sparse: String = (0..30).map(|bits| format!("[{}] = 1, ", 1 << bits)).collect();
    for walk in ["sort", "foreachi"] {
        Session::new().check(&format!(
            "table.{walk}({{{sparse}}}, coroutine.running) => -ERR not enough memory"
        ));
    }
}
