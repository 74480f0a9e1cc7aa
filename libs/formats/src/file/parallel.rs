//! Decoding a file's rows on all cores, in bounded memory.

use rayon::prelude::*;

use crate::Refusal;

/// Rows that take about so much memory, once decoded, go to one core at once.
const CHUNK_BYTES: usize = 64 << 10;
/// Waking the other cores is costly, so they get many chunks at once.
const CHUNKS_A_BATCH: usize = 32;

/// Splits `rows` into chunks, and gives each with what `decode` has made of it, in order. `size` is the memory that a
/// row takes once decoded.
pub(super) fn decode_chunks<Row: Send + Sync, Decoded: Send>(
    mut rows: impl Iterator<Item = Result<Row, Refusal>>,
    size: fn(&Row) -> usize,
    decode: impl Fn(&[Result<Row, Refusal>]) -> Decoded + Sync,
) -> impl Iterator<Item = (Vec<Result<Row, Refusal>>, Decoded)> {
    let mut next_chunk = move || {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while bytes < CHUNK_BYTES
            && let Some(row) = rows.next()
        {
            bytes += row.as_ref().map_or(CHUNK_BYTES, size);
            chunk.push(row);
        }
        (!chunk.is_empty()).then_some(chunk)
    };
    let batches = std::iter::from_fn(move || {
        let chunks: Vec<_> = std::iter::from_fn(&mut next_chunk).take(CHUNKS_A_BATCH).collect();
        let decoded: Vec<_> = chunks.par_iter().map(|chunk| decode(chunk)).collect();
        (!chunks.is_empty()).then(|| chunks.into_iter().zip(decoded))
    });
    batches.flatten()
}
