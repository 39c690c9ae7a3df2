//! `calendar`: windows that end with the minute, hour, day, week, month or year of a zone.

use super::duration::Unit;
use super::window::Schedule;
use super::zone::Zone;
use crate::time::Time;
use crate::wire::{Reader, Writer};
use jiff::civil::{Date, Weekday};
use jiff::{Timestamp, ToSpan};
use std::fmt;

/// A unit's place here is its stored tag.
pub const UNITS: [Unit; 6] =
    [Unit::Minute, Unit::Hour, Unit::Day, Unit::Week, Unit::Month, Unit::Year];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Calendar {
    /// One of [`UNITS`].
    pub unit: Unit,
    /// The day of the month on which a monthly window begins.
    pub day: u8,
    pub zone: Zone,
}

impl Calendar {
    fn next_boundary_ms(&self, now_ms: i64) -> Option<i64> {
        let (now, zone) = (Timestamp::from_millisecond(now_ms).ok()?, self.zone.rules());
        if matches!(self.unit, Unit::Minute | Unit::Hour) {
            let length = i64::try_from(self.unit.ms()?).ok()?;
            let offset_ms = i64::from(zone.to_offset(now).seconds()).checked_mul(1_000)?;
            let elapsed = now_ms.checked_add(offset_ms)?.checked_rem_euclid(length)?;
            return now_ms.checked_sub(elapsed)?.checked_add(length);
        }
        // A clock that falls back over midnight shows a date that has ended once already.
        let today = zone.to_datetime(now).date();
        let dates = std::iter::successors(self.next_date(today), |date| self.next_date(*date));
        let starts = dates.map_while(|date| zone.to_timestamp(date.into()).ok());
        starts.map(Timestamp::as_millisecond).find(|start_ms| *start_ms > now_ms)
    }

    /// The first date after `date` on which a window begins.
    fn next_date(&self, date: Date) -> Option<Date> {
        let billing_day = |month: Date| {
            month.with().day(self.day.cast_signed().min(month.days_in_month())).build().ok()
        };
        match self.unit {
            Unit::Week => date.nth_weekday(1, Weekday::Monday).ok(),
            Unit::Year => date.last_of_year().tomorrow().ok(),
            Unit::Month => billing_day(date)
                .filter(|this_month| *this_month > date)
                .or_else(|| billing_day(date.checked_add(1.month()).ok()?)),
            _ => date.tomorrow().ok(),
        }
    }
}

impl Schedule for Calendar {
    fn window_ends_ms(&self, now: Time) -> u64 {
        // Every `Time` is within the calendar's range. If one weren't, the window would stay shut.
        self.next_boundary_ms(now.ms().cast_signed()).map_or(u64::MAX, i64::cast_unsigned)
    }

    fn encode(&self, out: &mut Writer) {
        let tag = UNITS.iter().take_while(|unit| **unit != self.unit).count();
        self.zone.encode(out.byte(tag as u8).byte(self.day));
    }

    fn decode(input: &mut Reader) -> Option<Self> {
        Some(Self {
            unit: *UNITS.get(usize::from(input.byte()?))?,
            day: input.byte().filter(|day| (1..=31).contains(day))?,
            zone: Zone::decode(input)?,
        })
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.unit.name(), self.zone)?;
        if self.day != 1 {
            write!(out, " day={}", self.day)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Unit::*;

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
            (Year, 1, "Europe/Berlin", "2028-02-29T00:00:00Z", "2028-12-31T23:00:00Z"),
        ];
        for (unit, day, zone, now, ends) in timeline {
            let instant =
                |text: &str| Time(text.parse::<Timestamp>().unwrap().as_nanosecond() as u64);
            let calendar = Calendar { unit, day, zone: Zone::parse(zone).unwrap() };
            assert_eq!(
                calendar.window_ends_ms(instant(now)),
                instant(ends).ms(),
                "{calendar} at {now}"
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
