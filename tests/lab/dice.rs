//! Choices that follow from a seed.

use trimtab_fleet::Digest;

pub struct Dice {
    seed: u64,
    rolls: u64,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { seed, rolls: 0 }
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.rolls += 1;
        u64::from_str_radix(&Digest::of_value(&(self.seed, self.rolls)).short(), 16).unwrap() % bound
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }
}
