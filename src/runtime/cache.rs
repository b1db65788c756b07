//! Compiled programs on disk, the outcomes of self-tests, and the programs that a driver cannot launch. The folder is
//! disposable: a missing or damaged file costs one build.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::os::digest::{DIGEST_LEN, digest};
use crate::os::file;
use crate::os::logging::warn_once;
use crate::types::{Description, Source};

/// Past this, the binaries that were used longest ago are removed.
const MAX_BYTES: u64 = 512 << 20;

/// Only files with this extension are ever removed, in case the folder is shared.
const EXTENSION: &str = "gemm-tune-binary";

/// The binaries of one device and driver. A file is a checksum followed by the driver's binary.
#[derive(Debug)]
pub struct BinaryCache {
    folder: PathBuf,
    compiler: String,
}

impl BinaryCache {
    /// The cache in `folder`, which is created when the first binary is stored.
    pub fn new(folder: PathBuf, device: &Description) -> Self {
        // A program may share the folder with another version, which would set a packed kernel's arguments one by one.
        Self { folder, compiler: device.fingerprint() + if device.can.packs_scalars { " packed" } else { "" } }
    }

    /// The binary, if it is there and whole. Drivers abort or hang on one that is cut short.
    pub fn load(&self, source: &Source) -> Option<Vec<u8>> {
        self.read(&self.key(source))
    }

    /// Keeps a binary for later processes, or warns that it cannot.
    pub fn store(&self, source: &Source, binary: &[u8]) {
        self.keep(&self.key(source), binary);
    }

    /// The cached outcome of a self-test, if any: the reason that it failed, or `None` for a pass.
    pub fn load_self_test(&self, source: &Source) -> Option<Option<String>> {
        serde_json::from_slice(&self.read(&self.self_test_key(source))?).ok()
    }

    pub fn store_self_test(&self, source: &Source, failure: Option<&str>) {
        self.keep(&self.self_test_key(source), serde_json::json!(failure).to_string().as_bytes());
    }

    /// A program's work-group size and the driver's lower limit for it, if it was refused for that.
    pub fn load_group_limit(&self, source: &Source) -> Option<[usize; 2]> {
        serde_json::from_slice(&self.read(&self.group_limit_key(source))?).ok()
    }

    pub fn store_group_limit(&self, source: &Source, size_and_limit: [usize; 2]) {
        self.keep(&self.group_limit_key(source), serde_json::json!(size_and_limit).to_string().as_bytes());
    }

    fn read(&self, key: &str) -> Option<Vec<u8>> {
        let contents = fs::read(self.path(key)).ok()?;
        let (sum, binary) = contents.split_at_checked(DIGEST_LEN)?;
        // The time of last use decides what is evicted. A read-only cache works without it. Windows lets only a
        // writer set it.
        let _ = File::options().write(true).open(self.path(key)).and_then(|file| file.set_modified(SystemTime::now()));
        (sum == checksum(key, binary).as_bytes()).then(|| binary.to_vec())
    }

    fn keep(&self, key: &str, contents: &[u8]) {
        let write = || file::replace(&self.path(key), &[checksum(key, contents).as_bytes(), contents]);
        let written = fs::create_dir_all(&self.folder).and_then(|()| write());
        if let Err(cause) = written.and_then(|()| evict(&self.folder, MAX_BYTES)) {
            let folder = self.folder.display();
            warn_once("cache", format!("cannot keep compiled kernels in {folder}: {cause}. Set GEMM_TUNE_CACHE"));
        }
    }

    fn key(&self, source: &Source) -> String {
        digest([&self.compiler, &source.fingerprint()])
    }

    fn self_test_key(&self, source: &Source) -> String {
        digest([&self.key(source), "verdict"])
    }

    fn group_limit_key(&self, source: &Source) -> String {
        digest([&self.key(source), "group limit"])
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(key).with_extension(EXTENSION)
    }
}

/// The checksum covers the key, so that one program's file cannot pass for another's.
fn checksum(key: &str, binary: &[u8]) -> String {
    digest([key.as_bytes(), binary])
}

fn evict(folder: &Path, max_bytes: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        let (path, metadata) = (entry.path(), entry.metadata().ok()?);
        (path.extension()? == EXTENSION).then_some((metadata.modified().ok()?, metadata.len(), path))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    files.sort_unstable();
    let mut newer_bytes = 0;
    for (_, bytes, path) in files.into_iter().rev() {
        newer_bytes += bytes;
        if newer_bytes > max_bytes {
            // Another process may have removed it first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::types::device::samples::polaris;

    fn source(part: &'static str) -> Source {
        Source { constants: vec![("TILE".to_owned(), 8)], parts: vec![part], ..Source::default() }
    }

    #[test]
    fn any_change_of_source_options_or_driver_misses() {
        let folder = tempfile::tempdir().unwrap();
        let cache = BinaryCache::new(folder.path().into(), &polaris());
        cache.store(&source("a"), b"binary");
        assert_eq!(cache.load(&source("a")).unwrap(), b"binary");

        assert_eq!(cache.load(&source("b")), None);
        assert_eq!(cache.load(&Source { constants: vec![("TILE".to_owned(), 16)], ..source("a") }), None);
        assert_eq!(cache.load(&Source { options: "-cl-mad-enable", ..source("a") }), None);
        let mut packing = polaris();
        packing.can.packs_scalars = true;
        assert_eq!(BinaryCache::new(folder.path().into(), &packing).load(&source("a")), None);
        let updated = Description { driver: "22.3.7".to_owned(), ..polaris() };
        assert_eq!(BinaryCache::new(folder.path().into(), &updated).load(&source("a")), None);
    }

    #[test]
    fn a_damaged_or_misplaced_file_misses() {
        let folder = tempfile::tempdir().unwrap();
        let cache = BinaryCache::new(folder.path().into(), &Description { name: "../a\"b".to_owned(), ..polaris() });
        cache.store(&source("a"), b"binary");
        let path = cache.path(&cache.key(&source("a")));
        let whole = fs::read(&path).unwrap();
        for len in 0..whole.len() {
            fs::write(&path, &whole[..len]).unwrap();
            assert_eq!(cache.load(&source("a")), None);
        }
        fs::write(cache.path(&cache.key(&source("b"))), &whole).unwrap();
        assert_eq!(cache.load(&source("b")), None);
    }

    #[test]
    fn eviction_spares_recent_binaries_and_foreign_files() {
        let folder = tempfile::tempdir().unwrap();
        let cache = BinaryCache::new(folder.path().into(), &polaris());
        fs::write(folder.path().join("notes.txt"), [0; 500]).unwrap();
        for (age, part) in [(30, "a"), (20, "b"), (10, "c")] {
            cache.store(&source(part), &[0; 100]);
            let file = File::options().write(true).open(cache.path(&cache.key(&source(part)))).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        cache.load(&source("a")).unwrap();
        evict(folder.path(), 300).unwrap();
        assert_eq!(["a", "b", "c"].map(|part| cache.load(&source(part)).is_some()), [true, false, true]);
        assert!(folder.path().join("notes.txt").exists());
    }
}
