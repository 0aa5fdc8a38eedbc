//! Looking for one order of all requests that explains every reply.
//!
//! The order must keep each client's own, within a pipeline too, and must put a request after any
//! that was answered before it was sent. The search is depth first and visits no state twice.

use std::fmt::Write;

use ahash::AHashSet;

use super::model::{Model, Request};

/// Times are ticks of a counter that all clients share.
pub struct Call {
    pub request: Request,
    pub reply: String,
    pub sent: u64,
    pub answered: u64,
}

/// `history` has each client's calls. An error tells where the longest order came to a stop.
pub fn check(history: &[Vec<Call>]) -> Result<(), String> {
    let start = (vec![0; history.len()], Model::default());
    let (mut furthest, mut visited, mut open) = (start.clone(), AHashSet::new(), vec![start]);
    while let Some((placed, model)) = open.pop() {
        let candidates = candidates(history, &placed);
        if candidates.is_empty() {
            return Ok(());
        }
        let mut steps = Vec::new();
        for (client, call) in candidates {
            let mut next = (placed.clone(), model.clone());
            next.0[client] += 1;
            if next.1.apply(client, &call.request) != call.reply {
                continue;
            }
            // A read that fits here gains nothing by coming later, so there is no choice to make.
            if !std::mem::take(&mut next.1.has_changed) {
                steps = vec![next];
                break;
            }
            steps.push(next);
        }
        open.extend(steps.into_iter().rev().filter(|next| visited.insert(next.clone())));
        if placed.iter().sum::<usize>() > furthest.0.iter().sum() {
            furthest = (placed, model);
        }
    }
    Err(explain(history, &furthest.0, &furthest.1))
}

/// The calls that may come next, with the likeliest first.
fn candidates<'a>(history: &'a [Vec<Call>], placed: &[usize]) -> Vec<(usize, &'a Call)> {
    let next_of = |client: usize| Some((client, history[client].get(placed[client])?));
    let mut calls: Vec<_> = (0..history.len()).filter_map(next_of).collect();
    let first_answer = calls.iter().map(|(_, call)| call.answered).min();
    calls.retain(|(_, call)| Some(call.sent) < first_answer);
    calls.sort_by_key(|(_, call)| call.sent);
    calls
}

fn explain<'a>(history: &'a [Vec<Call>], placed: &[usize], model: &Model<'a>) -> String {
    const CONTEXT: usize = 4;
    let mut text = String::from("no order explains these replies; the longest stops at the arrows");
    for (client, (calls, &stop)) in history.iter().zip(placed).enumerate() {
        write!(text, "\nclient {client}").unwrap();
        for (at, call) in calls.iter().enumerate().filter(|(at, _)| at.abs_diff(stop) <= CONTEXT) {
            let Call { request, reply, sent, answered } = call;
            write!(text, "\n  {sent}..{answered} {request:?} => {reply}").unwrap();
            if at == stop {
                write!(text, "  <- would be {}", model.clone().apply(client, request)).unwrap();
            }
        }
    }
    text.replace('"', "")
}

#[test]
fn a_read_may_miss_a_write_only_until_that_is_answered() {
    let call = |line: &str, reply: &str, sent, answered| {
        let request = Request::Command(line.split(' ').map(Into::into).collect());
        vec![Call { request, reply: reply.into(), sent, answered }]
    };
    assert!(check(&[call("SET k v", "OK", 0, 2), call("GET k", "nil", 1, 3)]).is_ok());
    assert!(check(&[call("SET k v", "OK", 0, 1), call("GET k", "nil", 2, 3)]).is_err());
}
