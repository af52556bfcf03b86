// Built twice, with different values of ID. Both builds have the same size and layout.
extern "C" __attribute__((global)) void identify(unsigned long* results) {
    results[0] = ID;
    results[1] = __builtin_amdgcn_s_getpc();
}
