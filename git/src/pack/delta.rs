//! Applying a delta while it is read.

use std::io::{self, BufRead, BufReader, Read};

use super::object::{Base, Object, damaged, read_byte, read_size};

pub fn apply(base: Base, delta: impl Read + 'static) -> io::Result<Object<'static>> {
    let mut steps = BufReader::new(delta);
    if read_size(&mut steps)? != base.size {
        return Err(damaged("a delta does not fit its base"));
    }
    Object::new(base.kind, read_size(&mut steps)?, Applied { base, steps, from: None, left: 0 })
}

struct Applied<R> {
    base: Base,
    steps: R,
    /// Where in the base the present step copies from. `None` if its bytes are in the delta.
    from: Option<u64>,
    left: u64,
}

impl<R: BufRead> Applied<R> {
    fn next_step(&mut self) -> io::Result<()> {
        let step = read_byte(&mut self.steps)?;
        // Each bit says whether one byte of a number is there.
        let mut number = |bits: u8| {
            let mut present = (0..4).filter(|place| bits >> place & 1 == 1);
            present.try_fold(0, |sum, place| {
                read_byte(&mut self.steps).map(|byte| sum | u64::from(byte) << (8 * place))
            })
        };
        (self.from, self.left) = match step {
            0 => return Err(damaged("a delta has an unknown step")),
            1..0x80 => (None, step.into()),
            _ => (
                Some(number(step & 0xf)?),
                Some(number(step >> 4 & 7)?).filter(|size| *size > 0).unwrap_or(1 << 16),
            ),
        };
        Ok(())
    }
}

impl<R: BufRead> Read for Applied<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            if self.left == 0 {
                if self.steps.fill_buf()?.is_empty() {
                    break;
                }
                self.next_step()?;
            }
            let count = self.left.min((buffer.len() - filled) as u64);
            let part = &mut buffer[filled..][..count as usize];
            match self.from {
                Some(from) => self.base.read_exact_at(part, from)?,
                None => self.steps.read_exact(part)?,
            }
            (self.from, self.left) = (self.from.map(|from| from + count), self.left - count);
            filled += part.len();
        }
        Ok(filled)
    }
}
