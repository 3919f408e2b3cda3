//! What one instruction does with PC-derived values.

use super::RETURN_ADDRESS;
use super::flow::Flow;
use super::state::{Contents, Origin, Part, Place, State};
use crate::address::{Addr, Offset};
use crate::analysis::BankSet;
use crate::isa::{Class, Format, Inst, Operand, Slot, Sreg, Value, Vgpr, op};

/// The calling convention passes arguments and results in the VGPRs below this.
const ARGUMENT_VGPRS: u16 = 32;
const SCC: Place = Place::Scalar(Sreg::SCC.0);

pub(super) struct Step<'s, 'f, 'p, 'a> {
    pub flow: &'s mut Flow<'f, 'p, 'a>,
    pub state: &'s mut State,
    pub at: Offset,
    pub inst: Inst,
}

impl Step<'_, '_, '_, '_> {
    #[inline(never)]
    pub fn run(mut self) {
        let followed = match self.inst.op() {
            op::S_GET_PC_I64 => {
                let Flow { builders, is_followed, .. } = *self.flow;
                let index = builders.binary_search_by_key(&self.at, |builder| builder.at).ok();
                let index = index.filter(|&index| is_followed(&builders[index]));
                index.map(|index| self.write_pc(Origin::Builder(index as u32)))
            }
            op::S_CALL_I64 => return self.write_pc(Origin::Call(self.at.0)),
            op::S_SET_PC_I64 if self.flow.settled.binary_search(&self.at).is_ok() => return,
            op::S_SET_PC_I64 | op::S_SWAP_PC_I64 | op::S_RFE_I64 => return self.jump(),
            _ if self.state.is_empty() => return,
            op::S_MOV_B32 | op::S_MOV_B64 | op::V_MOV_B32 | op::V_MOV_B64 | op::V_READFIRSTLANE_B32 => {
                self.copy(&[Slot::Src0])
            }
            op::S_CSELECT_B32 | op::S_CSELECT_B64 | op::V_CNDMASK_B32 => self.copy(&[Slot::Src0, Slot::Src1]),
            op::V_DUAL => self.dual_moves(),
            op::V_WRITELANE_B32 => self.write_lane(),
            op::V_READLANE_B32 => self.read_lane(),
            op::S_ADD_NC_U64 => self.add_pair(false),
            op::S_SUB_NC_U64 => self.add_pair(true),
            op::S_ADD_CO_U32 => self.add_low(false),
            op::S_SUB_CO_U32 => self.add_low(true),
            op::S_ADD_CO_CI_U32 => self.add_high(false),
            op::S_SUB_CO_CI_U32 => self.add_high(true),
            _ => None,
        };
        if followed.is_none() {
            self.compute();
        }
    }

    /// The VGPRs that an operand may start at. Most functions never need their modes for it.
    fn vectors(&self, operand: &Operand) -> impl Iterator<Item = Vgpr> + use<> {
        let is_vector = matches!(operand.value, Value::Vgpr { .. });
        let banks = if is_vector { self.flow.facts.modes(self.at).banks } else { BankSet::ANY };
        banks.registers(operand)
    }

    /// The places that one word of an operand may be.
    fn places(&self, operand: &Operand, dword: u8) -> impl Iterator<Item = Place> + use<> {
        let scalar =
            if let Value::Scalar(first) = operand.value { Some(Place::scalar(first + dword)) } else { None };
        let vectors = self.vectors(operand);
        scalar.into_iter().chain(vectors.map(move |first| Place::Vector(first.0 + u16::from(dword))))
    }

    fn read(&self, operand: &Operand, dword: u8) -> Contents {
        let mut contents = Contents::new();
        for place in self.places(operand, dword) {
            contents.extend(self.state.get(place));
            if let Place::Vector(register) = place {
                contents.extend(self.state.lanes(Vgpr(register)));
            }
        }
        if contents.is_empty() { Contents::from_elem(None, 1) } else { contents }
    }

