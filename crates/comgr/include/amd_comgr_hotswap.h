/* The part of comgr's interface that wavesmith's libamd_comgr provides. Use it in place of
 * amd_comgr.h, not beside it. */
#ifndef AMD_COMGR_HOTSWAP_H
#define AMD_COMGR_HOTSWAP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    AMD_COMGR_STATUS_SUCCESS = 0,
    AMD_COMGR_STATUS_ERROR = 1,
    AMD_COMGR_STATUS_ERROR_INVALID_ARGUMENT = 2,
    AMD_COMGR_STATUS_ERROR_OUT_OF_RESOURCES = 3,
} amd_comgr_status_t;

typedef enum {
    AMD_COMGR_DATA_KIND_UNDEF = 0,
    AMD_COMGR_DATA_KIND_RELOCATABLE = 7,
    AMD_COMGR_DATA_KIND_EXECUTABLE = 8,
    AMD_COMGR_DATA_KIND_BYTES = 9,
} amd_comgr_data_kind_t;

typedef enum {
    AMD_COMGR_HOTSWAP_REWRITE_FLAG_NONE = 0,
    AMD_COMGR_HOTSWAP_REWRITE_FLAG_ENTRY_TRAMPOLINES = 1,
    AMD_COMGR_HOTSWAP_REWRITE_FLAG_STRICT_MODE = 2,
} amd_comgr_hotswap_rewrite_flag_t;

typedef struct {
    uint64_t handle;
} amd_comgr_data_t;

typedef struct {
    size_t size; /* of this structure */
    uint64_t flags;
} amd_comgr_hotswap_rewrite_options_t;

amd_comgr_status_t amd_comgr_status_string(amd_comgr_status_t status, const char **text);
amd_comgr_status_t amd_comgr_create_data(amd_comgr_data_kind_t kind, amd_comgr_data_t *data);
amd_comgr_status_t amd_comgr_release_data(amd_comgr_data_t data);
amd_comgr_status_t amd_comgr_get_data_kind(amd_comgr_data_t data, amd_comgr_data_kind_t *kind);
amd_comgr_status_t amd_comgr_set_data(amd_comgr_data_t data, size_t size, const char *bytes);

/* With a null buffer, these store the size that is needed. With a buffer, they fill *size bytes. */
amd_comgr_status_t amd_comgr_get_data(amd_comgr_data_t data, size_t *size, char *bytes);
amd_comgr_status_t amd_comgr_get_data_isa_name(amd_comgr_data_t data, size_t *size, char *name);

/* On success the caller releases *output. On failure it is not written. */
amd_comgr_status_t amd_comgr_hotswap_rewrite(amd_comgr_data_t input, const char *source_isa_name,
                                             const char *target_isa_name, amd_comgr_data_t *output);
amd_comgr_status_t amd_comgr_hotswap_rewrite_with_options(
    amd_comgr_data_t input, const char *source_isa_name, const char *target_isa_name,
    const amd_comgr_hotswap_rewrite_options_t *options, amd_comgr_data_t *output);

#ifdef __cplusplus
}
#endif

#endif
