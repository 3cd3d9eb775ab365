#pragma once

#include <napi.h>

#include <cstdint>
#include <span>

#include "kernels/errors.h"

// Validating readers for JavaScript arguments. Each throws a JavaScript error for an invalid argument.
namespace hotrail::binding {

// A separate function keeps the string formatting out of the callers' hot paths.
[[noreturn]] inline void ThrowAboveMax(Napi::Env env, const char* name, size_t value, size_t max) {
  throw Napi::RangeError::New(env, DescribeAboveMax(name, value, max));
}

[[noreturn]] inline void ThrowBelowMin(Napi::Env env, const char* name, size_t value, size_t min) {
  throw Napi::RangeError::New(env, DescribeBelowMin(name, value, min));
}

[[noreturn]] inline void ThrowArrayTypeError(Napi::Env env, const char* name, napi_typedarray_type expected_type) {
  const char* const type_name = expected_type == napi_uint8_array    ? "Uint8Array"
                                : expected_type == napi_uint16_array ? "Uint16Array"
                                : expected_type == napi_int32_array  ? "Int32Array"
                                                                     : "Float64Array";
  throw Napi::TypeError::New(env, std::string(name) + " must be of type " + type_name);
}

// Returns the elements of a typed array of exactly this element type. Valid only until JavaScript next runs.
template <typename T>
std::span<T> GetElements(const Napi::Value& value, const char* name) {
  napi_typedarray_type type;
  size_t length = 0;
  void* data = nullptr;
  constexpr auto expected_type = std::is_same_v<T, uint8_t>    ? napi_uint8_array
                                 : std::is_same_v<T, uint16_t> ? napi_uint16_array
                                 : std::is_same_v<T, int32_t>  ? napi_int32_array
                                                               : napi_float64_array;
  if (napi_get_typedarray_info(value.Env(), value, &type, &length, &data, nullptr, nullptr) != napi_ok ||
      type != expected_type) {
    ThrowArrayTypeError(value.Env(), name, expected_type);
  }
  return {static_cast<T*>(data), length};
}

template <typename A, typename B>
bool HasOverlap(std::span<A> first, std::span<B> second) {
  const auto a = reinterpret_cast<uintptr_t>(first.data()), b = reinterpret_cast<uintptr_t>(second.data());
  return a < b + second.size_bytes() && b < a + first.size_bytes();
}

inline uint32_t ReadBoundedUint32(const Napi::Value& value, const char* name, size_t max) {
  const uint32_t number = value.As<Napi::Number>().Uint32Value();
  if (number > max) ThrowAboveMax(value.Env(), name, number, max);
  return number;
}

}  // namespace hotrail::binding
