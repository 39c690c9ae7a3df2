//! The page `/key`: one key in full, or the keys that match a pattern side by side.

use crate::billing::{Billing, window_start};
use crate::chart::{ALLOWED, Bars};
use crate::explain::{self, Found, Standing};
use crate::refusals::Refusals;
use crate::rule_use::RuleUse;
use crate::survey::{Survey, primaries};
use crate::text;
use askama::Template;
use jiff::tz::TimeZone;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use weir_client::{Error, Info, Node, Weir};
use wildcard::Wildcard;

const MOST_KEYS: usize = 48;
const LONGEST_SCAN: Duration = Duration::from_secs(1);
const LONGEST_PATTERN: usize = 1_024;
const HISTORY_SIZE: (u32, u32) = (440, 170);

#[derive(Template)]
#[template(path = "key.html")]
struct KeyPage<'a> {
    search: String,
    gaps: Vec<String>,
    verdict: Vec<String>,
    remarks: Vec<String>,
    standing: Option<&'a Standing>,
    refused: Vec<Refusals>,
}

#[derive(Template)]
#[template(path = "keys.html")]
struct PatternPage {
    search: String,
    gaps: Vec<String>,
    keys: KeyList,
}

/// The keys that a bounded scan has found.
pub struct KeyList {
    pub cards: BTreeMap<Vec<u8>, Card>,
    pub is_cut_short: bool,
    pub gaps: Vec<String>,
}

#[derive(Default)]
pub struct Card {
    pub rules: Vec<RuleUse>,
    pub notes: Vec<String>,
    pub refused: Vec<Refusals>,
}

/// The address of a key's page.
pub fn link(key: &[u8]) -> String {
    format!("key?name={}", percent_encode(key, NON_ALPHANUMERIC))
}

/// `None` if the query names no key.
pub fn name_in(query: &str) -> Option<Vec<u8>> {
    let value = query.split('&').find_map(|pair| pair.strip_prefix("name="))?.replace('+', " ");
    Some(Vec::from_iter(percent_decode_str(&value))).filter(|name| !name.is_empty())
}

pub async fn page(weir: &Weir, nodes: &[Node], typed: &[u8]) -> anyhow::Result<String> {
    let (recent, gaps) = explain::recent_refusals(weir, nodes).await;
    // A pasted key often has a space at one end, but so may a real one. A real one may have a `*`, too.
    let is_real = recent.iter().any(|refusals| refusals.key == typed)
        || matches!(weir.info(typed).await, Ok(Some(_)));
    let name = if is_real { typed } else { typed.trim_ascii() };
    let search = text::key(name);
    if !is_real && name.contains(&b'*') {
        anyhow::ensure!(
            name.len() <= LONGEST_PATTERN,
            "a pattern has at most {LONGEST_PATTERN} bytes"
        );
        let keys = KeyList::matching(weir, nodes, name, recent).await;
        let gaps = if gaps.is_empty() { keys.gaps.clone() } else { gaps };
        return Ok(PatternPage { search, gaps, keys }.render()?);
    }
    let found = Found::at(weir, name, None, 1).await;
    let refused: Vec<_> = recent.into_iter().filter(|refusals| refusals.key == name).collect();
    let (verdict, remarks) = match &found {
        Ok(found) => explain::sentences(name, found, &refused),
        Err(error) => {
            (vec![text::printable(format!("The key can't be read: {error:#}"))], Vec::new())
        }
    };
    let standing = if let Ok(Found::Limit(standing)) = &found { Some(&**standing) } else { None };
    Ok(KeyPage { search, gaps, verdict, remarks, standing, refused }.render()?)
}

impl KeyList {
    /// A key that has expired is listed too, if it is among the `recent` refusals.
    pub async fn matching(
        weir: &Weir,
        nodes: &[Node],
        pattern: &[u8],
        recent: Vec<Refusals>,
    ) -> Self {
        let survey =
            Survey::of(primaries(nodes), async |node| scan(weir, node, pattern).await).await;
        let mut list =
            Self { cards: BTreeMap::new(), is_cut_short: false, gaps: survey.troubles().collect() };
        let pattern = Wildcard::new(pattern).ok();
        let matches = |key: &[u8]| pattern.as_ref().is_some_and(|pattern| pattern.is_match(key));
        for refusals in recent.into_iter().filter(|refusals| matches(&refusals.key)) {
            if let Some(card) = list.card_of(refusals.key.clone()) {
                card.refused.push(refusals);
            }
        }
        for (_, (found, is_whole)) in survey.answers {
            list.is_cut_short |= !is_whole;
            for (key, info) in found {
                if let Some(card) = list.card_of(key.clone()) {
                    card.show(weir, &key, info).await;
                }
            }
        }
        list
    }

    /// `None` if there is no room for another.
    fn card_of(&mut self, key: Vec<u8>) -> Option<&mut Card> {
        let has_room = self.cards.len() < MOST_KEYS || self.cards.contains_key(&key);
        self.is_cut_short |= !has_room;
        has_room.then(|| self.cards.entry(key).or_default())
    }
}

/// Some of a node's keys, and whether those are all that match.
async fn scan(
    weir: &Weir,
    node: &Node,
    pattern: &[u8],
) -> Result<(Vec<(Vec<u8>, Info)>, bool), Error> {
    let (mut found, mut cursor, began) = (Vec::new(), 0, Instant::now());
    // Without the module, the client keeps some keys of its own beside the user's.
    let is_users = |key: &[u8]| weir.uses_module() || !key.starts_with(b"weir:");
    loop {
        let (next, batch) = node.scan(pattern, cursor).await?;
        let batch = batch.into_iter().filter(|(key, _)| is_users(key));
        found.extend(batch.filter_map(|(key, info)| Some((key, info.ok()?))));
        if next == 0 || found.len() > MOST_KEYS || began.elapsed() > LONGEST_SCAN {
            return Ok((found, next == 0));
        }
        cursor = next;
    }
}

impl Card {
    async fn show(&mut self, weir: &Weir, key: &[u8], info: Info) {
        match info {
            Info::Integer { value, .. } => self.notes = vec![format!("a counter at {value}")],
            Info::Limit(info) => {
                self.notes = crate::usage::notes_on(&info);
                match RuleUse::in_force(weir, key, &info).await {
                    Ok(rules) => self.rules = rules,
                    Err(error) => self.notes.push(text::printable(error.to_string())),
                }
            }
        }
    }
}

/// The oldest window first.
fn history_svg(Billing { history, .. }: &Billing) -> anyhow::Result<String> {
    const DAY_MS: u64 = 86_400_000;
    let windows: Vec<_> = history.iter().rev().collect();
    let span_ms = history[0].0 - windows[0].0;
    let is_within_days = span_ms < DAY_MS * (windows.len() as u64 - 1) / 2;
    let format = if is_within_days { "%H:%M" } else { "%b %-d" };
    let labelled = windows.iter().enumerate().step_by(windows.len().div_ceil(5));
    let labels = labelled
        .map(|(place, (start_ms, _))| (place, text::time(*start_ms, &TimeZone::UTC, format)));
    let used = windows.iter().map(|(_, used)| *used);
    Bars { layers: vec![(ALLOWED, used.collect())], labels: labels.collect(), peak: 0 }
        .svg(HISTORY_SIZE)
}
