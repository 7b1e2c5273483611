// LTTng reads this file several times, to make the probes and their descriptions.
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER hip
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng_events.h"

#if !defined(BENCH_LTTNG_EVENTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define BENCH_LTTNG_EVENTS_H
#include <lttng/tracepoint.h>

LTTNG_UST_TRACEPOINT_EVENT(
    hip, begin, LTTNG_UST_TP_ARGS(uint64_t, id, const bench::Arguments *, with),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(uint64_t, corr_id, id)
                        lttng_ust_field_integer_hex(uintptr_t, value, (uintptr_t)with->value)
                        lttng_ust_field_integer(int, attr, with->attribute)
                        lttng_ust_field_integer(int, srcDevice, with->source)
                        lttng_ust_field_integer(int, dstDevice, with->destination)))
LTTNG_UST_TRACEPOINT_EVENT(hip, end, LTTNG_UST_TP_ARGS(), LTTNG_UST_TP_FIELDS())
#endif

#include <lttng/tracepoint-event.h>
