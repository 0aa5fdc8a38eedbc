//! The name of a script.

/// A SHA-1 digest in lower-case hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sha([u8; 40]);

impl Sha {
    pub fn of(body: &[u8]) -> Self {
        let digest = sha1_smol::Sha1::from(body).digest().to_string();
        Self::parse(digest.as_bytes()).expect("a digest has 40 digits")
    }

    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut digits: [u8; 40] = text.try_into().ok()?;
        digits.make_ascii_lowercase();
        Some(Self(digits))
    }
}

impl AsRef<[u8]> for Sha {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
