//! What LLVM's tools say about an object's addresses.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::ops::Range;

use hotswap_support::{output_of, tool};
use tempfile::NamedTempFile;

/// An object on disk.
pub struct Dump(NamedTempFile);

/// Statements that hold for a range of addresses, and for one address.
#[derive(Default)]
pub struct Facts {
    pub ranges: Vec<(Range<u64>, String)>,
    pub points: Vec<(u64, &'static str)>,
}

impl Dump {
    pub fn new(object: &[u8]) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, object).unwrap();
        Self(file)
    }

    pub fn run(&self, name: &str, flags: &[&str]) -> String {
        output_of(tool(name).args(flags).arg(self.0.path()))
    }

    /// The kinds of error and warning that dumping and verifying give.
    pub fn findings(&self) -> BTreeSet<String> {
        let run = |flag| tool("llvm-dwarfdump").arg(flag).arg(self.0.path()).output().unwrap();
        let (verified, dumped) = (run("--verify"), run("--all"));
        let text = String::from_utf8([verified.stdout, verified.stderr, dumped.stderr].concat()).unwrap();
        assert!(text.contains("Verifying"), "{text}");
        let findings = text.lines().filter(|line| line.contains("error: ") || line.contains("warning: "));
        let without_numbers =
            |line: &str| line.split_whitespace().filter(|word| !word.contains("0x")).collect();
        findings.map(without_numbers).collect()
    }

    /// The function, file, line and column at each address, with those of the calls inlined there.
    pub fn sources(&self, addresses: impl Iterator<Item = u64>) -> Vec<String> {
        let list = NamedTempFile::new().unwrap();
        fs::write(&list, addresses.map(|address| format!("{address:#x}\n")).collect::<String>()).unwrap();
        let mut symbolizer = tool("llvm-symbolizer");
        symbolizer.args(["--functions=short", "--obj"]).arg(self.0.path()).stdin(File::open(&list).unwrap());
        output_of(&mut symbolizer).split_terminator("\n\n").map(String::from).collect()
    }

    /// Scopes, locations of variables, units by address, marks in line tables, and rows of unwind tables.
    pub fn facts(&self) -> Facts {
        let mut facts = Facts::default();
        facts.add_entries(&self.run("llvm-dwarfdump", &["--debug-info", "--debug-aranges"]));
        facts.add_frames(&self.run("llvm-dwarfdump", &["--debug-frame"]));
        for row in self.run("llvm-dwarfdump", &["--debug-line"]).lines().filter(|line| line.starts_with("0x"))
        {
            let marks = ["is_stmt", "prologue_end", "epilogue_begin"].into_iter();
            let marks = marks.filter(|mark| row.contains(mark) && !row.contains("end_sequence"));
            facts.points.extend(marks.map(|mark| (hex(row), mark)));
        }
        facts
    }
}

impl Facts {
    fn add_entries(&mut self, dump: &str) {
        let (mut owner, mut low) = ("", 0);
        for line in dump.lines() {
            let text = line.trim_start();
            if line.starts_with("0x") {
                owner = line;
            } else if let Some((_, unit)) = line.split_once("cu_offset") {
                owner = unit;
            } else if text.starts_with("DW_AT_low_pc") {
                low = hex(text);
            } else if text.starts_with("DW_AT_high_pc") {
                self.ranges.push((low..hex(text), format!("{owner} ")));
            } else if text.starts_with("DW_AT_call_return_pc") {
                self.points.push((hex(text), "return"));
            } else if text.starts_with("[0x") {
                let (start, rest) = text.split_once(',').unwrap();
                let expression = rest.split_once(')').unwrap().1.trim_end_matches(')');
                self.ranges.push((hex(start)..hex(rest), format!("{owner} {expression}")));
            }
        }
    }

    fn add_frames(&mut self, dump: &str) {
        let (mut section, mut end) = ("", 0);
        let mut open = None;
        for line in dump.lines() {
            if line.ends_with("contents:") {
                section = line;
            } else if let Some((_, range)) = line.split_once(" pc=") {
                end = u64::from_str_radix(range.split_once("...").unwrap().1, 16).unwrap();
                open = None;
            } else if line.starts_with("  0x") && !line.ends_with(": CFA=unspecified") {
                if let Some(previous) = open.replace(self.ranges.len()) {
                    self.ranges[previous].0.end = hex(line);
                }
                self.ranges.push((hex(line)..end, format!("{section}{}", line.split_once(':').unwrap().1)));
            }
        }
    }

    /// Looks up all that holds at an address.
    pub fn index<'a>(&'a self) -> impl Fn(u64) -> Vec<&'a str> {
        let bounds: BTreeSet<u64> =
            self.ranges.iter().flat_map(|(range, _)| [range.start, range.end]).collect();
        let bounds = Vec::from_iter(bounds);
        let mut holding = vec![Vec::new(); bounds.len() + 1];
        let slot = move |address| bounds.partition_point(|&bound| bound <= address);
        for (range, fact) in &self.ranges {
            assert!(range.start <= range.end, "{range:x?} of {fact} runs backwards");
            holding[slot(range.start)..slot(range.end)].iter_mut().for_each(|all| all.push(fact.as_str()));
        }
        move |address| holding[slot(address)].clone()
    }
}

/// The first hexadecimal number in `text`.
fn hex(text: &str) -> u64 {
    let digits = text.split_once("0x").unwrap_or_else(|| panic!("no number in {text}")).1;
    u64::from_str_radix(digits.split(|c: char| !c.is_ascii_hexdigit()).next().unwrap(), 16).unwrap()
}
