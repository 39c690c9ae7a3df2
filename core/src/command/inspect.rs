//! `CL.INFO` and `CL.HOLDS`: what a key shows of itself.

use super::counter::Number;
use super::syntax::{KEY, Param, Syntax, integer, one_of, sequence, text};
use super::take::Figures;
use super::{Action, Arguments, Command, Options, Value, arguments, list};
use crate::key::{Entry, Key, Place, Record, Role, Snapshot, Status, Transaction, Usage};
use crate::limit::Lock;
use crate::{Quoted, Result, Wait, decimal, invalid};
use num_bigint::BigInt;

const ID: Param = text("id").after("ID");
const AFTER: Param = text("cursor").after("AFTER").optional();
const COUNT: Param = integer("n").after("COUNT").optional();
const WHICH: Param = one_of("which", &[ID, sequence("page", &[AFTER, COUNT])]);
const HOLDS_IN_INFO: usize = 10;

pub const INFO: Command = Command {
    syntax: Syntax::new(c"cl.info", 2, &[KEY])
        .about("Shows a key's state as named fields.")
        .read_only(),
    parse: |_, _| Ok(Action::Inspect(Question::Info)),
};

pub const HOLDS: Command = Command {
    syntax: Syntax::new(c"cl.holds", -2, &[KEY, WHICH])
        .about("Shows what became of an id, or lists a key's live holds.")
        .costing("O(log ids) for each hold shown")
        .read_only(),
    parse: |given, _| parse_holds(given).map(Action::Inspect),
};

pub enum Question<'a> {
    Info,
    Id(&'a [u8]),
    Page { from: Place, count: usize },
}

fn parse_holds<'a>(given: &Arguments<'a>) -> Result<Question<'a>> {
    let options = Options::of(given.rest, given.syntax.params)?;
    match [ID, AFTER, COUNT].map(|option| options.get(&option)) {
        [Some(id), None, None] => arguments::id(id).map(Question::Id),
        [None, cursor, count] => Ok(Question::Page {
            from: cursor.map_or(Ok(Place::default()), read_cursor)?,
            count: count.map_or(Ok(100), |n| decimal::within("COUNT", n, 1..=1_000))? as usize,
        }),
        _ => Err(invalid!("give ID for one id, or AFTER and COUNT for a listing, not both")),
    }
}

impl Question<'_> {
    pub fn answer(&self, on: &mut Transaction<impl Snapshot>) -> Result<Value> {
        let ttl = Wait::until_deadline(on.first()?.expires_ms().unwrap_or(u64::MAX), on.now);
        match (self, on.first()?.string()) {
            (Self::Info, Ok(None)) => Ok(Value::Nil),
            (Self::Info, Ok(Some(value))) if BigInt::stored(Some(value)).is_ok() => {
                Ok(Value::map([
                    ("type", "integer".into()),
                    ("value", value.into()),
                    ("ttl_ms", ttl.into()),
                ]))
            }
            _ => on.on_key(|key| self.answer_from(key, ttl)),
        }
    }

    pub fn answer_from(&self, key: &mut Key, ttl: Wait) -> Result<Value> {
        match self {
            Self::Info => info(key, ttl),
            Self::Id(id) => {
                Ok(key.holds().recall(id)?.map_or(Value::Nil, |record| about_id(key, id, &record)))
            }
            Self::Page { from, count } => page(key, from, *count),
        }
    }
}

