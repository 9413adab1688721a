//! Random bytes, and the jitter that keeps a fleet's devices from acting in step.

use std::time::Duration;

pub fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

/// From 0 to 1.
pub fn chance() -> f64 {
    #[cfg(test)]
    if let Some(chance) = super::simulated::chance() {
        return chance;
    }
    f64::from(u16::from_le_bytes(bytes())) / f64::from(u16::MAX)
}

/// `period`, give or take a tenth, so that devices that start together drift apart.
pub fn jittered(period: Duration) -> Duration {
    period.mul_f64(0.9 + 0.2 * chance())
}
