// The baseline: LLVM's MC layer decoding the executable sections of code objects, and nothing else.
//
// Usage: decode LIMIT FILE...   Decodes at most LIMIT bytes and prints: bytes of code, bytes decoded, seconds.

#include <chrono>
#include <vector>

#include "llvm-c/Target.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Object/ObjectFile.h"

using namespace llvm;

int main(int argc, char **argv) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  Triple triple("amdgcn-amd-amdhsa");
  std::string error;
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  MCRegisterInfo *registers = target->createMCRegInfo(triple);
  MCTargetOptions options;
  MCAsmInfo *syntax = target->createMCAsmInfo(*registers, triple, options);
  MCSubtargetInfo *processor = target->createMCSubtargetInfo(triple, "gfx1250", "+real-true16");
  MCContext context(triple, syntax, registers, processor);
  MCDisassembler *decoder = target->createMCDisassembler(*processor, context);

  ExitOnError check("decode: ");
  uint64_t limit = std::stoull(argv[1]), total = 0, decoded = 0;
  std::vector<std::vector<uint8_t>> sections;
  for (int index = 2; index < argc; index++) {
    auto file = check(object::ObjectFile::createObjectFile(argv[index]));
    for (const object::SectionRef &section : file.getBinary()->sections()) {
      if (!section.isText())
        continue;
      StringRef code = check(section.getContents());
      total += code.size();
      code = code.take_front(limit - decoded);
      decoded += code.size();
      sections.emplace_back(code.bytes_begin(), code.bytes_end());
    }
  }

  // The best of five passes, or of as many as start within five seconds.
  double best = 1e9, spent = 0;
  for (int pass = 0; pass < 5 && spent < 5; pass++) {
    auto start = std::chrono::steady_clock::now();
    for (ArrayRef<uint8_t> code : sections) {
      for (uint64_t offset = 0, size = 0; offset < code.size(); offset += size) {
        MCInst instruction;
        if (!decoder->getInstruction(instruction, size, code.slice(offset), offset, nulls()))
          size = 4;
      }
    }
    double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    best = std::min(best, seconds);
    spent += seconds;
  }
  printf("%lu %lu %.9f\n", total, decoded, best);
}
