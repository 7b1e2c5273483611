//! Finds the line that runs between two sets of points.
//!
//! A message cannot arrive before it was sent. So each one says that, at some time, the correction
//! of a host's clock is at least or at most some amount, and a drifting clock's is a line.

/// Nanoseconds since the host's first event, and nanoseconds of correction.
pub type Point = (f64, f64);

/// Linux adjusts a clock by at most 500 ppm, and two clocks may differ by twice that.
const MOST_DRIFT: f64 = 1e-3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Line {
    pub offset: f64,
    pub drift: f64,
}

impl Line {
    pub fn at(self, time: f64) -> f64 {
        self.offset + self.drift * time
    }
}

/// Points that a line must stay above. Only those of the upper convex hull matter, and are kept.
#[derive(Default)]
pub struct Floor {
    pub points: Vec<Point>,
    reduce_at: usize,
}

impl Floor {
    pub fn add(&mut self, point: Point) {
        self.points.push(point);
        if self.points.len() > self.reduce_at + 16 {
            self.points
                .sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let mut hull: Vec<Point> = Vec::new();
            for &c in &self.points {
                while let [.., a, b] = hull[..]
                    && (b.0 - a.0) * (c.1 - a.1) >= (b.1 - a.1) * (c.0 - a.0)
                {
                    hull.pop();
                }
                hull.push(c);
            }
            (self.reduce_at, self.points) = (2 * hull.len(), hull);
        }
    }
}

#[derive(Default)]
pub struct Corridor {
    pub floor: Vec<Point>,
    pub ceiling: Vec<Point>,
}

/// Where a concave function is highest.
fn peak((mut low, mut high): (f64, f64), function: impl Fn(f64) -> f64) -> f64 {
    for _ in 0..64 {
        let third = (high - low) / 3.0;
        if function(low + third) < function(high - third) {
            low += third
        } else {
            high -= third
        }
    }
    (low + high) / 2.0
}

impl Corridor {
    /// The least and the most offset that a line with this drift may have.
    fn offsets(&self, drift: f64) -> (f64, f64) {
        let offset = |point: &Point| point.1 - drift * point.0;
        (
            self.floor
                .iter()
                .map(offset)
                .fold(f64::NEG_INFINITY, f64::max),
            self.ceiling
                .iter()
                .map(offset)
                .fold(f64::INFINITY, f64::min),
        )
    }

    fn width(&self, drift: f64) -> f64 {
        let (least, most) = self.offsets(drift);
        most - least
    }

    fn is_closed(&self) -> bool {
        !self.floor.is_empty() && !self.ceiling.is_empty()
    }

    /// The drifts that fit. If none does, the one that misses by least.
    fn drifts(&self) -> (f64, f64) {
        let widest = peak((-MOST_DRIFT, MOST_DRIFT), |drift| self.width(drift));
        let edge = |mut outside: f64| {
            let mut inside = widest;
            for _ in 0..48 {
                let middle = (inside + outside) / 2.0;
                if self.width(middle) >= 0.0 {
                    inside = middle
                } else {
                    outside = middle
                }
            }
            inside
        };
        (edge(-MOST_DRIFT), edge(MOST_DRIFT))
    }

    /// The line through the middle. With messages in one direction only, the nearest to the wall
    /// clock that fits.
    pub fn middle(&self) -> Line {
        if !self.is_closed() {
            let (least, most) = self.offsets(0.0);
            return Line {
                offset: 0f64.max(least + 1.0).min(most - 1.0),
                drift: 0.0,
            };
        }
        let (slowest, fastest) = self.drifts();
        let drift = (slowest + fastest) / 2.0;
        let (least, most) = self.offsets(drift);
        Line {
            offset: (least + most) / 2.0,
            drift,
        }
    }

    /// How far `line` can be from a line that fits, between times 0 and `span`.
    pub fn error(&self, line: Line, span: f64) -> Option<f64> {
        if !self.is_closed() {
            return None;
        }
        let drifts = self.drifts();
        let worst_at = |time: f64| {
            let above = |drift: f64| self.offsets(drift).1 + drift * time - line.at(time);
            let below = |drift: f64| line.at(time) - self.offsets(drift).0 - drift * time;
            above(peak(drifts, above))
                .abs()
                .max(below(peak(drifts, below)).abs())
        };
        Some(worst_at(0.0).max(worst_at(span)))
    }
}

#[test]
fn the_true_line_is_within_the_stated_error() {
    let truth = Line {
        offset: 5e6,
        drift: 50e-6,
    };
    let (mut floor, mut corridor) = (Floor::default(), Corridor::default());
    for step in 0..10_000 {
        let (time, latency) = (
            f64::from(step) * 1e6,
            2000.0 + f64::from(step * 7919 % 5000),
        );
        floor.add((time, truth.at(time) - latency));
        corridor
            .ceiling
            .push((time, truth.at(time) + 2.0 * latency));
    }
    assert!(floor.points.len() < 100);
    corridor.floor = floor.points;
    let line = corridor.middle();
    let error = corridor.error(line, 1e10).unwrap();
    assert!(error < 10_000.0);
    assert!(
        [0.0, 1e10]
            .iter()
            .all(|&time| (line.at(time) - truth.at(time)).abs() <= error)
    );
}
