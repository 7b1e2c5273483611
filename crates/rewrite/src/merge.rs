//! The traces of many ranks and hosts as one.

use crate::clocks::{Alignment, Clock};
use crate::encode::{Encoder, Head};
use crate::survey::Survey;
use crate::writer::{LOADABLE_EVENTS, Writer, head};
use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use rocsys_offline::exchanges::{Collector, Exchanges, MERGED_FLOWS, Member, is_merged_flow};
use rocsys_offline::text::{count, duration, say};
use rocsys_offline::{Sorted, Sorter, hosts::Hosts, output::ensure_free};
use rocsys_reader::{Flow, Kind, Process, Trace, Value};
use std::path::PathBuf;
use std::sync::Mutex;

/// The category of the instants at which the new flows end.
const ARRIVALS: &str = "exchange";
const MOST_HOSTS_LISTED: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// Trace files or folders
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// The file to write
    #[arg(short, long, default_value = "merged.pftrace", value_name = "FILE")]
    output: PathBuf,
}

/// One end of a new flow.
#[derive(Clone, Copy, Pod, Zeroable, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
struct Link {
    position: u64,
    flow: u64,
}

pub fn run(mut args: Args) -> Result<()> {
    args.output = crate::with_extension(args.output);
    let trace = Trace::open(&args.traces)?;
    ensure_free(&args.output, false)?;
    let mut collector = Collector::default();
    let survey = Survey::read(&trace, |slice, _| collector.add(slice))?;
    let (exchanges, hosts, processes) = (collector.finish(), &survey.hosts, survey.in_rank_order());

    let reference = hosts.of_process[processes[0].index];
    let mut alignment = Alignment::by_wall_clock(hosts, reference);
    let backwards = if hosts.hosts.len() > 1 {
        alignment.correct(&exchanges)?
    } else {
        0
    };
    let (clocks, errors) = (alignment.clocks(), alignment.errors());
    let (links, flows) = link(&exchanges, hosts, &clocks)?;

    let mut writer = Writer::new(&survey, &processes, &clocks, &args.output)?;
    for part in writer.parts.iter_mut().flatten() {
        let host = hosts.of_process[part.identity.process.index];
        part.notes
            .push(("clock_offset_ns", Value::Int(clocks[host].offset)));
        part.notes
            .push(("clock_drift_ppm", Value::Double(clocks[host].drift * 1e6)));
        part.notes
            .extend(errors[host].map(|error| ("clock_error_ns", Value::Uint(error))));
    }
    copy(&trace, &writer, &links)?;
    writer.finish(0, survey.outcome.events)?;

    if flows > 0 {
        say(format_args!("joined ranks by {}", count(flows, "flow")));
    }
    if let Some(rank) = repeated_rank(&processes).filter(|_| flows == 0) {
        say(format_args!(
            "no ranks were joined, and several processes have rank {rank}: if these are several \
             runs, merge each alone"
        ));
    }
    describe_clocks(hosts, reference, &alignment, &errors);
    if backwards > 0 {
        say(format_args!(
            "in {}, a receive still ends before its send starts: no steady drift explains the clocks",
            count(backwards, "exchange")
        ));
    }
    if survey.outcome.events > 2 * LOADABLE_EVENTS {
        say("that may be too large for a browser; `rocsys-perfetto cut` makes pieces that load");
    }
    Ok(())
}

/// `processes` are in rank order. One that calls `exec` is there twice, with one pid.
fn repeated_rank(processes: &[&Process]) -> Option<u64> {
    processes.windows(2).find_map(|pair| {
        let is_another = pair[0].original_pid() != pair[1].original_pid();
        let rank = pair[0].rank()?;
        (is_another && pair[1].rank() == Some(rank)).then_some(rank)
    })
}

