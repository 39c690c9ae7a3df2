//! Text in which `*` stands for any run of bytes.

pub struct Pattern {
    /// What lies between the stars. There is at least one piece.
    pieces: Vec<Vec<u8>>,
}

impl Pattern {
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        Self { pieces: text.as_ref().split(|byte| *byte == b'*').map(<[u8]>::to_vec).collect() }
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        let [first, middle @ .., last] = &self.pieces[..] else { return self.pieces[0] == text };
        let between = text.strip_prefix(&first[..]).and_then(|rest| rest.strip_suffix(&last[..]));
        let Some(mut rest) = between else { return false };
        for piece in middle.iter().filter(|piece| !piece.is_empty()) {
            match rest.windows(piece.len()).position(|window| window == piece) {
                Some(start) => rest = &rest[start + piece.len()..],
                None => return false,
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn a_star_is_any_run_and_pieces_do_not_overlap() {
        for (pattern, matching, others) in [
            ("a", &["a"][..], &["", "ab", "A"][..]),
            ("*", &["", "x/y"], &[]),
            ("ab*ba", &["abba", "ab-ba"], &["aba", "abbax"]),
            ("a*b**c*d", &["abcd", "a-c-b-c-d"], &["acbd", "abd"]),
        ] {
            let matches = |text: &&str| Pattern::new(pattern).matches(text.as_bytes());
            assert!(matching.iter().all(matches) && !others.iter().any(matches), "{pattern}");
        }
    }
}