    fn write(&mut self, operand: &Operand, dword: u8, contents: &Contents) {
        let is_certain = self.places(operand, dword).count() == 1;
        for place in self.places(operand, dword) {
            let mut kept = if is_certain { Contents::new() } else { self.state.get(place) };
            if matches!(place, Place::Vector(_)) {
                // The lanes that EXEC disables keep what they hold, which is followed no further.
                for (origin, part) in self.state.get(place).into_iter().flatten() {
                    self.flow.escape(origin, part);
                }
                kept.push(None);
            }
            self.state.set(place, kept.into_iter().chain(contents.iter().copied()).collect());
        }
    }

    fn write_pc(&mut self, origin: Origin) {
        let Some(pair) = self.inst.operand(Slot::Dst) else { return };
        self.write(&pair, 0, &Contents::from_elem(Some((origin, Part::Low(0))), 1));
        self.write(&pair, 1, &Contents::from_elem(Some((origin, Part::High(0))), 1));
    }

    fn constant(&self, operand: &Operand) -> Option<u64> {
        match operand.value {
            Value::Constant(value) => Some(value),
            Value::Scalar(first) => (0..operand.dwords).try_fold(0, |value, dword| {
                Some(
                    value
                        | u64::from(self.flow.facts.constant(first + dword, self.at).value()?)
                            << (32 * dword),
                )
            }),
            _ => None,
        }
    }

    fn copy(&mut self, sources: &[Slot]) -> Option<()> {
        let result = self.inst.operand(Slot::Dst).filter(|_| !self.inst.is_dpp())?;
        let sources = sources.iter().flat_map(|&slot| self.inst.operand(slot));
        let words =
            [0, 1].map(|dword| sources.clone().flat_map(|source| self.read(&source, dword)).collect());
        (0..result.dwords).zip(&words).for_each(|(dword, contents)| self.write(&result, dword, contents));
        Some(())
    }

    /// Follows a VOPD pair whose halves either move or select a value, or have nothing to do with one.
    fn dual_moves(&mut self) -> Option<()> {
        let operands: Vec<_> = self.inst.operands().collect();
        let mut results = Vec::new();
        for (half, op) in operands.chunk_by(|_, next| next.slot != Slot::Dst).zip(self.inst.dual_ops()?) {
            let sources = half.iter().filter(|operand| operand.access.reads());
            let contents: Contents = match op {
                op::V_MOV_B32 | op::V_CNDMASK_B32 => {
                    let values = sources.filter(|source| source.slot != Slot::Src2);
                    values.flat_map(|source| self.read(source, 0)).collect()
                }
                _ if sources.flat_map(|source| self.read(source, 0)).all(|content| content.is_none()) => {
                    Contents::new()
                }
                _ => return None,
            };
            results.push((half[0], contents));
        }
        for (result, contents) in results {
            (0..result.dwords).for_each(|dword| self.write(&result, dword, &contents));
        }
        Some(())
    }

    fn lane(&self, register: Slot) -> Option<Place> {
        let mut registers = self.vectors(&self.inst.operand(register)?);
        let Value::Constant(lane) = self.inst.operand(Slot::Src1)?.value else { return None };
        registers
            .next()
            .filter(|_| registers.next().is_none())
            .map(|register| Place::Lane(register.0, lane as u8 & 31))
    }

    fn write_lane(&mut self) -> Option<()> {
        let contents = self.read(&self.inst.operand(Slot::Src0)?, 0);
        self.state.set(self.lane(Slot::Dst)?, contents);
        Some(())
    }

    fn read_lane(&mut self) -> Option<()> {
        let place @ Place::Lane(register, _) = self.lane(Slot::Src0)? else { return None };
        let lane = self.state.get(place);
        let contents = if lane[..] == [None] { self.state.get(Place::Vector(register)) } else { lane };
        self.write(&self.inst.operand(Slot::Dst)?, 0, &contents);
        Some(())
    }

    /// The operand of an addition that holds an address, and the constant in the other one.
    fn address_and_addend(&self, subtracts: bool) -> Option<(Operand, u64)> {
        let (mut a, mut b) = (self.inst.operand(Slot::Src0)?, self.inst.operand(Slot::Src1)?);
        let is_address = |operand| self.read(operand, 0)[..] != [None];
        if !subtracts && !is_address(&a) {
            (a, b) = (b, a);
        }
        (self.read(&a, 0)[..] != [None]).then(|| self.constant(&b)).flatten().map(|addend| (a, addend))
    }

