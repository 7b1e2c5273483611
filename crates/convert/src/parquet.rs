//! Two tables, `slices` and `counters`, each in folders `rank=<n>`.
//!
//! Rows gather by process, and whichever thread fills a part encodes it as a file of its own. A
//! process may learn its rank late, so the parts get their places at the end.

use crate::fields::{json_object, track_title};
use anyhow::{Context, Result};
use foldhash::HashMap;
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use rocsys_offline::output::{Staging, cannot_write, ensure_free};
use rocsys_reader::{Batch, Event, Kind, Outcome, Trace};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::{Arc, Mutex};

/// How many bytes of rows may wait in all.
const WAITING_BYTES: usize = 24 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Table {
    Slices,
    Counters,
}

impl Table {
    fn name(self) -> &'static str {
        match self {
            Self::Slices => "slices",
            Self::Counters => "counters",
        }
    }

    /// Texts come first, then integers, then doubles, as in [`Rows`].
    fn schema(self) -> &'static str {
        match self {
            Self::Slices => {
                "message slices { required binary host (STRING); required binary track (STRING);
                 required binary category (STRING); required binary name (STRING); required binary args (STRING);
                 optional int64 pid; optional int64 agent; optional int64 start_ns; optional int64 duration_ns;
                 optional int64 tid; optional int64 stream; optional int64 corr_id; optional int64 bytes; }"
            }
            Self::Counters => {
                "message counters { required binary host (STRING); required binary track (STRING);
                 optional int64 pid; optional int64 agent; optional int64 time_ns; required double value; }"
            }
        }
    }
}

#[derive(Default)]
struct Texts {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Texts {
    fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len() as u32);
    }

    fn write(self, column: &mut SerializedColumnWriter) -> Result<usize> {
        let (all, mut start) = (ByteArray::from(self.bytes), 0);
        let text = |end: &u32| {
            let from = std::mem::replace(&mut start, *end);
            all.slice(from as usize, (end - from) as usize)
        };
        Ok(column.typed::<ByteArrayType>().write_batch(
            &Vec::from_iter(self.ends.iter().map(text)),
            None,
            None,
        )?)
    }
}

#[derive(Default)]
struct Integers {
    values: Vec<i64>,
    /// 1 where the row has a value.
    levels: Vec<i16>,
}

/// One batch's rows for one process and table. A table uses as many columns of each type as it has.
#[derive(Default)]
struct Rows {
    texts: [Texts; 5],
    integers: [Integers; 8],
    doubles: Vec<f64>,
}

impl Rows {
    fn push(&mut self, texts: &[&str], integers: &[Option<u64>]) {
        for (column, text) in self.texts.iter_mut().zip(texts) {
            column.push(|bytes| bytes.extend_from_slice(text.as_bytes()));
        }
        for (column, value) in self.integers.iter_mut().zip(integers) {
            column.values.extend(value.map(|value| value as i64));
            column.levels.push(value.is_some().into());
        }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
            + 100 * self.texts[0].ends.len()
            + self
                .texts
                .iter()
                .map(|column| column.bytes.len())
                .sum::<usize>()
    }
}

/// A process and a table.
type Key = (usize, Table);

/// Adds a row, given the cells that both tables have: host and track; pid, agent and time.
type AddRow<'a> = dyn FnMut(&mut Rows, [&str; 2], [Option<u64>; 3]) + 'a;

fn rows_of(batch: &Batch) -> HashMap<Key, Rows> {
    let (mut rows, mut places) = (HashMap::<Key, Rows>::default(), HashMap::default());
    let mut add = |table, event: Event, more: &mut AddRow| {
        let (track, process) = (event.track(), event.process());
        let (host, title, pid, agent) = places.entry(track.index).or_insert_with(|| {
            (
                process.host().to_owned(),
                track_title(track),
                process.original_pid(),
                track.agent().map(|agent| agent.0),
            )
        });
        more(
            rows.entry((process.index, table)).or_default(),
            [host, title],
            [Some(*pid), *agent, Some(event.time())],
        );
    };
    for slice in batch.slices() {
        add(
            Table::Slices,
            slice.begin,
            &mut |rows, [host, track], [pid, agent, start]| {
                let [mut stream, mut corr_id, mut bytes] = [None; 3];
                let args = slice.args().inspect(|(name, value)| match *name {
                    "stream" => stream = value.as_u64(),
                    "corr_id" => corr_id = value.as_u64(),
                    "bytes" => bytes = value.as_u64(),
                    _ => {}
                });
                rows.texts[4].push(|out| json_object(out, args));
                let tid = slice.track().tid().map(|tid| tid as u64);
                rows.push(
                    &[host, track, slice.category(), slice.name()],
                    &[
                        pid,
                        agent,
                        start,
                        slice.duration(),
                        tid,
                        stream,
                        corr_id,
                        bytes,
                    ],
                );
            },
        );
    }
    for event in batch.events().filter(|event| event.kind() == Kind::Counter) {
        add(Table::Counters, event, &mut |rows, texts, integers| {
            rows.push(&texts, &integers);
            rows.doubles
                .push(event.value().as_f64().unwrap_or(f64::NAN));
        });
    }
    rows
}

