//! What crosses the bridge. `cxxbridge/packets.h` is the other side.

use perfetto_sys as _;

pub use bridge::*;

#[cxx::bridge(namespace = "rocsys")]
mod bridge {
    /// The values are those of `TrackEvent.Type`.
    #[repr(u8)]
    enum EventKind {
        Begin = 1,
        End = 2,
        Instant = 3,
        Counter = 4,
    }

    #[derive(Clone, Copy)]
    struct Event {
        /// A delta on the sequence's clock, unless `absolute`.
        timestamp: u64,
        /// 0 is the sequence's default track.
        track: u64,
        /// The first flow's id, or the bits of a counter's `f64`.
        value: u64,
        /// An interned id, or 0 for a name that is the next `name_length` bytes of text.
        name: u32,
        name_length: u32,
        category: u32,
        /// Its annotations end where those of the next event start.
        first_annotation: u32,
        kind: EventKind,
        absolute: bool,
        /// How many flows start here, with consecutive ids.
        flows: u8,
        ends_flow: bool,
    }

    /// The values are the field numbers in `DebugAnnotation`.
    #[repr(u8)]
    enum ValueKind {
        Bool = 2,
        Unsigned = 3,
        Signed = 4,
        Double = 5,
        /// The value is a length, and the bytes are the next ones of the batch's text.
        Text = 6,
        Pointer = 7,
        InternedText = 17,
    }

    #[derive(Clone, Copy)]
    struct Annotation {
        value: u64,
        name: u32,
        kind: ValueKind,
    }

    /// The values are the field numbers in `InternedData`.
    #[derive(Hash)]
    #[repr(u8)]
    enum InternTable {
        Category = 1,
        EventName = 2,
        AnnotationName = 3,
        AnnotationValue = 29,
    }

    #[repr(u8)]
    enum TrackKind {
        Process,
        Thread,
        /// Holds other tracks, in the order of their ranks.
        Group,
        Slices,
        Counter,
    }

    struct TrackDescription<'a> {
        kind: TrackKind,
        uuid: u64,
        parent: u64,
        name: &'a str,
        rank: i32,
        unit: &'a str,
        description: &'a str,
        pid: i32,
        tid: i32,
    }

    /// Where packets go. Each function returns how many bytes it wrote, or 0 if they did not fit.
    struct Target<'a> {
        bytes: &'a mut [u8],
        sequence: u32,
    }

    unsafe extern "C++" {
        include!("rocsys-perfetto/cxxbridge/packets.h");

        fn write_epoch_start(target: Target) -> usize;
        fn write_clock(target: Target, boottime_ns: u64) -> usize;
        fn write_default_track(target: Target, uuid: u64) -> usize;
        fn write_interned(target: Target, table: InternTable, id: u32, text: &str) -> usize;
        fn write_track(target: Target, track: &TrackDescription) -> usize;
        fn write_events(
            target: Target,
            events: &[Event],
            annotations: &[Annotation],
            text: &str,
        ) -> usize;
        // Functions, mappings, frames and callstacks are numbered from 0.
        fn write_function(target: Target, id: u32, name: &str) -> usize;
        fn write_mapping(target: Target, id: u32, path: &str, build_id: &[u8]) -> usize;
        fn write_frame(target: Target, id: u32, function: u32, mapping: u32, pc: u64) -> usize;
        fn write_callstack(target: Target, id: u32, frames: &[u32]) -> usize;
        fn write_sample(target: Target, boottime_ns: u64, pid: u32, tid: u32, stack: u32) -> usize;
        fn write_compressed(target: Target, deflated: &[u8]) -> usize;
    }
}
