//! rocprofv3's files and columns: `<host>/<pid>_kernel_trace.csv` and so on.

use crate::STAGED;
use crate::fields::host_folder;
use anyhow::Result;
use foldhash::HashMap;
use rocsys_offline::{Recent, output::Staging};
use rocsys_reader::{Batch, Outcome, Process, Slice, Trace, Value};
use std::sync::Mutex;

const CALLS: &str =
    "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n";
const KERNELS: &str = "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,Correlation_Id,\
    Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,\
    Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z\n";
const COPIES: &str = "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n";
const COUNTERS: &str = "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,Grid_Size,Kernel_Id,Kernel_Name,\
    Workgroup_Size,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,Counter_Name,Counter_Value,\
    Start_Timestamp,End_Timestamp\n";

const RESOURCES: [&str; 5] = ["lds", "scratch", "arch_vgpr", "accum_vgpr", "sgpr"];
const WORKGROUP: [&str; 3] = ["workgroup_x", "workgroup_y", "workgroup_z"];
const GRID: [&str; 3] = ["grid_x", "grid_y", "grid_z"];

/// A category's file and domain.
fn call_file(category: &str) -> Option<(&'static str, &'static str)> {
    Some(match category {
        "hip_api" => ("hip_api_trace", "HIP_RUNTIME_API"),
        "hsa_api" => ("hsa_api_trace", "HSA_CORE_API"),
        "marker_api" => ("marker_api_trace", "MARKER_CORE_API"),
        "rccl_api" => ("rccl_api_trace", "RCCL_API"),
        "mpi" => ("mpi_api_trace", "MPI_API"),
        "process" | "pthread" | "numa" | "vaapi" => ("host_api_trace", "HOST_API"),
        _ => return None,
    })
}

/// The columns of a kernel that the trace does not hold as such.
#[derive(Clone, Copy)]
struct Dispatch {
    thread: Option<u64>,
    number: u64,
    kernel: u64,
}

#[derive(Default)]
struct Numbering {
    /// By process and correlation id.
    launchers: Recent<(usize, u64), u64>,
    /// By process.
    dispatches: HashMap<usize, u64>,
    symbols: HashMap<String, u64>,
}

impl Numbering {
    /// One for each of the batch's kernels.
    fn number(&mut self, batch: &Batch) -> Vec<Dispatch> {
        let mut dispatches = Vec::new();
        for event in batch.events() {
            let (track, begin) = (
                event.track(),
                event.slice().map_or(event, |slice| slice.begin),
            );
            if !event.flows().is_empty()
                && let Some((tid, id)) = track
                    .tid()
                    .zip(begin.arg("corr_id").and_then(|id| id.as_u64()))
            {
                self.launchers.insert((track.process, id), tid as u64);
            }
        }
        for slice in batch
            .slices()
            .filter(|slice| slice.category() == "kernel_dispatch")
        {
            let process = slice.track().process;
            let symbol = slice
                .arg("symbol")
                .and_then(Value::into_text)
                .unwrap_or(slice.name());
            let next = self.symbols.len() as u64 + 1;
            let kernel = self
                .symbols
                .get(symbol)
                .copied()
                .unwrap_or_else(|| *self.symbols.entry(symbol.into()).or_insert(next));
            let number = self.dispatches.entry(process).or_default();
            *number += 1;
            let thread = slice
                .number("corr_id")
                .and_then(|id| self.launchers.get(&(process, id)).copied());
            dispatches.push(Dispatch {
                thread,
                number: *number,
                kernel,
            });
        }
        dispatches
    }
}

struct Table<'a> {
    process: &'a Process,
    pid: Option<u64>,
    header: &'static str,
    rows: csv::Writer<Vec<u8>>,
}

impl Table<'_> {
    fn cell(&mut self, cell: &str) -> &mut Self {
        self.rows
            .write_field(cell)
            .expect("a vector takes any bytes");
        self
    }

    /// A spreadsheet would run a cell that starts like a formula, so that gets an apostrophe.
    fn text(&mut self, text: &str) -> &mut Self {
        if text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']) {
            self.cell(&format!("'{text}"))
        } else {
            self.cell(text)
        }
    }

    fn numbers<const N: usize>(&mut self, numbers: [Option<u64>; N]) -> &mut Self {
        for number in numbers {
            let mut digits = itoa::Buffer::new();
            self.cell(number.map_or("", |number| digits.format(number)));
        }
        self
    }

    fn args<const N: usize>(&mut self, slice: Slice, names: [&str; N]) -> &mut Self {
        self.numbers(names.map(|name| slice.number(name)))
    }

    fn agent(&mut self, slice: Slice, name: &str) -> &mut Self {
        self.cell(
            &slice
                .number(name)
                .map(|agent| format!("Agent {agent}"))
                .unwrap_or_default(),
        )
    }

    fn times(&mut self, slice: Slice) -> &mut Self {
        self.numbers([
            Some(slice.start()),
            slice.duration().map(|ns| slice.start() + ns),
        ])
    }

    fn end(&mut self) {
        self.rows
            .write_record(None::<&[u8]>)
            .expect("rows of one table are equally long");
    }
}

