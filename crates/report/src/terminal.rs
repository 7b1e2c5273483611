//! A report as text. Every line passes through `printable`.

use crate::model::{Change, Comparison, Finding, Report, Row, Transfer};
use crate::tally::Stat;
use rocsys_offline::text::{count, duration, printable, size};

const LONGEST_NAME: usize = 80;

pub fn shortened(name: &str) -> String {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((cut, _)) => format!("{}...", &name[..cut]),
        None => name.into(),
    }
}

pub fn joined(lines: &[String]) -> String {
    Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n")
}

pub fn wholeness(problems: &[String]) -> String {
    match problems {
        [] => "the trace is whole".into(),
        [only] => format!("not whole: {only}"),
        [first, rest @ ..] => format!("not whole: {first} (and {} more)", rest.len()),
    }
}

/// The first lines, which `run` prints too.
pub fn headline(report: &Report) -> Vec<String> {
    let totals = &report.totals;
    let mut lines = vec![format!(
        "{}, {} and {} on {} in {}",
        count(totals.calls, "call"),
        count(totals.kernels, "kernel"),
        count(totals.copies, "copy"),
        count(report.gpus.len() as u64, "GPU"),
        duration(totals.duration_ns),
    )];
    if report.processes.len() > 1 {
        lines[0] += &format!(", from {}", count(report.processes.len() as u64, "process"));
    }
    lines.push(if report.whole || !report.problems.is_empty() {
        wholeness(&report.problems)
    } else {
        "the trace does not say whether it is whole".into()
    });
    if totals.no_record > 0 {
        lines.push(format!(
            "{} got no record from the runtime",
            count(totals.no_record, "launch")
        ));
    }
    if let Some(Row { name, stat }) = report.kernels.first() {
        let share = share(stat.total_ns, totals.kernel_ns);
        lines.push(format!(
            "top kernel: {}, {} ({share} of kernel time)",
            shortened(name),
            duration(stat.total_ns)
        ));
    }
    lines
}

pub fn finding(finding: &Finding) -> String {
    format!(
        "at {:.6} s, {}: {}",
        finding.at_ns as f64 / 1e9,
        finding.process,
        finding.text
    )
}

fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

struct Page {
    lines: Vec<String>,
    top: usize,
}

impl Page {
    /// The last column is a name. It has no width to keep, so it may be long or of wide letters.
    fn table<T, const N: usize>(
        &mut self,
        title: &str,
        heads: [&str; N],
        rows: &[T],
        cells: impl Fn(&T) -> [String; N],
    ) {
        if rows.is_empty() {
            return;
        }
        let shown: Vec<_> = [heads.map(String::from)]
            .into_iter()
            .chain(rows.iter().take(self.top).map(cells))
            .collect();
        let width = |column: usize| shown.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let widths: Vec<_> = (0..N - 1).map(width).collect();
        self.lines.extend([String::new(), title.into()]);
        for row in &shown {
            let figures: String = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("  {cell:>width$}"))
                .collect();
            self.lines
                .push(format!("{figures}  {}", shortened(&row[N - 1])));
        }
        if rows.len() > self.top {
            self.lines
                .push(format!("  and {} more", rows.len() - self.top));
        }
    }

    fn times<T>(&mut self, title: &str, rows: &[T], row: impl Fn(&T) -> (Stat, String)) {
        let all = rows
            .iter()
            .map(|one| row(one).0.total_ns)
            .fold(0, u64::saturating_add);
        self.table(
            title,
            ["Total", "Share", "Count", "Mean", "Min", "Max", "Name"],
            rows,
            |one| {
                let (stat, name) = row(one);
                let [total, mean, min, max] =
                    [stat.total_ns, stat.mean_ns(), stat.min_ns, stat.max_ns].map(duration);
                [
                    total,
                    share(stat.total_ns, all),
                    stat.count.to_string(),
                    mean,
                    min,
                    max,
                    name,
                ]
            },
        );
    }

    fn transfers(&mut self, title: &str, rows: &[Transfer]) {
        let rate = |rate: Option<f64>| {
            rate.map_or(String::new(), |rate| format!("{}/s", size(rate as u64)))
        };
        let bus = if rows.iter().any(|row| row.bus_bytes_per_second.is_some()) {
            "Bus"
        } else {
            ""
        };
        self.table(
            title,
            ["Total", "Count", "Bytes", "Bandwidth", bus, "Name"],
            rows,
            |one| {
                let Row { name, stat } = &one.row;
                [
                    duration(stat.total_ns),
                    stat.count.to_string(),
                    size(one.bytes),
                    rate(one.bytes_per_second),
                    rate(one.bus_bytes_per_second),
                    name.clone(),
                ]
            },
        );
    }

    fn comparison(&mut self, baseline: &Comparison, report: &Report) {
        let change = |before: u64, after: u64| match before {
            0 if after > 0 => "new".into(),
            _ => format!(
                "{:+.1}%",
                100.0 * (after as f64 - before as f64) / before.max(1) as f64
            ),
        };
        let (before, after) = (baseline.totals, report.totals);
        let totals = [
            (before.duration_ns, after.duration_ns, "duration"),
            (before.kernel_ns, after.kernel_ns, "kernel time"),
            (before.gpu_idle_ns, after.gpu_idle_ns, "GPU idle time"),
        ];
        self.table(
            "Against the baseline",
            ["Before", "After", "Change", ""],
            &totals,
            |&(before, after, name)| {
                [
                    duration(before),
                    duration(after),
                    change(before, after),
                    name.into(),
                ]
            },
        );
        if !baseline.problems.is_empty() {
            self.lines.push(format!(
                "  the baseline is {}",
                wholeness(&baseline.problems)
            ));
        }
        for (what, rows) in [
            ("Kernels", &baseline.kernels),
            ("Calls", &baseline.calls),
            ("Ranges", &baseline.ranges),
        ] {
            let title = format!("{what} against the baseline");
            self.table(
                &title,
                ["Before", "After", "Change", "Count", "Name"],
                rows,
                |Change {
                     name,
                     before,
                     after,
                 }| {
                    let counts = format!("{} -> {}", before.count, after.count);
                    [
                        duration(before.total_ns),
                        duration(after.total_ns),
                        change(before.total_ns, after.total_ns),
                        counts,
                        name.clone(),
                    ]
                },
            );
        }
    }
}

