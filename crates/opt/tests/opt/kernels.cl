// Between them, these have loads of every kind, a loop, a barrier, divisions and cross-lane moves.

static void barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

kernel void smooth(global const float *in, global float *out, int trips) {
    local float tile[256];
    unsigned id = __builtin_amdgcn_workitem_id_x();
    float sum = 0;
    for (int trip = 0; trip < trips; trip++) {
        tile[id] = in[id + 4 * trip];
        barrier();
        sum += tile[id ^ 65] / (2 + __builtin_fabsf(tile[id ^ 3]));
        barrier();
    }
    out[id] = sum;
}

kernel void mix(global const unsigned *in, global unsigned *out, unsigned divisor) {
    unsigned id = __builtin_amdgcn_workitem_id_x();
    unsigned value = in[id] / divisor + in[in[id + 1] & 255];
    value += __builtin_amdgcn_update_dpp(0, value, 0x111, 15, 15, 0);
    if (value & 4)
        value ^= in[__builtin_amdgcn_readfirstlane(value) & 255];
    out[id] = value;
}
