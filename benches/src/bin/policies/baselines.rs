//! Exact LRU and S3-FIFO, on keys numbered from zero. Each gives its number of misses.

use std::collections::VecDeque;

pub fn lru(trace: &[u32], keys: usize, capacity: usize) -> usize {
    // A key is held if its last use is not before the oldest use that is still a key's last.
    let mut last_use = vec![None; keys];
    let (mut oldest, mut held, mut misses) = (0, 0, 0);
    for (now, &key) in trace.iter().enumerate() {
        if last_use[key as usize].replace(now).is_none_or(|last| last < oldest) {
            misses += 1;
            held += 1;
        }
        while held > capacity {
            held -= usize::from(last_use[trace[oldest] as usize] == Some(oldest));
            oldest += 1;
        }
    }
    misses
}

/// After Yang et al., SOSP 2023: a tenth of the space for new keys, which need two hits to move on,
/// and a ghost queue as long as the main one.
pub fn s3_fifo(trace: &[u32], keys: usize, capacity: usize) -> usize {
    let small_len = (capacity / 10).max(1);
    let main_len = capacity - small_len;
    let (mut small, mut main) = (VecDeque::<usize>::new(), VecDeque::<usize>::new());
    let mut hits: Vec<Option<u8>> = vec![None; keys];
    let (mut ghost, mut ghost_len) = (VecDeque::<(usize, usize)>::new(), 0);
    let mut ghosted_at = vec![None; keys];
    let mut misses = 0;
    for key in trace.iter().map(|&key| key as usize) {
        if let Some(count) = &mut hits[key] {
            *count = (*count + 1).min(3);
            continue;
        }
        misses += 1;
        let returns = ghosted_at[key].take().is_some();
        ghost_len -= usize::from(returns);
        while small.len() + main.len() >= capacity {
            if main.len() > main_len || small.is_empty() {
                let oldest = main.pop_front().expect("the cache is full");
                hits[oldest] = hits[oldest].and_then(|count| count.checked_sub(1));
                main.extend(hits[oldest].map(|_| oldest));
            } else if let Some(oldest) = small.pop_front() {
                hits[oldest] = (hits[oldest] >= Some(2)).then_some(0);
                if hits[oldest].is_some() {
                    main.push_back(oldest);
                } else {
                    ghosted_at[oldest] = Some(misses);
                    ghost.push_back((oldest, misses));
                    ghost_len += 1;
                }
            }
        }
        while ghost_len > main_len
            && let Some((oldest, at)) = ghost.pop_front()
        {
            ghost_len -= usize::from(ghosted_at[oldest].take_if(|last| *last == at).is_some());
        }
        hits[key] = Some(0);
        if returns { &mut main } else { &mut small }.push_back(key);
    }
    misses
}
