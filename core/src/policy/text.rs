//! The policy table as load arguments, and as the text of the `weir.policies` setting.

use super::Policies;
use crate::limit::Name;
use crate::{Quoted, Result, ensure, invalid};

/// Reads `policy NAME LIMIT`, any number of times.
///
/// CONFIG REWRITE writes load arguments back without their quotes. So they are read as loose
/// words, a limit runs to the next `policy`, and what would end a config line is refused.
pub fn from_load_arguments(arguments: &[&[u8]]) -> Result<Policies> {
    for argument in arguments {
        let is_plain = !argument.iter().any(u8::is_ascii_control);
        ensure!(is_plain, "load argument {} has a control character; use spaces", Quoted(argument));
    }
    let words = arguments.iter().flat_map(|argument| argument.split(|byte| *byte == b' '));
    let mut words = words.filter(|word| !word.is_empty()).peekable();
    let is_keyword = |word: &[u8]| word.eq_ignore_ascii_case(b"policy");
    let mut policies = Policies::default();
    while let Some(word) = words.next().map(Quoted) {
        ensure!(
            is_keyword(word.0),
            "unknown load argument {word}; the only one is: policy NAME LIMIT"
        );
        let name = words.next().ok_or_else(|| invalid!("policy needs a name and a limit"));
        let name = Name::parse(name?)?;
        let limit = Vec::from_iter(std::iter::from_fn(|| words.next_if(|word| !is_keyword(word))));
        ensure!(policies.loaded.insert(name.clone()), "policy {name} is given twice");
        policies.set(name, &limit.join(&b' '))?;
    }
    Ok(policies)
}

/// `name=limit; ...`. A load argument's policy that has been deleted shows as `!name`, so that a
/// rewritten config file keeps it deleted.
pub fn setting(policies: &Policies) -> String {
    let deleted = policies.loaded.iter().filter(|name| !policies.table.contains_key(name));
    let present = policies.table.iter().map(|(name, policy)| format!("{name}={}", policy.text));
    deleted.map(|name| format!("!{name}")).chain(present).collect::<Vec<_>>().join("; ")
}

/// Applies the text of the setting on top of `policies`.
pub fn overlay(mut policies: Policies, setting: &[u8]) -> Result<Policies> {
    let mut seen = std::collections::BTreeSet::new();
    let entries = setting.split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
    for entry in entries.filter(|entry| !entry.is_empty()) {
        if let Some(name) = entry.strip_prefix(b"!") {
            policies.table.remove(&Name::parse(name.trim_ascii())?);
            continue;
        }
        let mut parts = entry.splitn(2, |byte| *byte == b'=').map(<[u8]>::trim_ascii);
        let (Some(name), Some(limit)) = (parts.next(), parts.next()) else {
            let form = "name=limit, as in api=100/1m; here 'and' joins rules";
            return Err(invalid!("{} must be {form}", Quoted(entry)));
        };
        let name = Name::parse(name)?;
        ensure!(seen.insert(name.clone()), "policy {name} is given twice");
        policies.set(name, limit)?;
    }
    Ok(policies)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loaded(arguments: &[&str]) -> Result<Policies> {
        from_load_arguments(&arguments.iter().map(|text| text.as_bytes()).collect::<Vec<_>>())
    }

    #[test]
    fn load_arguments_read_the_same_with_and_without_their_quotes() {
        let quoted =
            loaded(&["policy", "policy", "100 / 1m  burst=5", "POLICY", "@b", "@b off"]).unwrap();
        let loose =
            loaded(&"policy policy 100 / 1m burst=5 policy b off".split(' ').collect::<Vec<_>>())
                .unwrap();
        assert_eq!(setting(&quoted), "b=off; policy=100 / 1m burst=5");
        assert_eq!(setting(&loose), setting(&quoted));
    }

    #[test]
    fn the_setting_restores_the_table_over_the_same_load_arguments() {
        let start = || loaded(&["policy a 1/s policy b 2/s"]).unwrap();
        let changed = overlay(start(), b" c = fixed 3/s ;; ! a; b=4/s\n;").unwrap();
        assert_eq!(setting(&changed), "!a; b=4/s; c=fixed 3/s");
        assert_eq!(overlay(start(), setting(&changed).as_bytes()).unwrap().table, changed.table);
    }

    #[test]
    fn the_digest_follows_meaning_and_not_spelling() {
        let digest = |text: &str| {
            crate::policy::digest(&overlay(Policies::default(), text.as_bytes()).unwrap().table)
        };
        assert_eq!(digest("a=1/s, 9/m"), digest("a=9/m and 1/s"));
        assert_eq!(digest("a=100/1m; b=off"), digest("b=OFF;a=gcra 100 per minute"));
        assert_ne!(digest("a=100/1m"), digest("a=100/1m shadow"));
        assert_ne!(digest("a=100/1m"), digest("A=100/1m"));
        assert!(digest("a=100/1m") < 1 << 48);
    }

    #[test]
    fn faults_are_named() {
        let faults: [(&[&str], &str); 7] = [
            (&["verbose"], "'verbose'"),
            (&["policy"], "needs a name"),
            (&["policy", "a"], "empty"),
            (&["policy", "a", "1/s\nshadow"], "control character"),
            (&["policy a 1/s policy a 2/s"], "twice"),
            (&["policy a stock"], "can't be stock"),
            (&["policy a @b 1/s"], "@b"),
        ];
        for (arguments, words) in faults {
            assert!(loaded(arguments).unwrap_err().to_string().contains(words), "{arguments:?}");
        }
        let many: String = (0..=1_024).map(|n| format!("p{n}=off;")).collect();
        for (text, words) in [
            ("a", "name=limit"),
            ("a=1/s;a=2/s", "twice"),
            ("a b=1/s", "'a b'"),
            ("a=@a", "needs a limit"),
            (&many, "p1024"),
        ] {
            let error = overlay(Policies::default(), text.as_bytes()).unwrap_err();
            assert!(error.to_string().contains(words), "{error}");
        }
    }
}
