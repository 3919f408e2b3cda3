/* The part of the HSA runtime's ABI that this project uses, declared afresh so that it builds
 * without ROCm. tests/runtime/abi.rs holds every constant, slot and signature here against the
 * runtime's own headers. */

/* No includes, so that libclang alone can read this file. */
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;
typedef __SIZE_TYPE__ size_t;

typedef uint32_t hsa_status_t;
typedef int hsa_file_t;

typedef struct { uint64_t handle; } hsa_agent_t;
typedef struct { uint64_t handle; } hsa_isa_t;
typedef struct { uint64_t handle; } hsa_executable_t;
typedef struct { uint64_t handle; } hsa_executable_symbol_t;
typedef struct { uint64_t handle; } hsa_code_object_t;
typedef struct { uint64_t handle; } hsa_code_object_reader_t;
typedef struct { uint64_t handle; } hsa_loaded_code_object_t;

enum {
  HSA_STATUS_SUCCESS = 0,
  HSA_STATUS_ERROR = 0x1000,
  HSA_STATUS_ERROR_INVALID_ARGUMENT = 0x1001,
  HSA_STATUS_ERROR_INVALID_AGENT = 0x1004,
  HSA_STATUS_ERROR_OUT_OF_RESOURCES = 0x1008,
  HSA_STATUS_ERROR_NOT_INITIALIZED = 0x100B,
  HSA_STATUS_ERROR_INVALID_CODE_OBJECT = 0x1010,
  HSA_STATUS_ERROR_INVALID_EXECUTABLE = 0x1011,
  HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER = 0x1021,

  HSA_AGENT_INFO_DEVICE = 17,
  HSA_AGENT_INFO_ISA = 19,
  HSA_AMD_AGENT_INFO_ASIC_REVISION = 0xA012,
  HSA_DEVICE_TYPE_GPU = 1,

  HSA_ISA_INFO_NAME_LENGTH = 0,
  HSA_ISA_INFO_NAME = 1,

  HSA_PROFILE_FULL = 1,
  HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT = 0,

  HSA_EXECUTABLE_SYMBOL_INFO_TYPE = 0,
  HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH = 1,
  HSA_EXECUTABLE_SYMBOL_INFO_NAME = 2,
  HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT = 22,
  HSA_SYMBOL_KIND_KERNEL = 1,

  HSA_EXTENSION_AMD_LOADER = 0x201,
  HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE = 9,
  HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE = 10,
  HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH = 11,
  HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI = 12,
};

typedef struct {
  uint32_t major_id;
  /* The size of the table in bytes. */
  uint32_t minor_id;
  uint32_t step_id;
  uint32_t reserved;
} ApiTableVersion;

/* Slot NAME holds the function hsa_NAME. The runtime's table may be longer. */
typedef struct {
  ApiTableVersion version;
  hsa_status_t (*init)(void);
  hsa_status_t (*shut_down)(void);
  size_t unused_a[2];
  hsa_status_t (*system_get_extension_table)(uint16_t extension, uint16_t major, uint16_t minor, void *table);
  hsa_status_t (*iterate_agents)(hsa_status_t (*visit)(hsa_agent_t, void *), void *context);
  hsa_status_t (*agent_get_info)(hsa_agent_t, uint32_t attribute, void *value);
  size_t unused_b[70];
  hsa_status_t (*code_object_deserialize)(void *bytes, size_t size, const char *options, hsa_code_object_t *);
  hsa_status_t (*code_object_destroy)(hsa_code_object_t);
  size_t unused_c[5];
  hsa_status_t (*executable_destroy)(hsa_executable_t);
  hsa_status_t (*executable_load_code_object)(hsa_executable_t, hsa_agent_t, hsa_code_object_t,
                                              const char *options);
  hsa_status_t (*executable_freeze)(hsa_executable_t, const char *options);
  size_t unused_d[6];
  hsa_status_t (*executable_symbol_get_info)(hsa_executable_symbol_t, uint32_t attribute, void *value);
  hsa_status_t (*executable_iterate_symbols)(
      hsa_executable_t, hsa_status_t (*visit)(hsa_executable_t, hsa_executable_symbol_t, void *), void *context);
  size_t unused_e[3];
  hsa_status_t (*system_get_major_extension_table)(uint16_t extension, uint16_t major, size_t size, void *table);
  size_t unused_f[10];
  hsa_status_t (*isa_get_info_alt)(hsa_isa_t, uint32_t attribute, void *value);
  size_t unused_g[5];
  hsa_status_t (*code_object_reader_create_from_file)(hsa_file_t, hsa_code_object_reader_t *);
  hsa_status_t (*code_object_reader_create_from_memory)(const void *bytes, size_t size,
                                                        hsa_code_object_reader_t *);
  hsa_status_t (*code_object_reader_destroy)(hsa_code_object_reader_t);
  hsa_status_t (*executable_create_alt)(uint32_t profile, uint32_t rounding, const char *options,
                                        hsa_executable_t *);
  hsa_status_t (*executable_load_program_code_object)(hsa_executable_t, hsa_code_object_reader_t,
                                                      const char *options, hsa_loaded_code_object_t *);
  hsa_status_t (*executable_load_agent_code_object)(hsa_executable_t, hsa_agent_t, hsa_code_object_reader_t,
                                                    const char *options, hsa_loaded_code_object_t *);
} CoreApiTable;

/* What a tool's OnLoad receives. More tables follow. */
typedef struct {
  ApiTableVersion version;
  CoreApiTable *core_;
} HsaApiTable;

typedef hsa_status_t (*ReaderFromFileRange)(hsa_file_t, size_t offset, size_t size, hsa_code_object_reader_t *);

/* AMD's loader extension as of version 1.2. Slot NAME holds hsa_ven_amd_loader_NAME. */
typedef struct {
  size_t unused[3];
  hsa_status_t (*executable_iterate_loaded_code_objects)(
      hsa_executable_t, hsa_status_t (*visit)(hsa_executable_t, hsa_loaded_code_object_t, void *), void *context);
  hsa_status_t (*loaded_code_object_get_info)(hsa_loaded_code_object_t, uint32_t attribute, void *value);
  ReaderFromFileRange code_object_reader_create_from_file_with_offset_size;
} LoaderTable;
