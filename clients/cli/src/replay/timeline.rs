//! Calls and refusals over time, in steps that grow with the log.

use crate::text;
use weir_core::Time;

const MOST_STEPS: usize = 360;
/// The lengths of a step. Each divides the next, so that steps can be merged. Later ones double.
const STEPS_S: [u64; 13] =
    [1, 5, 10, 30, 60, 300, 600, 1_800, 3_600, 10_800, 21_600, 43_200, 86_400];

#[derive(Clone, Copy, Default)]
pub struct Step {
    pub calls: u64,
    pub refused: u64,
}

#[derive(Clone)]
pub struct Timeline {
    /// A multiple of `step_ms`.
    pub start_ms: u64,
    pub step_ms: u64,
    pub steps: Vec<Step>,
}

impl Timeline {
    pub fn new() -> Self {
        Self { start_ms: 0, step_ms: 1_000, steps: Vec::new() }
    }

    /// Calls come in the order of their times.
    pub fn add(&mut self, at: Time, is_refused: bool) {
        if self.steps.is_empty() {
            self.start_ms = at.ms() - at.ms() % self.step_ms;
        }
        while at.ms() >= self.time_ms(MOST_STEPS) {
            self.lengthen_steps();
        }
        let step = self.step_at(at.ms());
        step.calls += 1;
        step.refused += u64::from(is_refused);
    }

    /// When the step at `place` begins.
    pub fn time_ms(&self, place: usize) -> u64 {
        self.start_ms + place as u64 * self.step_ms
    }

    pub fn end_ms(&self) -> u64 {
        self.time_ms(self.steps.len())
    }

    /// The same in at most `count` steps, which is 2 or more.
    pub fn shortened_to(&self, count: usize) -> Self {
        let mut shorter = self.clone();
        while shorter.steps.len() > count {
            shorter.lengthen_steps();
        }
        shorter
    }

    pub fn peak(&self, figure: fn(&Step) -> u64) -> u64 {
        self.steps.iter().map(figure).max().unwrap_or(0)
    }

    /// Such as "per 5m".
    pub fn per_step(&self) -> String {
        format!("per {}", text::duration(self.step_ms))
    }

    fn step_at(&mut self, at_ms: u64) -> &mut Step {
        let place = ((at_ms - self.start_ms) / self.step_ms) as usize;
        if place >= self.steps.len() {
            self.steps.resize(place + 1, Step::default());
        }
        &mut self.steps[place]
    }

    fn lengthen_steps(&mut self) {
        let longer = STEPS_S.iter().map(|seconds| seconds * 1_000).find(|ms| *ms > self.step_ms);
        let step_ms = longer.unwrap_or(2 * self.step_ms);
        let start_ms = self.start_ms - self.start_ms % step_ms;
        let old = std::mem::replace(self, Self { start_ms, step_ms, steps: Vec::new() });
        for (place, part) in old.steps.iter().enumerate() {
            let step = self.step_at(old.time_ms(place));
            step.calls += part.calls;
            step.refused += part.refused;
        }
    }
}
