// Disassembles one candidate encoding per input line (four hex words) with LLVM and prints what LLVM knows of it:
// the number of results | each operand's register and type | implicit reads | implicit writes | assembly text.
// A rejected candidate gives an empty line.
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/raw_ostream.h"
#include <cstdio>
using namespace llvm;

extern "C" void LLVMInitializeAMDGPUTargetInfo(), LLVMInitializeAMDGPUTargetMC(), LLVMInitializeAMDGPUDisassembler();

int main() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  Triple triple("amdgcn-amd-amdhsa");
  std::string error;
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  auto *registers = target->createMCRegInfo(triple);
  auto *syntax = target->createMCAsmInfo(*registers, triple, MCTargetOptions());
  auto *subtarget = target->createMCSubtargetInfo(triple, "gfx1250", "+real-true16");
  auto *opcodes = target->createMCInstrInfo();
  MCContext context(triple, syntax, registers, subtarget);
  auto *disassembler = target->createMCDisassembler(*subtarget, context);
  auto *printer = target->createMCInstPrinter(triple, 0, *syntax, *opcodes, *registers);

  uint32_t words[4];
  while (scanf("%x %x %x %x", words, words + 1, words + 2, words + 3) == 4) {
    MCInst inst;
    uint64_t size;
    if (disassembler->getInstruction(inst, size, {(uint8_t *)words, sizeof words}, 0, nulls()) != MCDisassembler::Success) {
      outs() << "\n";
      continue;
    }
    const MCInstrDesc &desc = opcodes->get(inst.getOpcode());
    outs() << desc.getNumDefs() << "|";
    for (unsigned i = 0; i < desc.getNumOperands() && i < inst.getNumOperands(); i++) {
      const MCOperand &operand = inst.getOperand(i);
      outs() << (operand.isReg() ? registers->getName(operand.getReg()) : "-") << ":"
             << int(desc.operands()[i].OperandType) << " ";
    }
    outs() << "|";
    for (auto reg : desc.implicit_uses()) outs() << registers->getName(reg) << " ";
    outs() << "|";
    for (auto reg : desc.implicit_defs()) outs() << registers->getName(reg) << " ";
    outs() << "|";
    printer->printInst(&inst, 0, "", *subtarget, outs());
    outs() << "\n";
  }
}
