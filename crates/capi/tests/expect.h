#pragma once

#include <rocjitsu/rocjitsu.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                                          \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      fprintf(stderr, "%s:%d: %s\n%s\n", __FILE__, __LINE__, #condition, wavesmith_last_error());  \
      exit(1);                                                                                     \
    }                                                                                              \
  } while (0)
#define OK(call) EXPECT((call) == ROCJITSU_STATUS_SUCCESS)
#define FAILS(call, status, text)                                                                  \
  EXPECT((call) == ROCJITSU_STATUS_##status && strstr(wavesmith_last_error(), text))
#define JSON(...) #__VA_ARGS__

// For gfx942: v1 = 4 * lane, then stores lane + workgroup id at 0x9000 + v1.
static const uint32_t STORE_IDS[] __attribute__((unused)) = {
    0x24020082, 0x68000002, 0xbe8000ff, 0x9000, 0xbe810080, 0xdc708000, 0x00000001, 0xbf810000,
};
