use protobuf_codegen::{Codegen, Customize};

fn main() {
    let schema = "../../protos/trace.proto";
    println!("cargo::rerun-if-changed={schema}");
    Codegen::new()
        .pure()
        .include("../../protos")
        .input(schema)
        .customize(Customize::default().lite_runtime(true))
        .cargo_out_dir("protos")
        .run_from_script();
}
