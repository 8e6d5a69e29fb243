// What can go wrong in a thread, and the checks that need no tensor. faults.py words the errors.

enum Cause {
    NONE, READ, WRITE, UPDATE, ARRAY, VECTOR, MATRIX, MAX_ITERS, NESTED_ITERS, DIVISION, NO_STACK,
    BARRIER, RACE, NO_RECORDS
};

struct Fault {
    int64_t cause, thread;
    int64_t site;     // the line of the generated CUDA, or 0
    int64_t subject;  // the tensor's slot, or the length of the array
    int64_t count, index[5];
    int64_t additions;  // no fault: the atomic additions into tensors, which the race check counts
};

// Abandons the current thread. Plain values only: a pointer would keep its target out of registers.
[[noreturn]] COLD void fail(Cause cause, int64_t subject = 0, int count = 0, int64_t i = 0,
                            int64_t j = 0, int64_t k = 0, int64_t l = 0, int64_t m = 0);

// The race check, in races.h. shared.py marks the accesses to shared memory.
void watch(Cause access, const void* place, size_t bytes);
void watch_shared(int variable, const void* start, size_t bytes, size_t element_bytes);
template <class T>
INLINE T* watched(Cause access, T* place) {
    if (RACES) watch(access, place, sizeof(T));
    return place;
}
// A GPU leaves whatever was there in a new variable. These bits are NaN.
#define UNSET(variable) if (RACES) __builtin_memset(&variable, 0xFF, sizeof(variable));
#define READING(...) *watched(READ, &(__VA_ARGS__))
#define WRITING(...) *watched(WRITE, &(__VA_ARGS__))

// A checked build keeps the running line in Worker::site. A function hands its caller's line back.
#define AT(number) if (CHECKED) site = number;
#define CALLING(number) if (RACES) call = number;
struct Caller {
    int &site, before;
    INLINE Caller(int& site) : site(site), before(site) {}
    INLINE ~Caller() { AT(before) }
};

INLINE int64_t within(Cause cause, int64_t index, int64_t length) {
    if (CHECKED && UNLIKELY(uint64_t(index) >= uint64_t(length))) fail(cause, length, 1, index);
    return index;
}

// An index into the history that the backward pass keeps of a loop.
struct Trip { int number; Cause cause; };

template <class T, size_t N, Cause cause = ARRAY>
struct FixedArray {
    T items[N];
    INLINE T& operator[](int64_t i) { return items[within(cause, i, N)]; }
    INLINE const T& operator[](int64_t i) const { return items[within(cause, i, N)]; }
    INLINE T& operator[](Trip trip) { return items[within(trip.cause, trip.number, N)]; }
    INLINE T* operator+(int64_t i) { return &(*this)[i]; }
    INLINE const T* operator+(int64_t i) const { return &(*this)[i]; }
};

// The processor traps on an integer divisor of 0, and on the most negative integer over -1.
template <class A, class B>
INLINE auto quotient(A a, B b) -> decltype(a / b) {
    using Result = decltype(a / b);
    if constexpr (std::is_integral_v<Result>) {
        if (UNLIKELY(b == 0)) fail(DIVISION);
        if (std::is_signed_v<Result> && UNLIKELY(Result(b) == Result(-1))) return -Result(a);
    }
    return a / b;
}

template <class A, class B>
INLINE auto modulo(A a, B b) {
    if constexpr (std::is_class_v<A> && !std::is_same_v<A, half>) return a % b;
    else if constexpr (std::is_integral_v<A>) return a - quotient(a, b) * b;
    else return A(fmod(double(a), double(b)));
}

// C++ cannot overload int / int, so `a / b` is rewritten as `a / Guard() / b`, which parses alike.
struct Guard {};
template <class T> struct Dividend { T value; };
template <class T> INLINE Dividend<T> operator/(T a, Guard) { return {a}; }
template <class A, class B> INLINE auto operator/(Dividend<A> a, B b) { return quotient(a.value, b); }
template <class A, class B> INLINE auto operator%(Dividend<A> a, B b) { return modulo(a.value, b); }
