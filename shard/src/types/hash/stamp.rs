//! A field's deadline as it is stored: six bytes, which are zero if it has none.

pub type Stamp = [u8; 6];

#[inline]
pub fn encode(deadline: Option<u64>) -> Stamp {
    let [stamp @ .., _, _] = deadline.unwrap_or(0).to_le_bytes();
    stamp
}

#[inline]
pub fn decode(&[a, b, c, d, e, f]: &Stamp) -> Option<u64> {
    Some(u64::from_le_bytes([a, b, c, d, e, f, 0, 0])).filter(|&deadline| deadline != 0)
}
