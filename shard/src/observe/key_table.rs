use ahash::AHashMap;

/// A map from a database and a key, looked up without allocating.
#[derive(Default)]
pub struct KeyTable<T>(AHashMap<usize, AHashMap<Box<[u8]>, T>>);

impl<T: Default> KeyTable<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.values().map(|keys| keys.len()).sum()
    }

    pub fn keys(&self, db: usize) -> impl Iterator<Item = &[u8]> {
        self.0.get(&db).into_iter().flat_map(|keys| keys.keys().map(AsRef::as_ref))
    }

    pub fn names(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.0.keys().flat_map(|&db| self.keys(db).map(move |key| (db, key)))
    }

    pub fn take(&mut self, db: usize, key: &[u8]) -> Option<T> {
        let mut taken = None;
        self.retain_at(db, key, |value| {
            taken = Some(std::mem::take(value));
            false
        });
        taken
    }

    pub fn get(&self, db: usize, key: &[u8]) -> Option<&T> {
        self.0.get(&db)?.get(key)
    }

    pub fn get_mut(&mut self, db: usize, key: &[u8]) -> Option<&mut T> {
        self.0.get_mut(&db)?.get_mut(key)
    }

    pub fn get_or_default(&mut self, db: usize, key: &[u8]) -> &mut T {
        self.0.entry(db).or_default().entry(key.into()).or_default()
    }

    /// Shows `keep` the entry, if there is one, and removes it unless `keep` says so.
    pub fn retain_at(&mut self, db: usize, key: &[u8], keep: impl FnOnce(&mut T) -> bool) {
        let Some(keys) = self.0.get_mut(&db) else { return };
        if keys.get_mut(key).is_some_and(|value| !keep(value)) {
            keys.remove(key);
            if keys.is_empty() {
                self.0.remove(&db);
            } else if keys.len() < keys.capacity() / 16 {
                keys.shrink_to_fit();
            }
        }
    }
}
