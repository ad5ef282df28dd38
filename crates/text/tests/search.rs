//! Any plan, pruned or not, against scoring every document; and lists whose bytes were changed.

use std::collections::BTreeMap;

use fastrand::Rng;
use pennon_text::{
    Builder, Corpus, Documents, Hit, Layout, Plan, Positions, Postings, Source, Terms, Tokenizer,
    TokenizerOptions, Top, search, share,
};

const TERMS: usize = 12;

/// Each is the numbers of its terms, the lower of which are far more common.
fn documents(rng: &mut Rng, count: usize) -> Vec<Vec<usize>> {
    let document = |_| {
        let length = if rng.u32(..500) == 0 { 700 } else { rng.usize(1..20) };
        (0..length).map(|_| (rng.u32(..).trailing_zeros() as usize).min(TERMS - 1)).collect()
    };
    (0..count).map(document).collect()
}

fn partition(documents: &[Vec<usize>]) -> Terms {
    let tokenizer = Tokenizer::new(TokenizerOptions::default()).unwrap();
    let text = |own: &Vec<usize>| own.iter().map(|term| format!("{term} ")).collect();
    let (texts, mut builder) = (
        Vec::<String>::from_iter(documents.iter().map(text)),
        Builder::new(&tokenizer, true, None),
    );
    let rows: Vec<_> = (0..).zip(texts.iter().map(String::as_str)).collect();
    for round in rows.chunks(4000) {
        let read = round.chunks(900).map(|rows| builder.read(rows.iter().copied()).unwrap());
        let passages: Vec<_> = read.collect();
        builder.absorb(&passages).unwrap().for_each(|job| job());
    }
    builder.finish()
}

fn plan(rng: &mut Rng, depth: u32) -> Plan {
    let some =
        |rng: &mut Rng, most| (0..rng.usize(1..=most)).map(|_| plan(rng, depth - 1)).collect();
    match rng.u32(..if depth == 0 { 4 } else { 12 }) {
        0..3 => {
            Plan::Term { term: rng.usize(..TERMS), boost: [0.0, 1.0, 1.0, 3.0][rng.usize(..4)] }
        }
        3 => {
            let terms = (0..rng.u32(1..4)).map(|at| (rng.usize(..4), at + at / 2)).collect();
            Plan::Phrase { terms, slop: rng.u32(..3) }
        }
        4..7 => Plan::Sum(some(rng, 5)),
        7 => Plan::Best(some(rng, 3)),
        _ => Plan::All {
            required: some(rng, 2),
            optional: plan(rng, depth - 1).into(),
            factor: [1.0, -0.5, -2.0][rng.usize(..3)],
            excluded: if rng.bool() { Plan::NOTHING } else { plan(rng, 0) }.into(),
        },
    }
}

fn score(plan: &Plan, words: &[usize], term: &impl Fn(usize) -> Option<f32>) -> Option<f32> {
    let own = |plan: &Plan| score(plan, words, term);
    match plan {
        Plan::Term { term: number, boost } => Some(term(*number)? * boost),
        Plan::Phrase { terms, slop } => {
            let mut starts: Vec<_> = (0..words.len()).collect();
            for (number, (due, position)) in terms.iter().enumerate() {
                let gaps = 0..=if number == 0 { 0 } else { *slop as usize };
                starts =
                    starts.iter().flat_map(|at| gaps.clone().map(move |gap| at + gap)).collect();
                starts.retain(|start| words.get(start + *position as usize) == Some(due));
            }
            starts.first().and_then(|_| terms.iter().map(|own| term(own.0)).sum())
        }
        Plan::Sum(parts) => parts.iter().filter_map(own).reduce(|a, b| a + b),
        Plan::Best(parts) => parts.iter().filter_map(own).reduce(f32::max),
        Plan::All { required, optional, factor, excluded } => {
            let sum = required
                .iter()
                .map(own)
                .sum::<Option<f32>>()
                .filter(|_| own(excluded).is_none())?;
            Some(sum + factor * own(optional).unwrap_or(0.0))
        }
        Plan::Scored(_) => unreachable!("none is made"),
    }
}

