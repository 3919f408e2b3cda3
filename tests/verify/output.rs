//! A good output, and ways to break it.

use hotswap_support::{Kernel, assemble};
use hotswap_tool::isa::{self, Field, Inst, padding};
use hotswap_tool::verify::{Finding, verify};
use hotswap_tool::{Families, Options, rewrite};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

pub const SITE: &str = "ds_load_2addr_b32 v[0:1], v2 offset0:1 offset1:3";

#[derive(Clone)]
pub struct Output {
    pub original: Vec<u8>,
    pub bytes: Vec<u8>,
}

/// A kernel of 512 VGPRs that runs `body` and ends.
pub fn kernel(body: &str) -> Kernel {
    Kernel { vgprs: 512, ..Kernel::new(format!("{body}\ns_endpgm")) }
}

impl Output {
    pub fn of(body: &str) -> Self {
        Self::of_object(kernel(body), "")
    }

    /// Rewrites `kernel` and the assembly in `rest`. The output must pass.
    pub fn of_object(kernel: Kernel, rest: &str) -> Self {
        let original = assemble(&Kernel::source(&[kernel], rest));
        let outcome = rewrite(&original, &Options::default()).unwrap_or_else(|error| panic!("{error}"));
        let bytes = outcome.rewritten.expect("the input has a site").to_vec();
        let output = Self { original, bytes };
        assert_eq!(output.findings(), []);
        output
    }

    pub fn findings(&self) -> Vec<Finding> {
        verify(&self.original, &self.bytes, Families::default()).unwrap()
    }

    #[track_caller]
    pub fn is_caught(&self, part: &str) {
        let findings: Vec<_> = self.findings().iter().map(Finding::to_string).collect();
        assert!(findings.iter().any(|finding| finding.contains(part)), "no `{part}` in {findings:#?}");
    }

    /// The first instruction whose text starts with `text`, and its place in the file.
    #[track_caller]
    pub fn find(&self, text: &str) -> (usize, Inst) {
        let file = object::File::parse(&*self.bytes).unwrap();
        let mut all =
            file.sections().filter(|section| section.kind() == SectionKind::Text).flat_map(|section| {
                let start = section.file_range().unwrap().0 as usize;
                isa::instructions(section.data().unwrap())
                    .map(move |(at, inst)| (start + at as usize, inst.unwrap()))
            });
        all.find(|(_, inst)| inst.to_string().starts_with(text)).unwrap_or_else(|| panic!("no `{text}`"))
    }

    pub fn with_bytes(&self, at: usize, bytes: &[u8]) -> Self {
        let mut broken = self.clone();
        broken.bytes[at..][..bytes.len()].copy_from_slice(bytes);
        broken
    }

    pub fn with_words(&self, at: usize, words: &[u32]) -> Self {
        self.with_bytes(at, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn with_changed(&self, text: &str, change: impl FnOnce(Inst) -> Inst) -> Self {
        let (at, inst) = self.find(text);
        self.with_words(at, change(inst).words())
    }

    #[track_caller]
    pub fn with_field(&self, text: &str, field: Field, value: u32) -> Self {
        self.with_changed(text, |inst| inst.with(field, value))
    }

    #[track_caller]
    pub fn without(&self, text: &str) -> Self {
        let (at, inst) = self.find(text);
        self.with_words(at, &vec![padding::NOP; inst.words().len()])
    }

    /// The output with one of its sections as the original has it.
    pub fn with_stale(&self, section: &str) -> Self {
        let file = object::File::parse(&*self.original).unwrap();
        let broken =
            self.with_bytes(self.section(section), file.section_by_name(section).unwrap().data().unwrap());
        assert_ne!(broken.bytes, self.bytes, "the rewrite left {section} alone");
        broken
    }

    /// Where a section lies in the file.
    pub fn section(&self, name: &str) -> usize {
        let file = object::File::parse(&*self.bytes).unwrap();
        file.section_by_name(name).unwrap().file_range().unwrap().0 as usize
    }

    /// Where the bytes of a symbol lie in the file.
    pub fn symbol(&self, name: &str) -> usize {
        let file = object::File::parse(&*self.bytes).unwrap();
        let symbol = file.symbol_by_name(name).unwrap();
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        (section.file_range().unwrap().0 + symbol.address() - section.address()) as usize
    }
}