/// By process and file.
#[derive(Default)]
struct Tables<'a>(HashMap<(usize, &'static str), Table<'a>>);

impl<'a> Tables<'a> {
    fn of(&mut self, slice: Slice<'a>, file: &'static str, header: &'static str) -> &mut Table<'a> {
        let process = slice.begin.process();
        let empty = || Table {
            process,
            pid: Some(process.original_pid()),
            header,
            rows: csv::Writer::from_writer(Vec::new()),
        };
        self.0.entry((process.index, file)).or_insert_with(empty)
    }

    fn add_call(&mut self, slice: Slice<'a>, file: &'static str, domain: &str) {
        let table = self.of(slice, file, CALLS);
        let ids = [
            table.pid,
            slice.track().tid().map(|tid| tid as u64),
            slice.number("corr_id"),
        ];
        let is_extension = domain == "HSA_CORE_API" && slice.name().starts_with("hsa_amd_");
        table
            .cell(if is_extension {
                "HSA_AMD_EXT_API"
            } else {
                domain
            })
            .text(slice.name())
            .numbers(ids)
            .times(slice)
            .end();
    }

    fn add_copy(&mut self, slice: Slice<'a>) {
        let direction = format!(
            "MEMORY_COPY_{}",
            slice.name().to_uppercase().replace(' ', "_")
        );
        let table = self.of(slice, "memory_copy_trace", COPIES);
        table
            .cell("MEMORY_COPY")
            .cell(&direction)
            .args(slice, ["stream"])
            .agent(slice, "src_agent")
            .agent(slice, "dst_agent");
        table.args(slice, ["corr_id"]).times(slice).end();
    }

    fn add_kernel(
        &mut self,
        slice: Slice<'a>,
        Dispatch {
            thread,
            number,
            kernel,
        }: Dispatch,
    ) {
        let (number, kernel) = (Some(number), Some(kernel));
        let table = self.of(slice, "kernel_trace", KERNELS);
        table
            .cell("KERNEL_DISPATCH")
            .agent(slice, "agent")
            .args(slice, ["queue", "stream"])
            .numbers([thread, number, kernel]);
        table
            .text(slice.name())
            .args(slice, ["corr_id"])
            .times(slice)
            .args(slice, RESOURCES)
            .args(slice, WORKGROUP)
            .args(slice, GRID)
            .end();

        let volume = |names: [&str; 3]| {
            names
                .iter()
                .try_fold(1u64, |volume, name| volume.checked_mul(slice.number(name)?))
        };
        for (counter, value) in slice
            .args()
            .filter_map(|(name, value)| Some((name.strip_prefix("counter.")?, value)))
        {
            let table = self.of(slice, "counter_collection", COUNTERS);
            let ids = [
                slice.number("queue"),
                table.pid,
                thread,
                volume(GRID),
                kernel,
            ];
            table
                .numbers([slice.number("corr_id"), number])
                .agent(slice, "agent")
                .numbers(ids)
                .text(slice.name());
            table
                .numbers([volume(WORKGROUP)])
                .args(slice, RESOURCES)
                .text(counter);
            table
                .cell(&value.map_text(|_| "").to_string())
                .times(slice)
                .end();
        }
    }
}

pub fn write(trace: &Trace, staging: &Staging) -> Result<Outcome> {
    let (numbering, order) = (Mutex::new(Numbering::default()), Mutex::new(()));
    rocsys_offline::read(trace, "converting", |batch, turn| {
        let mut dispatches = turn
            .in_order(&numbering, |numbering| numbering.number(batch))
            .into_iter();
        let mut tables = Tables::default();
        for slice in batch.slices() {
            match slice.category() {
                "kernel_dispatch" => {
                    tables.add_kernel(slice, dispatches.next().expect("each was numbered"))
                }
                "memory_copy" => tables.add_copy(slice),
                category if let Some((file, domain)) = call_file(category) => {
                    tables.add_call(slice, file, domain)
                }
                _ => {}
            }
        }
        turn.in_order(&order, |()| {
            tables.0.into_iter().try_for_each(|((_, file), table)| {
                let folder = format!("{STAGED}/{}", host_folder(table.process));
                staging.add_folder(&folder)?;
                let name = format!("{folder}/{}_{file}.csv", table.process.original_pid());
                staging.append(&name, table.header.as_bytes(), &table.rows.into_inner()?)
            })
        })
    })
}