#[test]
fn the_best_of_any_plan_are_those_of_a_whole_ranking() {
    let (rng, mut matches) = (&mut Rng::with_seed(1), 0);
    let all = documents(rng, 14_000);
    let terms = partition(&all);
    let lists: Vec<_> = (0..TERMS).map(|term| terms.list(&term.to_string()).unwrap()).collect();
    let lists: Vec<_> = lists.iter().map(|(own, at)| Some((own, at.as_ref()))).collect();
    for _ in 0..400 {
        // Other partitions may have longer or shorter documents.
        let corpus = Corpus { documents: 40_000, tokens: rng.u64(100_000..1_000_000) };
        let holders = |term| lists.iter().flatten().nth(term).unwrap().0.count() as u64;
        let weights: Vec<_> = (0..TERMS).map(|term| corpus.weight(holders(term))).collect();
        let source =
            Source { documents: &terms.documents, lists: &lists, corpus, weights: &weights };
        let (plan, mean) = (plan(rng, 3), corpus.tokens as f32 / corpus.documents as f32);
        let best = |most| {
            let mut top = Top::new(most);
            search(&plan, &source, &mut top, &|at| (at % 5 > 0).then_some(at.into()));
            top.sorted()
        };
        let ranking = best(usize::MAX);
        for most in [0, 1, 10, 200] {
            assert_eq!(best(most), ranking[..most.min(ranking.len())], "{plan:?}");
        }
        let found: BTreeMap<_, _> =
            ranking.iter().map(|Hit { row, score }| (*row, *score)).collect();
        for (row, words) in (0..).zip(&all).skip(rng.usize(..7)).step_by(7) {
            let term = |term| {
                let frequency = words.iter().filter(|own| **own == term).count() as f32;
                (frequency > 0.0)
                    .then(|| weights[term] * share(frequency, words.len() as f32 / mean))
            };
            match (score(&plan, words, &term).filter(|_| row % 5 > 0), found.get(&row)) {
                (Some(due), Some(own)) => assert!((due - own).abs() < 1e-3, "{row} of {plan:?}"),
                (due, own) => assert_eq!(due, own.copied(), "{row} of {plan:?}"),
            }
        }
        matches += found.len();
    }
    assert!(matches > 500_000, "{matches}");
}

#[test]
fn a_changed_list_is_refused_or_can_be_searched() {
    let (rng, mut refused) = (&mut Rng::with_seed(2), 0);
    let terms = partition(&documents(rng, 700));
    let (stored, all) = (terms.stored(0..1).unwrap(), &terms.documents);
    for round in 0..4000 {
        let (mut blocks, mut runs) = (stored.blocks.bytes.clone(), stored.positions.bytes.clone());
        for bytes in [&mut blocks, &mut runs].into_iter().filter(|_| round > 0) {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        let (mut rest, layout) = (
            &blocks[..],
            Layout { has_wide_blocks: round % 9 == 8, has_plain_tails: round % 7 == 6 },
        );
        let blocks = stored.blocks.lengths.iter().map(|length| rest.split_off(..*length).unwrap());
        let read =
            Postings::read(blocks, stored.documents[0] as usize, layout, all).and_then(|list| {
                Some((Positions::read(&runs, &stored.position_starts, layout, &list)?, list))
            });
        let Some((positions, list)) = read else {
            refused += 1;
            assert_ne!(round, 0);
            continue;
        };
        let (lists, mut top) = (&[Some((&list, Some(&positions)))], Top::new(5));
        let source = Source { documents: all, lists, corpus: all.corpus(), weights: &[1.0] };
        let plan = Plan::Phrase { terms: vec![(0, 0), (0, 1)], slop: 1 };
        search(&plan, &source, &mut top, &|at| Some(terms.rows[at as usize]));
        assert_eq!(top.sorted().len(), 5);
    }
    assert!((1000..3900).contains(&refused), "{refused}");
}

#[test]
fn wide_blocks_see_four_bits_of_a_length() {
    let rounded = Documents::new(&[0, 15, 17, 1000], true);
    assert_eq!((rounded.lengths(), rounded.corpus().tokens), (&[0, 15, 16, 960][..], 1032));
}

#[test]
fn former_stems_are_found_for_any_word() {
    let rng = &mut Rng::with_seed(3);
    for (language, letters) in [
        ("Greek", 'ά'..='ώ'),
        ("Arabic", 'ء'..='ي'),
        ("Tamil", 'அ'..='்'),
        ("Russian", 'а'..='я'),
        ("Turkish", 'a'..='z'),
        ("Dutch", 'a'..='z'),
    ] {
        let mut options = TokenizerOptions::new("whitespace");
        (options.language, options.remove_stop_words) = (language.into(), false);
        let tokenizer = Tokenizer::former(options).unwrap();
        for _ in 0..100_000 {
            let word: String = (0..rng.usize(1..9)).map(|_| rng.char(letters.clone())).collect();
            assert_eq!(tokenizer.tokens(&word).len(), 1);
        }
    }
}
