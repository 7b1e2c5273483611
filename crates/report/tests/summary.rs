use protobuf::Message;
use rocsys_reader::proto::{Trace, TracePacket};
use std::time::Duration;

fn event(time: u64, kind: u32, category: &str, name: &str) -> TracePacket {
    let mut packet = TracePacket {
        timestamp: Some(time),
        ..Default::default()
    };
    let event = packet.track_event.mut_or_insert_default();
    event.set_type(kind);
    event.set_name(name.into());
    event.categories.push(category.into());
    packet
}

#[test]
fn figures_if_there_is_time_and_else_the_command() {
    let packet = vec![
        event(0, 3, "trace_info", "Trace start"),
        event(1000, 1, "kernel_dispatch", "gemm"),
        event(4000, 2, "", ""),
        event(5000, 3, "trace_info", "Trace end"),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        Trace {
            packet,
            ..Default::default()
        }
        .write_to_bytes()
        .unwrap(),
    )
    .unwrap();
    let summary = |seconds| {
        rocsys_report::summary(&[file.path().into()], Duration::from_secs(seconds)).unwrap()
    };
    assert_eq!(
        Vec::from_iter(summary(600).lines()),
        [
            "0 calls, 1 kernel and 0 copies on 1 GPU in 5.00 us",
            "the trace is whole",
            "top kernel: gemm, 3.00 us (100.0% of kernel time)"
        ]
    );
    assert_eq!(
        summary(0),
        "`rocsys-perfetto report` gives figures and findings"
    );
}
