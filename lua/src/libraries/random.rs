//! `math.random`, which gives Redis's sequence for a seed on any platform.

use super::bad_argument;
use crate::vm::{Native, Outcome, Raise, Stack};

pub const NATIVES: &[(&str, Native)] = &[("random", random), ("randomseed", randomseed)];

/// POSIX's `lrand48`.
pub struct Generator(u64);

impl Generator {
    fn seeded(seed: u32) -> Self {
        Self(u64::from(seed) << 16 | 0x330e)
    }

    fn next_fraction(&mut self) -> f64 {
        const MAX: u64 = i32::MAX as u64;
        self.0 = self.0.wrapping_mul(0x5_deec_e66d).wrapping_add(0xb) & ((1 << 48) - 1);
        ((self.0 >> 17) % MAX) as f64 / MAX as f64
    }
}

fn random(stack: &mut Stack) -> Outcome {
    let fraction = stack.host(|host, _| {
        host.settings().random.get_or_insert_with(|| Generator(rand::random())).next_fraction()
    });
    let (least, greatest) = match stack.argument_count() {
        0 => {
            stack.push_number(fraction);
            return Ok(());
        }
        1 => (1.0, stack.float(1)?.trunc()),
        2 => (stack.float(1)?.trunc(), stack.float(2)?.trunc()),
        _ => return Err(Raise::message("wrong number of arguments")),
    };
    if least > greatest {
        return Err(bad_argument(stack.argument_count(), "interval is empty"));
    }
    stack.push_number((fraction * (greatest - least + 1.0)).floor() + least);
    Ok(())
}

fn randomseed(stack: &mut Stack) -> Outcome {
    let generator = Generator::seeded(stack.integer(1)? as u32);
    stack.host(|host, _| host.settings().random = Some(generator));
    Ok(())
}
