//! The SDK's tracing services. `cxxbridge/service.h` is the other side.

pub use bridge::*;

#[cxx::bridge(namespace = "rocsys")]
mod bridge {
    /// How far the first attempt to reach a service has got.
    enum Contact {
        Pending,
        /// Every recording that was running then has been handed over.
        Made,
        Failed,
    }

    /// What a service has asked of a recording since the last look.
    #[derive(Clone, Copy, Default, PartialEq)]
    struct Demands {
        /// The id of a flush, or 0.
        flush: u64,
        new_epoch: bool,
        stop: bool,
        /// The service is gone.
        gone: bool,
    }

    struct SessionStatus {
        /// The file is complete, or `error` says why not.
        is_over: bool,
        error: String,
        /// It rises while the file is written.
        progress: u64,
        /// What the config's buffers overwrote or refused.
        lost_chunks: u64,
    }

    unsafe extern "C++" {
        include!("rocsys-perfetto/cxxbridge/service.h");

        /// The data source, and the thread that talks to services. That thread inherits the
        /// signal mask and the descriptor table of the one that starts it.
        type DataSource;
        fn start_data_source(name: &str, producer: &str) -> &'static DataSource;
        /// Connects to `traced`, and again whenever that fails or ends.
        fn join_system(self: &DataSource) -> String;
        fn system_contact(self: &DataSource) -> Contact;
        /// A recording that has started since the last call, or null.
        fn next_recording(self: &DataSource) -> UniquePtr<Recording>;
        /// Starts a session of the in-process service, which takes over the descriptor.
        fn start_session(self: &DataSource, config: &[u8], file: i32) -> SharedPtr<Session>;
        /// Whether the bytes are a `TraceConfig` with that data source.
        fn config_records(config: &[u8], data_source: &str) -> bool;

        type Session;
        fn stop(self: &Session);
        fn status(self: &Session) -> SessionStatus;

        /// One sequence in one recording. Dropping it commits, and confirms a stop.
        type Recording;
        fn is_in_process(self: &Recording) -> bool;
        /// The `legacy_config` of our data source.
        fn options(self: &Recording) -> String;
        fn demands(self: &Recording) -> Demands;
        /// The bytes of the memory shared with the service: all, and those that are free.
        fn capacity(self: &Recording) -> usize;
        fn room(self: &Recording) -> usize;
        /// Leaves out a category's slices, all counters, or all call stacks.
        fn hide_category(self: Pin<&mut Recording>, category: &str);
        fn hide_counters(self: Pin<&mut Recording>);
        fn hide_samples(self: Pin<&mut Recording>);
        /// Takes the first packet, and as many more as `most` bytes hold. Tells how many bytes
        /// that was, or 0 if some were dropped. It never waits.
        fn write(self: Pin<&mut Recording>, packets: &[u8], most: usize) -> usize;
        /// A packet with nothing but a time.
        fn write_time(self: Pin<&mut Recording>, boottime_ns: u64, follows_loss: bool);
        /// Hands the service the page that is only partly filled.
        fn commit(self: Pin<&mut Recording>);
        fn confirm_flush(self: &Recording, flush: u64);
    }
}
