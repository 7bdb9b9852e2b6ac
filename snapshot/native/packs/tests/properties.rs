//! Whatever is written comes back; whatever is damaged does not come back as something else.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use packs::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index as Pick;
use proptest::test_runner::RngSeed;

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig {
        cases,
        rng_seed,
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A hash repeated `run` times, then the next: noise for a run of 1, compressible for long ones.
fn bytes(seed: u8, len: usize, run: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len);
    while bytes.len() < len {
        let word = hash(&(bytes.len() << 8 | usize::from(seed)).to_le_bytes());
        bytes.extend(word.to_le_bytes().repeat(run));
    }
    bytes.truncate(len);
    bytes
}

fn blobs() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let len = prop_oneof![
        0..40usize,
        1000..1050usize,
        0..40_000usize,
        CHUNK_BYTES - 1..CHUNK_BYTES + 2
    ];
    let blob = (0..4u8, len, prop_oneof![Just(1), Just(64)]);
    vec(
        blob.prop_map(|(seed, len, run)| bytes(seed, len, run)),
        0..12,
    )
}

fn options() -> impl Strategy<Value = Options> {
    (1..4usize, any::<bool>(), any::<bool>()).prop_map(|(threads, compress, staged)| Options {
        parity: false,
        threads,
        compress,
        staged,
        first_pack: 0,
    })
}

const PLAIN: Options = Options {
    parity: false,
    threads: 2,
    compress: true,
    staged: false,
    first_pack: 0,
};

/// A folder of packs, numbered across saves.
struct Store {
    folder: tempfile::TempDir,
    files: Files,
    signatures: Arc<Signatures>,
}

impl Store {
    fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            files: Files(Vec::new()),
            signatures: Arc::default(),
        }
    }

    /// Returns the table, and how many bytes were written.
    fn save(&mut self, blobs: Vec<Blob>, index: Index, options: Options) -> (Table, u64) {
        let first_pack = self.files.0.len() as u32;
        let stem = self.folder.path().join(first_pack.to_string());
        let sink = Box::new(PackFiles::new(stem.clone(), 1 << 20, 2));
        let mut writer = Writer::new(
            sink,
            Arc::new(index),
            Some(self.signatures.clone()),
            Options {
                first_pack,
                ..options
            },
        );
        writer.add(&[blobs], &mut || Ok(())).unwrap();
        let Written {
            table,
            packs: sizes,
            ..
        } = writer.finish(&mut || Ok(())).unwrap();
        let name = |number| PathBuf::from(format!("{}-{number}.pack", stem.display()));
        self.files.0.extend((0..sizes.len()).map(name));
        (table, sizes.iter().sum())
    }

    fn load(&self, table: &Table) -> Result<Vec<u8>> {
        load(table, &self.files, 0, table.total() as usize)
    }
}

fn borrow(blobs: &[Vec<u8>]) -> Vec<Blob<'_>> {
    blobs.iter().map(|blob| blob.as_slice().into()).collect()
}

fn reusing(table: &Table) -> Index {
    Index::new(table.clone(), &BTreeMap::new())
}

