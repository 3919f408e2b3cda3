//! Applies a subcommand's operation to the objects of files and wheels. A bad file does not stop the rest.

use std::fmt;
use std::time::Duration;

use anyhow::anyhow;
use hotswap_tool::container::{self, Entry, Fate, Format, Piece, Pieces, Place, Wheel, Workers};
use hotswap_tool::settings::{OnError, Settings};
use hotswap_tool::{Options, Text, logging};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::contents::Contents;
use super::listing::{Install, Kind, Node};
use super::paths::shown;

/// What lasts for one run of a subcommand.
pub struct Session {
    pub settings: Settings,
    pub workers: Workers,
}

impl Session {
    pub fn start(settings: Settings) -> Self {
        logging::init(&settings.log);
        Self { workers: Workers::new(settings.options.jobs), settings }
    }

    /// The options for an object that this thread is about to work on.
    pub fn options(&self) -> Options {
        Options { jobs: self.workers.jobs_per_object(), ..self.settings.options.clone() }
    }
}

/// A file, or a member of a wheel. It displays without control characters.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Holder {
    pub path: String,
    pub member: Option<String>,
}

impl Holder {
    pub(super) fn of(node: &Node) -> Self {
        Self { path: shown(&node.path).to_string(), member: None }
    }

    /// The name of the payload at `place` in this holder.
    pub fn at(&self, place: &Place) -> String {
        if *place == Place::default() { self.to_string() } else { format!("{self} ({place})") }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)?;
        self.member.iter().try_for_each(|member| write!(f, ":{member}"))
    }
}

/// A payload, as an operation sees it.
pub struct Object<'a> {
    pub holder: &'a Holder,
    pub entry: &'a Entry<'a>,
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.holder.at(&self.entry.place))
    }
}

/// What an operation made of an object.
pub enum Done<T> {
    /// It is of no interest, such as code for another GPU.
    Skipped,
    Read(T),
    Replaced(T, Piece<'static>),
}

/// What came of one holder of a known format, or of one that could not be read.
pub struct Scanned<T> {
    pub holder: Holder,
    pub format: Option<Format>,
    pub objects: Vec<(Place, anyhow::Result<T>)>,
    /// What went wrong with the holder itself.
    pub error: Option<anyhow::Error>,
    /// Whether a copy has to do without it.
    pub is_left_out: bool,
}

impl<T> Scanned<T> {
    pub(super) fn failed(holder: Holder, error: impl Into<anyhow::Error>) -> Self {
        Self { holder, format: None, objects: Vec::new(), error: Some(error.into()), is_left_out: false }
    }

    /// A located message for each thing that went wrong.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        let of_objects = self.objects.iter().filter_map(|(place, result)| {
            result.as_ref().err().map(|error| format!("{}: {error:#}", self.holder.at(place)))
        });
        self.error.iter().map(|error| format!("{}: {error:#}", self.holder)).chain(of_objects)
    }

    /// The results of the objects that went well.
    pub fn results(&self) -> impl Iterator<Item = &T> {
        self.objects.iter().filter_map(|object| object.1.as_ref().ok())
    }
}

/// What a copy of a file holds.
pub(super) enum Product<'a> {
    Same,
    Nothing,
    Pieces(Pieces<'a>),
    Wheel(Wheel<'a>, Vec<Fate>),
}

type Operation<'a, T> = dyn Fn(&Object<'_>) -> anyhow::Result<Done<T>> + Sync + 'a;

pub struct Scanner<'a, T> {
    pub(super) session: &'a Session,
    pub(super) operation: &'a Operation<'a, T>,
    pub(super) progress: ProgressBar,
}

impl<'a, T: Send> Scanner<'a, T> {
    pub fn new(session: &'a Session, operation: &'a Operation<'a, T>) -> Self {
        Self { session, operation, progress: ProgressBar::hidden() }
    }

    /// Shows on a terminal how far the scan of `install` is, until the scanner is dropped.
    pub fn with_progress(self, install: &Install) -> Self {
        Self { progress: progress_bar(install), ..self }
    }

    /// Reads all of `install`.
    pub fn scan(self, install: &Install) -> Vec<Scanned<T>> {
        let scanner = self.with_progress(install);
        let scanned = scanner.session.workers.map(install.nodes.iter().collect(), |node| scanner.read(node));
        scanned.into_iter().flatten().collect()
    }

    pub(super) fn read(&self, node: &Node) -> Vec<Scanned<T>> {
        self.node(node, |_, _| ()).0
    }

