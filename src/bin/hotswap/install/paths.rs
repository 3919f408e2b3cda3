//! Arithmetic on paths, and showing them.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use hotswap_tool::Text;

/// A path without control characters.
pub fn shown(path: &Path) -> Text<'_> {
    Text(path.as_os_str().as_bytes())
}

/// Whether two names lead to one file.
pub fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// The folder that holds `path`.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The absolute form of `path`, with the links among its folders resolved. It need not exist itself.
pub fn in_real_folder(path: &Path) -> io::Result<PathBuf> {
    match path.file_name() {
        Some(name) => Ok(fs::canonicalize(parent(path))?.join(name)),
        None => fs::canonicalize(path),
    }
}

/// Where `path` will lead once its missing folders exist: absolute, and with no link or `..` in it.
pub fn resolved(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            real.pop();
        } else {
            real.push(component);
            real = fs::canonicalize(&real).unwrap_or(real);
        }
    }
    Ok(real)
}

/// The way from `folder` to `path`. Both are absolute, and no folder in them is a link.
pub fn relative(folder: &Path, path: &Path) -> PathBuf {
    let shared = folder.components().zip(path.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(path.components().skip(shared)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}

/// Whether `way`, followed from `depth` folders below a root, passes above that root or starts elsewhere.
pub fn leaves_root(way: &Path, depth: usize) -> bool {
    let step = |depth: usize, component| match component {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    way.components().try_fold(depth, step).is_none()
}
