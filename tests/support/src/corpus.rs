//! The real code objects in the folder that `HOTSWAP_CORPUS` names.

use std::path::PathBuf;
use std::{env, fs};

use walkdir::WalkDir;

/// A bare code object of the corpus.
#[derive(Debug, Clone)]
pub struct CorpusObject {
    pub path: PathBuf,
    /// The corpus's subfolder that holds it, or `.`.
    pub origin: String,
    pub bytes: Vec<u8>,
}

/// Every AMDGPU ELF file of the corpus, in the order of their paths. There is at least one.
pub fn corpus() -> Vec<CorpusObject> {
    const EM_AMDGPU: [u8; 2] = 224u16.to_le_bytes();
    let root =
        PathBuf::from(env::var_os("HOTSWAP_CORPUS").expect("HOTSWAP_CORPUS must name a folder of objects"));
    let mut objects = Vec::new();
    for entry in WalkDir::new(&root).follow_links(true).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        let bytes = if path.is_file() { fs::read(&path).unwrap() } else { continue };
        if bytes.starts_with(b"\x7fELF") && bytes.get(18..20) == Some(&EM_AMDGPU) {
            let folder = path.strip_prefix(&root).unwrap().parent().and_then(|parent| parent.iter().next());
            let origin = folder.map_or(".".into(), |folder| folder.to_string_lossy().into_owned());
            objects.push(CorpusObject { path, origin, bytes });
        }
    }
    assert!(!objects.is_empty(), "{} holds no code object", root.display());
    objects
}
