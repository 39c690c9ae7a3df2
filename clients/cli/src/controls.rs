//! `weir-cli controls`.

use crate::scan::{Batch, scan};
use crate::text;
use console::Alignment::Left;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use weir_client::{Info, LimitInfo, Node, Weir};

#[derive(clap::Args)]
pub struct Options {
    /// The keys to look at, as SCAN matches them, such as 'user:*'
    #[arg(default_value = "*")]
    pattern: OsString,
    /// Print a list of rows
    #[arg(long)]
    json: bool,
}

/// A suspension or an override.
pub struct Control {
    /// The limit of an override. A suspension has none.
    pub limit: Option<String>,
    /// `None` if it lasts until somebody ends it.
    pub left_ms: Option<u64>,
}

impl Control {
    pub fn suspension_of(info: &LimitInfo) -> Option<Self> {
        let left_ms = info.field::<i64>("suspended_ms")?.try_into().ok();
        Some(Self { limit: None, left_ms })
    }

    pub fn override_of(info: &LimitInfo) -> Option<Self> {
        let left_ms = info.field::<i64>("override_ms")?.try_into().ok();
        Some(Self { limit: Some(info.field("override")?), left_ms })
    }

    /// The one that applies last comes first.
    pub fn overrides_of(info: &LimitInfo) -> Vec<Self> {
        let below: Vec<(String, i64)> = info.field("overrides_below").unwrap_or_default();
        let below = below
            .into_iter()
            .map(|(limit, left_ms)| Self { limit: Some(limit), left_ms: left_ms.try_into().ok() });
        Self::override_of(info).into_iter().chain(below).collect()
    }

    fn kind(&self) -> &'static str {
        if self.limit.is_some() { "override" } else { "suspended" }
    }

    pub fn json(&self) -> Value {
        json!({ "control": self.kind(), "limit": self.limit, "ends_in_ms": self.left_ms })
    }
}

pub async fn run(
    weir: &Weir,
    nodes: &[Node],
    options: &Options,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let gather = async |found: &mut BTreeMap<_, _>, batch: Batch| {
        for (key, info) in batch {
            let Ok(Info::Limit(info)) = info else { continue };
            let mut controls = Vec::from_iter(Control::suspension_of(&info));
            controls.extend(Control::overrides_of(&info));
            if !controls.is_empty() {
                found.insert(key, controls);
            }
        }
        Ok(())
    };
    let found: BTreeMap<_, _> =
        scan(weir, nodes, &options.pattern, gather).await?.into_iter().flatten().collect();
    let mut rows: Vec<_> =
        found.iter().flat_map(|(key, all)| all.iter().map(move |control| (key, control))).collect();
    rows.sort_by_key(|(_, control)| control.left_ms.unwrap_or(u64::MAX));
    let report = if options.json {
        text::json_list(rows.iter().map(|(key, control)| text::with_key(key, control.json())))
    } else if rows.is_empty() {
        "No suspended or overridden key was found.".into()
    } else {
        let rows = rows.iter().map(|(key, control)| {
            let limit = control.limit.as_ref().map(|limit| format!(" {}", text::printable(limit)));
            let ends = control.left_ms.map_or("never".into(), text::deadline);
            [text::key(key), format!("{}{}", control.kind(), limit.unwrap_or_default()), ends]
        });
        let columns = [("KEY", Left), ("CONTROL", Left), ("ENDS", Left)];
        text::table(columns, &rows.collect::<Vec<_>>()).join("\n")
    };
    Ok(writeln!(out, "{report}")?)
}
