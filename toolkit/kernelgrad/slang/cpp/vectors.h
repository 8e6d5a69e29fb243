// CUDA's vectors and Slang's matrices, with elementwise operators and checked indices.

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned int;
using longlong = long long;
using ulonglong = unsigned long long;
using __half = half;

template <class T, int N> struct Vector;
template <class T> struct Vector<T, 1> { T x; };
template <class T> struct Vector<T, 2> { T x, y; };
template <class T> struct Vector<T, 3> { T x, y, z; };
template <class T> struct Vector<T, 4> { T x, y, z, w; };

template <class T, int R, int C>
struct Matrix {
    FixedArray<Vector<T, C>, R, MATRIX> rows;
    INLINE Vector<T, C>& operator[](int64_t i) { return rows[i]; }
    INLINE const Vector<T, C>& operator[](int64_t i) const { return rows[i]; }
};

template <class T, int N>
INLINE T* _slang_vector_get_element_ptr(const Vector<T, N>* v, int64_t i) {
    return (T*)v + within(VECTOR, i, N);
}
template <class T, int N>
INLINE T _slang_vector_get_element(const Vector<T, N>& v, int64_t i) {
    return *_slang_vector_get_element_ptr(&v, i);
}

// f of the components of vectors, or of the rows of matrices. Written out, so that no loop remains.
template <class F, int N, class... T>
INLINE auto each(F f, const Vector<T, N>&... v) {
    using Result = Vector<decltype(f(v.x...)), N>;
    if constexpr (N == 1) return Result{f(v.x...)};
    else if constexpr (N == 2) return Result{f(v.x...), f(v.y...)};
    else if constexpr (N == 3) return Result{f(v.x...), f(v.y...), f(v.z...)};
    else return Result{f(v.x...), f(v.y...), f(v.z...), f(v.w...)};
}
template <class F, int R, int C, class... T>
INLINE auto each(F f, const Matrix<T, R, C>&... m) {
    Matrix<decltype(f(m.rows[0].x...)), R, C> result;
#pragma GCC unroll 4
    for (int r = 0; r < R; r++) result.rows[r] = each(f, m.rows[r]...);
    return result;
}

#define UNARY(op, Result)                                                                             \
    template <class T, int N> INLINE auto operator op(const Vector<T, N>& v) {                        \
        return each([](T a) { return Result(op a); }, v);                                             \
    }                                                                                                 \
    template <class T, int R, int C> INLINE auto operator op(const Matrix<T, R, C>& m) {              \
        return each([](T a) { return Result(op a); }, m);                                             \
    }
#define BINARY_AS(op, expression)                                                                     \
    template <class T, class U, int N>                                                                \
    INLINE auto operator op(const Vector<T, N>& u, const Vector<U, N>& v) {                           \
        return each([](T a, U b) { return expression; }, u, v);                                       \
    }                                                                                                 \
    template <class T, class U, int R, int C>                                                         \
    INLINE auto operator op(const Matrix<T, R, C>& m, const Matrix<U, R, C>& n) {                     \
        return each([](T a, U b) { return expression; }, m, n);                                       \
    }
#define BINARY(op, Result) BINARY_AS(op, Result(a op b))
UNARY(-, T) UNARY(~, T) UNARY(!, bool)
BINARY(+, T) BINARY(-, T) BINARY(*, T) BINARY_AS(/, T(quotient(a, b))) BINARY_AS(%, T(modulo(a, b)))
BINARY(&, T) BINARY(|, T) BINARY(^, T) BINARY(<<, T) BINARY(>>, T) BINARY(&&, bool) BINARY(||, bool)
BINARY(<, bool) BINARY(<=, bool) BINARY(>, bool) BINARY(>=, bool) BINARY(==, bool) BINARY(!=, bool)

template <class T> struct Rank { static constexpr int value = 0; };
template <class T, int N> struct Rank<Vector<T, N>> { static constexpr int value = 1; };

// From another vector (converted, cut or padded), from one scalar, or from all the components.
template <class T, int N, class U, int M>
INLINE Vector<T, N> _slang_vector_reshape(const Vector<U, M>& v) {
    Vector<T, N> result{};
    for (int i = 0; i < N && i < M; i++) ((T*)&result)[i] = T(((const U*)&v)[i]);
    return result;
}
template <class T, int N, class A, class... Rest>
INLINE Vector<T, N> make_vector(A a, Rest... rest) {
    if constexpr (Rank<A>::value) return _slang_vector_reshape<T, N>(a);
    else if constexpr (sizeof...(Rest) == 0) return each([a](T) { return T(a); }, Vector<T, N>{});
    else return {T(a), T(rest)...};
}

#define VECTOR_TYPE(T, N)      \
    using T##N = Vector<T, N>; \
    template <class... A> INLINE T##N make_##T##N(A... a) { return make_vector<T, N>(a...); }
#define VECTOR_TYPES(T) VECTOR_TYPE(T, 1) VECTOR_TYPE(T, 2) VECTOR_TYPE(T, 3) VECTOR_TYPE(T, 4)
VECTOR_TYPES(bool) VECTOR_TYPES(char) VECTOR_TYPES(uchar) VECTOR_TYPES(short) VECTOR_TYPES(ushort)
VECTOR_TYPES(int) VECTOR_TYPES(uint) VECTOR_TYPES(longlong) VECTOR_TYPES(ulonglong)
VECTOR_TYPES(__half) VECTOR_TYPES(float) VECTOR_TYPES(double)

// From another matrix, from rows, from one scalar, or from all the entries row by row.
template <class T, int R, int C, class U, int S, int D>
INLINE Matrix<T, R, C> makeMatrix(Matrix<U, S, D> m) {
    Matrix<T, R, C> result{};
    for (int r = 0; r < R && r < S; r++) result.rows[r] = make_vector<T, C>(m.rows[r]);
    return result;
}
template <class T, int R, int C, class A, class... Rest>
INLINE Matrix<T, R, C> makeMatrix(A a, Rest... rest) {
    if constexpr (Rank<A>::value) return {{{a, rest...}}};
    else if constexpr (sizeof...(Rest) == 0) return each([a](T) { return T(a); }, Matrix<T, R, C>{});
    else return {T(a), T(rest)...};
}
