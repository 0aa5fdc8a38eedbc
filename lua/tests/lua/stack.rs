//! Misuse of the stack panics before Lua, which checks nothing, is called.

use std::panic::{AssertUnwindSafe, catch_unwind};

use slotcache_lua::{Raise, Sandbox, Slot, Stack, Value};

type Misuse = fn(&mut Stack, Slot);

/// Runs `work` with the slot of the table `{[1.5] = true}`, which is on top.
fn with_table(work: impl FnOnce(&mut Stack, Slot)) {
    Sandbox::new("7.4.0").lua.enter(u64::MAX, |stack| {
        let table = stack.push_table(0, 1);
        stack.push_number(1.5);
        stack.push_boolean(true);
        stack.set(table).unwrap();
        work(stack, table);
    });
}

fn panics(work: impl FnOnce(&mut Stack, Slot)) -> bool {
    catch_unwind(AssertUnwindSafe(|| with_table(work))).is_err()
}

#[test]
fn a_walk_keeps_its_key_and_its_table() {
    let misuses: [Misuse; 7] = [
        |stack, table| stack.truncate(table),
        |stack, table| stack.settle(table + 1),
        |stack, table| stack.spell_number(table + 1),
        |stack, table| stack.replace_table(table),
        |stack, table| stack.set_field(table, "new"),
        |stack, table| _ = stack.try_call(table + 2, true),
        |stack, _| _ = stack.keep(),
    ];
    for (number, misuse) in misuses.into_iter().enumerate() {
        let walk = |stack: &mut Stack, table| {
            let _ = stack.for_each_pair(table, |stack, _, _| {
                misuse(stack, table);
                Ok(())
            });
        };
        assert!(panics(walk), "misuse {number}");
    }
}

#[test]
fn a_walk_that_fails_releases_the_stack() {
    with_table(|stack, table| {
        assert!(stack.for_each_pair(table, |_, _, _| Err(Raise::NO_MEMORY)).is_err());
        stack.set_field(table, "key");
        let field = stack.push_field(table, "key");
        assert!(stack.get(field) == Value::Number(1.5));
    });
}

#[test]
fn slots_types_and_room_are_checked() {
    let misuses: [Misuse; 8] = [
        |stack, table| stack.set_field(table, "the table is also the value"),
        |stack, table| _ = stack.push_field(table + 1, "there is no table"),
        |stack, _| _ = stack.get(-1),
        |stack, _| _ = stack.get(Slot::MAX),
        |stack, _| stack.truncate(0),
        |stack, _| stack.bind_native(|_| Ok(()), 2),
        |stack, table| stack.push_guarded(table, |_| Ok(())),
        |stack, _| (0..100).for_each(|_| stack.push_nil()),
    ];
    for (number, misuse) in misuses.into_iter().enumerate() {
        assert!(panics(misuse), "misuse {number}");
    }
}
