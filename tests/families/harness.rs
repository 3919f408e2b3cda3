//! Rewrites a kernel given as assembly, and compares the result with what LLVM assembles.

use hotswap_support::Kernel;
use hotswap_tool::isa::{self, op};
use hotswap_tool::{Error, Families, Options, Report, Verification};
use object::{Object, ObjectSection, ObjectSymbol};

/// One kernel and the options it is rewritten with.
pub struct Case {
    pub kernel: Kernel,
    pub options: Options,
}

/// A kernel of 1024 VGPRs that runs `body` and ends.
pub fn case(body: &str) -> Case {
    let kernel = Kernel { vgprs: 1024, ..Kernel::new(format!("{body}\ns_endpgm")) };
    Case { kernel, options: Options { verification: Verification::Full, ..Options::default() } }
}

impl Case {
    pub fn vgprs(mut self, vgprs: u32) -> Self {
        self.kernel.vgprs = vgprs;
        self
    }

    pub fn enable(mut self, list: &str) -> Self {
        self.options.families = self.options.families.iter().chain(parse(list).iter()).collect();
        self
    }

    pub fn disable(mut self, list: &str) -> Self {
        self.options.families = parse(list).iter().fold(self.options.families, Families::without);
        self
    }

    /// Rewrites it, checks that a second rewrite changes nothing, and hands over output and report.
    pub fn check<T>(&self, check: impl FnOnce(&[u8], &Report) -> T) -> T {
        self.check_object(&self.kernel.assemble(), check)
    }

    /// [`Self::check`], given the assembled kernel.
    pub fn check_object<T>(&self, input: &[u8], check: impl FnOnce(&[u8], &Report) -> T) -> T {
        let outcome = hotswap_tool::rewrite(input, &self.options).unwrap_or_else(|error| panic!("{error}"));
        let output = outcome.rewritten.as_deref().unwrap_or(input);
        let again = hotswap_tool::rewrite(output, &self.options).unwrap();
        assert!(again.rewritten.is_none(), "a second rewrite patches {}", again.report.patches);
        check(output, &outcome.report)
    }

    /// The rewritten kernel, one instruction a line, without its last `s_endpgm`.
    pub fn listing(&self) -> Vec<String> {
        self.check(|output, _| listing(output))
    }

    #[track_caller]
    pub fn becomes(&self, expected: &str) {
        let (actual, expected) = (self.listing(), listing(&case(expected).kernel.assemble()));
        assert!(actual == expected, "got\n{}\n\nexpected\n{}", actual.join("\n"), expected.join("\n"));
    }

    #[track_caller]
    pub fn is_unchanged(&self) {
        self.check(|_, report| assert!(report.patches.is_empty(), "patched {}", report.patches));
    }

    #[track_caller]
    pub fn is_refused(&self, reason: &str) {
        match hotswap_tool::rewrite(&self.kernel.assemble(), &self.options) {
            Err(Error::Refused(refusal)) => assert!(refusal.reason.contains(reason), "{refusal}"),
            other => panic!("not refused: {other:?}"),
        }
    }

    #[track_caller]
    pub fn warns(&self, part: &str) {
        self.check(|_, report| {
            assert!(report.warnings.iter().any(|w| w.message.contains(part)), "{:?}", report.warnings);
        });
    }
}

fn parse(list: &str) -> Families {
    list.parse().unwrap()
}

pub fn listing(object: &[u8]) -> Vec<String> {
    let file = object::File::parse(object).unwrap();
    let symbol = file.symbol_by_name("k").unwrap();
    let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
    let code = section.data_range(symbol.address(), symbol.size()).unwrap().unwrap();
    let mut instructions: Vec<_> = isa::instructions(code).map(|(_, inst)| inst.unwrap()).collect();
    assert_eq!(instructions.pop().map(|last| last.op()), Some(op::S_ENDPGM));
    instructions.iter().map(ToString::to_string).collect()
}
