//! Finds the files that a path stands for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use hotswap_tool::container::{self, Workers};
use hotswap_tool::logging;
use tracing::warn;
use walkdir::WalkDir;

use super::contents::Contents;
use super::paths::{self, shown};

/// The files behind one argument.
pub struct Install {
    /// Folders come before what they hold. A file that was named comes first.
    pub nodes: Vec<Node>,
    /// The real path of the folder that was named, if one was.
    pub folder: Option<PathBuf>,
}

pub struct Node {
    /// Where to open it, and what to call it.
    pub path: PathBuf,
    /// Where it belongs in a copy. An archive outside the folder that was named has no place.
    pub relative: Option<PathBuf>,
    pub kind: Kind,
    /// The user named this very file, so it has to be of a known format.
    pub is_named: bool,
    /// An archive that a library's copy would still look for in the old place.
    pub is_stray: bool,
}

pub enum Kind {
    Folder(Metadata),
    File(Metadata),
    /// Another name of the node with this index.
    HardLink(usize),
    /// What a copy of the link should point to.
    Link(PathBuf),
    /// A link to a file outside the folder. That file is examined as if it lay here.
    LinkedFile(PathBuf, Metadata),
    Unreadable(io::Error),
}

impl Node {
    fn new(path: PathBuf, relative: Option<PathBuf>, kind: Kind) -> Self {
        Self { path, relative, kind, is_named: false, is_stray: false }
    }

    /// The metadata of the file to examine, if this is one.
    pub fn file(&self) -> Option<&Metadata> {
        match &self.kind {
            Kind::File(metadata) | Kind::LinkedFile(_, metadata) => Some(metadata),
            _ => None,
        }
    }

    /// The kpack archives that this file's marker leads to, each with whether the marker's path is absolute.
    ///
    /// The scan reports a file that cannot be read.
    fn archives(&self) -> Vec<(PathBuf, bool)> {
        let contents = self.file().filter(|file| file.is_file()).and_then(|_| Contents::of(&self.path).ok());
        let ways = contents
            .filter(|file| file.format.is_some())
            .and_then(|file| container::kpack_archives(&file.bytes).ok())
            .unwrap_or_default();
        let Some(first) = ways.first() else { return Vec::new() };
        let Ok(library) = fs::canonicalize(&self.path) else { return Vec::new() };
        let find = |way: &PathBuf| {
            let archive = paths::in_real_folder(&paths::parent(&library).join(way)).ok()?;
            archive.is_file().then_some((archive, way.is_absolute()))
        };
        let found: Vec<_> = ways.iter().filter_map(find).collect();
        if found.is_empty() {
            let (library, first) = (shown(&self.path), shown(first));
            warn!(target: logging::TOOL, "{library}: its GPU code is in kpack archives, and none such as {first} exists");
        }
        found
    }
}

impl Install {
    pub fn open(path: &Path, workers: &Workers) -> anyhow::Result<Self> {
        Self::list(path, workers).with_context(|| format!("{}: cannot read it", shown(path)))
    }

    /// The files behind all of `paths`, each once, for reading. A path that cannot be read is a bad file.
    pub fn open_all(paths: &[PathBuf], workers: &Workers) -> Self {
        let list = |path: &PathBuf| match Self::list(path, workers) {
            Ok(install) => install.nodes,
            Err(error) => vec![Node::new(path.clone(), None, Kind::Unreadable(error))],
        };
        let mut seen = HashSet::new();
        let is_new = |node: &Node| match &node.kind {
            Kind::Unreadable(_) => true,
            _ => node.file().is_some_and(|file| seen.insert((file.dev(), file.ino()))),
        };
        Self { nodes: paths.iter().flat_map(list).filter(is_new).collect(), folder: None }
    }

