//! Makes the A0-ready copy of a file or a tree.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use hotswap_tool::container::Workers;

use super::listing::{Install, Kind, Node};
use super::output::{STAGING_PREFIX, publish, reserve};
use super::paths::{self, shown};
use super::scan::{Product, Scanned, Scanner};
use crate::usage;

/// Copies `install` to `output` with the scanner's replacements. Returns where the copy is, if there is one.
pub fn copy<T: Send>(
    install: &Install,
    output: &Path,
    scanner: Scanner<'_, T>,
) -> anyhow::Result<(Vec<Scanned<T>>, Option<PathBuf>)> {
    let scanner = scanner.with_progress(install);
    let copied = if install.is_one_file() {
        copy_file(&install.nodes[0], output, &scanner)
    } else {
        copy_tree(install, output, &scanner).map(|scanned| (scanned, Some(output.into())))
    };
    copied.with_context(|| format!("cannot write {}", shown(output)))
}

fn copy_file<T: Send>(
    node: &Node,
    output: &Path,
    scanner: &Scanner<'_, T>,
) -> anyhow::Result<(Vec<Scanned<T>>, Option<PathBuf>)> {
    let is_folder = output.is_dir() || output.as_os_str().as_bytes().ends_with(b"/");
    let output = node.path.file_name().filter(|_| is_folder).map_or(output.into(), |name| output.join(name));
    let real = paths::resolved(&output)?;
    if let (Some(input), Ok(existing)) = (node.file(), fs::metadata(&real))
        && paths::is_same_file(input, &existing)
    {
        return Err(usage(format!(
            "{} is the input, which is never changed; name another output",
            shown(&output)
        )));
    }
    let (scanned, written) = scanner.node(node, |bytes, product| {
        if matches!(product, Product::Nothing) {
            return Ok(false);
        }
        fs::create_dir_all(paths::parent(&real))?;
        publish(&real, |file| write(file, node, bytes, product, &scanner.session.workers)).map(|()| true)
    });
    Ok((scanned, written.unwrap_or(Ok(false))?.then_some(output)))
}

fn copy_tree<T: Send>(
    install: &Install,
    output: &Path,
    scanner: &Scanner<'_, T>,
) -> anyhow::Result<Vec<Scanned<T>>> {
    let output = checked_tree_output(install, output)?;
    let mut staged = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(paths::parent(&output))?;
    let place = |node: &Node| node.relative.as_ref().map(|relative| staged.path().join(relative));
    let placed = || install.nodes.iter().filter_map(|node| Some((node, place(node)?)));
    for (node, place) in placed() {
        fs::create_dir_all(if let Kind::Folder(_) = node.kind { &place } else { paths::parent(&place) })?;
    }

    let mut scanned = Vec::new();
    for copied in scanner
        .session
        .workers
        .map(install.nodes.iter().collect(), |node| copy_node(node, place(node), scanner))
    {
        scanned.extend(copied?);
    }

    // Links come after all files, so nothing is ever written through one. A folder's mode comes after
    // its content, since it may forbid writing.
    for (node, to) in placed().rev() {
        match &node.kind {
            Kind::Link(way) => symlink(way, to)?,
            Kind::HardLink(first) => {
                let first = place(&install.nodes[*first]).filter(|first| first.exists());
                first.map_or(Ok(()), |first| fs::hard_link(first, to))?;
            }
            _ => {}
        }
    }
    for (node, to) in placed().rev() {
        if let Kind::Folder(original) = &node.kind {
            inherit(&File::open(to)?, original, true)?;
        }
    }
    fs::rename(staged.path(), &output)?;
    staged.disable_cleanup(true);
    Ok(scanned)
}

/// The real path of `output`, once it is known to be free and apart from the input.
fn checked_tree_output(install: &Install, output: &Path) -> anyhow::Result<PathBuf> {
    let real = paths::resolved(output)?;
    if install.folder.as_ref().is_some_and(|input| real.starts_with(input)) {
        return Err(usage(format!(
            "{} is within the input, which is never changed; name another output",
            shown(output)
        )));
    }
    if real.exists() && !fs::read_dir(&real).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(usage(format!(
            "{} exists; this copy is a folder, so name a new or empty one",
            shown(output)
        )));
    }
    fs::create_dir_all(paths::parent(&real))?;
    let device = |folder| fs::metadata(folder).map(|folder| folder.dev()).ok();
    if real.exists() && device(&*real) != device(paths::parent(&real)) {
        return Err(usage(format!(
            "{} is a mount point, which cannot be replaced; name a folder in it",
            shown(output)
        )));
    }
    Ok(real)
}

fn copy_node<T: Send>(
    node: &Node,
    place: Option<PathBuf>,
    scanner: &Scanner<'_, T>,
) -> anyhow::Result<Vec<Scanned<T>>> {
    let mut is_changed = false;
    let (mut scanned, written) = scanner.node(node, |bytes, product| {
        is_changed = !matches!(product, Product::Same);
        let Some(place) = &place else { return Ok(()) };
        match (product, &node.kind) {
            (Product::Nothing, _) => Ok(()),
            (Product::Same, Kind::LinkedFile(way, _)) => symlink(way, place),
            (product, _) => write(&File::create_new(place)?, node, bytes, product, &scanner.session.workers),
        }
    });
    written.transpose().with_context(|| format!("the copy of {}", shown(&node.path)))?;
    if node.is_stray && (is_changed || place.is_none()) {
        for archive in &mut scanned {
            archive.error.get_or_insert(match place {
                None => anyhow!("a library needs this archive, which lies outside the input; name a folder that holds both"),
                Some(_) => anyhow!("a library names this archive by its absolute path; put its copy in ROCM_KPACK_PATH_PREFIX"),
            });
        }
    }
    Ok(scanned)
}

/// Writes what became of `node`, whose own content is `bytes`.
fn write(file: &File, node: &Node, bytes: &[u8], product: Product<'_>, workers: &Workers) -> io::Result<()> {
    let is_same = matches!(product, Product::Same);
    let mut writer = BufWriter::with_capacity(64 << 10, file);
    match product {
        Product::Same | Product::Nothing => {
            reserve(file, bytes.len());
            writer.write_all(bytes)?;
        }
        Product::Pieces(pieces) => {
            reserve(file, pieces.size());
            pieces.write_to(&mut writer)?;
        }
        Product::Wheel(wheel, fates) => wheel.write(fates, workers, &mut writer)?,
    }
    writer.flush()?;
    match node.file() {
        Some(original) if original.is_file() && file.metadata()?.is_file() => {
            inherit(file, original, is_same)
        }
        _ => Ok(()),
    }
}

/// Gives a copy its original's mode and, if `is_same`, its time, by which Python knows its byte code.
fn inherit(copy: &File, original: &Metadata, is_same: bool) -> io::Result<()> {
    if is_same {
        copy.set_modified(original.modified()?)?;
    }
    // The copy has another owner, so it must not run as its owner or group.
    let mask = if original.is_dir() { 0o7777 } else { 0o777 };
    copy.set_permissions(Permissions::from_mode(original.mode() & mask))
}
