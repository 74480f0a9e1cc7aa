//! How copies of a log are damaged.

use std::collections::HashMap;
use std::str::FromStr;

use fastrand::Rng;
use swale_events::{Name, Telemetry};

const SPREAD: [f64; 6] = [0.05, 0.1, 0.2, 0.35, 0.5, 0.7];
/// A node goes out, and comes back, at the ends of this many parts of the log.
const SPELLS: usize = 100;

/// The share of rows that is lost.
#[derive(Clone, Copy)]
pub enum Rate {
    /// Another in each copy.
    Spread,
    /// As much as the log's own windows lack.
    Seen,
    Fixed(f64),
}

pub struct Loss {
    pub rate: Rate,
    /// The mean length of a run of lost rows; none if each is lost by itself.
    pub burst: Option<f64>,
    /// The share of the time for which each node is out altogether.
    pub nodes_out: f64,
    pub seed: u64,
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.parse()) {
            ("spread", _) => Ok(Self::Spread),
            ("seen", _) => Ok(Self::Seen),
            (_, Ok(share)) if (0.0..1.0).contains(&share) => Ok(Self::Fixed(share)),
            _ => Err("use a share from 0 to below 1, such as 0.5; or `spread`, or `seen`"),
        }
    }
}

#[derive(Default)]
struct Link {
    spell: Option<usize>,
    is_out: bool,
    lost_last: bool,
}

impl Loss {
    /// Says of each row of `log` in turn whether the `copy`th copy keeps it.
    pub(super) fn sieve(
        &self,
        copy: usize,
        seen: f64,
        log: &[Telemetry],
    ) -> impl FnMut(&Telemetry) -> bool + use<> {
        let rate = match self.rate {
            Rate::Spread => SPREAD[copy % SPREAD.len()],
            Rate::Seen => seen,
            Rate::Fixed(rate) => rate,
        };
        // Gilbert's two states. Runs can't be shorter than the rate allows, or it would be missed.
        let recovers = self.burst.map_or(1.0 - rate, |length| (1.0 / length).min((1.0 - rate) / rate));
        let (fails, nodes_out, rows) = (recovers * rate / (1.0 - rate), self.nodes_out, log.len());
        let mut random = Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ copy as u64).fork();
        let (mut links, mut row) = (HashMap::<(Name, Name), Link>::new(), 0);
        move |event| {
            let (link, spell) = (
                links.entry((event.group().into(), event.node_id.clone())).or_default(),
                row * SPELLS / rows,
            );
            row += 1;
            if link.spell.replace(spell) != Some(spell) {
                link.is_out = random.f64() < nodes_out;
            }
            link.lost_last = random.f64() < if link.lost_last { 1.0 - recovers } else { fails };
            !link.lost_last && !link.is_out
        }
    }
}

#[test]
fn the_rate_and_the_length_of_bursts_are_as_asked() {
    let log = vec![Telemetry::new("a", Vec::new()); 50_000];
    for (rate, burst, nodes_out, wanted) in
        [(0.2, None, 0.0, (0.2, 1.25)), (0.2, Some(8.0), 0.0, (0.2, 8.0)), (0.0, None, 0.2, (0.2, 625.0))]
    {
        let kept: Vec<_> = log
            .iter()
            .map(Loss { rate: Rate::Fixed(rate), burst, nodes_out, seed: 1 }.sieve(0, 0.0, &log))
            .collect();
        let lost = kept.iter().filter(|kept| !**kept).count() as f64;
        let runs = kept.chunk_by(bool::eq).filter(|run| !run[0]).count() as f64;
        let slack = if nodes_out > 0.0 { 0.4 } else { 0.08 };
        assert!(
            (lost / 50_000.0 / wanted.0 - 1.0).abs() < slack && (lost / runs / wanted.1 - 1.0).abs() < slack,
            "{lost} in {runs}"
        );
    }
}
