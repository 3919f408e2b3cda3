//! What a path on the command line stands for: a file, a wheel, a folder, or a library with its archives.

mod contents;
mod copy;
mod listing;
mod output;
mod pairs;
mod paths;
mod scan;

pub use copy::copy;
pub use listing::Install;
pub use output::{is_stdout, publish};
pub use pairs::scan_pairs;
pub use paths::shown;
pub use scan::{Done, Holder, Object, Scanned, Scanner, Session};
