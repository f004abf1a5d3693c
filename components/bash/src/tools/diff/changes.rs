//! Which lines differ.

use similar::algorithms::{Capture, myers};
use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

/// The old lines give way to the new ones.
#[derive(Clone)]
pub struct Change {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Lines count as the same if their keys are.
pub fn changes(old: &[&[u8]], new: &[&[u8]], key: impl Fn(&[u8]) -> Vec<u8>) -> Vec<Change> {
    let mut numbers = HashMap::new();
    let mut numbered = |line: &&[u8]| {
        let next = numbers.len();
        *numbers.entry(key(line)).or_insert(next)
    };
    let (old, new): (Vec<_>, Vec<_>) = (
        old.iter().map(&mut numbered).collect(),
        new.iter().map(&mut numbered).collect(),
    );
    // A line that only one side has is changed for certain, and the search is far quicker without it.
    let shared = |lines: &[usize], others: &[usize]| -> (Vec<usize>, Vec<usize>) {
        let others: HashSet<_> = others.iter().collect();
        lines
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, line)| others.contains(line))
            .unzip()
    };
    let ((old_places, old_shared), (new_places, new_shared)) =
        (shared(&old, &new), shared(&new, &old));
    let mut found = Capture::new();
    let Ok(()) = myers::diff(
        &mut found,
        &old_shared,
        0..old_shared.len(),
        &new_shared,
        0..new_shared.len(),
    );
    let (mut is_removed, mut is_added) = (vec![true; old.len()], vec![true; new.len()]);
    for operation in found
        .ops()
        .iter()
        .filter(|operation| operation.tag() == similar::DiffTag::Equal)
    {
        operation
            .old_range()
            .for_each(|at| is_removed[old_places[at]] = false);
        operation
            .new_range()
            .for_each(|at| is_added[new_places[at]] = false);
    }
    slide(&old, &mut is_removed, &is_added);
    slide(&new, &mut is_added, &is_removed);
    let both = gaps(&is_removed).into_iter().zip(gaps(&is_added));
    both.filter(|(old, new)| !old.is_empty() || !new.is_empty())
        .map(|(old, new)| Change { old, new })
        .collect()
}

/// The changed lines before each line that stays, and after the last.
fn gaps(is_changed: &[bool]) -> Vec<Range<usize>> {
    let kept = (0..is_changed.len())
        .filter(|at| !is_changed[*at])
        .chain([is_changed.len()]);
    kept.scan(0, |start, end| Some(std::mem::replace(start, end + 1)..end))
        .collect()
}

/// A run of changed lines can often stand in several places. As in GNU's diff, it joins its neighbours if it can,
/// and then goes to the last place that is opposite a change, or else to the last of all.
fn slide(lines: &[usize], is_changed: &mut [bool], opposite: &[bool]) {
    let opposite = gaps(opposite);
    // `gap` counts the lines before the run that stay.
    let (mut run, mut gap) = (0..0, 0);
    while run.end < lines.len() {
        if !is_changed[run.end] {
            (run, gap) = (run.end + 1..run.end + 1, gap + 1);
            continue;
        }
        let mut facing = None;
        let mut length = usize::MAX;
        while length != run.len() {
            run.end += is_changed[run.end..].iter().take_while(|is| **is).count();
            length = run.len();
            while run.start > 0 && lines[run.start - 1] == lines[run.end - 1] {
                (run, gap) = (run.start - 1..run.end - 1, gap - 1);
                is_changed.swap(run.start, run.end);
                run.start -= is_changed[..run.start]
                    .iter()
                    .rev()
                    .take_while(|is| **is)
                    .count();
            }
            facing = (!opposite[gap].is_empty()).then_some(run.end);
            while run.end < lines.len() && lines[run.start] == lines[run.end] {
                is_changed.swap(run.start, run.end);
                (run, gap) = (run.start + 1..run.end + 1, gap + 1);
                run.end += is_changed[run.end..].iter().take_while(|is| **is).count();
                facing = (!opposite[gap].is_empty()).then_some(run.end).or(facing);
            }
        }
        while facing.is_some_and(|end| end < run.end) {
            (run, gap) = (run.start - 1..run.end - 1, gap - 1);
            is_changed.swap(run.start, run.end);
        }
    }
}
