// Writes an input stream to standard output: `generate F1 65536`.
//
// Element i of stream Us is a hash of i and s. Fs is its top 24 bits, as a float below 1.
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  if (argc != 3)
    errx(2, "usage: generate STREAM COUNT");
  uint32_t seed = atoi(argv[1] + 1), count = atoi(argv[2]);
  for (uint32_t i = 0; i < count; i++) {
    uint32_t u = (i + (seed << 24)) * 2654435761u;
    u = (u ^ u >> 15) * 2654435761u;
    u ^= u >> 15;
    float f = (u >> 8) * 0x1p-24f;
    fwrite(argv[1][0] == 'F' ? (void *)&f : (void *)&u, 4, 1, stdout);
  }
  return fflush(stdout) || ferror(stdout);
}
