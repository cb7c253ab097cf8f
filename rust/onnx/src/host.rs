//! The ops through which a host reads, loads and runs a model.

use std::sync::{Arc, Mutex};

use serde_json::json;
use tenvoy_graph::{Decoder, Plan};
use tenvoy_runtime::limits::Reservation;
use tenvoy_tensor::prelude::*;

use crate::expected::Expected;
use crate::reader::Reader;
use crate::scope::as_model_error;
use crate::{Lowered, ModelFile, describe, lower, lowerings};

type SharedReader = Mutex<Option<Reader>>;

/// What `load_onnx` gives.
pub(crate) struct LoadedModel {
    pub plan: Plan,
    pub inputs: Arc<[Expected]>,
    /// Present if the model has caches.
    pub decoder: Option<Box<Decoder>>,
    _reservation: Arc<Reservation>,
}

/// Sizes that replace each input's declared ones, but not its rank.
pub(crate) type Shapes = Vec<Option<Vec<Option<usize>>>>;

impl LoadedModel {
    #[inline]
    pub fn check(&self, inputs: &[Value], shapes: &Shapes) -> Result<()> {
        self.inputs.iter().zip(inputs).enumerate().try_for_each(|(index, (expected, input))| {
            expected.check(input, shapes.get(index).and_then(Option::as_deref))
        })
    }
}

/// `size` bytes for a host that can read a file straight into them.
pub fn byte_buffer(attrs: &mut Attrs) -> Result<Op> {
    let size: usize = attrs.take("size")?;
    Op::new(move |_| Tensor::for_overwrite(DType::U8, &[size]))
}

/// A reader for a model file of `size` bytes.
pub fn open_onnx(attrs: &mut Attrs) -> Result<Op> {
    let size: i64 = attrs.take("size")?;
    Op::new(move |_| Ok(Value::object(SharedReader::new(Some(Reader::new(size as u64)?)))))
}

/// Takes a reader and the bytes that it last asked for, if any. Gives JSON: null once the model is
/// read, else `[location, offset, length]`, where a null location is the model's own file.
pub fn read_onnx(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let mut reader = swap_reader(args, None)?.ok_or_else(spent)?;
        let request = reader.advance(args.optional(1)?).map_err(as_model_error)?;
        swap_reader(args, Some(reader))?;
        let request = request.map(|request| json!([request.location, request.offset, request.len]));
        Value::text(&json!(request).to_string())
    })
}

/// Takes a reader that has asked for external data. Gives JSON with all the files that it will need.
pub fn external_files(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let reader = swap_reader(args, None)?.ok_or_else(spent)?;
        Value::text(&json!(reader.external_files()).to_string())
    })
}

/// The lock is never held during work, which a sandbox may stop at any point.
fn swap_reader(args: &Args, reader: Option<Reader>) -> Result<Option<Reader>> {
    let mut slot = args.object::<SharedReader>(0)?.try_lock().map_err(|_| spent())?;
    Ok(std::mem::replace(&mut slot, reader))
}

fn spent() -> Error {
    error!(Input, "the reader has failed or has already given its model")
}

/// Takes the model out of the reader that is an op's first input.
pub fn take_file(args: &Args) -> Result<ModelFile> {
    swap_reader(args, None)?.ok_or_else(spent)?.finish()
}

/// Takes a reader that has all its bytes. Gives the model, and JSON that describes it.
pub fn load_onnx(attrs: &mut Attrs) -> Result<Op> {
    let optimize = attrs.take_or("optimize", true)?;
    let may_round = attrs.take_or("may_round", false)?;
    let allowed_ops: Option<Vec<String>> = attrs.take("allowed_ops")?;
    let overridden: Vec<String> = attrs.take_or("overridden", vec![])?;
    Op::new(move |args| {
        let file = take_file(args)?;
        let lowered = lower(&file, allowed_ops.as_deref(), &overridden)?;
        let description = Value::text(&describe::model(&file, &lowered)?.to_string())?;
        let Lowered { mut graph, inputs, reservation, .. } = lowered;
        let inputs = inputs.into_iter().map(Expected::new).collect();
        let mut outputs = file.proto.graph.iter().flat_map(|graph| &graph.output);
        let logits = outputs.position(|output| output.name == "logits").unwrap_or(0);
        // Now the graph alone holds the weights, and can free each as it packs it.
        drop(file);
        if optimize {
            graph.may_round = may_round;
            tenvoy_graph::optimize(&mut graph).map_err(as_model_error)?;
        }
        let decoder = Decoder::of(&mut graph, logits).map_err(as_model_error)?.map(Box::new);
        let plan = Plan::new(graph).map_err(as_model_error)?;
        let model = LoadedModel { plan, inputs, decoder, _reservation: Arc::new(reservation) };
        Ok([Value::object(model), description])
    })
}

/// Takes a model and its inputs. `shapes` replaces the inputs' declared shapes, but not their ranks.
pub fn run_onnx(attrs: &mut Attrs) -> Result<Op> {
    let shapes: Shapes = attrs.take_or("shapes", vec![])?;
    Op::new(move |args| {
        args.value(0)?;
        let (model, inputs) = args.split_at_mut(1);
        let model = Args(model);
        let model = model.object::<LoadedModel>(0)?;
        model.check(inputs, &shapes)?;
        model.plan.run(inputs)
    })
}

/// Takes a model. Gives one on the same weights that computes only the outputs whose places are `at`.
pub fn select_outputs(attrs: &mut Attrs) -> Result<Op> {
    let at: Vec<usize> = attrs.take("at")?;
    Op::new(move |args| {
        let LoadedModel { plan, inputs, _reservation, .. } = args.object(0)?;
        let (plan, inputs, _reservation) =
            (plan.narrowed(&at)?, inputs.clone(), _reservation.clone());
        Ok(Value::object(LoadedModel { plan, inputs, decoder: None, _reservation }))
    })
}

/// Says which run of its model the next one on this thread is, for the seeded random ops.
pub fn begin_run(attrs: &mut Attrs) -> Result<Op> {
    let number: i64 = attrs.take("number")?;
    Op::new(move |_| {
        tenvoy_runtime::series::begin_run(number as u64);
        Ok(Value::None)
    })
}

/// Gives JSON with the supported ONNX ops and the newest opset.
pub fn onnx_ops(_: &mut Attrs) -> Result<Op> {
    Op::new(|_| {
        let ops: Vec<_> = lowerings::all().map(|lowering| lowering.0).collect();
        Value::text(&json!({ "ops": ops, "opset": lowerings::NEWEST_OPSET }).to_string())
    })
}
