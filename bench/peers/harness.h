// The command line that both peers share. It follows `wavesmith launch`, with raw files:
//
//     PEER KERNEL GRID BLOCK REPEAT KERNARG...
//
// A peer prints the seconds that each launch took, one to a line.
#pragma once

#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

typedef struct {
  void *buffer; // NULL for a value
  size_t bytes;
  const char *save_as;
  union {
    uint32_t u32;
    float f32;
  };
} Argument;

typedef struct {
  const char *kernel;
  size_t grid[2], block[2];
  int repeat, count;
  Argument arguments[8];
} Launch;

// Huge pages, as wavesmith's own buffers get.
static void *allocate(size_t bytes) {
  const size_t huge = 2 << 20;
  void *memory = aligned_alloc(huge, (bytes + huge - 1) / huge * huge);
  if (!memory)
    err(1, "allocating %zu bytes", bytes);
  madvise(memory, bytes, MADV_HUGEPAGE);
  return memset(memory, 0, bytes);
}

static Argument load(const char *path) {
  struct stat status;
  FILE *file = fopen(path, "rb");
  if (!file || stat(path, &status))
    err(1, "%s", path);
  Argument argument = {.buffer = allocate(status.st_size), .bytes = status.st_size};
  if (fread(argument.buffer, 1, argument.bytes, file) != argument.bytes || fclose(file))
    err(1, "%s", path);
  return argument;
}

static Argument parse_argument(char *text) {
  const char *kind = strsep(&text, ":"), *first = strsep(&text, ":"), *second = strsep(&text, ":");
  Argument argument = {0};
  if (!strcmp(kind, "u32")) {
    argument.u32 = strtoul(first, NULL, 10);
  } else if (!strcmp(kind, "f32")) {
    argument.f32 = strtof(first, NULL);
  } else if (!strcmp(kind, "out")) {
    size_t bytes = 4 * strtoul(text, NULL, 10);
    argument = (Argument){.buffer = allocate(bytes), .bytes = bytes, .save_as = first};
  } else {
    argument = load(first);
    argument.save_as = second;
  }
  return argument;
}

static Launch parse_launch(int argc, char **argv) {
  if (argc < 5 || argc > 13)
    errx(2, "usage: KERNEL GRID BLOCK REPEAT KERNARG...");
  Launch launch = {argv[1], {1, 1}, {1, 1}, atoi(argv[4]), argc - 5, {}};
  sscanf(argv[2], "%zu,%zu", &launch.grid[0], &launch.grid[1]);
  sscanf(argv[3], "%zu,%zu", &launch.block[0], &launch.block[1]);
  for (int i = 0; i < launch.count; i++)
    launch.arguments[i] = parse_argument(argv[5 + i]);
  return launch;
}

static void save_outputs(const Launch *launch) {
  for (const Argument *a = launch->arguments; a < launch->arguments + launch->count; a++) {
    if (!a->save_as)
      continue;
    FILE *file = fopen(a->save_as, "wb");
    if (!file || fwrite(a->buffer, 1, a->bytes, file) != a->bytes || fclose(file))
      err(1, "%s", a->save_as);
  }
}
