//! Pairing deleted files with added ones, by git's measure of likeness.

use super::{Change, Source, is_binary};
use anyhow::Result;
use bstr::ByteSlice;
use std::{
    cmp::Reverse,
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

/// In percent.
pub const USUAL: usize = 50;
/// git's own unit, which decides between files that have the same percentage.
const FULL_SCORE: u64 = 60_000;
/// Past this many pairs, only files that are the same or keep their names are paired.
const MAX_PAIRS: usize = 1000 * 1000;
const MAX_PIECE_BYTES: usize = 64;

struct Pairing<'a> {
    source: Source<'a>,
    changes: &'a [Change],
    /// Those that are not paired yet, as places in `changes`.
    deleted: Vec<usize>,
    added: Vec<usize>,
    /// From an added file to the deleted one, with their score.
    pairs: HashMap<usize, (usize, u64)>,
    prints: HashMap<usize, Print>,
}

/// How many bytes a file has in each of its distinct lines.
struct Print {
    size: u64,
    pieces: HashMap<u64, u64>,
}

pub fn find(source: Source, changes: Vec<Change>, likeness: usize) -> Result<Vec<Change>> {
    let places =
        |letter| Vec::from_iter((0..changes.len()).filter(|at| changes[*at].letter() == letter));
    let mut pairing = Pairing {
        source,
        changes: &changes,
        deleted: places('D'),
        added: places('A'),
        pairs: HashMap::new(),
        prints: HashMap::new(),
    };
    let least = likeness as u64 * FULL_SCORE / 100;
    pairing.pair_identical();
    pairing.pair_namesakes(least.midpoint(FULL_SCORE))?;
    pairing.pair_the_rest(least)?;
    let (pairs, deleted) = (pairing.pairs, pairing.deleted);
    let kept = changes.iter().enumerate();
    let kept =
        kept.filter(|(at, change)| change.letter() != 'D' || deleted.binary_search(at).is_ok());
    let joined = kept.map(|(at, change)| match pairs.get(&at) {
        Some((from, score)) => Change {
            old: changes[*from].old,
            renamed: Some((
                changes[*from].path.clone(),
                (score * 100 / FULL_SCORE) as usize,
            )),
            ..change.clone()
        },
        None => change.clone(),
    });
    Ok(joined.collect())
}

impl<'a> Pairing<'a> {
    fn pair_identical(&mut self) {
        let mut by_id: HashMap<_, Vec<usize>> = HashMap::new();
        for &from in &self.deleted {
            by_id
                .entry(self.changes[from].old.map(|item| item.id))
                .or_default()
                .push(from);
        }
        let mut found = Vec::new();
        for &to in &self.added {
            let new = self.changes[to].new;
            let Some(same) = by_id.get_mut(&new.map(|item| item.id)) else {
                continue;
            };
            let is_like = |at: &usize| {
                self.changes[same[*at]]
                    .old
                    .zip(new)
                    .is_some_and(|(a, b)| a.is_like(b))
            };
            let places = (0..same.len()).filter(is_like).take(100);
            if let Some(at) = places.min_by_key(|at| self.name(same[*at]) != self.name(to)) {
                found.push((to, same.remove(at), FULL_SCORE));
            }
        }
        self.pair(found);
    }

    fn pair_namesakes(&mut self, least: u64) -> Result<()> {
        let mut by_name: HashMap<_, [Vec<usize>; 2]> = HashMap::new();
        for (side, places) in [&self.deleted, &self.added].into_iter().enumerate() {
            places
                .iter()
                .for_each(|at| by_name.entry(self.name(*at)).or_default()[side].push(*at));
        }
        let mut found = Vec::new();
        for [deleted, added] in by_name.into_values() {
            if let (&[from], &[to]) = (&deleted[..], &added[..]) {
                found.push((to, from, self.score(from, to)?));
            }
        }
        self.pair(found.into_iter().filter(|(.., score)| *score >= least));
        Ok(())
    }

    fn pair_the_rest(&mut self, least: u64) -> Result<()> {
        if self.added.len().saturating_mul(self.deleted.len()) > MAX_PAIRS {
            warn!("warning: exhaustive rename detection was skipped due to too many files.");
            return Ok(());
        }
        let mut found = Vec::new();
        for to in self.added.clone() {
            for from in self.deleted.clone() {
                found.extend(
                    Some((to, from, self.score(from, to)?)).filter(|(.., score)| *score >= least),
                );
            }
        }
        found
            .sort_by_key(|(to, from, score)| (Reverse(*score), self.name(*to) != self.name(*from)));
        self.pair(found);
        Ok(())
    }

    /// Takes each of `found` whose two files are still free.
    fn pair(&mut self, found: impl IntoIterator<Item = (usize, usize, u64)>) {
        let mut is_taken = vec![false; self.changes.len()];
        for (to, from, score) in found {
            if !is_taken[to] && !is_taken[from] {
                (is_taken[to], is_taken[from]) = (true, true);
                self.pairs.insert(to, (from, score));
            }
        }
        self.added.retain(|at| !is_taken[*at]);
        self.deleted.retain(|at| !is_taken[*at]);
    }

    fn score(&mut self, from: usize, to: usize) -> Result<u64> {
        if [self.changes[from].old, self.changes[to].new]
            .iter()
            .flatten()
            .any(|item| !item.is_file())
        {
            return Ok(0);
        }
        for (side, at) in [from, to].into_iter().enumerate() {
            if !self.prints.contains_key(&at) {
                self.prints.insert(
                    at,
                    Print::of(&self.source.content(&self.changes[at], side)?),
                );
            }
        }
        let (old, new) = (&self.prints[&from], &self.prints[&to]);
        let shared = old
            .pieces
            .iter()
            .filter_map(|(piece, bytes)| Some(bytes.min(new.pieces.get(piece)?)));
        Ok(shared.sum::<u64>() * FULL_SCORE / old.size.max(new.size).max(1))
    }

    fn name(&self, at: usize) -> &'a [u8] {
        self.changes[at]
            .path
            .rsplit_str("/")
            .next()
            .unwrap_or_default()
    }
}

impl Print {
    fn of(content: &[u8]) -> Self {
        let text = if is_binary(content) {
            content.to_vec()
        } else {
            content.replace("\r\n", "\n")
        };
        let mut pieces = HashMap::new();
        for piece in text
            .lines_with_terminator()
            .flat_map(|line| line.chunks(MAX_PIECE_BYTES))
        {
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(piece);
            *pieces.entry(hash).or_default() += piece.len() as u64;
        }
        Self {
            size: content.len() as u64,
            pieces,
        }
    }
}
