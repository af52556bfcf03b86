// The overview and each kernel's view. The address's fragment says which is shown.

const UNITS = {
  vector: 'Vector', matrix: 'Matrix', vector_memory: 'Vector memory', lds: 'LDS',
  scalar: 'Scalar', scalar_memory: 'Scalar memory', branch: 'Branch', wait: 'Wait, barrier',
};
const NOTE_TAGS = {
  coalescing: 'Coalescing', bank_conflicts: 'Bank conflicts', idle_lanes: 'Idle lanes', scratch: 'Scratch', incomplete: 'Incomplete',
};
const MAX_NOTES = 40;

const allInstructions = sum(kernels, kernel => kernel.wave_instructions);
const hasProcesses = profile.dispatches.some(dispatch => dispatch.process !== profile.dispatches[0].process);

function tile(title, value, unit, remark, isBad) {
  return html('div', { class: `card tile ${isBad ? 'bad' : ''}` },
    html('div', {}, title), html('b', {}, value, unit && html('small', {}, ' ', unit)), html('div', { class: 'faint' }, remark));
}

/** The columns that kernels and dispatches have in common. */
function workColumns(rows, kernelOf, launchOf) {
  const busiest = most(rows, row => row.wave_instructions);
  return [
    {
      title: 'Instructions', width: 116, help: 'Executions, each by a whole wave',
      value: row => row.wave_instructions, format: short, style: count => bar(count / busiest),
    },
    ...wasteColumns(row => row, kernelOf, false),
    { title: 'Global', width: 84, help: 'What lanes read and write in global memory', value: row => globalBytes(row) || null, format: bytes, isEstimate },
    { title: 'FLOP', width: 68, value: row => row.flops ?? null, format: short },
    { title: 'FLOP/B', width: 72, help: 'Operations per byte of cache lines touched', value: row => intensity(row, kernelOf(row)), format: it => digits(it), isEstimate },
    {
      title: 'Occupancy', width: 92, help: 'The waves that fit on a SIMD, of those that it has slots for',
      value: row => launchOf(row).occupancy.waves_per_simd, format: (waves, row) => `${waves} / ${launchOf(row).occupancy.max_waves_per_simd}`,
    },
  ];
}

const nameColumn = kernelOf => ({
  title: 'Kernel', width: 240, isText: true, grows: true, hasTooltips: true,
  value: row => nameOf(kernelOf(row)), format: (name, row) => html('a', { class: 'mono', href: linkTo(kernelOf(row)) }, name),
});

function tableCard(title, remark, rows, kernelOf, maxRows, columns) {
  const onChoose = row => { location.hash = linkTo(kernelOf(row)); };
  const table = new Table({ columns, rows, maxRows, isSortable: true, onChoose });
  const oninput = event => {
    const fits = kernels.map(kernel => kernel.name.toLowerCase().includes(event.target.value.toLowerCase()));
    table.show(rows.filter(row => fits[kernelOf(row).index]));
  };
  const hasFilter = rows.length > maxRows && rows.some(row => kernelOf(row) !== kernelOf(rows[0]));
  const filter = hasFilter && html('input', { type: 'search', placeholder: 'Filter by kernel', oninput });
  return fill(card(title, [hint(remark), filter], table.node), { id: title.toLowerCase() }, []);
}

function kernelTable() {
  return tableCard('Kernels', 'Select one to see its code.', kernels, it => it, 12, [
    { title: '#', width: 44, value: kernel => kernel.index + 1 },
    nameColumn(it => it),
    { title: 'Dispatches', width: 92, value: kernel => kernel.dispatches, format: exact },
    { title: 'Share', width: 64, value: kernel => kernel.wave_instructions / allInstructions, format: percent },
    ...workColumns(kernels, it => it, kernel => kernel.largest_dispatch),
  ]);
}

function dispatchTable(dispatches, count) {
  const kernelOf = dispatch => kernels[dispatch.kernel];
  const remark = dispatches.length < count ? `The first ${exact(dispatches.length)} of ${exact(count)}. ` : '';
  return tableCard('Dispatches', remark + 'To profile one alone, give its number to --dispatch.', dispatches, kernelOf, 16, [
    ...hasProcesses ? [{ title: 'Process', width: 76, value: it => it.process }] : [],
    { title: '#', width: 64, value: it => it.number },
    nameColumn(kernelOf),
    { title: 'Grid', width: 104, help: 'Workgroups', value: it => product(it.grid), format: (_, it) => size(it.grid) },
    { title: 'Block', width: 72, help: 'Work-items in a workgroup', value: it => product(it.block), format: (_, it) => size(it.block) },
    ...workColumns(dispatches, kernelOf, it => it),
  ]);
}

