use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

const FRESH_FOR: Duration = Duration::from_secs(1);

/// Hashes, so that the time that a comparison takes says nothing about a token. Each has its file's name.
type Digests = HashMap<[u8; 32], String>;

/// Who is let in. The default lets in everyone.
#[derive(Clone, Default)]
pub struct Tokens(Option<Arc<Folder>>);

struct Folder {
    path: PathBuf,
    read: Mutex<(Instant, Contents)>,
}

#[derive(Default)]
struct Contents {
    digests: Digests,
    /// What can't be read. It lets nobody in, and keeps no other change from counting.
    problems: Vec<String>,
}

impl Tokens {
    /// Each file in `folder` holds a token, as in a mounted Secret. Changes count within a second.
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        let contents = read(folder)?;
        if let Some(problem) = contents.problems.first() {
            return Err(io::Error::other(problem.clone()));
        }
        if contents.digests.is_empty() {
            return Err(io::Error::other("it holds no token; put one in a file there"));
        }
        Ok(Self(Some(Arc::new(Folder { path: folder.into(), read: Mutex::new((Instant::now(), contents)) }))))
    }

    /// Whether it asks for no token at all.
    pub fn admit_everyone(&self) -> bool {
        self.0.is_none()
    }

    pub fn admit(&self, token: Option<&[u8]>) -> bool {
        self.admit_everyone() || self.look_up(token, |_| ()).is_some()
    }

    /// The name of the file that holds the token.
    pub fn name(&self, token: Option<&[u8]>) -> Option<String> {
        self.look_up(token, str::to_owned)
    }

    fn look_up<T>(&self, token: Option<&[u8]>, found: impl FnOnce(&str) -> T) -> Option<T> {
        let folder = self.0.as_ref()?;
        let (when, contents) = &mut *folder.read.lock();
        if when.elapsed() > FRESH_FOR {
            let fresh = read(&folder.path).unwrap_or_else(|error| Contents {
                problems: vec![error.to_string()],
                ..Contents::default()
            });
            for problem in fresh.problems.iter().filter(|problem| !contents.problems.contains(problem)) {
                tracing::warn!(folder = %folder.path.display(), problem, "a token that can't be read lets nobody in");
            }
            (*when, *contents) = (Instant::now(), fresh);
        }
        contents.digests.get(&digest(token?)).map(|name| found(name))
    }
}

fn digest(token: &[u8]) -> [u8; 32] {
    Sha256::digest(token.trim_ascii()).into()
}

fn read(folder: &Path) -> io::Result<Contents> {
    let mut contents = Contents::default();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        // Kubernetes may delete a Secret's old version in the middle of the first try.
        match read_file(&entry.path()).or_else(|_| read_file(&entry.path())) {
            Ok(token) => contents
                .digests
                .extend(token.map(|token| (digest(&token), entry.file_name().to_string_lossy().into()))),
            Err(error) => contents.problems.push(format!("{}: {error}", entry.file_name().display())),
        }
    }
    contents.digests.remove(&digest(b""));
    Ok(contents)
}

/// Nothing for a subfolder, or for a pipe, whose read would never end.
fn read_file(path: &Path) -> io::Result<Option<Vec<u8>>> {
    fs::metadata(path)?.is_file().then(|| fs::read(path)).transpose()
}
