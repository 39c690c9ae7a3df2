//! `calendar`: windows that end with a zone's minute, hour, day, week, month, quarter or year.

use super::{MAX_COUNT, Unit, Window, Windowed, Zone};
use crate::Time;
use jiff::civil::{Date, Weekday};
use jiff::{Timestamp, ToSpan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Calendar {
    pub count: u64,
    /// A minute or longer.
    pub unit: Unit,
    /// The day on which a window begins: of the week from Monday, or else of the month.
    pub day: u8,
    /// The months by which a quarter or a year begins later than the calendar's own.
    pub months_later: u8,
    /// The minute of the day at which a window of a day or longer begins.
    pub at_minute: u16,
    pub zone: Zone,
    /// The most unused units that go on to the next window. `None` if the text doesn't say.
    pub rollover: Option<u64>,
}

impl Windowed for Calendar {
    const NAME: &str = "calendar";

    fn figures(&self) -> String {
        let zone = self.zone.name();
        let hour = self.at_minute / 60;
        let minute = self.at_minute % 60;
        let count =
            if self.count == MAX_COUNT { "unlimited".into() } else { self.count.to_string() };
        let mut text = format!("{count}/{}", self.unit.name());
        text.extend((!zone.is_empty()).then(|| format!(" tz={zone}")));
        text.extend(self.spelled_start());
        text.extend((self.at_minute != 0).then(|| format!(" at={hour:02}:{minute:02}")));
        text.extend(self.rollover.map(|units| format!(" rollover={units}")));
        text
    }

    fn count(&mut self) -> &mut u64 {
        &mut self.count
    }

    fn longest_window_ms(&self) -> u64 {
        self.unit.longest_ms()
    }

    fn window_at(&self, at: Time) -> (u64, u64) {
        // Every `Time` is within the calendar's range. If one weren't, the window would stay shut.
        let bounds = self.bounds_ms(at.ms().cast_signed());
        let window = bounds.map(|(began_ms, ends_ms)| (ends_ms as u64, ends_ms.abs_diff(began_ms)));
        window.unwrap_or((u64::MAX, self.unit.longest_ms()))
    }

    fn window_after(&self, ended: &Window, now: Time) -> Window {
        if !self.rolls_over() || !ended.is_open() {
            return Window::default();
        }
        let (ends_ms, length_ms) = Windowed::window_at(self, now);
        let opened_ms = ends_ms.saturating_sub(length_ms);
        let idle_windows = self.windows_in(opened_ms.saturating_sub(ended.ends_ms));
        Window { used: 0, opened_ms, ends_ms, carried: self.rolled_over_from(ended, idle_windows) }
    }
}

impl Calendar {
    /// With no options.
    pub fn plain(count: u64, unit: Unit) -> Self {
        let zone = Zone::default();
        Self { count, unit, day: 1, months_later: 0, at_minute: 0, zone, rollover: None }
    }

    /// Only what says where its windows begin.
    pub fn boundaries(&self) -> Self {
        Self { count: 0, rollover: None, ..*self }
    }

    /// Whether its windows begin at midnight UTC, on the days that the calendar's own do.
    pub fn has_default_boundaries(&self) -> bool {
        self.boundaries() == Self::plain(0, self.unit)
    }

    /// Makes its windows begin on the weekday or the anniversaries of `date`.
    pub(super) fn begin_on(&mut self, date: Date) {
        let is_weekly = self.unit == Unit::Week;
        self.day = if is_weekly { date.weekday().to_monday_one_offset() } else { date.day() } as u8;
        self.months_later = ((date.month() - 1) % self.months()) as u8;
    }

    /// Dates that give the same windows have one spelling, in the year 2000. That had a leap day, and
    /// a May that began on a Monday.
    fn spelled_start(&self) -> Option<String> {
        let day = self.day;
        let month = match (self.unit, self.months_later) {
            (_, 0) if day == 1 => return None,
            (Unit::Month, _) => return Some(format!(" day={day}")),
            // February has no 31st.
            (Unit::Week, _) | (Unit::Quarter, 1) => 5,
            (_, months_later) => months_later + 1,
        };
        Some(format!(" from=2000-{month:02}-{day:02}"))
    }

    /// The months in a window, and 1 for any shorter window.
    pub(crate) fn months(&self) -> i8 {
        match self.unit {
            Unit::Year => 12,
            Unit::Quarter => 3,
            _ => 1,
        }
    }

    pub fn rolls_over(&self) -> bool {
        self.rollover.is_some_and(|most| most > 0)
    }

    /// What `ended` and so many idle windows after it hand on. Credit is spent last, so none of it is.
    pub(super) fn rolled_over_from(&self, ended: &Window, idle_windows: u64) -> u64 {
        let unused = (self.count + ended.carried).saturating_sub(ended.used);
        let with_idle = unused.saturating_add(self.count.saturating_mul(idle_windows));
        with_idle.min(self.rollover.unwrap_or(0))
    }

    /// The windows in the time between two boundaries. Each boundary is far less than half a window
    /// from where the mean length would put it, so rounding gives the exact number.
    fn windows_in(&self, ms: u64) -> u64 {
        const MEAN_MONTH_MS: u64 = 2_629_746_000;
        let mean_ms = self.unit.ms().unwrap_or(MEAN_MONTH_MS * self.months() as u64);
        ms.saturating_add(mean_ms / 2) / mean_ms
    }

    fn bounds_ms(&self, now_ms: i64) -> Option<(i64, i64)> {
        let now = Timestamp::from_millisecond(now_ms).ok()?;
        let zone = self.zone.rules();
        if matches!(self.unit, Unit::Minute | Unit::Hour) {
            let length = self.unit.longest_ms() as i64;
            let offset_s = zone.to_offset(now).seconds();
            let began_ms = now_ms - (now_ms + i64::from(offset_s) * 1_000).rem_euclid(length);
            return Some((began_ms, began_ms + length));
        }
        // The search starts over a window back: `at` and a clock that falls back over midnight both
        // put a boundary on another date than the one that the zone shows.
        let days = (self.unit.longest_ms() / 86_400_000) as i64 + 2;
        let from = zone.to_datetime(now).date().checked_sub(days.days()).ok()?;
        let hour = (self.at_minute / 60) as i8;
        let minute = (self.at_minute % 60) as i8;
        let mut began_ms = None;
        for date in std::iter::successors(self.next_date(from), |date| self.next_date(*date)) {
            let start_ms = zone.to_timestamp(date.at(hour, minute, 0, 0)).ok()?.as_millisecond();
            if start_ms > now_ms {
                return Some((began_ms?, start_ms));
            }
            began_ms = Some(start_ms);
        }
        None
    }

    /// The first date after `date` on which a window begins.
    fn next_date(&self, date: Date) -> Option<Date> {
        let billing_day = |month: Date| {
            month.with().day(self.day.cast_signed().min(month.days_in_month())).build().ok()
        };
        let next_month = |date: &Date| date.last_of_month().tomorrow().ok();
        match self.unit {
            Unit::Week => {
                let weekday = Weekday::from_monday_one_offset(self.day.cast_signed()).ok()?;
                date.nth_weekday(1, weekday).ok()
            }
            Unit::Month | Unit::Quarter | Unit::Year => {
                std::iter::successors(Some(date), next_month)
                    .filter(|month| (month.month() - 1) % self.months() == self.months_later as i8)
                    .filter_map(billing_day)
                    .find(|start| *start > date)
            }
            _ => date.tomorrow().ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Unit::*;

    fn instant(text: &str) -> Time {
        Time(text.parse::<Timestamp>().unwrap().as_nanosecond() as u64)
    }

    #[test]
    fn a_day_may_begin_at_any_minute_and_has_its_own_length() {
        let zone = Zone::parse("US/Eastern").unwrap();
        let calendar = Calendar { at_minute: 13 * 60 + 40, zone, ..Calendar::plain(1, Day) };
        for (now, ends, hours) in [
            ("2027-01-15T18:39:59Z", "2027-01-15T18:40:00Z", 24),
            ("2027-01-15T18:40:00Z", "2027-01-16T18:40:00Z", 24),
            ("2027-03-14T12:00:00Z", "2027-03-14T17:40:00Z", 23),
        ] {
            assert_eq!(calendar.window_at(instant(now)).0, instant(ends).ms(), "{now}");
            assert_eq!(calendar.window_at(instant(now)).1, hours * 3_600_000, "{now}");
        }
    }

    #[test]
    fn windows_end_on_the_zones_own_boundaries() {
        let timeline = [
            (Minute, 1, "UTC", "2027-01-15T08:00:59.999Z", "2027-01-15T08:01:00Z"),
            (Minute, 1, "UTC", "2027-01-15T08:01:00Z", "2027-01-15T08:02:00Z"),
            (Hour, 1, "Asia/Kathmandu", "2027-01-15T08:00:00Z", "2027-01-15T08:15:00Z"),
            (Hour, 1, "-03:30", "2027-01-15T08:00:00Z", "2027-01-15T08:30:00Z"),
            (Day, 1, "+08:00", "2027-01-15T15:59:59Z", "2027-01-15T16:00:00Z"),
            (Day, 1, "-0500", "2027-01-15T04:00:00Z", "2027-01-15T05:00:00Z"),
            // Days of 23 and of 25 hours, and the hour that comes twice.
            (Day, 1, "America/New_York", "2027-03-14T05:00:00Z", "2027-03-15T04:00:00Z"),
            (Day, 1, "America/New_York", "2027-11-07T04:00:00Z", "2027-11-08T05:00:00Z"),
            (Hour, 1, "America/New_York", "2027-11-07T05:30:00Z", "2027-11-07T06:00:00Z"),
            (Hour, 1, "America/New_York", "2027-11-07T06:30:00Z", "2027-11-07T07:00:00Z"),
            // A midnight that is skipped, and one that the clock falls back over.
            (Day, 1, "America/Santiago", "2024-09-07T12:00:00Z", "2024-09-08T04:00:00Z"),
            (Day, 1, "America/St_Johns", "2010-11-07T02:45:00Z", "2010-11-08T03:30:00Z"),
            (Week, 1, "UTC", "2027-01-17T23:00:00Z", "2027-01-18T00:00:00Z"),
            (Week, 1, "UTC", "2027-01-18T00:00:00Z", "2027-01-25T00:00:00Z"),
            (Month, 1, "UTC", "2027-12-31T00:00:00Z", "2028-01-01T00:00:00Z"),
            (Month, 15, "UTC", "2027-01-14T00:00:00Z", "2027-01-15T00:00:00Z"),
            (Month, 31, "UTC", "2027-01-31T00:00:00Z", "2027-02-28T00:00:00Z"),
            (Month, 31, "UTC", "2027-02-28T00:00:00Z", "2027-03-31T00:00:00Z"),
            // Leap years, and 2100, which is none.
            (Month, 31, "UTC", "2028-02-28T00:00:00Z", "2028-02-29T00:00:00Z"),
            (Day, 1, "UTC", "2028-02-28T12:00:00Z", "2028-02-29T00:00:00Z"),
            (Day, 1, "UTC", "2100-02-28T12:00:00Z", "2100-03-01T00:00:00Z"),
            (Quarter, 1, "UTC", "2027-03-31T23:59:59Z", "2027-04-01T00:00:00Z"),
            (Quarter, 1, "UTC", "2027-10-01T00:00:00Z", "2028-01-01T00:00:00Z"),
            (Year, 1, "Europe/Berlin", "2028-02-29T00:00:00Z", "2028-12-31T23:00:00Z"),
        ];
        for (unit, day, zone, now, ends) in timeline {
            let zone = Zone::parse(zone).unwrap();
            let calendar = Calendar { day, zone, ..Calendar::plain(1, unit) };
            assert_eq!(
                calendar.window_at(instant(now)).0,
                instant(ends).ms(),
                "{calendar:?} at {now}"
            );
        }
    }

    #[test]
    fn every_zone_name_fits() {
        let names: Vec<_> = jiff::tz::db().available().collect();
        assert!(names.len() > 400);
        for name in names {
            assert!(Zone::parse(name.as_str()).is_ok(), "{name}");
        }
    }
}
