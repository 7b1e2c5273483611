// Lets the compiler name C types as the function tables spell them.
#include <cstddef>
#include <string>
#include <type_traits>

// A type's own name in the tables, for the few that have one.
template <class T>
constexpr const char* own_name = nullptr;

template <class T, class = void>
constexpr bool is_handle = false;
template <class T>
constexpr bool is_handle<T, std::void_t<decltype(T::handle)>> = sizeof(T) == sizeof(void*);

template <class T>
std::string type_name() {
  if constexpr (std::is_void_v<T>) {
    return "void";
  } else {
    const std::string bits = std::to_string(8 * sizeof(T));
    if (own_name<T> != nullptr) return own_name<T>;
    if (std::is_same_v<T, const char*>) return "str";
    if (std::is_pointer_v<T> || is_handle<T>) return "ptr";
    if (std::is_same_v<T, bool>) return "bool";
    if (std::is_floating_point_v<T>) return "f" + bits;
    if (std::is_enum_v<T> || std::is_signed_v<T>) return "i" + bits;
    if (std::is_unsigned_v<T>) return "u" + bits;
    return "blob" + std::to_string(sizeof(T));
  }
}

// The return type and then each parameter's type, between spaces.
template <class Result, class... Parameters>
std::string signature(Result (*)(Parameters...)) {
  return (type_name<Result>() + ... + (" " + type_name<Parameters>()));
}
