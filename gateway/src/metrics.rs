//! What `/metrics` shows. Every label comes from the rules or from this program, never from a caller.

use prometheus_client::encoding::{EncodeLabelSet, EncodeLabelValue, LabelValueEncoder, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use weir_client::Reason;

type OneLabel = [(&'static str, &'static str); 1];

pub struct Metrics {
    registry: Registry,
    decisions: Family<DecisionLabels, Counter>,
    commands: Family<[(&'static str, &'static str); 2], Counter>,
    store_errors: Family<OneLabel, Counter>,
    reloads: Family<OneLabel, Counter>,
    rules_are_current: Gauge,
    dropped_keys: Counter,
    pub latency: Histogram,
    pub unmatched: Counter,
    pub bad_requests: Counter,
    pub refused_connections: Counter,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct DecisionLabels {
    rule: Arc<String>,
    reason: ReasonLabel,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ReasonLabel(Reason);

impl EncodeLabelValue for ReasonLabel {
    fn encode(&self, encoder: &mut LabelValueEncoder) -> fmt::Result {
        EncodeLabelValue::encode(&self.0.to_string(), encoder)
    }
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("weir_gateway");
        macro_rules! register {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, Clone::clone(&metric));
                metric
            }};
        }
        let metrics = Self {
            decisions: register!("decisions", "Decisions by rule and reason", Family::default()),
            commands: register!("commands", "RESP commands by result", Family::default()),
            store_errors: register!("store_errors", "Failed calls by kind", Family::default()),
            reloads: register!("reloads", "Reloads by result", Family::default()),
            rules_are_current: register!(
                "rules_are_current",
                "0 while the files have a fault, and older rules are in force",
                Gauge::default()
            ),
            dropped_keys: register!(
                "dropped_keys",
                "Keys that this process had no room to keep",
                Counter::default()
            ),
            latency: register!(
                "decision_seconds",
                "The time to decide on a request",
                Histogram::new(exponential_buckets(0.000_125, 2.0, 15))
            ),
            unmatched: register!("unmatched", "Requests under no rule", Counter::default()),
            bad_requests: register!("bad_requests", "Invalid requests", Counter::default()),
            refused_connections: register!(
                "refused_connections",
                "Connections past --max-connections",
                Counter::default()
            ),
            registry,
        };
        metrics.rules_are_current.set(1);
        metrics
    }

    pub fn count_decision(&self, rule: &Arc<String>, reason: Reason) {
        let labels = DecisionLabels { rule: rule.clone(), reason: ReasonLabel(reason) };
        self.decisions.get_or_create(&labels).inc();
    }

    pub fn count_command(&self, command: &'static str, result: &'static str) {
        self.commands.get_or_create(&[("command", command), ("result", result)]).inc();
    }

    pub fn count_store_error(&self, kind: &'static str) {
        self.store_errors.get_or_create(&[("kind", kind)]).inc();
    }

    pub fn count_reload(&self, has_worked: bool) {
        self.reloads.get_or_create(&[("result", if has_worked { "ok" } else { "failed" })]).inc();
        self.rules_are_current.set(has_worked.into());
    }

    /// The store keeps its own count of `dropped_keys`.
    pub fn to_text(&self, dropped_keys: u64) -> String {
        self.dropped_keys.inner().store(dropped_keys, Relaxed);
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("a string takes any text");
        page
    }
}
