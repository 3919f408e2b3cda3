//! Cuts the executable sections into functions and scans each.
//!
//! Cuts come from function symbols, kernel descriptors and, where symbols were stripped, the way
//! compiled functions start. Other code stays with the function before it, so nothing is dropped as
//! unreachable.

use std::ops::Range;

use super::function::index_at;
use super::words::WordSet;
use super::{Control, EntryKind, Function, Mark, Pin, refusal, word};
use crate::Error;
use crate::address::{Addr, Offset};
use crate::code_object::{CodeObject, CodeSection, ENTRY_ALIGNMENT, SymbolKind};
use crate::isa::{self, Filter, Inst, op, padding};
use crate::order::SharedSort;
use crate::parallel::Threads;

/// How LLVM starts every callable function: `s_wait_loadcnt_dscnt 0`, `s_wait_kmcnt 0`.
const PROLOGUE: [u8; 8] = 0xbfc7_0000_bfc8_0000_u64.to_le_bytes();

/// The bytes from one cut to the next.
struct Span<'a> {
    start: Addr,
    bytes: &'a [u8],
    /// How many of them are known to be instructions.
    code_size: usize,
    /// Spans with equal numbers have only code and padding between them.
    run: u32,
}

/// Returns the functions, and the data objects that lie between them.
pub(super) fn functions<'a>(
    object: &CodeObject<'a>,
    filter: &Filter,
    threads: Threads,
) -> Result<(Vec<Function<'a>>, Vec<Range<Addr>>), Error> {
    let (mut spans, mut data) = (Vec::with_capacity(object.symbols.len() + 1), Vec::new());
    for section in &object.code {
        cut(object, section, &mut spans, &mut data)?;
    }
    let mut functions = threads.try_map(spans.len(), |index| scan(object, &spans[index], filter))?;
    if functions.iter().any(|function| function.runs_off || !function.jumps.is_empty()) {
        functions = join(object, &spans, functions, filter)?;
    }
    pin_falls_across_sections(&mut functions);
    add_entries(object, &mut functions)?;
    Ok((functions, data))
}

fn cut<'a>(
    object: &CodeObject<'a>,
    section: &CodeSection<'a>,
    spans: &mut Vec<Span<'a>>,
    data: &mut Vec<Range<Addr>>,
) -> Result<(), Error> {
    let Range { start, end } = section.range();
    let symbols = &object.symbols[object.symbols.partition_point(|symbol| symbol.address < start)..];
    let symbols = symbols.iter().take_while(|symbol| symbol.address < end);
    let kernels = &object.kernels[object.kernels.partition_point(|kernel| kernel.entry < start)..];
    let entries = kernels.iter().take_while(|kernel| kernel.entry < end);
    let mut cuts: Vec<_> = (symbols.map(|symbol| (symbol.address, Some(symbol.kind), symbol.size)))
        .chain(entries.map(|kernel| (kernel.entry, Some(SymbolKind::Function), 0)))
        .chain([(start, None, 0), (end, None, 0)])
        .collect();
    cuts.sort_by_number(|(address, ..)| address.0);
    cuts.dedup_by_key(|cut| cut.0);

    let mut run = spans.last().map_or(0, |span| span.run + 1);
    for (&(mut from, kind, size), &(to, ..)) in cuts.iter().zip(&cuts[1..]) {
        let mut code_size = size.min((to - from) as u64) as usize;
        if kind == Some(SymbolKind::Data) {
            let data_end =
                if code_size == 0 { to } else { from.offset(code_size as i64).align_up(4).min(to) };
            data.push(from..data_end);
            (from, code_size, run) = (data_end, 0, run + 1);
        }
        let bytes = &section.bytes[(from - start) as usize..(to - start) as usize];
        if kind == Some(SymbolKind::Function) {
            code_size = code_size.max(1);
        } else if without_padding(bytes) == 0 {
            continue;
        } else if !from.0.is_multiple_of(4) {
            return Err(Error::malformed(format_args!("the code at {from} is not aligned")));
        }
        let mut span = Span { start: from, bytes, code_size, run };
        // A function symbol without a size may cover all that follows.
        while let Some(at) = next_prologue(&span).filter(|_| size != 0 || kind != Some(SymbolKind::Function))
        {
            let (before, bytes) = span.bytes.split_at(at);
            let next = Span { start: span.start.offset(at as i64), bytes, code_size: 1, run };
            let before = Span { bytes: before, ..std::mem::replace(&mut span, next) };
            spans.extend((before.code_size > 0 || without_padding(before.bytes) > 0).then_some(before));
        }
        spans.push(span);
    }
    Ok(())
}

