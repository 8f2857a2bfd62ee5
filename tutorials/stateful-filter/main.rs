//! A filter with state and a timer for each key, a tag, a side input and hooks.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use processor::config::Period;
use processor::metrics::Counter;
use processor::{Emitter, Field, KeyState, KeyedFilter, Record, RecordRef, Result, Run, Setup, Tag, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Gathers each user's clicks into a cart. A cart that is bought goes on as an order, and one that
/// is left alone goes to the tag `abandoned`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
struct Config {
    /// A CSV file with a header, of products and their prices in cents.
    prices: String,
    /// How long after its last item a cart is abandoned.
    patience: Period,
}

/// What the engine keeps, and checkpoints, for one user.
#[derive(Default, Serialize, Deserialize)]
struct Cart {
    items: u64,
    cents: u64,
    /// When it is abandoned, in Unix microseconds.
    deadline: i64,
}

#[derive(Clone)]
struct Carts {
    time: Field,
    user: Field,
    action: Field,
    product: Field,
    /// The fields of a finished cart: `user`, `items` and `cents`.
    result: Vec<Field>,
    abandoned: Tag,
    lost_cents: Counter,
    patience: i64,
    price_file: String,
    prices: Arc<HashMap<Vec<u8>, u64>>,
}

impl KeyedFilter for Carts {
    const NAME: &str = "Carts";
    type Config = Config;
    type State = Cart;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        setup.reads(&config.prices);
        Ok(Carts {
            time: setup.field("time"),
            user: setup.field("user"),
            action: setup.field("action"),
            product: setup.field("product"),
            result: setup.replace_fields(&["user", "items", "cents"]),
            abandoned: setup.tag("abandoned"),
            lost_cents: setup.meter().counter("carts.lost_cents", &[]),
            patience: config.patience.0.as_micros().try_into()?,
            price_file: config.prices,
            prices: Arc::default(),
        })
    }

    fn start(&mut self, _: &Run) -> Result<()> {
        let prices = read_prices(&self.price_file).with_context(|| format!("cannot read {}", self.price_file))?;
        self.prices = Arc::new(prices);
        Ok(())
    }

    fn key(&mut self, record: RecordRef, key: &mut Vec<u8>) {
        key.extend_from_slice(record.get(self.user));
    }

    fn process(&mut self, record: &mut Record, state: &mut KeyState<Cart>) -> Verdict {
        let Some(time) = micros(record.get(self.time)) else {
            return Verdict::reject("time is not RFC 3339");
        };
        record.set_event_time(time);
        // The timer waits for the watermark, so the user's next click may come first.
        if state.get().is_some_and(|cart| cart.deadline <= time)
            && let Some(cart) = state.take()
        {
            record.emit(|copy| self.abandon(&cart, copy));
        }
        match record.get(self.action) {
            b"add" => {
                let Some(price) = self.prices.get(record.get(self.product)) else {
                    return Verdict::reject("product is not in the price list");
                };
                let cart = state.get_or_insert_with(Cart::default);
                let deadline = cart.deadline.max(time + self.patience);
                *cart = Cart { items: cart.items + 1, cents: cart.cents + price, deadline };
                state.set_timer(deadline);
                Verdict::Absorb
            }
            b"buy" => match state.take() {
                Some(cart) => {
                    self.fill(&cart, record);
                    Verdict::Keep
                }
                None => Verdict::reject("the user has no cart to buy"),
            },
            _ => Verdict::Drop,
        }
    }

    fn on_timer(&mut self, user: &[u8], state: &mut KeyState<Cart>, out: &mut Emitter) -> Result<()> {
        let Some(cart) = state.take() else { return Ok(()) };
        out.emit(|record| {
            record.set(self.result[0], user);
            self.abandon(&cart, record)
        })
    }

    fn finish(&mut self, _: &mut Emitter) -> Result<()> {
        tracing::info!("carts worth {} cents were abandoned in this run", self.lost_cents.get());
        Ok(())
    }
}

impl Carts {
    fn fill(&self, cart: &Cart, record: &mut Record) {
        record.set(self.result[1], cart.items.to_string().as_bytes());
        record.set(self.result[2], cart.cents.to_string().as_bytes());
    }

    fn abandon(&self, cart: &Cart, record: &mut Record) -> Verdict {
        self.fill(cart, record);
        self.lost_cents.add(cart.cents);
        Verdict::To(self.abandoned)
    }
}

fn read_prices(path: &str) -> csv::Result<HashMap<Vec<u8>, u64>> {
    let rows = csv::Reader::from_path(path)?.into_deserialize::<(String, u64)>();
    rows.map(|row| row.map(|(product, cents)| (product.into_bytes(), cents))).collect()
}

fn micros(text: &[u8]) -> Option<i64> {
    Some(str::from_utf8(text).ok()?.parse::<Timestamp>().ok()?.as_microsecond())
}

fn main() -> std::process::ExitCode {
    let mut registry = processor::components::builtin();
    registry.keyed_filter::<Carts>();
    processor::cli::run(registry)
}
