use pickle_graph::{Error, Graph, Kind, Literal, Substitutes};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn whole(opcodes: &[u8]) -> Vec<u8> {
    [b"\x80\x05", opcodes, b"."].concat()
}

#[test]
fn a_slice_holds_what_its_root_reaches_and_no_more() {
    // (["a", itself], "unrelated")
    let stream = whole(b"]\x94(\x8c\x01ah\x00e\x8c\x09unrelated\x86");
    let graph = Graph::parse(&stream).unwrap();
    let list = graph.operands(graph.root())[0];
    let sliced = whole(&graph.slice(list, &Substitutes::new(), &Default::default()));
    assert!(!sliced.windows(9).any(|bytes| bytes == b"unrelated"));

    let slice = Graph::parse(&sliced).unwrap();
    let append = slice.changes(slice.root()).next().unwrap();
    let &[target, first, second] = slice.operands(append) else {
        panic!("the list has two items");
    };
    assert_eq!(slice.kind(slice.root()), Kind::List);
    assert_eq!((target, second), (slice.root(), slice.root()));
    assert_eq!(slice.literal(first), Some(Literal::Text(b"a")));
}

#[test]
fn a_call_of_a_filler_belongs_to_its_first_argument() {
    let stream = whole(b"]\x94\x8c\x01m\x8c\x06fill_x\x93h\x00N\x86R0");
    let graph = Graph::parse(&stream).unwrap();
    let fill = graph.changes(graph.root()).next().unwrap();
    assert_eq!(graph.call(fill).unwrap().0, b"fill_x");
}

#[test]
fn an_opcode_cannot_reach_under_a_mark() {
    assert_eq!(
        Graph::parse(&whole(b"N(\x85")).err(),
        Some(Error::Underflow)
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20_000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_parses_has_a_slice_that_is_its_own_slice(
        opcodes in prop::collection::vec(
            prop::sample::select(&b"NNN]]})((t\x85\x86\x94\x94h\x00\x01aesub0R\x81Q\x8f\x90\x91"[..]),
            0..12,
        )
    ) {
        let stream = whole(&opcodes);
        if let Ok(graph) = Graph::parse(&stream) {
            prop_assert!(graph.count() <= opcodes.len());
            let sliced = whole(&graph.slice(graph.root(), &Substitutes::new(), &Default::default()));
            let slice = Graph::parse(&sliced).unwrap();
            let again = whole(&slice.slice(slice.root(), &Substitutes::new(), &Default::default()));
            prop_assert_eq!(again, sliced);
        }
    }
}
