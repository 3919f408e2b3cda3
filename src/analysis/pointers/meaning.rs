//! Decides what a builder means from what is done with its values.

use std::collections::BTreeSet;

use super::Meaning;
use super::requests::Request;
use crate::address::Addr;
use crate::analysis::discover::starts_function;
use crate::code_object::CodeObject;

/// What is done with the values made from one builder.
#[derive(Default)]
pub(super) struct Uses {
    pub jumped_to: BTreeSet<Addr>,
    /// Stored, compared, or left in registers when control leaves the function.
    pub escaped: BTreeSet<Addr>,
    /// Used as addresses of data, or as operands of arithmetic that is not followed.
    pub bases: BTreeSet<Addr>,
    pub addresses_data: bool,
    pub feeds_prefetch: bool,
    pub computes_jump: bool,
    pub stores_computed_value: bool,
    pub leaves_computed_value: bool,
}

/// The meaning of a builder that read `pc`.
///
/// Where it could mean either code or data, its value is kept and the code stays put, which is
/// right in both cases.
pub(super) fn decide(object: &CodeObject, pc: Addr, mut uses: Uses, requests: &mut Vec<Request>) -> Meaning {
    let in_code = |address: &Addr| object.section_at(*address).is_some();
    let is_function = |address: &Addr| starts_function(object, *address);
    let mut request = |kind: fn(Addr) -> Request, addresses: &mut dyn Iterator<Item = &Addr>| {
        requests.extend(addresses.copied().filter(in_code).map(kind));
    };
    if uses.escaped.len() > 1 || !uses.jumped_to.is_empty() {
        // The bare PC, left behind in a register.
        uses.escaped.retain(|address| *address != pc || uses.computes_jump);
    }
    let (mut values, mut functions) = (uses.jumped_to.clone(), uses.jumped_to.clone());
    values.extend(&uses.escaped);
    functions.extend(uses.escaped.iter().copied().filter(is_function));

    if uses.computes_jump {
        request(Request::Open, &mut uses.bases.iter());
        request(Request::Pin, &mut values.iter());
        return Meaning::Fixed;
    }
    if uses.addresses_data {
        // Compilers fold negative offsets into a builder, so the value may lie anywhere.
        request(Request::Data, &mut uses.bases.iter());
        // It may be a function pointer all the same, as a pointer to a member is.
        request(Request::Pin, &mut functions.iter());
        if uses.stores_computed_value || uses.leaves_computed_value {
            request(Request::OpenIfJumpedTo, &mut uses.bases.iter().filter(|base| is_function(base)));
        }
        return Meaning::Fixed;
    }
    if uses.feeds_prefetch && functions.is_empty() {
        return Meaning::Hint;
    }
    // What is computed from a function pointer and merely left in a register is a by-product, such as a tag test.
    if uses.stores_computed_value || uses.leaves_computed_value && functions.is_empty() {
        request(Request::OpenIfJumpedTo, &mut uses.bases.iter());
        request(
            Request::Pin,
            &mut values.iter().filter(|value| !uses.bases.contains(value) || functions.contains(value)),
        );
        return Meaning::Fixed;
    }
    match values.first() {
        Some(&value) if values.len() == 1 && !functions.is_empty() => {
            request(Request::Enter, &mut uses.escaped.iter());
            Meaning::Code(value)
        }
        _ => {
            request(Request::Pin, &mut values.iter());
            Meaning::Fixed
        }
    }
}
