// Functions that generated CUDA calls and that Slang's C++ prelude lacks.

template <class T> INLINE T _slang_select(bool condition, T a, T b) { return condition ? a : b; }
template <class Conditions, class V, class = std::enable_if_t<std::is_class_v<Conditions>>>
INLINE V _slang_select(const Conditions& conditions, const V& u, const V& v) {
    return each([](bool condition, auto a, auto b) { return condition ? a : b; }, conditions, u, v);
}

template <class T, int N>
INLINE T _slang_vector_dot(const Vector<T, N>& u, const Vector<T, N>& v) {
    T sum = u.x * v.x;
    for (int i = 1; i < N; i++) sum = sum + _slang_vector_get_element(u, i) * _slang_vector_get_element(v, i);
    return sum;
}

template <class To, class From>
INLINE To slang_bit_cast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

INLINE void F16_sincos(half x, half* s, half* c) { *s = F16_sin(x), *c = F16_cos(x); }
INLINE void F32_sincos(float x, float* s, float* c) { *s = F32_sin(x), *c = F32_cos(x); }
INLINE void F64_sincos(double x, double* s, double* c) { *s = F64_sin(x), *c = F64_cos(x); }

INLINE float __half2float(half x) { return float(x); }
INLINE half __float2half(float x) { return half(x); }
INLINE half __ushort_as_half(ushort bits) { return slang_bit_cast<half>(bits); }
INLINE half __short_as_half(short bits) { return slang_bit_cast<half>(bits); }
INLINE ushort __half_as_ushort(half x) { return slang_bit_cast<ushort>(x); }
INLINE short __half_as_short(half x) { return slang_bit_cast<short>(x); }

template <class T> INLINE T __ldg(const T* address) { return *address; }
INLINE void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
INLINE void __threadfence_block() { __threadfence(); }

template <class... A>
int printf(const char* format, A... values) {
    int written = ::printf(format, values...);
    fflush(stdout);
    return written;
}
