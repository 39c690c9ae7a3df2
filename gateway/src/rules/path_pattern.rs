//! A route's `path`, in which `*` is any text, and `{name}` or `:name` is one segment.

use super::readings::{lower_case, with_single_slashes, without_dot_segments};
use percent_encoding::percent_decode;

pub struct PathPattern {
    /// What lies between the stars. There is at least one piece.
    pieces: Vec<Vec<Token>>,
}

enum Token {
    Text(Vec<u8>),
    /// With its name.
    Segment(String),
}

/// Each named segment of a pattern, with the text that it stands for in a path.
type Captures<'a, 'p> = Vec<(&'a str, &'p [u8])>;

impl PathPattern {
    /// An error says what to write instead.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        check(text)?;
        let path = without_dot_segments(&with_single_slashes(format!("/{text}").as_bytes()));
        let path = String::from_utf8_lossy(&path);
        let mut pattern = Self { pieces: vec![Vec::new()] };
        for segment in path.split('/').filter(|segment| !segment.is_empty()) {
            pattern.push_text("/");
            if let Some(name) = segment_name(segment) {
                pattern.last_piece().push(Token::Segment(name.into()));
                continue;
            }
            if segment.contains(['{', '}', '<', '>']) || segment.starts_with(':') {
                return Err(
                    "is not a path: write {name} for one whole segment, and * for any text",
                );
            }
            for (position, text) in segment.split('*').enumerate() {
                if position > 0 {
                    pattern.pieces.push(Vec::new());
                }
                pattern.push_text(text);
            }
        }
        Ok(pattern)
    }

    /// The pattern for paths that are in lower case.
    pub fn folded(mut self) -> Self {
        for token in self.pieces.iter_mut().flatten() {
            if let Token::Text(text) = token {
                *text = lower_case(text);
            }
        }
        self
    }

    pub fn has_segment(&self, name: &str) -> bool {
        self.pieces
            .iter()
            .flatten()
            .any(|token| matches!(token, Token::Segment(own) if own == name))
    }

    /// `reading` ends in a slash.
    pub fn matches(&self, reading: &[u8]) -> bool {
        self.captures(reading).is_some()
    }

    /// What the segment `name` stands for, if the pattern matches.
    pub fn segment<'p>(&self, name: &str, reading: &'p [u8]) -> Option<&'p [u8]> {
        let captures = self.captures(reading)?;
        captures.into_iter().find(|(own, _)| *own == name).map(|(_, text)| text)
    }

    /// The final slash may count or not, so `/login` has `/login/`, and `/api/*` has `/api`.
    fn captures<'p>(&self, reading: &'p [u8]) -> Option<Captures<'_, 'p>> {
        self.captures_in(&reading[..reading.len() - 1]).or_else(|| self.captures_in(reading))
    }

    fn captures_in<'p>(&self, path: &'p [u8]) -> Option<Captures<'_, 'p>> {
        let mut captures = Vec::new();
        let mut rest = strip(&self.pieces[0], path, &mut captures)?;
        for (position, piece) in self.pieces.iter().enumerate().skip(1) {
            let (is_last, known) = (position + 1 == self.pieces.len(), captures.len());
            if is_last && piece.is_empty() {
                return Some(captures);
            }
            // A star takes as little as it can, which leaves the most for the later pieces.
            rest = (0..=rest.len()).find_map(|start| {
                captures.truncate(known);
                let after = strip(piece, &rest[start..], &mut captures)?;
                (!is_last || after.is_empty()).then_some(after)
            })?;
        }
        rest.is_empty().then_some(captures)
    }

    fn last_piece(&mut self) -> &mut Vec<Token> {
        self.pieces.last_mut().expect("there is a piece")
    }

    fn push_text(&mut self, encoded: &str) {
        let decoded = percent_decode(encoded.as_bytes());
        match self.last_piece().last_mut() {
            Some(Token::Text(text)) => text.extend(decoded),
            _ if encoded.is_empty() => {}
            _ => self.last_piece().push(Token::Text(decoded.collect())),
        }
    }
}

/// What is left of `path` after `piece`, if it starts with that.
fn strip<'a, 'p>(
    piece: &'a [Token],
    mut path: &'p [u8],
    captures: &mut Captures<'a, 'p>,
) -> Option<&'p [u8]> {
    for token in piece {
        path = match token {
            Token::Text(text) => path.strip_prefix(&text[..])?,
            Token::Segment(name) => {
                let segment =
                    path.split(|byte| *byte == b'/').next().filter(|it| !it.is_empty())?;
                captures.push((name, segment));
                &path[segment.len()..]
            }
        };
    }
    Some(path)
}

fn segment_name(segment: &str) -> Option<&str> {
    let in_braces = || segment.strip_prefix('{')?.strip_suffix('}');
    let name = segment.strip_prefix(':').or_else(in_braces)?;
    let is_allowed = |sign: char| sign.is_ascii_alphanumeric() || sign == '_' || sign == '-';
    (!name.is_empty() && name.chars().all(is_allowed)).then_some(name)
}

/// Finds the habits of other tools, with which a route would never match.
fn check(text: &str) -> Result<(), &'static str> {
    let has_any = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    if has_any(&[", ", ",/", " /", ",*", " *", "; "]) {
        Err("is several paths: write them as a list, such as [/a, /b]")
    } else if has_any(&["/.*", "/.+", "(.", "|", "\\", "[", "^"]) || text.ends_with('$') {
        Err("is a regular expression: write * for any text, as in /api/*, and a list for choices. \
             If the path really has such a sign, percent-encode it")
    } else if !text.starts_with(['/', '*']) || has_any(&["?", "#"]) {
        Err("is not a path that starts with a slash and has no query")
    } else {
        Ok(())
    }
}

#[test]
fn a_name_is_one_segment_and_a_star_is_any_text() {
    for (pattern, matching, others) in [
        ("/", &["/"][..], &["/a/"][..]),
        ("/a/{id}/b", &["/a/1/b/"], &["/a/b/", "/a//b/", "/a/1/2/b/", "/a/1/bc/"]),
        ("/a/:id", &["/a/1/"], &["/a/", "/a/1/2/"]),
        ("/a/{id}/*", &["/a/1/", "/a/1/2/3/"], &["/a/"]),
        ("*/x/{id}", &["/a/x/x/1/", "/a/x/1/x/2/"], &["/a/x/1/2/"]),
        ("/ab*ba", &["/abba/", "/ab/ba/"], &["/aba/", "/abbax/"]),
        ("/items:batch", &["/items:batch/"], &["/items/", "/itemsx/"]),
        ("/%2E*", &["/.git/config/"], &["/git/"]),
    ] {
        let matches = |path: &&str| PathPattern::parse(pattern).unwrap().matches(path.as_bytes());
        assert!(matching.iter().all(matches) && !others.iter().any(matches), "{pattern}");
    }
}
