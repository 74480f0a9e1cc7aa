use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use sha2::{Digest, Sha256};

const FRESH_FOR: Duration = Duration::from_secs(1);

/// Hashes, so that the time that a comparison takes says nothing about a token.
type Digests = HashSet<[u8; 32]>;

/// Who is let in. The default lets in everyone.
#[derive(Clone, Default)]
pub struct Tokens(Option<Arc<Folder>>);

struct Folder {
    path: PathBuf,
    read: Mutex<(Instant, Digests)>,
}

impl Tokens {
    /// Each file in `folder` holds a token, as in a mounted Secret. Changes count within a second.
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        let digests = read(folder)?;
        if digests.is_empty() {
            return Err(io::Error::other("it holds no token; put one in a file there"));
        }
        Ok(Self(Some(Arc::new(Folder { path: folder.into(), read: Mutex::new((Instant::now(), digests)) }))))
    }

    pub fn admit(&self, token: Option<&[u8]>) -> bool {
        let Some(folder) = &self.0 else { return true };
        let (when, digests) = &mut *folder.read.lock().unwrap_or_else(PoisonError::into_inner);
        if when.elapsed() > FRESH_FOR {
            *when = Instant::now();
            match read(&folder.path) {
                Ok(fresh) => *digests = fresh,
                // As while Kubernetes swaps the files.
                Err(error) => tracing::warn!(%error, "can't read the tokens again; keeping the last"),
            }
        }
        token.is_some_and(|token| digests.contains(&digest(token)))
    }
}

fn digest(token: &[u8]) -> [u8; 32] {
    Sha256::digest(token.trim_ascii()).into()
}

fn read(folder: &Path) -> io::Result<Digests> {
    let mut digests = Digests::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            digests.insert(digest(&fs::read(entry.path())?));
        }
    }
    digests.remove(&digest(b""));
    Ok(digests)
}