fn load(table: &Table, files: &Files, start: u64, len: usize) -> Result<Vec<u8>> {
    let mut target = vec![0; len];
    read(
        table,
        files,
        vec![Request {
            start,
            target: &mut target,
            is_zeroed: true,
        }],
        2,
        &mut || Ok(()),
    )?;
    Ok(target)
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_range_comes_back(blobs in blobs(), options in options(), a: Pick, b: Pick) {
        let mut store = Store::new();
        let (table, written) = store.save(borrow(&blobs), Index::default(), options);
        let (table, all) = (Table::decode(&table.encode())?, blobs.concat());
        let start = a.index(all.len() + 1);
        let len = b.index(all.len() - start + 1);
        prop_assert!(store.load(&table)? == all);
        prop_assert!(load(&table, &store.files, start as u64, len)? == all[start..][..len]);
        prop_assert!(matches!(load(&table, &store.files, 1, all.len()), Err(Error::OutOfRange)));
        prop_assert_eq!(table.usage().values().map(|&(used, _)| used).sum::<u64>(), written);
    }

    #[test]
    fn reordered_and_cloned_blobs_are_not_written_again(mut blobs in blobs(), options in options()) {
        blobs.retain(|blob| blob.len() >= 1024);
        let mut store = Store::new();
        let (first, _) = store.save(borrow(&blobs), Index::default(), PLAIN);
        blobs.reverse();
        blobs.extend_from_within(..);
        let (second, written) = store.save(borrow(&blobs), reusing(&first), options);
        prop_assert_eq!(written, 0);
        prop_assert!(store.load(&second)? == blobs.concat());
    }

    #[test]
    fn patched_chunks_come_back_in_any_range(
        mut blobs in blobs(),
        saves in vec((options(), vec(any::<(Pick, Pick, u8)>(), 0..20)), 1..4),
        a: Pick,
        b: Pick,
    ) {
        blobs.retain(|blob| !blob.is_empty());
        prop_assume!(!blobs.is_empty());
        let mut store = Store::new();
        let mut table = store.save(borrow(&blobs), Index::default(), PLAIN).0;
        for (options, edits) in saves {
            for (blob, position, value) in edits {
                let blob: &mut Vec<u8> = blob.get_mut(&mut blobs);
                *position.get_mut(blob) = value;
            }
            store.signatures.age();
            table = Table::decode(&store.save(borrow(&blobs), reusing(&table), options).0.encode())?;
            let all = blobs.concat();
            let start = a.index(all.len());
            let len = b.index(all.len() - start + 1);
            prop_assert!(store.load(&table)? == all);
            prop_assert!(load(&table, &store.files, start as u64, len)? == all[start..][..len]);
            verify(&table, &store.files, 2, &mut || Ok(()))?;
        }
    }

    #[test]
    fn a_flipped_bit_is_found(blobs in blobs(), options in options(), bit: Pick) {
        let mut store = Store::new();
        let (table, written) = store.save(borrow(&blobs), Index::default(), options);
        prop_assume!(written > 0);
        let mut pack = fs::read(&store.files.0[0])?;
        let bit = bit.index(8 * pack.len());
        pack[bit / 8] ^= 1 << (bit % 8);
        fs::write(&store.files.0[0], pack)?;
        let altered = |error| matches!(error, Error::Damaged { pack: 0, fault: Fault::Altered { .. } });
        prop_assert!(store.load(&table).is_err_and(altered));
        prop_assert!(verify(&table, &store.files, 2, &mut || Ok(())).is_err_and(altered));
    }

    #[test]
    fn a_garbled_table_gives_an_error_or_the_same_bytes(blobs in blobs(), edits: [(Pick, u8); 24]) {
        let mut store = Store::new();
        let (table, written) = store.save(borrow(&blobs), Index::default(), PLAIN);
        prop_assume!(written > 0);
        for (position, value) in edits {
            let mut entries = table.encode();
            *position.get_mut(&mut entries) = value;
            if let Ok(loaded) = Table::decode(&entries).and_then(|table| store.load(&table)) {
                prop_assert!(loaded == blobs.concat());
            }
        }
    }

    #[test]
    fn the_shares_cover_each_chunk_once(blobs in blobs(), turns in 1..9u64) {
        let (table, _) = Store::new().save(borrow(&blobs), Index::default(), PLAIN);
        let shares = (0..turns).flat_map(|turn| table.share(turn, turns).chunks().to_vec());
        prop_assert_eq!(shares.collect::<Vec<_>>(), table.distinct());
    }
}