fn write_part(path: &Path, table: Table, mut part: Vec<Rows>) -> Result<()> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None);
    for rising in ["start_ns", "time_ns", "corr_id", "duration_ns"] {
        properties = properties
            .set_column_dictionary_enabled(rising.into(), false)
            .set_column_encoding(rising.into(), Encoding::DELTA_BINARY_PACKED)
            .set_column_statistics_enabled(rising.into(), EnabledStatistics::Chunk);
    }
    let properties = properties
        .set_column_dictionary_enabled("args".into(), false)
        .build();
    let schema = parse_message_type(table.schema())?;
    let mut file = SerializedFileWriter::new(
        File::create_new(path)?,
        Arc::new(schema),
        Arc::new(properties),
    )?;
    let (mut group, mut index) = (file.next_row_group()?, 0);
    let (texts, integers) = if table == Table::Slices {
        (5, 8)
    } else {
        (2, 3)
    };
    while let Some(mut column) = group.next_column()? {
        for rows in &mut part {
            if index < texts {
                std::mem::take(&mut rows.texts[index]).write(&mut column)?;
            } else if index < texts + integers {
                let Integers { values, levels } = &rows.integers[index - texts];
                column
                    .typed::<Int64Type>()
                    .write_batch(values, Some(levels), None)?;
            } else {
                column
                    .typed::<DoubleType>()
                    .write_batch(&rows.doubles, None, None)?;
            }
        }
        column.close()?;
        index += 1;
    }
    group.close()?;
    file.close()?;
    Ok(())
}

/// What each staged part holds, by its number.
#[derive(Default)]
pub struct Parts(Vec<Key>);

#[derive(Default)]
struct Waiting {
    rows: BTreeMap<Key, Vec<Rows>>,
    bytes: usize,
    parts: Parts,
}

impl Waiting {
    /// Each with its number.
    fn take(&mut self) -> Vec<(usize, (Key, Vec<Rows>))> {
        let (first, rows) = (self.parts.0.len(), std::mem::take(&mut self.rows));
        self.parts.0.extend(rows.keys());
        self.bytes = 0;
        (first..).zip(rows).collect()
    }
}

pub fn write(trace: &Trace, staging: &Staging) -> Result<(Outcome, Parts)> {
    let write_all = |parts: Vec<(usize, (Key, Vec<Rows>))>| {
        parts
            .into_iter()
            .try_for_each(|(number, ((_, table), rows))| {
                let path = staging.path(number.to_string());
                write_part(&path, table, rows).with_context(|| cannot_write(&path))
            })
    };
    let waiting = Mutex::new(Waiting::default());
    let outcome = rocsys_offline::read(trace, "converting", |batch, turn| {
        let rows = rows_of(batch);
        let full = turn.in_order(&waiting, |waiting| {
            for (key, rows) in rows {
                waiting.bytes += rows.bytes();
                waiting.rows.entry(key).or_default().push(rows);
            }
            if waiting.bytes >= WAITING_BYTES {
                waiting.take()
            } else {
                Vec::new()
            }
        });
        turn.leave();
        write_all(full)
    })?;
    let mut waiting = waiting.into_inner().expect("no panic while reading");
    write_all(waiting.take())?;
    Ok((outcome, waiting.parts))
}

/// Moves one task's parts into the tables, in which other tasks' may already be.
pub fn publish(
    parts: &Parts,
    outcome: &Outcome,
    task: u32,
    staging: &Staging,
    output: &Path,
) -> Result<()> {
    let place = |(number, (process, table)): (usize, &Key)| {
        let rank = outcome.processes[*process].rank().map_or(-1, i128::from);
        output.join(format!(
            "{}/rank={rank}/part-{task}-{number}.parquet",
            table.name()
        ))
    };
    let places: Vec<_> = parts.0.iter().enumerate().map(place).collect();
    places
        .iter()
        .try_for_each(|place| ensure_free(place, false))?;
    for (number, place) in places.iter().enumerate() {
        fs::create_dir_all(place.with_file_name("")).with_context(|| cannot_write(place))?;
        staging.publish(&number.to_string(), place)?;
    }
    Ok(())
}
