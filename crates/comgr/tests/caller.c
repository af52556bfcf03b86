/* Rewrites standard input to standard output, and checks the library's answers on the way. */
#include <amd_comgr_hotswap.h>
#include <assert.h>
#include <stdio.h>
#include <string.h>

#define OK(call) assert(amd_comgr_##call == AMD_COMGR_STATUS_SUCCESS)
#define INVALID(call) assert(amd_comgr_##call == AMD_COMGR_STATUS_ERROR_INVALID_ARGUMENT)

static char bytes[1 << 20];

int main(void) {
    size_t size = fread(bytes, 1, sizeof bytes, stdin), length;
    amd_comgr_data_t input, plain, output = {0};
    char isa[64];
    const char *text;
    OK(create_data(AMD_COMGR_DATA_KIND_EXECUTABLE, &input));
    INVALID(get_data_isa_name(input, &length, NULL));
    OK(set_data(input, size, bytes));
    OK(get_data_isa_name(input, &length, NULL));
    assert(length == sizeof "amdgcn-amd-amdhsa--gfx1250");
    OK(get_data_isa_name(input, &length, isa));

    OK(create_data(AMD_COMGR_DATA_KIND_BYTES, &plain));
    OK(set_data(plain, size, bytes));
    amd_comgr_hotswap_rewrite_options_t too_short = {8, 0}, unknown = {sizeof unknown, 4};
    INVALID(hotswap_rewrite(plain, isa, isa, &output));
    INVALID(hotswap_rewrite(input, NULL, isa, &output));
    INVALID(hotswap_rewrite(input, isa, isa, NULL));
    INVALID(hotswap_rewrite_with_options(input, isa, isa, NULL, &output));
    INVALID(hotswap_rewrite_with_options(input, isa, isa, &too_short, &output));
    INVALID(hotswap_rewrite_with_options(input, isa, isa, &unknown, &output));
    assert(output.handle == 0);
    OK(status_string(AMD_COMGR_STATUS_ERROR_INVALID_ARGUMENT, &text));
    assert(!strcmp(text, "INVALID_ARGUMENT"));

    amd_comgr_hotswap_rewrite_options_t stubs = {
        sizeof stubs, AMD_COMGR_HOTSWAP_REWRITE_FLAG_ENTRY_TRAMPOLINES};
    amd_comgr_data_t again;
    amd_comgr_data_kind_t kind;
    OK(hotswap_rewrite(input, isa, isa, &output));
    OK(hotswap_rewrite_with_options(output, isa, isa, &stubs, &again));
    OK(get_data_kind(again, &kind));
    assert(kind == AMD_COMGR_DATA_KIND_EXECUTABLE);
    OK(release_data(input));
    INVALID(release_data(input));
    OK(get_data(again, &size, NULL));
    OK(get_data(again, &size, bytes));
    return fwrite(bytes, 1, size, stdout) != size;
}
