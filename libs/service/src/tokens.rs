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
    /// Whether one of the problems may hide a token. A file that has been deleted hides none.
    is_incomplete: bool,
}

impl Contents {
    fn add_problem(&mut self, name: &str, error: &io::Error) {
        self.problems.push(format!("{name}: {error}"));
        self.is_incomplete |= error.kind() != io::ErrorKind::NotFound;
    }
}

impl Tokens {
    /// Each file in `folder` holds a token, as in a mounted Secret. Changes count within a second.
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        let tokens = Some(Self::in_folder_or_none(folder)?).filter(|tokens| !tokens.is_empty());
        tokens.ok_or_else(|| io::Error::other("it holds no token; put one in a file there"))
    }

    /// As [`Self::in_folder`], but the folder may be empty.
    pub fn in_folder_or_none(folder: &Path) -> io::Result<Self> {
        let contents = read(folder)?;
        if let Some(problem) = contents.problems.first() {
            return Err(io::Error::other(problem.clone()));
        }
        Ok(Self(Some(Arc::new(Folder { path: folder.into(), read: Mutex::new((Instant::now(), contents)) }))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(|folder| folder.read.lock().1.digests.is_empty())
    }

    /// Whether it asks for no token at all.
    pub fn admit_everyone(&self) -> bool {
        self.0.is_none()
    }

    pub fn admit(&self, token: Option<&[u8]>) -> bool {
        self.admit_everyone() || token.is_some_and(|token| self.look_up(&digest(token), |_| ()).is_some())
    }

    /// Whether the last look-up could not read every token, so that one which it didn't find may be good all the same.
    pub fn is_incomplete(&self) -> bool {
        self.0.as_ref().is_some_and(|folder| folder.read.lock().1.is_incomplete)
    }

    /// The name of the file that holds the token.
    pub fn name(&self, token: Option<&[u8]>) -> Option<String> {
        self.look_up(&digest(token?), str::to_owned)
    }

    fn look_up<T>(&self, digest: &[u8; 32], found: impl FnOnce(&str) -> T) -> Option<T> {
        let folder = self.0.as_ref()?;
        let (when, contents) = &mut *folder.read.lock();
        if when.elapsed() > FRESH_FOR {
            let fresh = read(&folder.path).unwrap_or_else(|error| {
                let mut contents = Contents::default();
                contents.add_problem("the folder", &error);
                contents
            });
            for problem in fresh.problems.iter().filter(|problem| !contents.problems.contains(problem)) {
                tracing::warn!(folder = %folder.path.display(), problem, "a token that can't be read lets nobody in");
            }
            (*when, *contents) = (Instant::now(), fresh);
        }
        contents.digests.get(digest).map(|name| found(name))
    }
}

fn digest(token: &[u8]) -> [u8; 32] {
    Sha256::digest(token.trim_ascii()).into()
}

fn read(folder: &Path) -> io::Result<Contents> {
    let mut contents = Contents::default();
    for (name, token) in tokens_in(folder)? {
        match token {
            Ok(token) => drop(contents.digests.insert(digest(token.as_bytes()), name)),
            Err(error) => contents.add_problem(&name, &error),
        }
    }
    Ok(contents)
}

/// The name of each file in `folder` that is meant to hold a token, and that token.
pub fn tokens_in(folder: &Path) -> io::Result<Vec<(String, io::Result<String>)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if name.as_encoded_bytes().starts_with(b".") {
            continue;
        }
        // Kubernetes may delete a Secret's old version in the middle of the first try.
        let bytes = read_file(&entry.path()).or_else(|_| read_file(&entry.path()));
        let Some(bytes) = bytes.transpose() else { continue };
        let token = bytes.and_then(|bytes| match (name.to_str(), str::from_utf8(bytes.trim_ascii())) {
            (Some(_), Ok(token)) => Ok(token.to_owned()),
            (None, _) => Err(io::Error::other("its name is not UTF-8; rename it")),
            (_, Err(_)) => {
                Err(io::Error::other("it is not UTF-8; a token is text, as from `openssl rand -hex 16`"))
            }
        });
        if !token.as_ref().is_ok_and(String::is_empty) {
            files.push((name.display().to_string(), token));
        }
    }
    Ok(files)
}

/// Nothing for a subfolder, or for a pipe, whose read would never end.
fn read_file(path: &Path) -> io::Result<Option<Vec<u8>>> {
    fs::metadata(path)?.is_file().then(|| fs::read(path)).transpose()
}
