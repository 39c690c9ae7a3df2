//! One key while a batch of calls is decided on it: what it is thought to hold, what the calls have
//! changed, and which members of a sorted set they have looked at.
//!
//! A set can change while its first member stays the same, and it may be too large to fetch. So the
//! core works on the members that are known, and the swap checks every look that it took.

use super::content::{Content, Form, Probe};
use itertools::{EitherOrBoth, Itertools};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use weir_core::{Change, Edits, Expiry, Members, Snapshot, StoredValue};

/// The most records that one swap fetches because their places in a queue were found.
const MOST_FETCHED: usize = 512;

pub struct Draft {
    pub before: Content,
    /// `None` while the key is as it was.
    form: Option<Form>,
    pub expires_ms: Option<u64>,
    /// Whether a call has given the key an expiry, or taken it away.
    has_new_expiry: bool,
    /// Whether a call has looked at the expiry that the key had before. Few do.
    is_expiry_read: Cell<bool>,
    /// Whether the members of `before` are gone, so that `edits` has all there are.
    is_replaced: bool,
    /// The members that were added (`true`) or removed (`false`), apart from the first.
    edits: BTreeMap<Vec<u8>, bool>,
    /// Each with how many of the known members it depends on. One more than there are stands for
    /// the end of the range, and 0 for members that are only to be fetched.
    probes: RefCell<BTreeMap<Probe, usize>>,
}