    /// Maps every part in `contents`; one that `change` does not know becomes `Computed`.
    fn map(contents: Contents, change: impl Fn(Origin, Part) -> Option<Part>) -> Contents {
        let change = |(origin, part)| (origin, change(origin, part).unwrap_or(Part::Computed));
        contents.into_iter().map(|content| content.map(change)).collect()
    }

    fn add_pair(&mut self, subtracts: bool) -> Option<()> {
        let (source, addend) = self.address_and_addend(subtracts)?;
        let addend = if subtracts { addend.wrapping_neg() } else { addend } as i64;
        let words = [0, 1].map(|dword| {
            Self::map(self.read(&source, dword), |_, part| match (dword, part) {
                (0, Part::Low(distance)) => Some(Part::Low(distance.wrapping_add(addend as i32))),
                (1, Part::High(distance)) => Some(Part::High(distance.wrapping_add(addend))),
                _ => None,
            })
        });
        let result = self.inst.operand(Slot::Dst)?;
        (0..).zip(&words).for_each(|(dword, contents)| self.write(&result, dword, contents));
        Some(())
    }

    fn add_low(&mut self, subtracts: bool) -> Option<()> {
        let (source, addend) =
            self.address_and_addend(subtracts).map(|(source, addend)| (source, addend as u32))?;
        let signed = if subtracts { addend.wrapping_neg() } else { addend } as i32;
        let low = |part| if let Part::Low(distance) = part { Some(distance) } else { None };
        let sum =
            Self::map(self.read(&source, 0), |_, part| Some(Part::Low(low(part)?.wrapping_add(signed))));
        let carry = Self::map(self.read(&source, 0), |_, part| {
            Some(Part::Carry { from: low(part)?, addend, subtracts })
        });
        self.write(&self.inst.operand(Slot::Dst)?, 0, &sum);
        self.state.set(SCC, carry);
        Some(())
    }

    fn add_high(&mut self, subtracting: bool) -> Option<()> {
        let (source, high_addend) = self.address_and_addend(subtracting)?;
        let carries = self.state.get(SCC);
        let sum = Self::map(self.read(&source, 0), |origin, part| {
            let Part::High(distance) = part else { return None };
            let mut matching = carries.iter().flatten().filter(|carry| carry.0 == origin);
            match (matching.next()?.1, matching.next()) {
                (Part::Carry { from, addend, subtracts }, None)
                    if from == distance as i32 && subtracts == subtracting =>
                {
                    let addend = (high_addend << 32 | u64::from(addend)) as i64;
                    Some(Part::High(if subtracts {
                        distance.wrapping_sub(addend)
                    } else {
                        distance.wrapping_add(addend)
                    }))
                }
                _ => None,
            }
        });
        self.write(&self.inst.operand(Slot::Dst)?, 0, &sum);
        self.state.set(SCC, Contents::new());
        Some(())
    }

    fn jump(mut self) {
        let pair = self.inst.operand(Slot::Src0);
        let [low, high] = [0, 1]
            .map(|dword| pair.map_or_else(|| Contents::from_elem(None, 1), |pair| self.read(&pair, dword)));
        let (mut targets, mut unknown) = (Vec::new(), low.contains(&None) || high.contains(&None));
        for &(origin, part) in low.iter().chain(&high).flatten() {
            // Contents are in order.
            let has = |contents: &Contents, part| contents.binary_search(&Some((origin, part))).is_ok();
            let is_whole = match part {
                Part::Low(distance) => has(&high, Part::High(distance.into())),
                Part::High(distance) => {
                    i32::try_from(distance).is_ok_and(|distance| has(&low, Part::Low(distance)))
                }
                _ => false,
            };
            // A return address is right by itself only as long as nothing is added to it.
            let is_offset_return =
                matches!((origin, part), (Origin::Call(_), Part::Low(distance)) if distance != 0);
            if !is_whole || is_offset_return {
                self.flow.base(origin, part);
                self.flow.uses(origin).into_iter().for_each(|uses| uses.computes_jump = true);
                self.flow.findings.computed_jumps.push(self.at);
                unknown = true;
            } else if let Some(target) = self.flow.whole(origin, part) {
                self.flow.uses(origin).into_iter().for_each(|uses| uses.jumped_to.extend([target]));
                targets.push(target);
            }
        }

        let is_local = |&target: &Addr| self.flow.facts.function.offset_of(target).is_some();
        let (any_local, all_local) = (targets.iter().any(is_local), targets.iter().all(is_local));
        if unknown || !all_local {
            let target = self.inst.scalar(Slot::Src0).map(Place::scalar);
            for (_, origin, part) in self.state.all().filter(|entry| Some(entry.0) != target) {
                self.flow.escape(origin, part);
            }
        }
        if self.inst.op() == op::S_SWAP_PC_I64 && self.inst.scalar(Slot::Dst) == Some(RETURN_ADDRESS) {
            self.pass_arguments();
        }
        match self.inst.operand(Slot::Dst).filter(|_| self.inst.op() == op::S_SWAP_PC_I64) {
            Some(_) if any_local => self.write_pc(Origin::Call(self.at.0)),
            Some(link) => (0..2).for_each(|dword| self.write(&link, dword, &Contents::new())),
            None => self.forget_return_addresses(),
        }
        let found = self.flow.findings.jumps.entry(self.at).or_default();
        found.0.extend(targets);
        found.1 |= unknown;
    }