    /// Scans a node and, if it is a readable file, hands its bytes and their product to `then`.
    pub(super) fn node<R>(
        &self,
        node: &Node,
        then: impl FnOnce(&[u8], Product<'_>) -> R,
    ) -> (Vec<Scanned<T>>, Option<R>) {
        let holder = Holder::of(node);
        let contents = match &node.kind {
            Kind::File(_) | Kind::LinkedFile(..) => {
                Contents::of(&node.path).map_err(|error| error.to_string())
            }
            Kind::Unreadable(error) => Err(error.to_string()),
            Kind::Folder(_) | Kind::HardLink(_) | Kind::Link(_) => return (Vec::new(), None),
        };
        let Contents { format, bytes } = match contents {
            Ok(contents) => contents,
            Err(error) => {
                let failed = Scanned::failed(holder, anyhow!("cannot read it: {error}"));
                return (vec![Scanned { is_left_out: true, ..failed }], None);
            }
        };
        // A folder may hold any zip file, even a broken one.
        let is_expected = node.is_named || node.path.extension().is_some_and(|extension| extension == "whl");
        let (scanned, product) = match format {
            Some(Format::Zip) => match Wheel::open(&bytes) {
                Ok(Some(wheel)) => self.wheel(&holder, wheel),
                Ok(None) if is_expected => {
                    self.reject(holder, anyhow!("a zip archive, but no wheel: it has no RECORD"))
                }
                Err(error) if is_expected => self.reject(holder, error.into()),
                _ => (Vec::new(), Product::Same),
            },
            Some(_) => {
                let (scanned, output) = self.container(holder, &bytes);
                let product = if scanned.is_left_out {
                    Product::Nothing
                } else {
                    output.map_or(Product::Same, Product::Pieces)
                };
                (vec![scanned], product)
            }
            None if is_expected => self.reject(holder, unknown_format(&bytes)),
            None => (Vec::new(), Product::Same),
        };
        let result = then(&bytes, product);
        self.progress.inc(bytes.len() as u64);
        (scanned, Some(result))
    }

    fn reject(&self, holder: Holder, error: anyhow::Error) -> (Vec<Scanned<T>>, Product<'static>) {
        let scanned = self.judge(Scanned::failed(holder, error));
        let product = if scanned.is_left_out { Product::Nothing } else { Product::Same };
        (vec![scanned], product)
    }

    /// B0 code gets into a copy only if the user asked for that.
    fn judge(&self, scanned: Scanned<T>) -> Scanned<T> {
        let is_left_out =
            self.session.settings.on_error == OnError::Fail && scanned.failures().next().is_some();
        Scanned { is_left_out, ..scanned }
    }

    fn container<'b>(&self, holder: Holder, bytes: &'b [u8]) -> (Scanned<T>, Option<Pieces<'b>>) {
        let visit = |entry: Entry<'_>| {
            let object = Object { holder: &holder, entry: &entry };
            if entry.is_gfx1250 && !self.progress.is_hidden() {
                self.progress.set_message(object.to_string());
            }
            let (result, replacement) = match (self.operation)(&object) {
                Ok(Done::Skipped) => return (None, None),
                Ok(Done::Read(result)) => (Ok(result), None),
                Ok(Done::Replaced(result, replacement)) => (Ok(result), Some(replacement)),
                Err(error) => (Err(error), None),
            };
            (Some((entry.place, result)), replacement)
        };
        // A marker that cannot be read hides code.
        let transformed = container::kpack_archives(bytes)
            .and_then(|_| container::transform(bytes, &self.session.workers, &visit));
        let (objects, output, error) = match transformed {
            Ok(done) => (done.results.into_iter().flatten().collect(), done.output, None),
            Err(error) => (Vec::new(), None, Some(error.into())),
        };
        (
            self.judge(Scanned { holder, format: Format::of(bytes), objects, error, is_left_out: false }),
            output,
        )
    }

    fn wheel<'b>(&self, file: &Holder, wheel: Wheel<'b>) -> (Vec<Scanned<T>>, Product<'b>) {
        let members = self.session.workers.map(wheel.names().enumerate().collect(), |(index, name)| {
            let holder = Holder { member: Some(name.to_string()), ..file.clone() };
            match self.member(&wheel, index, holder.clone()) {
                Ok(Some((scanned, fate))) => (Some(scanned), fate),
                Ok(None) => (None, Fate::Kept),
                Err(error) => (Some(self.judge(Scanned::failed(holder, error))), Fate::Kept),
            }
        });
        let (scanned, fates): (Vec<_>, Vec<_>) = members
            .into_iter()
            .map(|(scanned, fate)| match scanned {
                Some(Scanned { is_left_out: true, .. }) => (scanned, Fate::LeftOut),
                _ => (scanned, fate),
            })
            .unzip();
        let is_same = fates.iter().all(|fate| matches!(fate, Fate::Kept));
        (
            scanned.into_iter().flatten().collect(),
            if is_same { Product::Same } else { Product::Wheel(wheel, fates) },
        )
    }

    fn member(
        &self,
        wheel: &Wheel<'_>,
        index: usize,
        holder: Holder,
    ) -> Result<Option<(Scanned<T>, Fate)>, container::Error> {
        if matches!(wheel.format(index)?, None | Some(Format::Zip)) {
            return Ok(None);
        }
        let bytes = wheel.read(index, &self.session.workers)?;
        let (scanned, output) = self.container(holder, &bytes);
        let output = output.filter(|_| !scanned.is_left_out);
        let fate = output.map_or(Ok(Fate::Kept), |content| wheel.replacement(index, &content))?;
        Ok(Some((scanned, fate)))
    }
}

/// A bar over the bytes of `install`. It is drawn only on a terminal, and only for a job that takes a while.
pub(super) fn progress_bar(install: &Install) -> ProgressBar {
    const WORTH_A_BAR: u64 = 4 << 20;
    let bytes = install.nodes.iter().filter_map(Node::file).map(|file| file.len()).sum();
    let bar = ProgressBar::new(bytes).with_finish(ProgressFinish::AndClear);
    if bytes < WORTH_A_BAR || bar.is_hidden() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {elapsed} {bar:20} {bytes}/{total_bytes} {wide_msg}");
    bar.set_style(style.expect("the template is valid"));
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

fn unknown_format(bytes: &[u8]) -> anyhow::Error {
    let cause = match &bytes[..bytes.len().min(24)] {
        [] => "it is empty".into(),
        start => format!("it starts with `{}`", Text(start)),
    };
    anyhow!("not a code object, offload bundle, host binary, kpack archive or wheel: {cause}")
}
