//! The libraries that are added or replaced.

use proto::Value;

use crate::session::Session;

#[test]
fn patterns_match_as_in_lua() {
    Session::new().check(
        r"return {('k = (a(b))!'):find('^(%a+)%s-=%s?()(%b())[^%w]$')} => [1, 11, 'k', 5, '(a(b))']
        return {('a.b.c'):find('.', -3, true)} => [4, 4]
        return {('abc'):find('', 9)} => [4, 3]
        return {('x]-y'):match('[]a-]+'), ('say |hi/|'):match('([|/])(.-)%1')} => [']-', '|', 'hi/']
        return {('aaab'):match('^(a*)(a+)(a?)b')} => ['aa', 'a', '']
        return ('a'):rep(5e3):find(('a?'):rep(5e3)) => 1
        local all = {} for k, v in ('a=1,b=,^'):gmatch('(%w)=(%d*)') do all[#all + 1] = v .. k end return all => ['1a', 'b']
        local n = 0 for _ in ('ab'):gmatch('') do n = n + 1 end return n => 3
        return {('one two six'):gsub('%f[%w](%w)(%w*)', '%2%1%%%0', 2)} => ['neo%one wot%two six', 2]
        return {('abc'):gsub('b*', '-')} => ['-a--c-', 4]
        return {('aaa'):gsub('^a', 7)} => ['7aa', 1]
        return {('abc'):gsub('.', {a = 1.5, b = false})} => ['1.5bc', 3]
        return {('ab'):gsub('.', setmetatable({}, {__index = function(_, k) return k:upper() end}))} => ['AB', 2]
        return select(2, pcall(string.gsub, 'a', '.', function() error({7}) end)) => [7]
        return ('a'):find('b[') => nil
        return ('b'):find('b[') => -ERR user_script:1: malformed pattern (missing ']')...
        return ('a'):match('(a') => -ERR user_script:1: unfinished capture...
        return ('a'):gsub('a', '%2') => -ERR user_script:1: invalid capture index...
        return ('a'):match(('()'):rep(33)) => -ERR user_script:1: too many captures...
        return ('a'):gsub('a', {a = {}}) => -ERR user_script:1: invalid replacement value (a table)...
        return ('a'):find(false) => -ERR user_script:1: bad argument #1 to 'find' (string expected, got boolean)...",
    );
}

#[test]
fn generated_patterns_give_what_they_give_in_redis() {
    let digest_in_redis = b"838d7d1f886da5dbe504317bcd5f8fe3db68a324";
    let digest = Session::new().run(include_str!("generated_patterns.lua"));
    assert_eq!(digest, Value::Bulk(digest_in_redis.to_vec()));
}

#[test]
fn a_pattern_can_be_used_while_it_is_in_use() {
    Session::new().check(
        r"return (('ab cd'):gsub('(%a)(%a)', function(a, b) return (b .. a):match('(%a)(%a)') end)) => 'b d'
        local a, b = ('1 2'):gmatch('%d'), ('3 4'):gmatch('%d') return {a(), b(), a(), b(), a()} => ['1', '3', '2', '4']
        return {(('ab'):rep(20) .. 'c'):find('abc', 1, true)} => [39, 41]",
    );
}

#[test]
fn the_libraries_agree_with_those_of_redis() {
    Session::new().check(
        r#"return cjson.encode({'a/\127', {}, 1e15, 0.1, -3, cjson.null, {k=true}}) => '["a\/\u007f",{},1e+15,0.1,-3,null,{"k":true}]'
        local t = cjson.decode(' {"a": [1e2, "\\ud83d\\ude00\\n\255"]} ').a return {t[1], #t[2]} => [100, 6]
        cjson.decode('[1,]') => -ERR user_script:1: Expected value but found T_ARR_END at character 4...
        return {cmsgpack.pack({200, -1, 'a', 0.5}):byte(1, -1)} => [148, 204, 200, 255, 161, 97, 202, 63, 0, 0, 0]
        return {cmsgpack.unpack_limit(cmsgpack.pack(-300, {'x'}, 3), 2)} => [6, -300, ['x']]
        return {struct.unpack('>hBc0s', struct.pack('>hBc0s', -2, 2, 'ab', 'c'))} => [-2, 'ab', 'c', 8]
        return {struct.size('!4bi'), bit.bxor(5, 3), bit.lshift(1, 31), bit.tohex(255, -4)} => [8, 6, -2147483648, '00FF']
        math.randomseed(1) return {math.random(1000000), math.random(5, 9)} => [41631, 7]
        return redis.sha1hex('') => 'da39a3ee5e6b4b0d3255bfef95601890afd80709'"#,
    );
}

#[test]
fn fields_come_in_the_same_order_as_in_redis() {
    Session::new().check(
        r#"return cjson.encode({name=1, id=2, price=3, tags=4}) => '{"id":2,"price":3,"name":1,"tags":4}'
        local t, order = {}, '' for i = 1, 9 do t[('k'):rep(20) .. i .. ('x'):rep(10 * i)] = i end for _, i in pairs(t) do order = order .. i end return order => '541378692'"#,
    );
}

#[test]
fn replies_become_values_and_values_replies() {
    Session::new().check(
        r"return redis.call('*4\r\n:-1\r\n$1\r\na\r\n+OK\r\n$-1\r\n') => [-1, 'a', OK, nil]
        return redis.call('%1\r\n$1\r\nk\r\n,0.5\r\n').map.k.double * 4 => 2
        return {{map={a=1}}, {set={b=true}}, {err='MY fault'}} => [['a', 1], ['b'], -MY fault]",
    );
}

#[test]
fn a_weak_table_makes_a_whole_reply() {
    // The long string leaves the collector with steps to take, should writing the reply start it.
    let script = "collectgarbage() local t = setmetatable({}, {__mode = 'v'}) \
        for i = 1, 99 do t[i] = {} end local long = ('x'):rep(5e5) return {map = t}";
    let reply = Session::new().run(script);
    let items = reply.as_slice().unwrap();
    assert_eq!((items.len(), items.last()), (2 * 99, Some(&Value::Array(Vec::new()))));
}
