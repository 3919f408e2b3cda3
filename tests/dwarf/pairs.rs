//! Which instruction of the input each instruction of the output stands for.

use std::collections::BTreeMap;

use hotswap_tool::isa::{Inst, op};
use hotswap_tool::{Change, Options, changes};
use object::{File, Object, ObjectSection, ObjectSymbol, Symbol, SymbolKind};

#[derive(Debug, Clone, Copy)]
pub struct Pair {
    pub old: u64,
    pub new: u64,
}

/// Walks each function of both objects in step. The first pair of an instruction is where branches lead.
pub fn pairs(input: &[u8], output: &[u8]) -> Vec<Pair> {
    let changes = changes(input, &Options::default()).unwrap();
    let changes: BTreeMap<u64, &Change> = changes.iter().map(|change| (change.address.0, change)).collect();
    let (input, output) = (File::parse(input).unwrap(), File::parse(output).unwrap());
    let (before, after) = (Code::new(&input), Code::new(&output));
    let (old_symbols, new_symbols) = (symbols(&input), symbols(&output));
    let mut pairs: Vec<Pair> = Vec::new();
    for (key, symbol) in old_symbols.iter().filter(|(_, s)| s.kind() == SymbolKind::Text && s.size() != 0) {
        // Where a function had to leave a stub at its old address, its own symbol names the stub.
        let body = format!("hotswap.moved.{:x}", symbol.address());
        let moved = new_symbols.get(&(&*body, 0)).unwrap_or(&new_symbols[key]);
        let (mut old, mut new) = (symbol.address(), moved.address());
        let kept_its_place = (moved.address(), moved.size()) == (symbol.address(), symbol.size());
        while old < symbol.address() + symbol.size() {
            let (original, found) = (before.at(old), after.at(new));
            let change = changes.get(&old);
            let mut take = |address: &mut u64| {
                let inst = after.at(*address);
                pairs.push(Pair { old, new: *address });
                *address += u64::from(inst.size());
                inst.op()
            };
            if kept_its_place && found.op() == op::S_BRANCH && original.op() != op::S_BRANCH {
                take(&mut new);
                let mut trampoline = new.wrapping_add_signed(4 * i64::from(found.simm16() as i16));
                while take(&mut trampoline) != op::S_BRANCH {}
                new = old + u64::from(original.size());
            } else if let Some(change) = change.filter(|change| change.new_address.0 == new) {
                for inst in &change.after {
                    assert_eq!(take(&mut new), inst.op(), "lost step at {old:#x}");
                }
            } else if change.is_none() && found.op() == original.op() {
                take(&mut new);
            } else {
                // An island or the repair of an address, which belongs to the instruction before it.
                pairs.push(Pair { new, ..*pairs.last().unwrap() });
                new += u64::from(found.size());
                continue;
            }
            old += u64::from(original.size());
        }
    }
    pairs
}

/// By name, and by rank among the local symbols that share it.
fn symbols<'a, 'f>(file: &'f File<'a>) -> BTreeMap<(&'a str, usize), Symbol<'a, 'f>> {
    let mut symbols = BTreeMap::new();
    for symbol in file.symbols() {
        let name = symbol.name().unwrap();
        symbols.insert((name, symbols.range((name, 0)..(name, usize::MAX)).count()), symbol);
    }
    symbols
}

struct Code<'a>(Vec<(u64, &'a [u8])>);

impl<'a> Code<'a> {
    fn new(file: &File<'a>) -> Self {
        let sections = file.sections().filter(|section| section.kind() == object::SectionKind::Text);
        Self(sections.map(|section| (section.address(), section.data().unwrap())).collect())
    }

    fn at(&self, address: u64) -> Inst {
        let rest = |(start, code): &(u64, &'a [u8])| code.get(address.checked_sub(*start)? as usize..);
        let inst = self.0.iter().filter_map(rest).find_map(|code| Inst::decode(code).ok());
        inst.unwrap_or_else(|| panic!("no instruction at {address:#x}"))
    }
}