/// How a key gets from `before` to its draft.
pub enum Write<'a> {
    Delete,
    String(&'a [u8]),
    /// A sorted set takes the place of whatever is there.
    NewSet(Vec<&'a [u8]>),
    Edit {
        add: Vec<&'a [u8]>,
        remove: Vec<&'a [u8]>,
    },
}

/// What a key holds, where that is not what a swap expected.
pub struct Found {
    pub form: Form,
    pub ttl_ms: Option<u64>,
    /// The members for each of the swap's probes.
    pub members: Vec<Vec<Vec<u8>>>,
}

impl Draft {
    pub fn of(before: Content) -> Self {
        let (edits, probes) = Default::default();
        Self {
            expires_ms: before.expires_ms,
            has_new_expiry: false,
            is_expiry_read: Cell::new(false),
            before,
            form: None,
            is_replaced: false,
            edits,
            probes,
        }
    }

    pub fn form(&self) -> &Form {
        self.form.as_ref().unwrap_or(&self.before.form)
    }

    /// Whether nothing depends on the expiry that the key had before.
    pub fn replaces_ttl(&self) -> bool {
        self.has_new_expiry && !self.is_expiry_read.get()
    }

    pub fn probes(&self) -> std::cell::Ref<'_, BTreeMap<Probe, usize>> {
        self.probes.borrow()
    }

    pub fn apply(&mut self, change: Change) {
        self.has_new_expiry |= change.expiry() != Some(Expiry::Keep);
        match change.expiry() {
            Some(Expiry::Keep) => {}
            Some(Expiry::AtMs(at_ms)) => self.expires_ms = Some(at_ms),
            Some(Expiry::Never) | None => self.expires_ms = None,
        }
        match change {
            Change::Delete => self.replace(Form::Missing),
            Change::String { value, .. } => self.replace(Form::String(value)),
            Change::Members { edits, .. } => self.edit(edits),
        }
    }

    fn replace(&mut self, form: Form) {
        self.form = Some(form);
        self.is_replaced = true;
        self.edits.clear();
    }

    fn edit(&mut self, Edits { add, remove }: Edits) {
        let (mut first, count) = match self.form() {
            Form::SortedSet(first, others) => (first.clone(), others + 1),
            _ => (Vec::new(), 0),
        };
        self.is_replaced |= count == 0;
        let others = (count + add.len()).saturating_sub(remove.len() + 1);
        let members = add.into_iter().map(|member| (member, true));
        for (member, is_there) in members.chain(remove.into_iter().map(|member| (member, false))) {
            match (weir_core::is_header(&member), is_there) {
                (true, true) => first = member,
                (true, false) => {}
                (false, _) => _ = self.edits.insert(member, is_there),
            }
        }
        self.form = Some(Form::SortedSet(first, others));
    }

    /// `None` if the key is as it was. With `is_needed`, a key that exists is written even then.
    pub fn write(&self, is_needed: bool) -> Option<Write<'_>> {
        let is_same = *self.form() == self.before.form
            && self.expires_ms == self.before.expires_ms
            && self.edits.is_empty();
        let edits = |wanted: bool| {
            self.edits
                .iter()
                .filter(move |(_, is_there)| **is_there == wanted)
                .map(|(member, _)| &member[..])
        };
        match (self.form(), &self.before.form) {
            (Form::Other(_), _) | (Form::Missing, Form::Missing) => None,
            _ if is_same && !is_needed => None,
            (Form::Missing, _) => Some(Write::Delete),
            (Form::String(value), _) => Some(Write::String(value)),
            // A server passes on no write that changes nothing.
            _ if is_same => Some(Write::Edit { add: vec![b""], remove: vec![b""] }),
            (Form::SortedSet(first, _), Form::SortedSet(old, _)) if !self.is_replaced => {
                let (new, old) = (first != old).then_some((&first[..], &old[..])).unzip();
                let add = edits(true).chain(new);
                let remove = edits(false).chain(old);
                Some(Write::Edit { add: add.collect(), remove: remove.collect() })
            }
            (Form::SortedSet(first, _), _) => {
                Some(Write::NewSet(edits(true).chain([&first[..]]).collect()))
            }
        }
    }

    /// What the key holds once its swap is made.
    pub fn into_written(self) -> Content {
        let Self { mut before, form, expires_ms, is_replaced, edits, .. } = self;
        if is_replaced {
            before.members.clear();
        }
        for (member, is_there) in edits {
            let _ = if is_there {
                before.members.insert(member)
            } else {
                before.members.remove(&member)
            };
        }
        Content { form: form.unwrap_or(before.form), expires_ms, members: before.members }
    }

    /// Drops the calls' changes for another try, and takes in what the swap has `found`.
    pub fn start_again(&mut self, found: Option<Found>, now_ms: u64) {
        let mut before = std::mem::take(&mut self.before);
        let probes = self.probes.take();
        let Some(Found { form, ttl_ms, members }) = found else { return *self = Self::of(before) };
        if !form.is_sorted_set() {
            before.members.clear();
        }
        before.form = form;
        before.expires_ms = ttl_ms.map(|ms| now_ms.saturating_add(ms));
        for ((probe, depth), members) in probes.iter().zip(&members) {
            before.learn(probe, Probe::read_ahead(*depth), members);
        }
        // Whoever reads an id's place in a queue reads its record next. Finding those one by one
        // would take a round trip for each.
        let records =
            members.iter().flatten().filter_map(|member| weir_core::range_of_record(member));
        let unknown = records
            .map(|Range { start, end }| Probe { start, end, is_backward: false })
            .filter(|record| before.met_by(record).next().is_none());
        let to_fetch = unknown.take(MOST_FETCHED).map(|record| (record, 0)).collect();
        *self = Self { probes: RefCell::new(to_fetch), ..Self::of(before) };
    }

    /// Shows `visit` the members that `probe` meets, and notes how far that went.
    fn look(&self, probe: Probe, visit: &mut dyn FnMut(&[u8]) -> bool) {
        let depth = Cell::new(0);
        let mut stored = self.before.met_by(&probe).filter(|_| !self.is_replaced);
        let stored = std::iter::from_fn(|| {
            depth.update(|depth| depth + 1);
            stored.next()
        });
        let edits = probe.in_order(self.edits.range::<[u8], _>(probe.bounds()));
        let both = stored.merge_join_by(edits, |stored, (edited, _)| match probe.is_backward {
            true => edited.cmp(stored),
            false => stored.cmp(edited),
        });
        let mut members = both.filter_map(|found| match found {
            EitherOrBoth::Left(member) => Some(member),
            EitherOrBoth::Right((member, is_there)) | EitherOrBoth::Both(_, (member, is_there)) => {
                is_there.then_some(member)
            }
        });
        members.all(|member| visit(member));
        drop(members);
        if !self.is_replaced {
            let mut probes = self.probes.borrow_mut();
            let deepest = probes.entry(probe).or_default();
            *deepest = depth.get().max(*deepest);
        }
    }
}

impl Members for Draft {
    fn visit(&self, range: Range<&[u8]>, visit: &mut dyn FnMut(&[u8]) -> bool) {
        let start = range.start.to_vec();
        let end = range.end.to_vec();
        self.look(Probe { start, end, is_backward: false }, visit);
    }

    fn last_in(&self, range: Range<&[u8]>) -> Option<Vec<u8>> {
        let start = range.start.to_vec();
        let end = range.end.to_vec();
        let mut last = None;
        self.look(Probe { start, end, is_backward: true }, &mut |member| {
            last = Some(member.to_vec());
            false
        });
        last
    }
}

impl Snapshot for &Draft {
    fn value(&self) -> weir_core::Result<StoredValue<'_>> {
        match self.form() {
            Form::Missing => Ok(StoredValue::Missing),
            Form::String(value) => Ok(StoredValue::String(value)),
            Form::SortedSet(first, others) => {
                Ok(StoredValue::SortedSet(first.clone(), *others, *self))
            }
            Form::Other(_) => Err(weir_core::Error::WrongType),
        }
    }

    fn expires_ms(&self) -> Option<u64> {
        self.is_expiry_read.update(|is_read| is_read || !self.has_new_expiry);
        self.expires_ms
    }
}