/// For a key with several rules, the figures are those of the one with the fewest units left.
fn info(key: &mut Key, ttl: Wait) -> Result<Value> {
    key.holds().count_out_expired()?;
    let (key, counts, now) = (&*key, &key.counts, key.now());
    let shown = |wait| Value::from(key.clock.for_caller(wait));
    let locked =
        counts.deciding().map(|usage| key.lock_wait(usage.role)).fold(Wait::NONE, Wait::max);
    let shut = locked.max(key.controls.suspension_wait(now));
    let figures = |usage: &Usage| Figures::of(key, usage, usage.capacity(), shut);
    let tightest = counts.deciding().min_by_key(|usage| (usage.available(), figures(usage)));
    let spelled = |usage: &Usage| match usage.role {
        Role::Trial if counts.is_enforced() => format!("{} shadow", usage.count.rule()),
        _ => usage.count.rule().to_string(),
    };
    let rules = counts.in_force().map(spelled).reduce(|all, next| format!("{all} and {next}"));
    let mut fields = vec![
        ("type", tightest.map_or("off", |usage| usage.count.rule().name()).into()),
        ("rule", rules.as_deref().unwrap_or("off").into()),
        ("limit", tightest.map_or(Value::Integer(-1), |usage| figures(usage).limit.into())),
        ("used", tightest.map_or(0, |usage| usage.count.used()).into()),
        ("remaining", tightest.map_or(Value::Integer(-1), |usage| figures(usage).remaining.into())),
        ("reset_ms", shown(tightest.map_or(shut, |usage| figures(usage).reset.0))),
        ("locked_ms", shown(locked)),
        ("ttl_ms", ttl.into()),
        ("format", u64::from(key.stored_version.unwrap_or(0)).into()),
        ("ids", u64::from(key.ids.summary().ids).into()),
        ("holds", u64::from(key.ids.summary().open_holds()).into()),
        ("held", tightest.map_or(0, |usage| usage.held).into()),
    ];
    if counts.stock().is_some() {
        let [available, _, sold] = super::stock::levels(counts);
        fields.extend([("available", available.into()), ("sold", sold.into())]);
    }
    let next_holds = key.ids.live_holds(&Place::default(), HOLDS_IN_INFO, now)?;
    let next_holds = next_holds.iter().map(|Entry { id, record }| {
        let parts = [Some(*record), record.top_up_part()].into_iter().flatten();
        let units =
            parts.filter_map(|part| part.cost_under(tightest?)).fold(0, u64::saturating_add);
        list![&id[..], units, shown(Wait::until(record.ends_ms, now))]
    });
    fields.push(("next_holds", Value::List(next_holds.collect())));

    // These are there only for a key that has such a thing.
    if key.controls.suspended_until_ms.is_some() {
        fields.push(("suspended_ms", shown(key.controls.suspension_wait(now))));
    }
    if let credit @ 1.. = counts.in_force().map(|usage| usage.credit).sum::<u64>() {
        fields.push(("credit", credit.into()));
    }
    let time_left = |until_ms| shown(Wait::until_deadline(until_ms, now));
    if let [below @ .., top] = &key.controls.overrides[..] {
        fields.push(("override_ms", time_left(top.until_ms)));
        fields.push(("override", top.replacement.to_string().into()));
        if !below.is_empty() {
            let below = below.iter().rev();
            let below =
                below.map(|own| list![own.replacement.to_string(), time_left(own.until_ms)]);
            fields.push(("overrides_below", Value::List(below.collect())));
        }
    }
    let has_grant_since = |lock: Lock| lock.started_ms() < counts.last_grant.ms();
    if !locked.is_none() && key.locks.enforced.is_some_and(has_grant_since) {
        fields.push(("lock_passed", true.into()));
    }
    if !counts.is_enforced() && counts.in_force().next().is_some() {
        fields.push(("on_trial", true.into()));
    }
    if let Some(factor) = key.controls.factor_in_rules {
        fields.push(("scaled_by", factor.to_string().into()));
    } else if key.controls.has_rules_of_override && key.controls.overrides.is_empty() {
        fields.push(("override_ended", true.into()));
    }
    if let carried @ 1.. = counts.in_force().map(|usage| usage.count.carried()).sum::<u64>() {
        fields.push(("rolled_over", carried.into()));
    }
    let credits = counts.expiring().credits.iter().filter(|credit| credit.left > 0);
    let credits =
        Vec::from_iter(credits.map(|credit| list![credit.left, time_left(credit.expires_ms)]));
    if !credits.is_empty() {
        fields.push(("credits", Value::List(credits)));
    }
    if let Some(history) = &key.history {
        let windows = history.ended_by(now).into_iter();
        let windows = windows.map(|(starts_ms, window)| list![starts_ms, window.used]);
        fields.push(("history", Value::List(windows.collect())));
    }
    if counts.iter().any(|usage| !usage.is_in_force()) {
        let remembered = counts.iter().filter(|usage| !usage.is_in_force());
        let remembered = remembered.map(|usage| list![spelled(usage), usage.real_count()]);
        fields.push(("remembered", Value::List(remembered.collect())));
    }
    let rules = counts.in_force().map(|usage| {
        // A lock or a suspension shuts the whole key, and has its own field.
        let own = Figures::of(key, usage, usage.capacity(), Wait::NONE);
        list![spelled(usage), own.limit, usage.count.used(), own.remaining, shown(own.reset.0)]
    });
    fields.push(("rules", Value::List(rules.collect())));
    Ok(Value::map(fields))
}

/// Nil for an id that is not a take's.
fn about_id(key: &Key, id: &[u8], record: &Record) -> Value {
    let status = match record.status {
        Status::Held => "held",
        Status::Settled(_) => "settled",
        Status::Expired => "expired",
        Status::Released => "released",
        _ => return Value::Nil,
    };
    let due = key.clock.for_caller(Wait::until(record.place().1, key.now()));
    list![id, status, record.present_cost(), due]
}

fn page(key: &Key, from: &Place, wanted: usize) -> Result<Value> {
    // In a very large key, looking a thousand up would take over 5 ms.
    let count = if key.ids.summary().ids > 50_000 { wanted.min(300) } else { wanted };
    let holds = key.ids.live_holds(from, count + 1, key.now())?;
    let page = holds.iter().take(count).map(|hold| about_id(key, &hold.id, &hold.record));
    Ok(list![holds.get(count).map_or("0".into(), cursor_at), Value::List(page.collect())])
}

/// The deadline and the id of the next hold to list. The id is in hexadecimal, so that a cursor
/// can be typed and stored as text.
fn cursor_at(next: &Entry) -> String {
    format!("{}-{}", next.record.ends_ms, hex::encode(&next.id))
}

fn read_cursor(cursor: &[u8]) -> Result<Place> {
    let read = || {
        let (due_ms, id) = str::from_utf8(cursor).ok()?.split_once('-')?;
        let id = (id.len() <= 2 * crate::key::MAX_ID_BYTES).then(|| hex::decode(id).ok())??;
        Some(Place { due_ms: due_ms.parse().ok()?, id })
    };
    let place = if cursor == b"0" { Some(Place::default()) } else { read() };
    place.ok_or_else(|| {
        invalid!("AFTER takes 0 or a cursor that CL.HOLDS gave, not {}", Quoted(cursor))
    })
}
