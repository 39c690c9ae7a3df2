//! Arithmetic on stored figures that an invariant keeps in range.
//!
//! Figures that come from a call or the clock are bounded, and take the plain operators, which a
//! debug build checks. `saturating_*` is for where stopping at the end is what is meant.

pub trait Exact {
    /// `self - part`, where `part` must be among `self`. A simulation trips if it is not. Only
    /// forged state can get there otherwise, and then the result is 0.
    fn minus(self, part: Self) -> Self;
}

macro_rules! exact {
    ($($number:ty),+) => {$(
        impl Exact for $number {
            #[inline]
            #[track_caller]
            fn minus(self, part: Self) -> Self {
                #[cfg(any(test, feature = "simulation"))]
                assert!(part <= self || crate::simulation::IS_FORGED.get(), "{self} lacks {part}");
                self.saturating_sub(part)
            }
        }
    )+};
}

exact!(u32, u64, usize);
