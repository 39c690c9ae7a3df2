//! A value that knows whether it was changed, so that no write is forgotten.

use std::ops::Deref;

#[derive(Default)]
pub struct Tracked<T> {
    value: T,
    is_edited: bool,
}

impl<T> Tracked<T> {
    /// For a change that must be stored.
    #[inline]
    pub fn edit(&mut self) -> &mut T {
        self.is_edited = true;
        &mut self.value
    }

    /// For a change that the next call would make again, such as what time has done. It is stored
    /// only along with an edit.
    #[inline]
    pub fn refresh(&mut self) -> &mut T {
        &mut self.value
    }

    #[inline]
    pub fn is_edited(&self) -> bool {
        self.is_edited
    }
}

impl<T> Deref for Tracked<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}
