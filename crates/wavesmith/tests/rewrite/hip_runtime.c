/* Stands in for HIP, and prints the last bundle that the program registers. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct wrapper { uint32_t magic, version; const char *bundle; };
static const char *last;

void *__hipRegisterFatBinary(struct wrapper *wrapper) { last = wrapper->bundle; return wrapper; }
void __hipRegisterFunction(void) {}
void __hipUnregisterFatBinary(void) {}
void __hipPopCallConfiguration(void) {}
void hipLaunchKernel(void) {}

static uint64_t field(const char *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

int main(void) {
    uint64_t size = 0;
    if (!memcmp(last, "CCOB", 4)) {
        size = last[4] < 3 ? (uint32_t)field(last + 8) : field(last + 8);
    } else {
        const char *entry = last + 32;
        for (uint64_t left = field(last + 24); left; left--, entry += 24 + field(entry + 16))
            if (field(entry) + field(entry + 8) > size) size = field(entry) + field(entry + 8);
    }
    return fwrite(last, 1, size, stdout) != size;
}
