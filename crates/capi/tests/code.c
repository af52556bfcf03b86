// Decoding, against llvm-objdump.
#include "expect.h"

#include <sys/mman.h>

static void one_instruction(void) {
  // It ends with its page, so reading past it would crash.
  char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(!mprotect(pages + 4096, 4096, PROT_NONE));
  uint32_t *words = memcpy(pages + 4088, STORE_IDS + 2, 8);

  rj_code_decoder_t *decoder;
  rj_code_inst_t *inst;
  char text[64];
  OK(rj_code_decoder_create_for_target("gfx942", &decoder));
  OK(rj_code_decoder_decode(decoder, words, &inst));
  OK(rj_code_inst_disassemble(inst, text, sizeof text));
  EXPECT(!strcmp(text, "s_mov_b32 s0, 0x9000") && !strcmp(rj_code_inst_mnemonic(inst), "s_mov_b32"));
  EXPECT(rj_code_inst_size(inst) == 8 && !rj_code_inst_next(inst));
  FAILS(rj_code_inst_disassemble(inst, text, 6), OUT_OF_RESOURCES, "21 bytes");
  EXPECT(!strcmp(text, "s_mov"));
  rj_code_inst_destroy(inst);
  EXPECT(rj_code_decoder_decode(decoder, (uint32_t[8]){~0u}, &inst) == ROCJITSU_STATUS_ERROR && !inst);
  rj_code_decoder_destroy(decoder);
  FAILS(rj_code_decoder_create(ROCJITSU_CODE_TARGET_RV64I, &decoder), ERROR, "rv64i");
  FAILS(rj_code_decoder_create(99, &decoder), INVALID_ARGUMENT, "99");
}

static void blocks(void) {
  rj_code_executable_t *executable;
  rj_code_object_t *object;
  rj_code_inst_list_t *instructions;
  rj_code_basic_block_list_t *list;
  FAILS(rj_code_executable_create("usr/include/wavesmith.h", &executable), INVALID_CODE_OBJECT, "not a code object");
  OK(rj_code_executable_create("kernels.hsaco", &executable));
  EXPECT(rj_code_executable_num_code_objects(executable, ROCJITSU_CODE_TARGET_GFX942) == 1);
  EXPECT(rj_code_executable_num_code_objects(executable, ROCJITSU_CODE_TARGET_GFX950) == 0);
  OK(rj_code_executable_get_code_object(executable, ROCJITSU_CODE_TARGET_GFX942, 0, &object));
  rj_code_executable_destroy(executable);
  FAILS(rj_code_inst_list_create(object, ROCJITSU_CODE_TARGET_GFX90A, &instructions), INVALID_ARGUMENT, "gfx942");
  OK(rj_code_inst_list_create(object, ROCJITSU_CODE_TARGET_GFX942, &instructions));
  OK(rj_code_basic_block_list_create(object, ROCJITSU_CODE_TARGET_GFX942, &list));
  rj_code_inst_list_destroy(instructions);
  rj_code_object_destroy(object);
  rj_code_object_release(object);

  FILE *listing = popen("llvm-objdump-22 --disassemble-symbols=scan kernels.hsaco | grep // | sed 's, *//.*,,'", "r");
  char ours[256] = "", theirs[256];
  uint64_t offset = 0;
  uint32_t index = 0;
  for (; strcmp(ours, "s_endpgm"); index++) {
    rj_code_basic_block_t *block;
    OK(rj_code_basic_block_list_get(list, index, &block));
    EXPECT(rj_code_basic_block_start_offset(block) == offset);
    offset += rj_code_basic_block_size(block);
    uint32_t count = 0;
    for (const rj_code_inst_t *inst = rj_code_basic_block_first_inst(block); inst; inst = rj_code_inst_next(inst)) {
      OK(rj_code_inst_disassemble(inst, ours, sizeof ours));
      EXPECT(fscanf(listing, " %255[^\n]", theirs) == 1 && !strcmp(ours, theirs));
      EXPECT(!strstr(ours, "branch") || !rj_code_inst_next(inst));
      count++;
    }
    EXPECT(count == rj_code_basic_block_num_instructions(block));
    rj_code_basic_block_destroy(block);
    rj_code_basic_block_release(block);
  }
  EXPECT(index >= 3 && index <= rj_code_basic_block_list_size(list));
  rj_code_basic_block_list_destroy(list);
}

int main(void) {
  one_instruction();
  blocks();
}