/// Where the next compiled function starts, beyond what is known to be the span's own code.
fn next_prologue(span: &Span) -> Option<usize> {
    let first = span.code_size.max(1).next_multiple_of(4);
    // The third byte is the opcode, and the rarest.
    let found = memchr::memchr_iter(PROLOGUE[2], span.bytes.get(first..)?).filter(|index| index % 4 == 2);
    found.map(|index| first + index - 2).find(|&at| is_prologue(span.bytes, at))
}

/// The same two waits occur inside functions, but not behind padding or the end of one.
fn is_prologue(code: &[u8], at: usize) -> bool {
    let ends_function = |inst: Inst| {
        matches!(inst.op(), op::S_TRAP | op::S_SWAP_PC_I64)
            || Control::of(inst.op()).is_some_and(|c| !c.continues())
    };
    let follows_end = |last: &[u8]| without_padding(last) == 0 || Inst::decode(last).is_ok_and(ends_function);
    code[at..].starts_with(&PROLOGUE) && follows_end(&code[at.saturating_sub(4)..at])
}

/// Whether a function is known to start at `address`, by a symbol or by its look.
pub(super) fn starts_function(object: &CodeObject, address: Addr) -> bool {
    object.symbols.binary_search_by_key(&address, |symbol| symbol.address).is_ok()
        || address.0.is_multiple_of(4)
            && object.section_at(address).is_some_and(|s| is_prologue(s.bytes, (address - s.start) as usize))
}

pub(super) fn without_padding(bytes: &[u8]) -> usize {
    let (words, odd_bytes) = bytes.as_chunks();
    if odd_bytes.iter().any(|&byte| byte != 0) {
        return bytes.len();
    }
    let is_padding =
        |word| matches!(u32::from_le_bytes(word), padding::ZERO | padding::CODE_END | padding::NOP);
    words.iter().rposition(|&word| !is_padding(word)).map_or(0, |last| 4 * last + 4)
}

/// Branches that leave the span are left in `jumps`.
fn scan<'a>(object: &CodeObject, span: &Span<'a>, filter: &Filter) -> Result<Function<'a>, Error> {
    let mut stop = without_padding(span.bytes).max(span.code_size);
    loop {
        let mut function =
            Function { start: span.start, starts: WordSet::covering(stop), ..Function::default() };
        function.marks.reserve(stop / 48);
        let mut terminator_end = None;
        let end = isa::scan(span.bytes, stop, filter, &mut function.starts.0, |at, inst| {
            function.marks.push(Mark::new(Offset(at), &inst));
        });
        let mut end = end.map_err(|(at, error)| {
            let address = span.start + Offset(at);
            Error::malformed(format_args!("at {address} in `{}`: {error}", object.name_at(address)))
        })?;
        function.code = &span.bytes[..end];
        if let Some(last) =
            function.marks.last().filter(|mark| Control::of(mark.op).is_some_and(|c| !c.continues()))
        {
            terminator_end = Some((last.at + function.inst(last.at).size()).index());
        }
        if terminator_end != Some(end) {
            (end, function.runs_off) = through_first_trap(&mut function, span.bytes);
            function.code = &span.bytes[..end];
        }
        match link_branches(object, &mut function, span.bytes.len())? {
            Some(label_in_padding) => stop = label_in_padding.index() + 1,
            None => return Ok(function),
        }
    }
}

