//! `calendar`: windows that end with a zone's minute, hour, day, week, month, quarter or year.

use super::{Unit, Windowed, Zone};
use crate::Time;
use jiff::civil::{Date, Weekday};
use jiff::{Timestamp, ToSpan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Calendar {
    pub count: u64,
    /// A minute or longer.
    pub unit: Unit,
    /// The day of the month on which a monthly window begins.
    pub day: u8,
    /// The minute of the day at which a window of a day or longer begins.
    pub at_minute: u16,
    pub zone: Zone,
}

impl Windowed for Calendar {
    const NAME: &str = "calendar";

    fn figures(&self) -> String {
        let zone = self.zone.name();
        let hour = self.at_minute / 60;
        let minute = self.at_minute % 60;
        let mut text = format!("{}/{}", self.count, self.unit.name());
        text.extend((!zone.is_empty()).then(|| format!(" tz={zone}")));
        text.extend((self.day != 1).then(|| format!(" day={}", self.day)));
        text.extend((self.at_minute != 0).then(|| format!(" at={hour:02}:{minute:02}")));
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
}

impl Calendar {
    /// Whether its windows begin at midnight UTC, and its months on the first.
    pub fn has_default_boundaries(&self) -> bool {
        (self.day, self.at_minute, self.zone) == (1, 0, Zone::default())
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
            Unit::Week => date.nth_weekday(1, Weekday::Monday).ok(),
            Unit::Month => billing_day(date)
                .filter(|this_month| *this_month > date)
                .or_else(|| billing_day(next_month(&date)?)),
            Unit::Quarter => std::iter::successors(next_month(&date), next_month)
                .find(|first| matches!(first.month(), 1 | 4 | 7 | 10)),
            Unit::Year => date.last_of_year().tomorrow().ok(),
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
        let calendar = Calendar { count: 1, unit: Day, day: 1, at_minute: 13 * 60 + 40, zone };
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
            let calendar = Calendar { count: 1, unit, day, at_minute: 0, zone };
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
