//! Which files the paths on a command line stand for.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::Invalid;
use crate::case::is_case;

/// A warning is not worth a search of a whole disk, or of all of a large file.
const MAX_SEARCHED_ENTRIES: usize = 10_000;
const MAX_SEARCHED_BYTES: u64 = 256 << 10;

/// The files to read as manifests.
#[derive(Default)]
pub struct ManifestFiles {
    /// As given.
    pub(super) paths: Vec<PathBuf>,
    /// Those that were named, or lie right in a folder that was.
    pub(super) direct: Vec<PathBuf>,
    /// Those of subfolders, where there may also be YAML and JSON that is no manifest.
    pub(super) nested: Vec<PathBuf>,
    /// The files in subfolders that seem to have Swale's resources, and are not read.
    pub passed_over: Vec<PathBuf>,
}

impl ManifestFiles {
    /// Each of `paths` is a manifest or a folder of them. As kubectl does, it reads subfolders only if told to.
    pub fn find(paths: &[PathBuf], is_recursive: bool) -> Result<Self, Invalid> {
        let mut found = Self::list(paths, is_recursive)?;
        for folder in paths.iter().filter(|path| !is_recursive && path.is_dir()) {
            let files =
                below(folder).take(MAX_SEARCHED_ENTRIES).flatten().filter(|entry| is_nested(folder, entry));
            found.passed_over.extend(files.filter(|file| mentions_swale(file)));
        }
        let mut known: HashSet<_> = found.direct.iter().flat_map(fs::canonicalize).collect();
        found.passed_over.retain(|file| fs::canonicalize(file).is_ok_and(|file| known.insert(file)));
        Ok(found)
    }

    /// As [`Self::find`], without the search for files that are passed over.
    pub(crate) fn list(paths: &[PathBuf], is_recursive: bool) -> Result<Self, Invalid> {
        let mut found = Self { paths: paths.into(), ..Self::default() };
        for path in paths {
            if !path.is_dir() {
                found.direct.push(path.clone());
                continue;
            }
            let inside = entries(path).map_err(|error| Invalid::new(path, error))?;
            found.direct.extend(inside.into_iter().filter(|entry| is_manifest(entry)));
            if is_recursive {
                found.nested.extend(
                    below(path)
                        .collect::<Result<Vec<_>, _>>()?
                        .into_iter()
                        .filter(|entry| is_nested(path, entry)),
                );
            }
        }
        Ok(found)
    }

    pub fn is_empty(&self) -> bool {
        self.direct.is_empty() && self.nested.is_empty()
    }

    pub fn into_files(self) -> Vec<PathBuf> {
        [self.direct, self.nested].concat()
    }
}

/// A test case has its own version of the resources, and is left out.
fn below(root: &Path) -> impl Iterator<Item = Result<PathBuf, Invalid>> {
    walk(root, move |folder| folder == root || !is_case(folder))
}

fn is_nested(root: &Path, entry: &Path) -> bool {
    entry.parent() != Some(root) && is_manifest(entry)
}

/// `root` and everything under it that isn't hidden, in order of name. It looks into the folders that `enters`
/// accepts, and into each only once, however many links lead there.
pub(crate) fn walk(
    root: &Path,
    enters: impl Fn(&Path) -> bool,
) -> impl Iterator<Item = Result<PathBuf, Invalid>> {
    let (mut pending, mut seen) = (vec![root.to_owned()], HashSet::new());
    let real_root = fs::canonicalize(root).unwrap_or_default();
    // A link to a folder above would bring in all that lies beside `root`.
    seen.extend(real_root.ancestors().skip(1).map(Path::to_owned));
    std::iter::from_fn(move || {
        let path = pending.pop()?;
        let mut look_inside = || -> io::Result<()> {
            if path.is_dir() && enters(&path) && seen.insert(fs::canonicalize(&path)?) {
                pending.extend(entries(&path)?.into_iter().rev());
            }
            Ok(())
        };
        Some(look_inside().map_err(|error| Invalid::new(&path, error)).map(|()| path))
    })
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
    paths.sort();
    Ok(paths)
}

fn is_manifest(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)) && !path.is_dir()
}

/// By its text alone, since a file that nobody asked for must not be able to fail the command.
fn mentions_swale(file: &Path) -> bool {
    let mut bytes = Vec::new();
    // Opening a named pipe would wait for a writer.
    let is_read = file.is_file()
        && File::open(file).and_then(|file| file.take(MAX_SEARCHED_BYTES).read_to_end(&mut bytes)).is_ok();
    // ASCII in UTF-16 has a zero beside each byte.
    bytes.retain(|byte| *byte != 0);
    is_read && String::from_utf8_lossy(&bytes).contains(swale_crds::API_VERSION)
}
