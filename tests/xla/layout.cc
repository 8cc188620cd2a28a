// Compiles only if our declarations agree with the c_api.h of the jaxlib release at hand.
#if __has_include(<xla/ffi/api/c_api.h>)
#include "core/adapters/xla/abi.h"

#include <xla/ffi/api/c_api.h>

#define SAME(ours, member, theirs, their_member)                                                   \
  static_assert(offsetof(ours, member) == offsetof(XLA_FFI_##theirs, their_member) &&              \
                sizeof(ours::member) == sizeof(XLA_FFI_##theirs::their_member))
#define EQUAL(ours, theirs) static_assert(int64_t{ours} == int64_t{XLA_FFI_##theirs})

EQUAL(XLA_MAJOR, API_MAJOR);
static_assert(XLA_FFI_API_MINOR >= XLA_OLDEST_MINOR && XLA_FFI_API_MINOR <= XLA_NEWEST_MINOR);
EQUAL(XLA_FRAME_SIZE, CallFrame_STRUCT_SIZE);
EQUAL(XLA_SIZE(xla_metadata, traits), Metadata_STRUCT_SIZE);
EQUAL(XLA_EXTENSION_METADATA, Extension_Metadata);
EQUAL(XLA_TRAIT_COMMAND_BUFFER, HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE);
EQUAL(XLA_BUFFER, ArgType_BUFFER);
EQUAL(XLA_BUFFER, RetType_BUFFER);
EQUAL(XLA_TOKEN, DataType_TOKEN);
EQUAL(XLA_ATTR_ARRAY, AttrType_ARRAY);
EQUAL(XLA_ATTR_DICT, AttrType_DICTIONARY);
EQUAL(XLA_ATTR_SCALAR, AttrType_SCALAR);
EQUAL(XLA_ATTR_STRING, AttrType_STRING);

#define STAGE(name) EQUAL(XLA_##name, ExecutionStage_##name)
STAGE(INSTANTIATE);
STAGE(PREPARE);
STAGE(INITIALIZE);
STAGE(EXECUTE);

#define CODE(name) EQUAL(XLA_##name, Error_Code_##name)
CODE(UNKNOWN);
CODE(INVALID_ARGUMENT);
CODE(NOT_FOUND);
CODE(RESOURCE_EXHAUSTED);
CODE(FAILED_PRECONDITION);
CODE(OUT_OF_RANGE);
CODE(UNIMPLEMENTED);
CODE(INTERNAL);
CODE(UNAVAILABLE);

#define NUMBER(ours, theirs) NUMBER_OF_##ours = (theirs),
enum { XLA_DTYPE_LIST(NUMBER) };
#define DTYPE(ours, theirs) EQUAL(NUMBER_OF_STITCH_##ours, DataType_##theirs)
DTYPE(PRED, PRED);
DTYPE(I8, S8);
DTYPE(I16, S16);
DTYPE(I32, S32);
DTYPE(I64, S64);
DTYPE(U8, U8);
DTYPE(U16, U16);
DTYPE(U32, U32);
DTYPE(U64, U64);
DTYPE(F16, F16);
DTYPE(F32, F32);
DTYPE(F64, F64);
DTYPE(BF16, BF16);
DTYPE(C64, C64);
DTYPE(C128, C128);
DTYPE(F8E4M3, F8E4M3FN);
DTYPE(F8E5M2, F8E5M2);

SAME(xla_version, major, Api_Version, major_version);
SAME(xla_version, minor, Api_Version, minor_version);
SAME(xla_buffer, dtype, Buffer, dtype);
SAME(xla_buffer, data, Buffer, data);
SAME(xla_buffer, rank, Buffer, rank);
SAME(xla_buffer, shape, Buffer, dims);
SAME(xla_buffers, count, Args, size);
SAME(xla_buffers, kinds, Args, types);
SAME(xla_buffers, items, Args, args);
SAME(xla_buffers, count, Rets, size);
SAME(xla_buffers, kinds, Rets, types);
SAME(xla_buffers, items, Rets, rets);
SAME(xla_span, data, ByteSpan, ptr);
SAME(xla_span, length, ByteSpan, len);
SAME(xla_scalar, dtype, Scalar, dtype);
SAME(xla_scalar, value, Scalar, value);
SAME(xla_array, dtype, Array, dtype);
SAME(xla_array, count, Array, size);
SAME(xla_array, data, Array, data);
SAME(xla_attrs, count, Attrs, size);
SAME(xla_attrs, kinds, Attrs, types);
SAME(xla_attrs, names, Attrs, names);
SAME(xla_attrs, values, Attrs, attrs);
SAME(xla_frame, extension, CallFrame, extension_start);
SAME(xla_frame, api, CallFrame, api);
SAME(xla_frame, context, CallFrame, ctx);
SAME(xla_frame, stage, CallFrame, stage);
SAME(xla_frame, operands, CallFrame, args);
SAME(xla_frame, results, CallFrame, rets);
SAME(xla_frame, attrs, CallFrame, attrs);
SAME(xla_frame, future, CallFrame, future);
SAME(xla_metadata, version, Metadata, api_version);
SAME(xla_metadata, traits, Metadata, traits);
SAME(xla_probe, metadata, Metadata_Extension, metadata);

SAME(xla_error_create_args, message, Error_Create_Args, message);
SAME(xla_error_create_args, code, Error_Create_Args, errc);
SAME(xla_error_args, error, Error_Destroy_Args, error);
SAME(xla_stream_args, context, Stream_Get_Args, ctx);
SAME(xla_stream_args, stream, Stream_Get_Args, stream);
SAME(xla_allocate_args, bytes, DeviceMemory_Allocate_Args, size);
SAME(xla_allocate_args, alignment, DeviceMemory_Allocate_Args, alignment);
SAME(xla_allocate_args, data, DeviceMemory_Allocate_Args, data);
SAME(xla_free_args, bytes, DeviceMemory_Free_Args, size);
SAME(xla_free_args, data, DeviceMemory_Free_Args, data);
SAME(xla_schedule_args, task, ThreadPool_Schedule_Args, task);
SAME(xla_schedule_args, data, ThreadPool_Schedule_Args, data);
SAME(xla_threads_args, threads, ThreadPool_NumThreads_Args, num_threads);
SAME(xla_future_args, future, Future_Create_Args, future);
SAME(xla_future_args, future, Future_SetAvailable_Args, future);
SAME(xla_future_args, error, Future_SetError_Args, error);

#define SERVICE(ours, theirs) SAME(xla_api, ours, Api, XLA_FFI_##theirs)
SAME(xla_api, version, Api, api_version);
SAME(xla_api, internal, Api, internal_api);
SERVICE(error_create, Error_Create);
SERVICE(error_destroy, Error_Destroy);
SERVICE(handler_register, Handler_Register);
SERVICE(stream, Stream_Get);
SERVICE(state_set, State_Set);
SERVICE(state_get, State_Get);
SERVICE(memory_allocate, DeviceMemory_Allocate);
SERVICE(memory_free, DeviceMemory_Free);
SERVICE(schedule, ThreadPool_Schedule);
SERVICE(threads, ThreadPool_NumThreads);
SERVICE(future_create, Future_Create);
SERVICE(future_finish, Future_SetAvailable);
SERVICE(future_fail, Future_SetError);
static_assert(sizeof(xla_api) >= sizeof(XLA_FFI_Api), "a service would be missing");

#if XLA_FFI_API_MINOR == 1
SAME(xla_old_state_args, destroy, State_Set_Args, deleter);
#else
SERVICE(type_register, Type_Register);
SERVICE(run_id, RunId_Get);
SERVICE(ordinal, DeviceOrdinal_Get);
SAME(xla_run_id_args, run_id, RunId_Get_Args, run_id);
SAME(xla_ordinal_args, ordinal, DeviceOrdinal_Get_Args, device_ordinal);
SAME(xla_type_register_args, name, Type_Register_Args, name);
SAME(xla_type_register_args, type, Type_Register_Args, type_id);
SAME(xla_type_register_args, info, Type_Register_Args, type_info);
SAME(xla_type_info, destroy, TypeInfo, deleter);
SAME(xla_metadata, state_type, Metadata, state_type_id);
#endif

#if XLA_FFI_API_MINOR < 5
SAME(xla_extension, type, Extension_Base, type);
SAME(xla_extension, next, Extension_Base, next);
SAME(xla_error_args, message, Error_GetMessage_Args, message);
SERVICE(error_message, Error_GetMessage);
SERVICE(user_data, ExecutionContext_Get);
#else
SAME(xla_extension, type, InternalExtension, type);
SAME(xla_extension, next, InternalExtension, next);
SAME(xla_error_args, message, Error_GetDetails_Args, message);
SAME(xla_error_args, code, Error_GetDetails_Args, errc);
SAME(xla_find_args, found, InvokeContext_FindExtension_Args, extension);
SAME(xla_options_args, options, CustomOptions_Get_Args, attrs);
SERVICE(error_message, Error_GetDetails);
SERVICE(user_data, InvokeContext_Get);
SERVICE(find_extension, InvokeContext_FindExtension);
SERVICE(custom_options, CustomOptions_Get);
#endif

#if XLA_FFI_API_MINOR >= 6
SERVICE(logical_device, LogicalDeviceInfo_Get);
#endif

#if XLA_FFI_API_MINOR < 3
using state_args = xla_old_state_args;
#else
using state_args = xla_state_args;
SAME(state_args, stage, State_Set_Args, stage);
SAME(state_args, stage, State_Get_Args, stage);
#endif
SAME(state_args, context, State_Set_Args, ctx);
SAME(state_args, type, State_Set_Args, type_id);
SAME(state_args, state, State_Set_Args, state);
SAME(state_args, type, State_Get_Args, type_id);
SAME(state_args, state, State_Get_Args, state);
#endif