/// Without a terminator, execution runs into the padding, which so becomes part of the function.
/// Returns the new end, and whether nothing stops execution before it.
fn through_first_trap(function: &mut Function, span: &[u8]) -> (usize, bool) {
    let last = function.previous(function.size());
    let mut trapped = last.is_some_and(|at| function.word(at) == padding::ZERO);
    let mut end = function.size();
    while !trapped && end.index() + 4 <= span.len() {
        trapped = word(span, end) != padding::NOP;
        function.starts.0.resize(end.index() / 256 + 1, 0);
        function.starts.insert(end);
        end = end + 4;
    }
    (end.index(), !trapped)
}

/// Notes the labels. Returns the last one that lies in the padding, which must then be scanned too.
fn link_branches(
    object: &CodeObject,
    function: &mut Function,
    span_size: usize,
) -> Result<Option<Offset>, Error> {
    let mut labels = WordSet::covering(function.code.len());
    let (mut in_padding, mut outward) = (None, Vec::new());
    for &mark in &function.marks {
        let Some(target) = function.branch_target(mark) else { continue };
        match function.offset_of(target) {
            Some(at) if function.starts_instruction(at) => labels.insert(at),
            Some(_) => return Err(stray_branch(object, function.start + mark.at)),
            None if ((target - function.start) as u64) < span_size as u64 / 4 * 4 => {
                in_padding = in_padding.max(Some(Offset((target - function.start) as u32)));
            }
            None => outward.push(super::Jump::to(mark.at, target)),
        }
    }
    (function.labels, function.jumps) = (labels, outward.into());
    Ok(in_padding)
}

pub(super) fn stray_branch(object: &CodeObject, address: Addr) -> Error {
    refusal(object, address, None, "its target is not the start of an instruction")
}

/// Makes one function of all that branch or fall into each other, and of those between them.
fn join<'a>(
    object: &CodeObject<'a>,
    spans: &[Span<'a>],
    pieces: Vec<Function<'a>>,
    filter: &Filter,
) -> Result<Vec<Function<'a>>, Error> {
    // For each piece: the last one it is joined to, and how far into it a branch reaches.
    let mut last: Vec<usize> = (0..pieces.len()).collect();
    let mut reached: Vec<Addr> = pieces.iter().map(|piece| piece.range().end).collect();
    for (index, piece) in pieces.iter().enumerate() {
        let fall_through = piece.runs_off.then(|| piece.range().end);
        for target in piece.jumps.iter().flat_map(|jump| jump.targets.iter().copied()).chain(fall_through) {
            let Some(other) = spans.partition_point(|span| span.start <= target).checked_sub(1) else {
                continue;
            };
            if spans[other].run == spans[index].run
                && (0..spans[other].bytes.len() as i64).contains(&(target - spans[other].start))
            {
                last[index.min(other)] = last[index.min(other)].max(index.max(other));
                reached[other] = reached[other].max(target.offset(1));
            }
        }
    }

    let mut functions = Vec::with_capacity(pieces.len());
    let (mut first, mut until) = (0, 0);
    for (index, piece) in pieces.into_iter().enumerate() {
        until = until.max(last[index]);
        if index < until {
            continue;
        }
        let start = spans[first].start;
        functions.push(match object.code_at(start).filter(|_| first < index) {
            Some(code) => {
                let bytes = &code[..(spans[index].start - start) as usize + spans[index].bytes.len()];
                scan(
                    object,
                    &Span { start, bytes, code_size: (reached[index] - start) as usize, run: 0 },
                    filter,
                )?
            }
            None => piece,
        });
        first = index + 1;
    }

    // What still leaves its function crosses data or a section's end, so neither side can move.
    for index in 0..functions.len() {
        for jump in functions[index].jumps.clone() {
            let target = jump.targets[0];
            let other = enter(&mut functions, target, EntryKind::Callable)
                .ok_or_else(|| stray_branch(object, functions[index].start + jump.at))?;
            functions[other].pin = Some(Pin::BranchAcrossSections);
            functions[index].pin = Some(Pin::BranchAcrossSections);
        }
    }
    Ok(functions)
}