function noteList(shown) {
  const note = (kernel, { kind, offset, text }) => {
    const instruction = kernel.instructions.find(it => it.offset === offset);
    const place = instruction.source ? placeName(instruction.source[0]) : `${instruction.text.split(' ', 1)} at ${hex(offset)}`;
    return html('a', { class: 'note', href: linkTo(kernel, offset) }, span('tag', NOTE_TAGS[kind]),
      html('div', {}, shown.length > 1 && html('div', { class: 'mono clip' }, nameOf(kernel)), html('code', {}, place), ' ', text));
  };
  const notes = shown.flatMap(kernel => kernel.notes.map(it => [kernel, it])).slice(0, MAX_NOTES);
  return card('Worth a look', null, notes.length
    ? html('div', { class: 'notes' }, notes.map(it => note(...it)))
    : html('p', {}, 'No line wastes much in lanes, cache lines, LDS cycles or scratch.'));
}

function neverExecuted() {
  const files = profile.files.filter(file => file.never_executed.length);
  const range = ([first, last]) => first === last ? first : `${first}–${last}`;
  const row = file => html('div', { class: 'note', style: 'display: block' },
    html('code', { style: 'color: inherit' }, file.path), html('div', { class: 'faint' }, file.never_executed.map(range).join(', ')));
  return files.length > 0 && card('Never executed', hint('Lines that have code in a dispatched kernel, which no lane ran.'),
    html('div', { class: 'notes' }, files.map(row)));
}

function overview() {
  if (!kernels.length) return [card('Nothing was profiled', null, html('p', {}, 'No selected dispatch finished.'))];
  const total = field => sum(kernels, kernel => kernel[field]);
  const targets = new Set(kernels.map(kernel => kernel.target));
  return [
    html('div', { class: 'tiles' },
      tile('Target', [...targets].join(', '), '', kernels[0].gpu.product),
      tile('Dispatches', exact(total('dispatches')), '', `of ${plural(kernels.length, 'kernel')}`),
      tile('Instructions', short(allInstructions), '', `in ${plural(total('waves'), 'wave')}`),
      tile('Arithmetic', short(total('flops')), 'FLOP', `${short(sum(kernels, it => it.by_unit.matrix))} matrix instructions`),
      tile('Global memory', bytes(sum(kernels, globalBytes)), '', `${bytes(total('read_bytes'))} read, ${bytes(total('written_bytes'))} written`)),
    kernelTable(),
    html('div', { class: 'pair' }, roofline(kernels), noteList(kernels)),
    dispatchTable(profile.dispatches, total('dispatches')),
    neverExecuted(),
  ];
}

function kernelTiles(kernel) {
  const { occupancy, grid } = kernel.largest_dispatch;
  const [lanes, coalesced, factor, roof] = [activeLanes(kernel, kernel), coalescing(kernel), ways(kernel), ceiling(kernel)];
  const fills = product(grid) / occupancy.resident_workgroups;
  return html('div', { class: 'tiles' },
    tile('Instructions', short(kernel.wave_instructions), '', `${short(ratio(kernel.wave_instructions, kernel.waves))} a wave, in ${plural(kernel.waves, 'wave')}`),
    lanes === null ? tile('Active lanes', '–', '', 'no vector instructions')
      : tile('Active lanes', percent(lanes), '', `${digits(lanes * kernel.wave_size)} of ${kernel.wave_size}`, lanes < 0.6),
    coalesced === null ? tile('Coalescing', '–', '', 'no global accesses')
      : tile('Coalescing', percent(coalesced), '', `${short(kernel.cache_lines)} cache lines of ${kernel.cache_line_bytes} B, where ${short(kernel.ideal_cache_lines)} would do`, coalesced < 0.45),
    factor === null ? tile('LDS banks', '–', '', 'no LDS accesses')
      : tile('LDS banks', digits(factor, 2) + '×', '', `${percent(conflicts(kernel))} of ${short(kernel.lds_cycles)} cycles are conflicts`, factor > 1.5),
    tile('Occupancy', occupancy.waves_per_simd, `of ${occupancy.max_waves_per_simd} waves a SIMD`,
      `limited by ${occupancy.limited_by}; the grid fills ${fills < 1 ? percent(fills) + ' of the GPU' : `the GPU ${digits(fills)} times`}`),
    roof ? tile('Intensity', digits(roof.x), 'FLOP/B', `the ${ARITHMETIC[roof.kind]} roof starts at ${digits(roof.ridge)}`)
      : tile('Intensity', '–', '', kernel.flops ? `${short(kernel.flops)} FLOP` : 'no floating-point arithmetic'));
}

