//! Turns good input into nearly good input, for the property tests and the fuzz targets alike.

/// One parser: input that it takes, and what must hold whatever it is given.
pub(crate) struct Trial {
    pub samples: fn() -> Vec<Vec<u8>>,
    /// Panics on a fault. Returns whether the parser took the input.
    pub check: fn(&[u8]) -> bool,
}

impl Trial {
    /// The first four bytes choose a sample and a part of it, which the rest replaces. So a fuzzer
    /// is deep inside the format from its first run on, and needs no corpus.
    #[cfg(fuzzing)]
    pub fn fuzz(&self, input: &[u8]) {
        static SAMPLES: std::sync::OnceLock<Vec<Vec<u8>>> = std::sync::OnceLock::new();
        let samples = SAMPLES.get_or_init(self.samples);
        let Some((&[which, high, low, length], rest)) = input.split_first_chunk() else { return };
        let mut bytes = samples.get(usize::from(which)).cloned().unwrap_or_default();
        let start = usize::from(u16::from_be_bytes([high, low])) % (bytes.len() + 1);
        bytes.splice(start..bytes.len().min(start + usize::from(length)), rest.iter().copied());
        (self.check)(&bytes);
    }

    /// Checks the samples, and then seeded edits of them.
    #[cfg(test)]
    pub fn run(&self) {
        const ROUNDS: u64 = 3000;
        let samples = (self.samples)();
        for sample in &samples {
            assert!((self.check)(sample), "refused: {}", sample.escape_ascii());
        }
        let is_taken = |&seed: &u64| {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let mut bytes = samples[rng.usize(..samples.len())].clone();
            (0..rng.u8(1..4)).for_each(|_| edit(&mut bytes, &samples, rng));
            std::panic::catch_unwind(|| (self.check)(&bytes))
                .unwrap_or_else(|_| panic!("seed {seed}: {}", bytes.escape_ascii()))
        };
        let taken = (0..ROUNDS).filter(is_taken).count() as u64;
        assert!((1..ROUNDS).contains(&taken), "{taken} of {ROUNDS} edits were taken");
    }
}

#[cfg(test)]
fn edit(bytes: &mut Vec<u8>, samples: &[Vec<u8>], rng: &mut fastrand::Rng) {
    const AWKWARD: &str = "0|-1|+|65536|2147483648|18446744073709551615|18446744073709551616\
        |null|\"|\\|\0|\n|\r|\x1b|\x1b[|\x1b]|(|) |[|]|{|}|.|,|:|://|=|-| |é|\u{a0}|\u{1f600}";
    let part = |of: &[u8], rng: &mut fastrand::Rng| {
        let (start, most) = (rng.usize(..=of.len()), 1 << rng.u8(..9));
        start..of.len().min(start + rng.usize(..most))
    };
    let other = &samples[rng.usize(..samples.len())];
    let insert = match rng.u8(..4) {
        0 => Vec::new(),
        1 => vec![rng.u8(..)],
        2 => other[part(other, rng)].to_vec(),
        _ => rng.choice(AWKWARD.split('|').collect::<Vec<_>>()).unwrap_or_default().into(),
    };
    bytes.splice(part(bytes, rng), insert);
}
