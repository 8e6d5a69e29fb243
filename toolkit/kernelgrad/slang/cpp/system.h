// Threads with a chosen stack size, which std::thread cannot give, and a clock.
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <windows.h>
#else
#include <pthread.h>
#include <sched.h>
#include <time.h>
#endif

namespace cpu {
#ifdef _WIN32
using Thread = HANDLE;
template <void (*body)(void*)>
bool start(Thread& thread, void* argument, size_t stack_bytes) {
    auto entry = [](void* a) -> DWORD { return body(a), 0; };
    thread = CreateThread(nullptr, stack_bytes, entry, argument, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
    return thread != nullptr;
}
inline void join(Thread thread) { WaitForSingleObject(thread, INFINITE), CloseHandle(thread); }
inline void give_way() { SwitchToThread(); }
inline void nap() { Sleep(1); }
inline double seconds() {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks), QueryPerformanceFrequency(&rate);
    return double(ticks.QuadPart) / rate.QuadPart;
}
#else
using Thread = pthread_t;
template <void (*body)(void*)>
bool start(Thread& thread, void* argument, size_t stack_bytes) {
    auto entry = [](void* a) -> void* { return body(a), nullptr; };
    pthread_attr_t options;
    pthread_attr_init(&options);
    bool started = pthread_attr_setstacksize(&options, stack_bytes) == 0 &&
                   pthread_create(&thread, &options, entry, argument) == 0;
    pthread_attr_destroy(&options);
    return started;
}
inline void join(Thread thread) { pthread_join(thread, nullptr); }
inline void give_way() { sched_yield(); }
inline void nap() {
    timespec length = {0, 200000};
    nanosleep(&length, nullptr);
}
inline double seconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}
#endif
}  // namespace cpu
