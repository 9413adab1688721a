//! Leaving out the start of a pack, for a device that has it from an answer that was cut off.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};
use trimtab_git::wire::SKIP;

/// The first byte of a packet that carries a piece of the pack.
const PACK: u8 = 1;

/// How many bytes of the pack a request has already.
pub fn offset_in(request: &[u8]) -> usize {
    let request = String::from_utf8_lossy(request);
    request.split_once(SKIP).and_then(|(_, rest)| rest.lines().next()?.parse().ok()).unwrap_or(0)
}

/// Reads git's `answer` past `count` bytes of its pack. Returns the packets that are to be sent before the rest.
pub async fn skip(answer: &mut (impl AsyncRead + Unpin), mut count: usize) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    while count > 0 {
        let (mut digits, mut data) = (Vec::new(), Vec::new());
        answer.take(4).read_to_end(&mut digits).await?;
        let Ok(length) = u64::from_str_radix(&String::from_utf8_lossy(&digits), 16) else { break };
        answer.take(length.saturating_sub(4)).read_to_end(&mut data).await?;
        let [PACK, piece @ ..] = data.as_slice() else {
            start.extend(digits.into_iter().chain(data));
            continue;
        };
        let rest = piece.get(count..).unwrap_or_default();
        count = count.saturating_sub(piece.len());
        if count == 0 {
            start.extend(format!("{:04x}", rest.len() + 5).bytes().chain([PACK]).chain(rest.iter().copied()));
        }
    }
    Ok(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_pack_goes_on_at_any_offset_and_other_packets_stay() {
        let rest = async |request: &str| {
            let mut answer = &b"000dpackfile\n0008\x01abc0007\x01de0000"[..];
            let start = skip(&mut answer, offset_in(request.as_bytes())).await.unwrap();
            String::from_utf8([&start, answer].concat()).unwrap().replace("000dpackfile\n", "|")
        };
        assert_eq!(rest("0019server-option=skip=1\n").await, "|0007\x01bc0007\x01de0000");
        assert_eq!(rest("0019server-option=skip=4\n").await, "|0006\x01e0000");
        assert_eq!(rest("0019server-option=skip=9\n").await, "|0000");
        assert_eq!(rest("0019server-option=skip=x\n").await, "|0008\x01abc0007\x01de0000");
    }
}