/// A flow leads to the end of each member that receives, from the start of the last to give.
fn link(exchanges: &Exchanges, hosts: &Hosts, clocks: &[Clock]) -> Result<(Sorted<Link>, u64)> {
    let (mut links, mut flows) = (Sorter::default(), 0);
    let time = |member: &Member, time| clocks[hosts.of_process[member.process as usize]].map(time);
    exchanges.for_each(|members| {
        let Some(last) = members
            .iter()
            .filter(|one| one.gives())
            .max_by_key(|one| time(one, one.start))
        else {
            return Ok(());
        };
        // Perfetto has no flow that runs backwards, nor can it order two tracks within a nanosecond.
        let follows = |one: &&Member| {
            one.receives() && *one != last && time(one, one.end) > time(last, last.start)
        };
        for receiver in members.iter().filter(follows) {
            flows += 1;
            for position in [last.positions[0], receiver.positions[1]] {
                links.push(Link {
                    position,
                    flow: MERGED_FLOWS | flows,
                })?;
            }
        }
        Ok(())
    })?;
    Ok((links.finish(), flows))
}

fn copy(trace: &Trace, writer: &Writer, links: &Sorted<Link>) -> Result<()> {
    writer.append(0, &writer.opening(0))?;
    let (links, file) = (Mutex::new(links.iter().peekable()), Mutex::new(()));
    rocsys_offline::read(trace, "merging", |batch, turn| {
        let last = batch.events().last().map(|event| event.position());
        let own = turn.in_order(&links, |links| {
            let is_own =
                |link: &Result<Link>| !link.as_ref().is_ok_and(|link| Some(link.position) > last);
            std::iter::from_fn(|| links.next_if(is_own)).collect::<Result<Vec<_>>>()
        })?;
        let (mut own, mut encoder) = (&own[..], Encoder::default());
        for event in batch.events() {
            let here;
            (here, own) = own.split_at(
                own.iter()
                    .take_while(|link| link.position == event.position())
                    .count(),
            );
            let added = here.iter().map(|link| Flow {
                id: link.flow,
                terminates: event.kind() == Kind::End,
            });
            let kept = event
                .flows()
                .iter()
                .copied()
                .filter(|flow| !is_merged_flow(flow.id));
            match writer.owner(event) {
                // Perfetto draws a flow from whichever slice starts first, and a receive often does.
                Some(owner) if event.kind() == Kind::End && !here.is_empty() => {
                    let arrival = Head {
                        kind: Kind::Instant,
                        category: ARRIVALS,
                        name: "Arrived",
                        ..head(event)
                    };
                    encoder.add(owner, arrival, [].into_iter(), added);
                    writer.copy(&mut encoder, event, kept);
                }
                _ if event.category() == ARRIVALS => {}
                _ => writer.copy(&mut encoder, event, kept.chain(added)),
            }
        }
        let bytes = encoder.finish();
        turn.in_order(&file, |()| writer.append(0, &bytes))
    })?;
    Ok(())
}

/// The hosts whose clocks are least sure come first.
fn describe_clocks(hosts: &Hosts, reference: usize, alignment: &Alignment, errors: &[Option<u64>]) {
    let mut others: Vec<_> = (0..hosts.hosts.len())
        .filter(|host| *host != reference)
        .collect();
    others.sort_by_key(|host| std::cmp::Reverse(errors[*host].unwrap_or(u64::MAX)));
    if !others.is_empty() {
        say(format_args!(
            "times are on the clock of {}",
            hosts.hosts[reference].name
        ));
    }
    for &host in others.iter().take(MOST_HOSTS_LISTED) {
        let (name, line) = (&hosts.hosts[host].name, alignment.corrections[host]);
        let moved = format!(
            "wall clock corrected by {:+.3} ms and {:+.1} ppm",
            line.offset / 1e6,
            line.drift * 1e6
        );
        match errors[host] {
            Some(error) => say(format_args!(
                "{name}: {moved}; the remaining error is at most {}",
                duration(error)
            )),
            None => say(format_args!(
                "{name}: {moved}; the remaining error is unknown, for want of messages in both directions"
            )),
        }
    }
    if let Some(rest @ 1..) = others.len().checked_sub(MOST_HOSTS_LISTED) {
        say(format_args!(
            "and {}, with no larger error",
            count(rest as u64, "more host")
        ));
    }
}