    /// Otherwise each return point of a routine would carry the return addresses of all the others.
    fn forget_return_addresses(&mut self) {
        let Some(pair) = self.inst.scalar(Slot::Src0) else { return };
        for place in [pair, pair + 1].map(Place::scalar) {
            let is_kept = |&(origin, _): &(Origin, Part)| !matches!(origin, Origin::Call(_));
            let contents = self.state.get(place).into_iter().map(|content| content.filter(is_kept));
            self.state.set(place, contents.collect());
        }
    }

    /// After a call the argument registers hold results, which are not made from what they held.
    fn pass_arguments(&mut self) {
        let is_argument = |entry: &(Place, _, _)| matches!(entry.0, Place::Vector(..ARGUMENT_VGPRS));
        for (place, origin, part) in self.state.all().filter(is_argument).collect::<Vec<_>>() {
            self.flow.escape(origin, part);
            self.state.set(place, Contents::new());
        }
    }

    /// Any other instruction: memory accesses use or leak a value, and the rest compute with it.
    fn compute(&mut self) {
        let inst = self.inst;
        let accesses_memory =
            matches!(inst.op().class(), Class::Smem | Class::Ds | Class::Vmem | Class::Tensor);
        let makes_mask = inst.op().class() == Class::Valu
            && inst.scalar(Slot::Dst).is_some()
            && !matches!(inst.op(), op::V_READLANE_B32 | op::V_READFIRSTLANE_B32);
        let compares = makes_mask
            || matches!(inst.format(), Format::Sopc | Format::Vopc)
            || inst.operand(Slot::Dst).is_none();
        let mut result = Contents::new();
        for operand in inst.operands().filter(|operand| operand.access.reads()) {
            for (origin, part) in
                (0..operand.dwords).flat_map(|dword| self.read(&operand, dword)).flatten().collect::<Vec<_>>()
            {
                if accesses_memory && operand.slot != Slot::Addr {
                    self.flow.escape(origin, part);
                    self.flow
                        .uses(origin)
                        .into_iter()
                        .for_each(|uses| uses.stores_computed_value |= part == Part::Computed);
                } else if inst.op() == op::S_PREFETCH_INST {
                    self.flow.uses(origin).into_iter().for_each(|uses| uses.feeds_prefetch = true);
                } else if accesses_memory {
                    self.flow.base(origin, part);
                    self.flow.uses(origin).into_iter().for_each(|uses| uses.addresses_data = true);
                } else if !compares {
                    self.flow.base(origin, part);
                    result.push(Some((origin, Part::Computed)));
                } else if part != Part::Computed {
                    // It must stay equal to the same address from any other source.
                    self.flow.escape(origin, part);
                }
            }
        }
        inst.scalar_effects()
            .writes
            .iter()
            .for_each(|register| self.state.set(Place::scalar(register), Contents::new()));
        for operand in inst.operands().filter(|operand| operand.access.writes() && operand.slot == Slot::Dst)
        {
            (0..operand.dwords).for_each(|dword| self.write(&operand, dword, &result));
        }
    }
}
