// The loop that every benchmark program shares. A program stays alive and runs one round for each
// line on its standard input, so that contenders can take turns every few milliseconds:
//
//     CALLS  CALLS_PER_SECOND (0: unpaced)  JITTER_NS  THREADS
//
// It answers each with a line of JSON.
#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <thread>
#include <vector>

namespace bench {

// Reading a thread's CPU time is a system call, so it is done once for this many calls.
constexpr uint64_t kBurst = 1000;
constexpr int kGpus = 8;

inline uint64_t now_ns(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

inline void spin_until(uint64_t ns) {
  while (now_ns() < ns) __builtin_ia32_pause();
}

// Bits with no period that a compressor could find.
inline uint64_t scramble(uint64_t number) {
  number *= 0x9e3779b97f4a7c15;
  return (number ^ number >> 32) * 0xd6e8feb86659fd93;
}

// What every contender records: 18 bits of variety, valid for hipDeviceGetP2PAttribute.
struct Arguments {
  explicit Arguments(uint64_t id) {
    static thread_local int results[4096];
    const uint64_t bits = scramble(id);
    value = &results[bits >> 52];
    source = bits >> 48 & (kGpus - 1);
    destination = (source + 1 + ((bits >> 32 & 0xffff) * (kGpus - 1) >> 16)) & (kGpus - 1);
  }

  int *value;
  int attribute = 1;
  int source, destination;
};

// Makes the compiler produce a value, at no other cost.
template <class T>
inline void keep(T value) {
  asm volatile("" : : "r"(value) : "memory");
}

struct Round {
  uint64_t calls, rate, jitter_ns, threads;
};

struct Cost {
  uint64_t cpu_ns = 0, waits = 0;
};

inline uint64_t waits_so_far() {
  rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

// Pacing spins, so a thread that went to sleep in a round was made to wait by its tracer.
template <class Call>
Cost run_thread(const Round &round, uint64_t id, Call &call) {
  Cost cost;
  const uint64_t waits = waits_so_far();
  for (const uint64_t end = id + round.calls; id < end;) {
    const uint64_t burst = std::min(kBurst, end - id), stop = id + burst, began = now_ns();
    const uint64_t cpu = now_ns(CLOCK_THREAD_CPUTIME_ID);
    if (round.jitter_ns) {
      for (; id < stop; id++) {
        spin_until(now_ns() + (scramble(~id) >> 32) % round.jitter_ns);
        call(id);
      }
    } else {
      for (; id < stop; id++) call(id);
    }
    cost.cpu_ns += now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu;
    // Time lost to other processes is not made up for, which would exceed the rate.
    if (round.rate) spin_until(began + burst * 1'000'000'000 / round.rate);
  }
  cost.waits = waits_so_far() - waits;
  return cost;
}

// `call` takes the call's number. `settle` ends a round, and counts towards its wall time only.
template <class Call, class Settle>
void serve(Call call, Settle settle) {
  uint64_t id = 1;
  for (Round round; scanf("%" SCNu64 "%" SCNu64 "%" SCNu64 "%" SCNu64, &round.calls, &round.rate,
                          &round.jitter_ns, &round.threads) == 4;) {
    const uint64_t process = now_ns(CLOCK_PROCESS_CPUTIME_ID), wall = now_ns();
    std::vector<std::thread> others;
    for (uint64_t other = 1; other < round.threads; other++) {
      others.emplace_back([&, other] { run_thread(round, id + other * round.calls, call); });
    }
    const Cost cost = run_thread(round, id, call);
    for (auto &other : others) other.join();
    settle();
    id += round.threads * round.calls;
    const uint64_t ended = now_ns();
    printf("{\"cpu_ns\": %" PRIu64 ", \"waits\": %" PRIu64 ", \"wall_ns\": %" PRIu64
           ", \"process_ns\": %" PRIu64 ", \"process_before_ns\": %" PRIu64
           ", \"ended_ns\": %" PRIu64 "}\n",
           cost.cpu_ns, cost.waits, ended - wall, now_ns(CLOCK_PROCESS_CPUTIME_ID) - process,
           process, ended);
    fflush(stdout);
  }
}

template <class Call>
void serve(Call call) {
  serve(call, [] {});
}

}  // namespace bench
