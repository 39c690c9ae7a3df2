//! Arithmetic on stored figures that an invariant keeps in range.
//!
//! Figures that come from a call or the clock are bounded, and take the plain operators, which a
//! debug build checks. `saturating_*` is for where stopping at the end is what is meant.

pub trait Exact: Copy + Ord + std::ops::Sub<Output = Self> + std::fmt::Display {
    /// `self - part`, where `part` must be among `self`. A simulation trips if it is not. Only
    /// forged state can get there otherwise, and then the result is 0.
    #[track_caller]
    fn minus(self, part: Self) -> Self {
        #[cfg(any(test, feature = "simulation"))]
        assert!(part <= self || crate::simulation::IS_FORGED.get(), "{self} lacks {part}");
        self - part.min(self)
    }
}

impl Exact for u32 {}
impl Exact for u64 {}
impl Exact for usize {}