    fn list(path: &Path, workers: &Workers) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        let mut install = if metadata.is_dir() { Self::walk(path)? } else { Self::named(path, metadata) };
        install.add_archives(workers)?;
        Ok(install)
    }

    /// Whether a copy of it is one file.
    pub fn is_one_file(&self) -> bool {
        self.folder.is_none() && self.nodes.len() == 1
    }

    fn named(path: &Path, metadata: Metadata) -> Self {
        let node = Node::new(path.into(), path.file_name().map(PathBuf::from), Kind::File(metadata));
        Self { nodes: vec![Node { is_named: true, ..node }], folder: None }
    }

    fn walk(path: &Path) -> io::Result<Self> {
        let root = fs::canonicalize(path)?;
        let mut nodes = Vec::new();
        let mut first_names = HashMap::new();
        for entry in WalkDir::new(path).sort_by_file_name() {
            let (place, kind) = match entry {
                Ok(entry) => (entry.into_path(), None),
                Err(error) => (error.path().unwrap_or(path).into(), Some(Kind::Unreadable(error.into()))),
            };
            let relative = place.strip_prefix(path).map_err(io::Error::other)?.to_owned();
            let kind = kind
                .or_else(|| classify(&root, &relative).unwrap_or_else(|error| Some(Kind::Unreadable(error))));
            let Some(mut kind) = kind else {
                warn!(target: logging::TOOL, "{}: skipped, as it is no file, folder or link", shown(&place));
                continue;
            };
            if let Kind::File(file) = &kind {
                let first = *first_names.entry((file.dev(), file.ino())).or_insert(nodes.len());
                if first != nodes.len() {
                    kind = Kind::HardLink(first);
                }
            }
            nodes.push(Node::new(place, Some(relative), kind));
        }
        Ok(Self { nodes, folder: Some(root) })
    }

    /// Follows the markers of the files listed so far.
    fn add_archives(&mut self, workers: &Workers) -> io::Result<()> {
        let mut archives = BTreeMap::new();
        for (archive, is_absolute) in workers.map(self.nodes.iter().collect(), Node::archives).concat() {
            *archives.entry(archive).or_default() |= is_absolute;
        }
        if archives.is_empty() {
            return Ok(());
        }
        let root = match &self.folder {
            Some(root) => root.clone(),
            // A copy holds the library and its archives, as they lie to each other.
            None => {
                let library = fs::canonicalize(&self.nodes[0].path)?;
                let holds_all = |folder: &&Path| archives.keys().all(|archive| archive.starts_with(folder));
                let root = library.ancestors().skip(1).find(holds_all).unwrap_or(Path::new("/"));
                self.nodes[0].relative = Some(paths::relative(root, &library));
                root.to_owned()
            }
        };
        for (archive, is_absolute) in archives {
            let relative = archive.strip_prefix(&root).ok().map(Path::to_owned);
            let is_stray = is_absolute || relative.is_none();
            match self.nodes.iter_mut().find(|node| relative.is_some() && node.relative == relative) {
                Some(listed) => listed.is_stray = is_stray,
                None => {
                    let kind = fs::metadata(&archive).map_or_else(Kind::Unreadable, Kind::File);
                    self.nodes.push(Node { is_stray, ..Node::new(archive, relative, kind) });
                }
            }
        }
        Ok(())
    }
}

/// What lies at `relative` under `root`; `None` for a pipe, socket or device.
fn classify(root: &Path, relative: &Path) -> io::Result<Option<Kind>> {
    let path = root.join(relative);
    let metadata = fs::symlink_metadata(&path)?;
    if !metadata.is_symlink() {
        let is_file = metadata.is_file();
        return Ok(if metadata.is_dir() {
            Some(Kind::Folder(metadata))
        } else {
            is_file.then_some(Kind::File(metadata))
        });
    }
    let way = fs::read_link(&path)?;
    // A way that never leaves the folder means the same in a copy.
    let stays = !paths::leaves_root(&way, relative.components().count() - 1);
    let Ok(target) = fs::canonicalize(&path) else { return Ok(Some(Kind::Link(way))) };
    if stays {
        return Ok(Some(Kind::Link(way)));
    }
    if target.starts_with(root) {
        // In a copy, the same way would lead back to the original.
        return Ok(Some(Kind::Link(paths::relative(paths::parent(&path), &target))));
    }
    let metadata = fs::metadata(&target)?;
    if metadata.is_dir() {
        warn!(target: logging::TOOL, "{}: not examined, as it leads out to the folder {}", shown(&path), shown(&target));
    }
    let way = if way.is_absolute() { way } else { target };
    Ok(Some(if metadata.is_file() { Kind::LinkedFile(way, metadata) } else { Kind::Link(way) }))
}