/// Within a section, functions that fall into each other are one already.
fn pin_falls_across_sections(functions: &mut [Function]) {
    for index in 1..functions.len() {
        if let [before, after] = &mut functions[index - 1..=index]
            && before.runs_off
            && before.range().end == after.start
        {
            (before.pin, after.pin) = (Some(Pin::BranchAcrossSections), Some(Pin::BranchAcrossSections));
            before.falls_out = true;
            after.add_entry(Offset(0), EntryKind::Callable);
        }
    }
}

/// Makes `address` an entry if an instruction starts there, and returns its function's index.
pub(super) fn enter(functions: &mut [Function], address: Addr, kind: EntryKind) -> Option<usize> {
    let index = index_at(functions, address)?;
    let function = &mut functions[index];
    let at = function.offset_of(address).filter(|&at| function.starts_instruction(at))?;
    function.add_entry(at, kind);
    Some(index)
}

fn add_entries(object: &CodeObject, functions: &mut [Function]) -> Result<(), Error> {
    let mut kernels = object.kernels.iter().zip(0..).peekable();
    let mut symbols = object.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function).peekable();
    for function in functions.iter_mut() {
        let Range { start, end } = function.range();
        while let Some((kernel, index)) = kernels.next_if(|(kernel, _)| kernel.entry < end) {
            let at = function.offset_of(kernel.entry).ok_or_else(|| {
                Error::malformed(format_args!("the entry of kernel `{}` lies in a data object", kernel.name))
            })?;
            function.add_entry(at, EntryKind::Kernel(index));
            let second = at + ENTRY_ALIGNMENT as u32;
            if kernel.descriptor.preloads_arguments() && skips_padding_to(function, at, second) {
                function.add_entry(second, EntryKind::Preload(index));
            }
        }
        while let Some(symbol) = symbols.next_if(|symbol| symbol.address < end) {
            let at = Offset((symbol.address - start) as u32);
            if !function.has_entry(at) {
                function.add_entry(at, EntryKind::Callable);
            }
        }
        if !function.has_entry(Offset(0)) {
            function.add_entry(Offset(0), EntryKind::Callable);
        }
    }
    if let Some((kernel, _)) = kernels.next() {
        return Err(Error::malformed(format_args!(
            "the entry of kernel `{}` lies in a data object",
            kernel.name
        )));
    }

    let mut targets: Vec<_> = object.relocations.iter().flat_map(|relocation| relocation.target).collect();
    targets.sort_by_number(|target| target.0);
    targets.dedup();
    for target in targets {
        let is_kernel = object.kernels.binary_search_by_key(&target, |kernel| kernel.entry).is_ok();
        let Some(index) = index_at(functions, target).filter(|_| !is_kernel) else { continue };
        let function = &mut functions[index];
        let at = Offset((target - function.start) as u32);
        if !function.has_entry(at)
            && !is_behind_a_jump(function, at)
            && !is_prologue(function.code, at.index())
        {
            // It may as well be a pointer to data less an offset, so it must stay as it is.
            function.pin = Some(Pin::AmbiguousAddress);
        }
        enter(functions, target, EntryKind::Callable);
    }
    Ok(())
}

/// Whether an instruction starts at `at` that nothing falls into, padding aside.
fn is_behind_a_jump(function: &Function, at: Offset) -> bool {
    function.starts_instruction(at)
        && (function.previous(Offset(without_padding(&function.code[..at.index()]) as u32))).is_none_or(
            |last| Control::of(function.inst(last).op()).is_some_and(|control| !control.continues()),
        )
}

/// Whether the code at `entry` is a prologue padded with `s_nop` up to `second`.
fn skips_padding_to(function: &Function, entry: Offset, second: Offset) -> bool {
    let is_nop = |at| function.starts_instruction(at) && function.word(at) == padding::NOP;
    function.starts_instruction(second)
        && is_nop(Offset(second.0 - 4))
        && function.marks_in(entry..second).iter().all(|mark| mark.op != op::S_ENDPGM)
}
