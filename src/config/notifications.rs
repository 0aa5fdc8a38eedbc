//! The letters of `notify-keyspace-events`.

use shard::observe::Class;

use super::kinds::{Kind, Syntax};

/// In the order that Redis shows them. `A` stands for all of those before `n`.
const LETTERS: [(u8, Class); 15] = [
    (b'A', Class::COMMON),
    (b'g', Class::GENERIC),
    (b'$', Class::STRING),
    (b'l', Class::LIST),
    (b's', Class::SET),
    (b'h', Class::HASH),
    (b'z', Class::ZSET),
    (b'x', Class::EXPIRED),
    (b'e', Class::EVICTED),
    (b't', Class::STREAM),
    (b'd', Class::MODULE),
    (b'n', Class::NEW),
    (b'K', Class::KEYSPACE),
    (b'E', Class::KEYEVENT),
    (b'm', Class::KEY_MISS),
];

pub struct EventClasses;

impl Syntax for EventClasses {
    fn describe(&self) -> String {
        "letters from `Ag$lshzxeKEtmdn`".into()
    }
}

impl Kind<Class> for EventClasses {
    fn read(&self, text: &[u8], value: &mut Class) -> Result<(), String> {
        let class_of =
            |byte| LETTERS.iter().find(|(letter, _)| letter == byte).map(|(_, class)| *class);
        let classes: Option<_> = text.iter().map(class_of).collect();
        *value = classes.ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.")?;
        Ok(())
    }

    fn show(&self, value: &Class) -> Vec<u8> {
        let mut left = *value;
        let shown = LETTERS.into_iter().filter(|&(_, class)| {
            let is_set = left.contains(class);
            if is_set {
                left.remove(class);
            }
            is_set
        });
        shown.map(|(letter, _)| letter).collect()
    }
}
