//! Bytes lie where a sink says that it put them, whatever their length and address.

use std::fs;

use packs::{PackFiles, SharedFile, Sink, hash};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const UNIT: usize = 64 << 10;

/// For each put: which of two writers makes it, where it starts in the noise, and its length.
fn puts() -> impl Strategy<Value = Vec<(bool, usize, usize)>> {
    let near_units = (1..4usize, 0..3usize).prop_map(|(units, off)| units * UNIT + off - 1);
    let len = prop_oneof![1..300usize, 1..4 * UNIT, near_units];
    let start = prop_oneof![Just(0), Just(512), 0..4096usize];
    vec((prop::bool::weighted(0.2), start, len), 1..12)
}

/// Starts on a page.
fn noise() -> memmap2::MmapMut {
    let mut memory = memmap2::MmapMut::map_anon(5 * UNIT).unwrap();
    for (number, word) in memory.chunks_mut(16).enumerate() {
        word.copy_from_slice(&hash(&number.to_le_bytes()).to_le_bytes());
    }
    memory
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn writers_of_one_file_leave_no_gap_and_overwrite_nothing(puts in puts()) {
        let (folder, noise) = (tempfile::tempdir().unwrap(), noise());
        let path = folder.path().join("file");
        let mut expected = vec![7; 112];
        fs::write(&path, &expected).unwrap();
        let sinks = [(); 2].map(|()| SharedFile::open(path.clone(), true).unwrap());
        for (second, start, len) in puts {
            let bytes = &noise[start..][..len];
            let place = sinks[usize::from(second)].put(0, bytes).unwrap();
            prop_assert_eq!(place.offset, expected.len() as u64);
            expected.extend(bytes);
        }
        for sink in sinks {
            sink.finish(&mut || Ok(())).unwrap();
        }
        prop_assert!(fs::read(&path).unwrap() == expected);
    }

    #[test]
    fn packs_hold_what_was_put_and_no_more(puts in puts()) {
        let (folder, noise) = (tempfile::tempdir().unwrap(), noise());
        let sink = PackFiles::new(folder.path().join("stem"), 6 * UNIT as u64, 2);
        let mut expected: Vec<Vec<u8>> = Vec::new();
        for (second, start, len) in puts {
            let bytes = &noise[start..][..len];
            let place = sink.put(second.into(), bytes).unwrap();
            expected.resize(expected.len().max(place.pack as usize + 1), Vec::new());
            prop_assert_eq!(place.offset, expected[place.pack as usize].len() as u64);
            expected[place.pack as usize].extend(bytes);
        }
        let sizes = sink.finish(&mut || Ok(())).unwrap();
        prop_assert_eq!(sizes.len(), expected.len());
        for (number, (bytes, size)) in expected.iter().zip(sizes).enumerate() {
            let path = folder.path().join(format!("stem-{number}.pack"));
            prop_assert!(fs::read(path).unwrap() == *bytes && size == bytes.len() as u64);
        }
    }
}