#[test]
fn many_windows_of_mixed_data_come_back() {
    let blobs: Vec<_> = (0..12)
        .map(|seed| bytes(seed, 1_500_000, [1, 64][seed as usize % 2]))
        .collect();
    for staged in [false, true] {
        let mut store = Store::new();
        let (table, written) = store.save(
            borrow(&blobs),
            Index::default(),
            Options { staged, ..PLAIN },
        );
        assert!(store.load(&table).unwrap() == blobs.concat());
        assert!((9_000_000..9_500_000).contains(&written) && store.files.0.len() > 1);
    }
}

#[test]
fn staging_writes_no_old_chunk_that_follows_a_run_of_new_ones() {
    let old = bytes(1, 100 * CHUNK_BYTES, 1);
    // The odd length puts all that is staged after it off any alignment.
    let (odd, fresh) = (bytes(2, 5001, 1), bytes(3, 40 * CHUNK_BYTES, 1));
    let blobs = [odd, fresh.clone(), old.clone(), fresh];
    for (threads, compress) in [(1, false), (1, true), (3, true)] {
        let mut store = Store::new();
        let (first, _) = store.save(vec![old.as_slice().into()], Index::default(), PLAIN);
        let options = Options {
            threads,
            compress,
            staged: true,
            ..PLAIN
        };
        let (second, written) = store.save(borrow(&blobs), reusing(&first), options);
        assert!(store.load(&second).unwrap() == blobs.concat());
        assert_eq!(written, 5001 + 40 * CHUNK_BYTES as u64);
    }
}

#[test]
fn stamps_spare_a_chunk_only_while_it_is_stored() {
    let (old, new) = (bytes(1, 2 * CHUNK_BYTES, 1), bytes(2, 2 * CHUNK_BYTES, 1));
    let stamped = |bytes, stamps| {
        vec![Blob {
            bytes,
            stamps: Some(Stamps {
                key: vec![7],
                stamps,
            }),
        }]
    };
    let mut store = Store::new();
    let (first, _) = store.save(stamped(&old, vec![1, 1]), Index::default(), PLAIN);

    // The first stamp lies, which shows that its chunk is not read.
    let (second, _) = store.save(stamped(&new, vec![1, 2]), reusing(&first), PLAIN);
    assert!(store.load(&second).unwrap() == [&old[..CHUNK_BYTES], &new[CHUNK_BYTES..]].concat());

    let (third, _) = store.save(stamped(&new, vec![1, 2]), Index::default(), PLAIN);
    assert!(store.load(&third).unwrap() == new);
}

#[test]
fn missing_and_short_packs_are_told_apart() {
    let mut store = Store::new();
    let (table, _) = store.save(borrow(&[bytes(0, 100, 1)]), Index::default(), PLAIN);
    let fault = || match store.load(&table) {
        Err(Error::Damaged { pack: 0, fault }) => fault,
        other => panic!("{other:?}"),
    };
    fs::write(&store.files.0[0], b"short").unwrap();
    assert_eq!(fault(), Fault::CutOff { end: 100 });
    fs::remove_file(&store.files.0[0]).unwrap();
    assert_eq!(fault(), Fault::Missing);
}

#[test]
fn writers_of_one_file_leave_no_gap() {
    let write = |path: &Path, blob: &[u8]| {
        let sink = Box::new(SharedFile::open(path.to_owned(), true).unwrap());
        let mut writer = Writer::new(sink, Arc::default(), None, PLAIN);
        writer.add(&[vec![blob.into()]], &mut || Ok(())).unwrap();
        writer.finish(&mut || Ok(())).unwrap().table
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let files = Files(vec![file.path().to_owned()]);
    std::thread::scope(|scope| {
        for seed in 0..3 {
            let files = &files;
            scope.spawn(move || {
                let blob = bytes(seed, 5_000_001, 1);
                let table = write(&files.0[0], &blob);
                assert!(load(&table, files, 0, blob.len()).unwrap() == blob);
            });
        }
    });
    assert_eq!(file.path().metadata().unwrap().len(), 3 * 5_000_001);
}
