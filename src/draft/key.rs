//! Guesses which fields tell records apart.

use hashbrown::HashMap;

use super::yaml::SETTLE;
use super::{Field, Survey};

const MAX_FIELDS: usize = 4;
const MAX_BYTES: usize = 200;
const KEY_WORDS: [&str; 11] =
    ["id", "sku", "uuid", "guid", "key", "handle", "ref", "reference", "referencenumber", "code", "number"];

/// The indexes of the key's fields, and the comment on it.
pub fn guess(survey: &Survey) -> (Vec<usize>, String) {
    let Survey { records, fields, .. } = survey;
    let is_fit = |field: &Field| {
        field.filled().count() * 100 >= records * 99 && field.filled().all(|value| value.len() <= MAX_BYTES)
    };
    let mut candidates: Vec<usize> = (0..fields.len()).filter(|&index| is_fit(&fields[index])).collect();
    let rank = |field: &Field| KEY_WORDS.iter().position(|word| field.is_named(&[word]));
    candidates.sort_by_key(|&index| rank(&fields[index]).unwrap_or(usize::MAX));

    // Each record's class under the key so far; records of one class cannot be told apart.
    let (mut key, mut classes, mut distinct) = (Vec::new(), vec![0; *records], 0);
    while distinct < *records && key.len() < MAX_FIELDS {
        let mut best = None;
        for &index in &candidates {
            let (refined, count) = refine(&classes, &fields[index]);
            let is_named = rank(&fields[index]).is_some();
            // A feed may repeat a few of its own ids, while a title is unique only by luck.
            if key.is_empty() && is_named && count < *records && count * 100 >= records * 95 {
                let why = format!("named like an id, though {} records repeat one; the last counts", records - count);
                return (vec![index], why);
            }
            if count > best.as_ref().map_or(distinct, |(_, _, count)| *count) {
                best = Some((index, refined, count));
            }
            if count == *records {
                break;
            }
        }
        let Some((index, refined, count)) = best else { break };
        key.push(index);
        (classes, distinct) = (refined, count);
    }
    key.sort_unstable();
    let why = match key[..] {
        [] => return (vec![0], format!("{SETTLE} no field is short and in every record; choose the key")),
        _ if distinct < *records => {
            format!("{SETTLE} nothing is unique; with this, {} records repeat", records - distinct)
        }
        [only] if rank(&fields[only]).is_some() => "named like an id, and unique in the sample".to_owned(),
        [0] => "the first field, and unique in the sample".to_owned(),
        _ => format!("{SETTLE} unique in the sample, but is it what identifies a record?"),
    };
    (key, why)
}

fn refine(classes: &[usize], field: &Field) -> (Vec<usize>, usize) {
    let mut seen = HashMap::new();
    let class = |pair| {
        let next = seen.len();
        *seen.entry(pair).or_insert(next)
    };
    let refined = classes.iter().zip(&field.values).map(class).collect();
    (refined, seen.len())
}