pub fn render(report: &Report, top: usize) -> String {
    let mut page = Page {
        lines: headline(report),
        top,
    };
    if report.problems.len() > 1 {
        page.lines
            .extend([String::new(), "Why it is not whole".into()]);
        page.lines.extend(
            report
                .problems
                .iter()
                .take(top)
                .map(|problem| format!("  {problem}")),
        );
    }
    page.table(
        "GPU time",
        ["Span", "Compute", "Communication", "Copies", "Idle", "GPU"],
        &report.gpus,
        |gpu| {
            let [compute, communication, copies, idle] = [
                gpu.compute_ns,
                gpu.communication_ns,
                gpu.copy_ns,
                gpu.idle_ns,
            ]
            .map(|ns| share(ns, gpu.span_ns));
            [
                duration(gpu.span_ns),
                compute,
                communication,
                copies,
                idle,
                format!("GPU {} of {}", gpu.agent, gpu.process),
            ]
        },
    );
    let named = |row: &Row| (row.stat, row.name.clone());
    page.times("Kernels", &report.kernels, named);
    page.times("Calls", &report.calls, named);
    let latency = Vec::from_iter(Some(report.launch_latency).filter(|stat| stat.count > 0));
    page.table(
        "Launch latency",
        ["Count", "Mean", "Min", "Max", ""],
        &latency,
        |stat| {
            let [mean, min, max] = [stat.mean_ns(), stat.min_ns, stat.max_ns].map(duration);
            [
                stat.count.to_string(),
                mean,
                min,
                max,
                "from the start of the call to the start of the kernel".into(),
            ]
        },
    );
    page.transfers("Copies", &report.copies);
    page.transfers("Collectives", &report.collectives);
    page.times("Graph kernels", &report.graph_nodes, |one| {
        (
            one.row.stat,
            format!("graph {} node {}: {}", one.graph, one.node, one.row.name),
        )
    });
    page.times("ROCTx ranges on the host", &report.ranges, named);
    page.times("ROCTx ranges on the GPU", &report.gpu_ranges, named);
    page.table(
        "Hardware counters",
        ["Total", "Mean", "Dispatches", "Counter: kernel"],
        &report.counters,
        |one| {
            let [total, mean] =
                [one.total, one.total / one.dispatches as f64].map(|value| format!("{value:.1}"));
            [
                total,
                mean,
                one.dispatches.to_string(),
                format!("{}: {}", one.counter, one.kernel),
            ]
        },
    );
    for (title, what, rows) in [
        (
            "Hot functions on the host",
            "Function",
            &report.hot_functions,
        ),
        (
            "Hot instructions",
            "Kernel and offset",
            &report.hot_instructions,
        ),
    ] {
        page.table(title, ["Samples", what], rows, |one| {
            [one.samples.to_string(), one.name.clone()]
        });
    }
    if let Some(baseline) = &report.baseline {
        page.comparison(baseline, report);
    }
    page.lines.extend([
        String::new(),
        if report.findings.is_empty() {
            "No findings"
        } else {
            "Findings"
        }
        .into(),
    ]);
    page.lines.extend(
        report
            .findings
            .iter()
            .map(|one| format!("  {}", finding(one))),
    );
    joined(&page.lines) + "\n"
}
