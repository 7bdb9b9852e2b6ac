//! A copy that goes past the processor's caches.

/// For bytes that nobody reads soon. An ordinary store first fetches the line that it overwrites,
/// which makes a long copy half as slow again.
#[cfg(target_arch = "x86_64")]
pub(crate) fn copy(source: &[u8], target: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    // SAFETY: any 16 bytes are a valid vector.
    let (head, vectors, tail) = unsafe { target.align_to_mut::<__m128i>() };
    let (first, rest) = source.split_at(head.len());
    let (middle, last) = rest.split_at(size_of_val(vectors));
    head.copy_from_slice(first);
    tail.copy_from_slice(last);
    // SAFETY: each load is of a 16-byte array and each store to an aligned vector. The fence comes
    // before any other use of the target, as streaming stores require.
    unsafe {
        for (vector, bytes) in vectors.iter_mut().zip(middle.as_chunks::<16>().0) {
            _mm_stream_si128(vector, _mm_loadu_si128(bytes.as_ptr().cast()));
        }
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn copy(source: &[u8], target: &mut [u8]) {
    target.copy_from_slice(source);
}
