//! What a rewrite has done, as text and as JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;
use wavesmith_asm::print;
use wavesmith_object::demangle;
use wavesmith_rewrite::{Bound, Proof, Site};

/// The patches of one file.
pub struct Report {
    /// The sites of each code object in the file.
    pub(super) objects: Vec<Vec<Site>>,
    pub(super) proof: Option<Proof>,
}

#[derive(Serialize)]
struct JsonSite<'a> {
    object: usize,
    function: &'a str,
    offset: u64,
    address: u64,
    instruction: String,
    patch: &'static str,
    placement: &'static str,
    body: u64,
}

fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn formula(bound: &Bound) -> String {
    let floor = if bound.is_half { " + 2^-24" } else { "" };
    format!("2^{} * (|D| + sum |a b|){floor}", bound.exponent)
}

impl Report {
    fn totals(&self) -> BTreeMap<&'static str, usize> {
        let mut totals = BTreeMap::new();
        for site in self.objects.iter().flatten() {
            *totals.entry(site.patch.name()).or_default() += 1;
        }
        totals
    }

    /// Lists each site, unless `is_quiet`, and then the totals.
    pub fn write_text(&self, out: &mut dyn Write, is_quiet: bool) -> io::Result<()> {
        let listed = self.objects.iter().filter(|_| !is_quiet);
        for sites in listed.flat_map(|sites| sites.chunk_by(|a, b| a.function == b.function)) {
            writeln!(out, "{}", demangle(&sites[0].function).escape_debug())?;
            for site in sites {
                let (patch, placement) = (site.patch.name(), site.placement.name());
                let (offset, text) = (site.offset, print(&site.instruction));
                writeln!(out, "  +{offset:<#8x} {patch:20} {placement:8} {text}")?;
            }
        }
        let totals = self.totals();
        let (sites, objects) = (totals.values().sum(), self.objects.len());
        write!(out, "{} in {}", plural(sites, "site"), plural(objects, "code object"))?;
        for (index, (patch, count)) in totals.iter().enumerate() {
            write!(out, "{} {count} {patch}", if index == 0 { ':' } else { ',' })?;
        }
        writeln!(out)?;
        let Some(Proof { exact, rounded, jumps }) = &self.proof else { return Ok(()) };
        writeln!(out, "verified: {} exact, {}", plural(*exact, "site"), plural(*jumps, "jump"))?;
        for (bound, rounded) in rounded {
            let (sites, formula, percent) =
                (plural(rounded.sites, "site"), formula(bound), rounded.worst * 100.0);
            writeln!(
                out,
                "verified: {sites} rounded differently, within {formula}; the worst used {percent:.1}% of that"
            )?;
        }
        Ok(())
    }

    /// The same as JSON.
    pub fn write_json(&self, out: &mut dyn Write, is_quiet: bool) -> io::Result<()> {
        #[derive(Serialize)]
        struct Document<'a> {
            code_objects: usize,
            totals: BTreeMap<&'static str, usize>,
            verification: Option<serde_json::Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            sites: Option<Vec<JsonSite<'a>>>,
        }
        let sites = self.objects.iter().enumerate().flat_map(|(object, sites)| {
            sites.iter().map(move |site| JsonSite {
                object,
                function: &site.function,
                offset: site.offset,
                address: site.address,
                instruction: print(&site.instruction),
                patch: site.patch.name(),
                placement: site.placement.name(),
                body: site.body.start,
            })
        });
        let verification = self.proof.as_ref().map(|proof| {
            let rounded = proof.rounded.iter().map(|(bound, rounded)| {
                json!({ "bound": formula(bound), "sites": rounded.sites, "worst": rounded.worst })
            });
            json!({ "exact": proof.exact, "jumps": proof.jumps, "rounded": rounded.collect::<Vec<_>>() })
        });
        let document = Document {
            code_objects: self.objects.len(),
            totals: self.totals(),
            verification,
            sites: (!is_quiet).then(|| sites.collect()),
        };
        serde_json::to_writer_pretty(&mut *out, &document)?;
        writeln!(out)
    }
}
