//! A cache of what the latest calls were lowered to.

use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::error::Result;

const CAPACITY: NonZeroUsize = NonZeroUsize::new(256).unwrap();

#[derive(Debug)]
pub struct Recent<K: Hash + Eq, V>(Mutex<LruCache<K, Arc<V>>>);

impl<K: Hash + Eq, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(CAPACITY)))
    }
}

impl<K: Hash + Eq, V> Recent<K, V> {
    /// The lock is not held during `make`, which may build a kernel.
    #[inline]
    pub fn get_or(&self, key: K, make: impl FnOnce(&K) -> Result<V>) -> Result<Arc<V>> {
        if let Some(known) = self.0.lock().get(&key) {
            return Ok(Arc::clone(known));
        }
        let made = Arc::new(make(&key)?);
        self.0.lock().put(key, Arc::clone(&made));
        Ok(made)
    }
}
