//! Strings are int64 indices into a table, so that moving and comparing them needs no other ops.
//!
//! A model's own strings are numbered when it is loaded. Those that a run is fed or makes come after
//! them, and last for that run.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::Value as Json;
use tenvoy_runtime::limits::Reservation;
use tenvoy_tensor::prelude::*;

/// About what a string costs beside the two copies of its bytes.
const OVERHEAD: usize = 128;

/// Numbers distinct strings in order.
#[derive(Default)]
pub struct Vocabulary {
    items: Vec<(String, Reservation)>,
    indices: HashMap<String, usize>,
}

impl Vocabulary {
    pub fn intern(&mut self, text: &str) -> Result<usize> {
        if let Some(&index) = self.indices.get(text) {
            return Ok(index);
        }
        let counted = Reservation::new(text.len().saturating_mul(2).saturating_add(OVERHEAD))?;
        self.indices.insert(text.to_owned(), self.items.len());
        self.items.push((text.to_owned(), counted));
        Ok(self.items.len() - 1)
    }

    pub fn to_json(&self) -> Json {
        Json::Array(self.items.iter().map(|item| item.0.as_str().into()).collect())
    }
}

/// The strings of one run.
pub struct Table {
    fixed: Value,
    added: Vocabulary,
}

impl Table {
    fn fixed(&self) -> &Vocabulary {
        self.fixed.downcast::<Vocabulary>().expect("checked by `open`")
    }

    pub fn get(&self, index: i64) -> Result<&str> {
        let (fixed, index) = (&self.fixed().items, shape::size(index)?);
        let item = fixed.get(index).or_else(|| self.added.items.get(index - fixed.len()));
        let text = &item.ok_or_else(|| error!(Input, "expected strings"))?.0;
        checkpoint(16 + text.len())?;
        Ok(text)
    }

    pub fn intern(&mut self, text: &str) -> Result<i64> {
        let first_added = self.fixed().items.len();
        Ok(match self.fixed().indices.get(text) {
            Some(&index) => index,
            None => first_added + self.added.intern(text)?,
        } as i64)
    }

    /// Lends `job` the table that is an op's first input. The lock is not held meanwhile, since a
    /// sandbox may stop the job at any point.
    pub fn with<R>(args: &Args, job: &mut dyn FnMut(&mut Self) -> Result<R>) -> Result<R> {
        let busy = || error!(Input, "the strings are in use");
        let shared = args.object::<Mutex<Option<Self>>>(0)?;
        let mut table = shared.try_lock().map_err(|_| busy())?.take().ok_or_else(busy)?;
        let result = job(&mut table);
        *shared.try_lock().map_err(|_| busy())? = Some(table);
        result
    }
}

/// `(a model's vocabulary, the further strings of its inputs as JSON)` to a table.
pub fn open(args: &mut Args) -> Result<Value> {
    args.object::<Vocabulary>(0)?;
    let json = serde_json::from_slice(args.tensor(1)?.contiguous()?.bytes());
    let Ok(Json::Array(items)) = json else { bail!(Input, "expected a JSON list of strings") };
    let mut added = Vocabulary::default();
    for item in &items {
        added.intern(item.as_str().unwrap_or_default())?;
    }
    Ok(Value::object(Mutex::new(Some(Table { fixed: args[0].clone(), added }))))
}

/// `(table, all that must be computed first...)` to the run's own strings as JSON.
pub fn close(args: &mut Args) -> Result<Value> {
    Table::with(args, &mut |table| Value::text(&table.added.to_json().to_string()))
}
