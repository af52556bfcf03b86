//! The page of `--profile`, in Chromium.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use super::Folder;
use super::profile::{WASTEFUL, WASTEFUL_ARGUMENTS};
use crate::support::Outcome;

const HELPERS: &str = "
    const all = selector => [...document.querySelectorAll(selector)];
    const texts = selector => all(selector).map(node => node.textContent);
    const cells = row => [...row.children].map(cell => cell.textContent);
    const rowsOf = table => all(`${table} .body .row`).map(cells);
    const follow = async node => {
        const changed = new Promise(done => addEventListener('hashchange', done));
        node.click();
        await changed;
    };";

/// Opens `p.html`, and returns what the body of an asynchronous function returns there.
fn visit(folder: &Folder, script: &str) -> Value {
    let visitor = format!(
        "<script>{HELPERS} (async () => {{ {script} }})().catch(error => ({{ error: error.stack }}))
            .then(result => document.documentElement.replaceChildren(
                `RESULT ${{JSON.stringify(result).replace(/[<>&]/g, c => '\\\\u00' + c.charCodeAt(0).toString(16))}} END`));
        </script>"
    );
    folder.write("visit.html", [folder.read("p.html"), visitor.into()].concat());
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --window-size=1400,900 --virtual-time-budget=60000 --dump-dom";
    let mut chromium = Command::new("chromium");
    chromium.args(flags.split_whitespace());
    chromium.arg(format!("--user-data-dir={}", folder.path("browser").display()));
    // It refuses to start as root otherwise.
    chromium.args((folder.path("").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    let outcome = Outcome::of(chromium.arg(folder.path("visit.html"))).succeeds();
    let result = outcome.stdout.split_once("RESULT ").and_then(|it| it.1.split_once(" END"));
    serde_json::from_str(result.unwrap_or_else(|| panic!("{outcome}")).0).unwrap()
}

#[test]
fn the_page_leads_from_a_note_to_its_line_and_holds_the_json() {
    let folder = Folder::with_kernel("gfx942 -g", WASTEFUL);
    folder
        .launch(&format!(
            "k.hsaco k {WASTEFUL_ARGUMENTS} --grid 5 --profile p.html --profile p.json"
        ))
        .succeeds();
    let seen = visit(
        &folder,
        "const seen = { data: JSON.parse(texts('#profile')[0]), dots: all('svg circle').length };
        await follow(all('a.note').find(note => note.textContent.startsWith('Bank conflicts')));
        const [line, instruction] = all('.row.chosen').map(cells);
        seen.chosen = [line[0], line[4], line[5].trim(), instruction[4], instruction[5].split(' ')[0]];
        seen.dead = all('.pane:first-child .row.dead').map(row => cells(row).slice(0, 2));
        all('.pane .row').find(row => row.textContent.includes('// strided')).click();
        seen.loads = all('.row.chosen').map(cells).filter(row => row[5].startsWith('global_load')).map(row => row[3]);
        return seen;",
    );
    let line = |comment| folder.line(comment).to_string();
    let expected = json!({
        "data": folder.json("p.json"),
        "dots": 1,
        "chosen": [line("conflicting"), "32×", "tile[32 * i] = a; // conflicting", "32×", "ds_write_b32"],
        "dead": [[line("never"), "never"]],
        "loads": ["3.1%"],
    });
    assert_eq!(seen, expected);
}

#[test]
fn markup_stays_text_and_ten_thousand_dispatches_make_few_elements() {
    const NAME: &str = "</script><!--<script><img/src=x/onerror=document.body.remove()>&amp;'$&";
    const COMMENT: &str = "; </script><b>bold</b> /* profile */";
    let folder = Folder::new();
    folder.write(
        "<i>.s",
        format!(
            ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1100\"
            .globl \"{NAME}\"
            .p2align 8
            \"{NAME}\": s_endpgm {COMMENT}
            .rodata
            .amdhsa_kernel \"{NAME}\"
                .amdhsa_next_free_vgpr 1
                .amdhsa_next_free_sgpr 1
            .end_amdhsa_kernel"
        ),
    );
    folder
        .launch(&format!("<i>.s {NAME} --grid 1 --block 1 --repeat 10000 --profile p.html"))
        .succeeds();
    let seen = visit(
        &folder,
        "const seen = { name: rowsOf('#kernels')[0].slice(1, 3), few: all('*').length < 1000 };
        const table = all('#dispatches .table')[0];
        table.scrollTop = table.scrollHeight;
        table.dispatchEvent(new Event('scroll'));
        seen.last = rowsOf('#dispatches').at(-1).slice(0, 2);
        all('#dispatches .sortable')[0].click();
        seen.sorted = rowsOf('#dispatches')[0][0];
        await follow(all('#kernels .body .row')[0]);
        seen.heading = texts('h1');
        seen.source = [texts('.divider')[0], cells(all('.row.chosen')[0]).at(-1).trim()];
        seen.injected = all('img, .row:not(.divider) b, .row i, header i').length;
        return seen;",
    );
    let expected = json!({
        "name": [NAME, "10,000"],
        "few": true,
        "last": ["10000", NAME],
        "sorted": "10000",
        "heading": [NAME],
        "source": ["<i>.s", format!("\"{NAME}\": s_endpgm {COMMENT}")],
        "injected": 0,
    });
    assert_eq!(seen, expected);
}
