//! Brings each object of an original together with its counterpart in a rewritten copy.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{anyhow, bail};
use hotswap_tool::container::Place;
use hotswap_tool::dump::Digest;
use parking_lot::Mutex;

use super::listing::{Install, Kind, Node};
use super::scan::{Done, Holder, Object, Scanned, Scanner, Session, progress_bar};

/// What is kept of a payload of the copy until the original's comes by.
enum Counterpart {
    Gfx1250(Vec<u8>),
    Other(Digest),
}

/// Calls `compare` with each gfx1250 object of `original` and the bytes in its place in `rewritten`.
///
/// It is a failure if a payload has no counterpart, or if one for another target differs.
pub fn scan_pairs<T: Send>(
    original: &Path,
    rewritten: &Path,
    session: &Session,
    compare: impl Fn(&Object<'_>, &[u8]) -> anyhow::Result<T> + Sync,
) -> anyhow::Result<Vec<Scanned<T>>> {
    let (original, rewritten) =
        (Install::open(original, &session.workers)?, Install::open(rewritten, &session.workers)?);
    let progress = progress_bar(&original);
    let scanned = session.workers.map(pair_files(&original, &rewritten), |(original, rewritten)| {
        let counterparts = Mutex::new(HashMap::<(Option<String>, Place), Counterpart>::new());
        let key = |object: &Object<'_>| (object.holder.member.clone(), object.entry.place.clone());
        let keep = |object: &Object<'_>| {
            let bytes = object.entry.bytes;
            let counterpart = if object.entry.is_gfx1250 {
                Counterpart::Gfx1250(bytes.to_vec())
            } else {
                Counterpart::Other(Digest::of(bytes))
            };
            counterparts.lock().insert(key(object), counterpart);
            Ok(Done::<T>::Skipped)
        };
        let meet = |object: &Object<'_>| {
            let counterpart = counterparts.lock().remove(&key(object));
            match counterpart {
                None => bail!("the rewritten copy lacks it"),
                Some(Counterpart::Gfx1250(bytes)) if object.entry.is_gfx1250 => {
                    compare(object, &bytes).map(Done::Read)
                }
                Some(Counterpart::Other(digest)) if digest == Digest::of(object.entry.bytes) => {
                    Ok(Done::Skipped)
                }
                Some(_) if object.entry.is_gfx1250 => bail!("its counterpart is no gfx1250 code object"),
                Some(_) => bail!("it is not for gfx1250, yet its counterpart differs"),
            }
        };

        let mut scanned = rewritten.map(|node| Scanner::new(session, &keep).read(node)).unwrap_or_default();
        scanned.retain(|file| file.error.is_some());
        if scanned.iter().any(|file| file.holder.member.is_none()) {
            return scanned;
        }
        let scanner = Scanner { progress: progress.clone(), ..Scanner::new(session, &meet) };
        scanned.extend(original.map(|node| scanner.read(node)).unwrap_or_default());
        let is_readable = scanned.iter().all(|file| file.error.is_none());
        if let Some(node) = rewritten.filter(|_| is_readable) {
            let extra = counterparts.lock().drain().map(|extra| extra.0).min();
            scanned.extend(extra.map(|(member, place)| {
                let holder = Holder { member, ..Holder::of(node) };
                let objects = vec![(place, Err(anyhow!("the original lacks it")))];
                Scanned { holder, format: None, objects, error: None, is_left_out: false }
            }));
        }
        scanned
    });
    Ok(scanned.into_iter().flatten().collect())
}

/// Pairs files by their place in their trees. Two files that were named belong together whatever their names.
fn pair_files<'a>(
    original: &'a Install,
    rewritten: &'a Install,
) -> Vec<(Option<&'a Node>, Option<&'a Node>)> {
    let both_named = original.folder.is_none() && rewritten.folder.is_none();
    let files = |install: &'a Install| {
        install.nodes.iter().filter_map(move |node| {
            let key = (!(both_named && node.is_named)).then(|| node.relative.as_ref().unwrap_or(&node.path));
            match node.kind {
                // Copying may have made or broken hard links.
                Kind::HardLink(first) => Some((key, &install.nodes[first])),
                Kind::Folder(_) | Kind::Link(_) => None,
                _ => Some((key, node)),
            }
        })
    };
    let mut pairs: BTreeMap<_, _> = files(original).map(|(key, node)| (key, (Some(node), None))).collect();
    for (key, node) in files(rewritten) {
        pairs.entry(key).or_default().1 = Some(node);
    }
    // A folder that one file is compared with may hold more than that file's copy.
    pairs.into_values().filter(|pair| pair.0.is_some() || original.folder.is_some() || both_named).collect()
}
