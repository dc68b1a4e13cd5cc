//! Samples, taken in turns, and what is made of them.

use std::fmt;
use std::io;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Results {
    pub machine: String,
    pub skipped: Vec<String>,
    pub figures: Vec<Figure>,
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub name: String,
    pub unit: String,
    pub rows: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub samples: usize,
    pub median: f64,
    /// The first and the third quartile.
    pub spread: [f64; 2],
    /// Against the first row's median, unless that is zero or the rows are not comparable.
    pub ratio: Option<f64>,
}

impl Figure {
    pub fn new<N: ToString>(
        name: &str,
        unit: &str,
        rows: impl IntoIterator<Item = (N, Vec<f64>)>,
    ) -> Figure {
        let row = |(name, mut samples): (N, Vec<f64>)| {
            samples.sort_by(f64::total_cmp);
            let quartile = |which: usize| samples[((samples.len() - 1) * which + 2) / 4];
            Row {
                name: name.to_string(),
                samples: samples.len(),
                median: quartile(2),
                spread: [1, 3].map(quartile),
                ratio: None,
            }
        };
        Figure { name: name.into(), unit: unit.into(), rows: rows.into_iter().map(row).collect() }
    }

    /// For single values.
    pub fn of<const N: usize>(name: &str, unit: &str, rows: [(&str, f64); N]) -> Figure {
        Figure::new(name, unit, rows.map(|(name, value)| (name, vec![value])))
    }

    pub fn against_first(mut self) -> Figure {
        let base = self.rows.first().map(|row| row.median).filter(|&base| base > 0.0);
        self.rows.iter_mut().for_each(|row| row.ratio = base.map(|base| row.median / base));
        self
    }
}

/// `rounds` samples of each contender. They take turns, so that a change in the machine's load
/// meets them all, and the order is shuffled, so that none always follows the same other.
pub fn in_turns<C, T>(
    rounds: usize,
    contenders: &[C],
    mut sample: impl FnMut(&C) -> io::Result<T>,
) -> io::Result<Vec<Vec<T>>> {
    let mut samples: Vec<Vec<T>> = contenders.iter().map(|_| Vec::new()).collect();
    let mut order: Vec<usize> = (0..contenders.len()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..rounds {
        random.shuffle(&mut order);
        for &index in &order {
            samples[index].push(sample(&contenders[index])?);
        }
    }
    Ok(samples)
}

/// The figure of [`in_turns`], with the first contender as its baseline.
pub fn race<C: ToString>(
    name: &str,
    unit: &str,
    rounds: usize,
    contenders: &[C],
    sample: impl FnMut(&C) -> io::Result<f64>,
) -> io::Result<Figure> {
    let samples = in_turns(rounds, contenders, sample)?;
    Ok(Figure::new(name, unit, contenders.iter().map(C::to_string).zip(samples)).against_first())
}

/// Three digits that count, or all of a larger number.
pub fn short(value: f64) -> String {
    // No logarithm: the benchmark is also the library's host, and would load libm at each start.
    let below = [100.0, 10.0, 1.0].into_iter().filter(|&power| value.abs() < power).count();
    let decimals = if value as i64 as f64 == value { 0 } else { below };
    format!("{value:.decimals$}")
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.unit)?;
        for Row { name, samples, median, spread: [low, high], ratio } in &self.rows {
            let spread = if *samples > 1 {
                format!("{} to {}, n={samples}", short(*low), short(*high))
            } else {
                String::new()
            };
            let ratio = ratio.map(|ratio| format!("{ratio:.2}x")).unwrap_or_default();
            write!(
                f,
                "\n{}",
                format!("  {name:<46} {:>9} {ratio:>7}   {spread}", short(*median)).trim_end()
            )?;
        }
        Ok(())
    }
}
