//! What every valid object must satisfy.

use hotswap_interpreter::{Launch, Program, Stepping, assert_equivalent, buffer, defect_on_a0, run};
use hotswap_support::{Kernel, assemble};
use hotswap_tool::{Error, Families, Options, Outcome, Placement, Report, Verification};
use object::{Object, ObjectSymbol};

use crate::loadable;

/// The assembly macros that the cases are written in.
pub const MACROS: &str = include_str!("macros.s");

/// A kernel that runs `body` after `begin`.
pub fn named(name: &str, body: &str) -> Kernel {
    Kernel { name: name.into(), ..Kernel::new(format!("begin\n{body}")) }
}

pub fn source(kernels: &[Kernel], rest: &str) -> String {
    format!("{MACROS}{}", Kernel::source(kernels, rest))
}

pub fn kernels(kernels: &[Kernel], rest: &str) -> Case {
    Case::new(assemble(&source(kernels, rest)))
}

/// An object with the kernel `k`, followed by the assembly in `rest`.
pub fn kernel(body: &str, rest: &str) -> Case {
    kernels(&[named("k", body)], rest)
}

pub fn symbol(object: &[u8], name: &str) -> u64 {
    let file = object::File::parse(object).unwrap();
    file.symbol_by_name(name).unwrap_or_else(|| panic!("no symbol {name}")).address()
}

pub fn launch(kernel: &str, selector: u64) -> Launch {
    Launch::default().kernel(kernel).arguments(&[buffer(0), selector])
}

pub struct Case {
    pub input: Vec<u8>,
    pub options: Options,
}

impl Case {
    pub fn new(input: Vec<u8>) -> Self {
        Self { input, options: Options { verification: Verification::Full, ..Options::default() } }
    }

    pub fn families(mut self, families: Families) -> Self {
        self.options.families = families;
        self
    }

    pub fn rewrite(&self) -> Result<Outcome<'_>, Error> {
        hotswap_tool::rewrite(&self.input, &self.options)
    }

    /// Rewrites it, and checks that the output needs nothing more and that loaders take it.
    #[track_caller]
    pub fn rewritten(&self) -> Rewritten<'_> {
        let Outcome { rewritten, report } = self.rewrite().unwrap_or_else(|error| panic!("{error}"));
        let output = rewritten.expect("the input has a site").to_vec();
        let again = hotswap_tool::rewrite(&output, &self.options).expect("a second rewrite");
        assert!(again.rewritten.is_none(), "a second rewrite patches {}", again.report.patches);
        loadable::assert_sound(&self.input, &output);
        loadable::assert_loads(&output);
        Rewritten { input: &self.input, output, report }
    }

    #[track_caller]
    pub fn needs_nothing(&self) {
        assert!(self.rewrite().unwrap().rewritten.is_none());
        loadable::assert_loads(&self.input);
    }

    #[track_caller]
    pub fn is_refused(&self, reason: &str) {
        match self.rewrite() {
            Err(Error::Refused(refusal)) => assert!(refusal.reason.contains(reason), "{refusal}"),
            other => panic!("not refused: {other:?}"),
        }
    }

    #[track_caller]
    pub fn is_malformed(&self, cause: &str) {
        match self.rewrite() {
            Err(Error::Malformed(message)) => assert!(message.contains(cause), "`{message}` lacks `{cause}`"),
            other => panic!("expected `{cause}`, got {other:?}"),
        }
    }
}

pub struct Rewritten<'c> {
    pub input: &'c [u8],
    pub output: Vec<u8>,
    pub report: Report<'c>,
}

impl Rewritten<'_> {
    /// Exactly these functions are pinned.
    #[track_caller]
    pub fn pins(&self, names: &[&str]) -> &Self {
        let pinned = self.report.functions.iter().filter(|function| function.placement == Placement::Pinned);
        let found: Vec<_> = pinned.clone().map(|function| function.name.to_string()).collect();
        assert_eq!(found, names, "{:?}", pinned.collect::<Vec<_>>());
        self
    }

    /// Something grew in line, and nothing is pinned.
    #[track_caller]
    pub fn inline(&self) -> &Self {
        self.pins(&[]);
        assert!(self.report.functions.iter().any(|function| function.placement == Placement::Inline));
        self
    }

    /// The placement of the function `name`, and the reason for it.
    #[track_caller]
    pub fn placement(&self, name: &str) -> (Placement, &str) {
        let function = self.report.functions.iter().find(|function| function.name.0 == name.as_bytes());
        function.map(|function| (function.placement, function.reason)).expect("the function is reported")
    }

    /// How far the symbol `name` moved.
    pub fn shift(&self, name: &str) -> i64 {
        symbol(&self.output, name).wrapping_sub(symbol(self.input, name)) as i64
    }

    /// The output does on both steppings what the input does on B0, and leaves `expected` in the first buffer.
    #[track_caller]
    pub fn computes(&self, launch: &Launch, expected: &[u32]) -> &Self {
        assert_equivalent(self.input, &self.output, launch);
        let program = Program::load(&self.output);
        assert_eq!(run(&program, Stepping::A0, launch).memory.words(buffer(0), expected.len()), expected);
        self
    }

    /// With the selectors 0, 1 ..., `kernel` takes these paths, on which the input fails on A0.
    #[track_caller]
    pub fn paths_of(&self, kernel: &str, paths: &[u32]) -> &Self {
        for (selector, &path) in (0..).zip(paths) {
            let launch = launch(kernel, selector);
            self.computes(&launch, &[path]);
            assert!(defect_on_a0(self.input, &launch).is_some(), "path {path} meets no site");
        }
        self
    }

    #[track_caller]
    pub fn paths(&self, paths: &[u32]) -> &Self {
        self.paths_of("k", paths)
    }
}
