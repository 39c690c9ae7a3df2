//! The count of the rules that start afresh when a window ends, as `fixed` and `calendar` do.

use super::{Charge, Meter, add_used};
use crate::{Time, Wait};

/// All 0 while no window is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub used: u64,
    pub opened_ms: u64,
    pub ends_ms: u64,
    /// The units that have rolled over into it, which it has beside the rule's own count.
    pub carried: u64,
}

impl Window {
    pub fn is_open(&self) -> bool {
        self.ends_ms != 0
    }
}

/// All that sets one such rule apart from another. It is a [`Meter`] by that.
pub trait Windowed: Copy {
    const NAME: &str;
    /// What follows the name in its one spelling.
    fn figures(&self) -> String;
    /// The units of each window.
    fn count(&mut self) -> &mut u64;
    fn longest_window_ms(&self) -> u64;
    /// The Unix millisecond at which the window ends that a take at `at` opens, and its length.
    fn window_at(&self, at: Time) -> (u64, u64);
    /// What there is `now`, once a window has ended. Mostly, none is open until the next take.
    fn window_after(&self, _ended: &Window, _now: Time) -> Window {
        Window::default()
    }
}

impl<W: Windowed> Meter for W {
    type Used = Window;

    fn name(&self) -> &'static str {
        W::NAME
    }

    fn figures(&self) -> String {
        Windowed::figures(self)
    }

    fn capacity_mut(&mut self) -> &mut u64 {
        self.count()
    }

    fn period_ms(&self) -> Option<u64> {
        Some(self.longest_window_ms())
    }

    fn used(&self, window: &Window) -> u64 {
        window.used
    }

    fn advance(&self, window: &mut Window, _from: Time, now: Time) {
        if now.ms() >= window.ends_ms {
            *window = self.window_after(window, now);
        }
    }

    fn wait_until_used(&self, window: &Window, units: u64, now: Time) -> Wait {
        if window.used <= units { Wait::NONE } else { Wait::until(window.ends_ms, now) }
    }

    fn charge(&self, window: &mut Window, units: u64, now: Time) {
        if !window.is_open() {
            window.opened_ms = now.ms();
            window.ends_ms = Windowed::window_at(self, now).0;
            debug_assert!(window.opened_ms < window.ends_ms);
        }
        window.used = add_used(window.used, units);
    }

    fn refund(&self, window: &mut Window, units: u64, charge: Charge, _now: Time) {
        if charge.at.ms() >= window.opened_ms {
            window.used = window.used.saturating_sub(units);
        }
    }

    fn window<'a>(&self, window: &'a Window) -> Option<&'a Window> {
        Some(window)
    }

    fn window_at(&self, at: Time) -> Option<(u64, u64)> {
        Some(Windowed::window_at(self, at))
    }
}