function instructionMix(kernel) {
  const units = Object.entries(kernel.by_unit).filter(([, count]) => count > 0);
  const swatch = (unit, more = '') => html('i', { style: `background: var(--${unit}); ${more}` });
  const share = count => count / kernel.wave_instructions;
  return card('Instruction mix', null,
    html('div', { class: 'mix' }, units.map(([unit, count]) => swatch(unit, `flex: ${1000 * share(count)} 0 1px`))),
    html('div', { class: 'legend' }, units.map(([unit, count]) => span('', swatch(unit), UNITS[unit], ' ', span('faint', percent(share(count)))))));
}

function kernelView(kernel, code) {
  const { grid, block, lds_per_workgroup: lds, scratch_per_lane: scratch } = kernel.largest_dispatch;
  const facts = [
    `${kernel.target}, wave${kernel.wave_size}`,
    plural(kernel.dispatches, 'dispatch', 'dispatches'),
    `${kernel.dispatches > 1 ? 'the largest has ' : ''}${size(grid)} workgroups of ${size(block)}`,
    `${kernel.vgprs} VGPRs`,
    kernel.sgprs && `${kernel.sgprs} SGPRs`,
    lds && `${bytes(lds)} of LDS`,
    scratch && `${bytes(scratch)} of scratch a lane`,
  ];
  return [
    html('div', {}, html('h1', { title: kernel.name, class: kernel.name.length > 100 && 'long' }, nameOf(kernel)), span('faint', facts.filter(Boolean).join(' · '))),
    kernelTiles(kernel),
    html('div', { class: 'pair' }, instructionMix(kernel), noteList([kernel])),
    code.node,
    html('div', { class: 'pair' }, roofline([kernel])),
    dispatchTable(profile.dispatches.filter(dispatch => dispatch.kernel === kernel.index), kernel.dispatches),
  ];
}

const chooser = document.getElementById('chooser');
let shown = null;

function route() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const kernel = kernels[wanted.get('kernel') - 1];
  const isNew = !shown || shown.kernel !== kernel;
  if (isNew) {
    shown = { kernel, code: kernel && codeView(kernel) };
    document.querySelector('main').replaceChildren(...(kernel ? kernelView(kernel, shown.code) : overview()).filter(Boolean));
    document.title = `${kernel ? nameOf(kernel) + ' · ' : ''}wavesmith profile`;
    chooser.selectedIndex = kernel ? kernel.index + 1 : 0;
    scrollTo(0, 0);
  }
  if (kernel && wanted.has('at')) {
    shown.code.goTo(Number(wanted.get('at')));
    shown.code.node.scrollIntoView({ block: 'nearest' });
  } else if (kernel && isNew) {
    const busiest = most(kernel.instructions, it => it.wave_instructions);
    shown.code.goTo((kernel.notes[0] ?? kernel.instructions.find(it => it.wave_instructions === busiest))?.offset);
  }
}

function saveJson() {
  const href = URL.createObjectURL(new Blob([json], { type: 'application/json' }));
  html('a', { href, download: 'profile.json' }).click();
}

fill(chooser, { onchange: () => { location.hash = chooser.selectedIndex ? linkTo(kernels[chooser.selectedIndex - 1]) : ''; } }, [
  html('option', {}, 'All kernels'),
  kernels.map(kernel => html('option', {}, `${kernel.index + 1}. ${nameOf(kernel).slice(0, 100)}`)),
]);
fill(document.getElementById('command'), { title: profile.command }, [profile.command]);
fill(document.getElementById('download'), { onclick: saveJson }, []);
addEventListener('hashchange', route);
route();
