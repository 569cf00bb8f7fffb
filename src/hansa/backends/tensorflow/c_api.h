// Internal. The part of TensorFlow's C API that Hansa calls, looked up at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>

namespace hansa::tensorflow {

struct TF_DeviceList;
struct TF_Graph;
struct TF_ImportGraphDefOptions;
struct TF_Operation;
struct TF_Session;
struct TF_SessionOptions;
struct TF_Status;
struct TF_Tensor;

struct TF_Buffer {
  const void* data;
  size_t length;
  void (*deallocate)(void* data, size_t length);
};

struct TF_Output {
  TF_Operation* operation;
  int index;
};

/// One element of a string tensor.
struct TF_TString {
  std::byte opaque[24];
};

inline constexpr int kOutOfRange = 11;

// clang-format off
#define HANSA_TENSORFLOW_FUNCTIONS(F)                                                              \
  F(TF_Status*, NewStatus, ())                                                                     \
  F(void, DeleteStatus, (TF_Status*))                                                              \
  F(int, GetCode, (const TF_Status*))                                                              \
  F(const char*, Message, (const TF_Status*))                                                      \
  F(int, OpIsStateful, (const char* op, TF_Status*))                                               \
  F(TF_Tensor*, AllocateTensor, (int dtype, const int64_t* dims, int rank, size_t bytes))          \
  F(TF_Tensor*, NewTensor, (int dtype, const int64_t* dims, int rank, void* data, size_t bytes,    \
                            void (*release)(void* data, size_t bytes, void* owner), void* owner))  \
  F(void, DeleteTensor, (TF_Tensor*))                                                              \
  F(int, TensorType, (const TF_Tensor*))                                                           \
  F(int, NumDims, (const TF_Tensor*))                                                              \
  F(int64_t, Dim, (const TF_Tensor*, int axis))                                                    \
  F(void*, TensorData, (const TF_Tensor*))                                                         \
  F(void, StringInit, (TF_TString*))                                                               \
  F(void, StringCopy, (TF_TString*, const char* data, size_t size))                                \
  F(void, StringDealloc, (TF_TString*))                                                            \
  F(const char*, StringGetDataPointer, (const TF_TString*))                                        \
  F(size_t, StringGetSize, (const TF_TString*))                                                    \
  F(TF_Graph*, NewGraph, ())                                                                       \
  F(void, DeleteGraph, (TF_Graph*))                                                                \
  F(TF_Operation*, GraphOperationByName, (TF_Graph*, const char* name))                            \
  F(TF_ImportGraphDefOptions*, NewImportGraphDefOptions, ())                                       \
  F(void, DeleteImportGraphDefOptions, (TF_ImportGraphDefOptions*))                                \
  F(void, GraphImportGraphDef,                                                                     \
    (TF_Graph*, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions*, TF_Status*))          \
  F(TF_SessionOptions*, NewSessionOptions, ())                                                     \
  F(void, DeleteSessionOptions, (TF_SessionOptions*))                                              \
  F(void, SetConfig, (TF_SessionOptions*, const void* config_proto, size_t size, TF_Status*))      \
  F(TF_Session*, NewSession, (TF_Graph*, const TF_SessionOptions*, TF_Status*))                    \
  F(void, DeleteSession, (TF_Session*, TF_Status*))                                                \
  F(void, SessionRun,                                                                              \
    (TF_Session*, const TF_Buffer* options, const TF_Output* inputs, TF_Tensor* const* arguments,  \
     int input_count, const TF_Output* outputs, TF_Tensor** results, int output_count,             \
     const TF_Operation* const* targets, int target_count, TF_Buffer* metadata, TF_Status*))       \
  F(TF_DeviceList*, SessionListDevices, (TF_Session*, TF_Status*))                                 \
  F(void, DeleteDeviceList, (TF_DeviceList*))                                                      \
  F(int, DeviceListCount, (const TF_DeviceList*))                                                  \
  F(const char*, DeviceListName, (const TF_DeviceList*, int index, TF_Status*))
// clang-format on

/// Each member is the function of that name with "TF_" before it.
struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define HANSA_MEMBER(result, name, parameters) result(*name) parameters = nullptr;
  HANSA_TENSORFLOW_FUNCTIONS(HANSA_MEMBER)
#undef HANSA_MEMBER
};

/// `path` is as `TensorFlowOptions::library`. The library is never unloaded. Throws a `FileError`.
const Api& load_api(const std::filesystem::path& path);

/// Something of TensorFlow's, with the function that deletes it.
template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

}  // namespace hansa::tensorflow
