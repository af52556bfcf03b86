//! Our errors as the exceptions of `wavesmith.errors`.

use pyo3::prelude::*;
use serde_json::{Value, json};
use wavesmith_machine::{CodeLocation, Fault, FaultKind};
use wavesmith_observe::check::Finding;
use wavesmith_tools::Unverified;
use wavesmith_tools::input::Unassembled;

/// An exception of the class with this name. `fields` are its attributes.
pub fn exception(class: &str, message: &str, fields: &Value) -> PyErr {
    Python::attach(|py| {
        let arguments = (class, message, fields.to_string());
        let made = py.import("wavesmith.errors").and_then(|it| it.call_method1("_make", arguments));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}

/// The error of a tool, after what the tool has `said`.
pub fn of_tool(error: &anyhow::Error, said: &str) -> PyErr {
    let message = format!("{said}{error:#}");
    if let Some(Unassembled { errors, .. }) = error.downcast_ref() {
        let first = &errors[0];
        let fields = json!({"file": first.file, "line": first.line, "column": first.column, "cause": first.message});
        return exception("AssemblyError", &message, &fields);
    }
    let is_unverified = error.is::<Unverified>()
        || matches!(error.downcast_ref(), Some(wavesmith_rewrite::Error::Mismatch(..)));
    exception(if is_unverified { "VerificationError" } else { "InputError" }, &message, &json!({}))
}

pub fn of_input(error: impl Into<anyhow::Error>) -> PyErr {
    of_tool(&error.into(), "")
}

fn place(
    kernel: Option<&String>,
    location: Option<&CodeLocation>,
    workgroup: Option<[u32; 3]>,
    [wave, lane]: [Option<usize>; 2],
) -> Value {
    let line = location.and_then(|it| it.source.line());
    json!({
        "kernel": kernel,
        "symbol": location.map(|it| &it.symbol),
        "offset": location.map(|it| it.offset),
        "instruction": location.map(|it| &it.instruction),
        "file": line.map(|it| &it.file),
        "line": line.map(|it| it.line),
        "workgroup": workgroup,
        "wave": wave,
        "lane": lane,
    })
}

pub fn of_fault(fault: &Fault, report: &str) -> PyErr {
    match &fault.kind {
        FaultKind::Wave(it) => {
            let place = place(
                Some(&it.kernel),
                Some(&it.location),
                Some(it.workgroup),
                [Some(it.wave), it.lane],
            );
            let fields =
                json!({"cause": it.cause.to_string(), "address": fault.address(), "place": place});
            exception("GpuFault", report, &fields)
        }
        FaultKind::Packet { error, .. } => of_input(error.clone()),
        FaultKind::Internal => exception("Error", report, &json!({})),
    }
}

pub fn finding(it: &Finding) -> Value {
    let side = &it.side;
    let place =
        place(side.kernel.as_ref(), side.place.as_ref(), side.workgroup, [side.wave, side.lane]);
    json!({"rule": it.rule.name(), "message": it.message, "place": place, "report": it.to_string()})
}
