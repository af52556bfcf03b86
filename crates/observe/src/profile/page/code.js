// A kernel's source and instructions side by side, as a heat map.

const CODE_ROW_HEIGHT = 19;
const CHARACTER_WIDTH = 7.25;
/** Lines without code are shown if they are this near to some. */
const CONTEXT_LINES = 8;
const MAX_LINE_CHARACTERS = 400;
const TOKENS = new RegExp([
  /(\/\/.*|\/\*.*?\*\/|# .*|^\s*;.*)/,
  /\b(if|else|for|while|do|return|break|continue|switch|case|def|in|const|static|template|typename|struct|auto|void|bool|char|short|int|long|unsigned|uint|float|double|kernel|global|local|__\w+__)\b/,
  /("(?:[^"\\]|\\.)*"|\b\d[\w.]*)/,
].map(part => part.source).join('|'), 'g');

function highlight(text) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(TOKENS)) {
    parts.push(text.slice(end, match.index), span(match[1] ? 'comment' : match[2] ? 'keyword' : 'literal', match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}

const wasExecuted = instruction => (instruction.vector_instructions ? instruction.active_lanes : instruction.wave_instructions) > 0;

function sourceRows(kernel) {
  const files = new Map();
  for (const line of kernel.lines) files.set(line.file, (files.get(line.file) ?? new Map()).set(line.line, line));
  const rows = [];
  // The kernel's own file is the one with most of the work.
  const weight = ([, lines]) => sum([...lines.values()], line => line.wave_instructions);
  for (const [file, lines] of [...files].sort((a, b) => weight(b) - weight(a))) {
    const { path, text } = profile.files[file];
    const texts = text?.replace(/^\ufeff/, '').split(/\r\n|\r|\n/) ?? [];
    rows.push({ divider: [html('b', {}, fileName(file)), text === null && ' was not found', path.includes('/') && ` in ${path.slice(0, path.lastIndexOf('/'))}`] });
    /** The furthest line of the same paragraph, in a direction. */
    const reach = (line, step) => {
      let end = line;
      while (Math.abs(end - line) < CONTEXT_LINES && texts[end + step - 1]?.trim()) end += step;
      return end;
    };
    let next = null;
    for (const line of lines.keys()) {
      const [first, last] = [reach(line, -1), reach(line, 1)];
      if (next === null || first > next + (text === null ? 0 : CONTEXT_LINES)) {
        if (next !== null && text !== null) rows.push({ divider: '⋯' });
        next = first;
      }
      for (; next <= last; next += 1) {
        const counts = lines.get(next);
        const shown = (texts[next - 1] ?? '').replaceAll('\t', '    ').slice(0, MAX_LINE_CHARACTERS);
        rows.push({ place: [file, next], text: shown, counts: counts ?? {}, isDead: counts && !counts.executed });
      }
    }
  }
  return rows;
}

function assemblyRows(kernel) {
  return kernel.instructions.flatMap((counts, index) => {
    const title = counts.function ?? (index > 0 && counts.offset === 0 && nameOf(kernel));
    const row = { counts, text: counts.text, isDead: !wasExecuted(counts) };
    return title ? [{ divider: title }, row] : [row];
  });
}

/** A strip beside a pane that shows all its rows at once: work on the left, and waste on the right. */
function overviewStrip(table, heatOf, wasteOf) {
  const height = Math.min(table.maxRows, table.rows.length) * CODE_ROW_HEIGHT;
  const onclick = event => table.reveal(Math.floor(event.offsetY / height * table.rows.length));
  const canvas = html('canvas', { width: 16, height, onclick, style: `height: ${height + HEAD_HEIGHT + 1}px` });
  const context = canvas.getContext('2d');
  for (const [x, colour, measure] of [[1, '#f28c18', heatOf], [9, '#ea4155', wasteOf]]) {
    const levels = new Float32Array(height);
    table.rows.forEach((row, index) => {
      const [level, scale] = [row.counts ? measure(row.counts) : 0, height / table.rows.length];
      for (let y = Math.floor(index * scale); y < (index + 1) * scale; y += 1) levels[y] = Math.max(levels[y], level);
    });
    context.fillStyle = colour;
    levels.forEach((level, y) => {
      context.globalAlpha = level;
      context.fillRect(x, y, 6, 1);
    });
  }
  return canvas;
}

function describe(counts, kernel) {
  const item = (value, text, isEstimated) => html(isEstimated ? 'i' : 'span', {}, html('b', {}, value), ' ', text);
  const mean = count => digits(count / counts.accesses);
  const estimated = isEstimate(counts);
  return [
    item(exact(counts.wave_instructions), `wave instructions (${percent(counts.wave_instructions / kernel.wave_instructions)})`),
    counts.vector_instructions && item(digits(activeLanes(counts, kernel) * kernel.wave_size), `of ${kernel.wave_size} lanes`),
    counts.flops && item(short(counts.flops), 'FLOP'),
    counts.read_bytes && item(bytes(counts.read_bytes), 'read', estimated),
    counts.written_bytes && item(bytes(counts.written_bytes), 'written', estimated),
    counts.cache_lines && (counts.lds_cycles
      ? item(short(counts.cache_lines), `cache lines (at best ${short(counts.ideal_cache_lines)})`, estimated)
      : item(mean(counts.cache_lines), `cache lines an access (at best ${mean(counts.ideal_cache_lines)})`, estimated)),
    counts.lds_cycles && item(short(counts.lds_cycles), `LDS cycles (${percent(conflicts(counts))} from conflicts)`, estimated),
    counts.scratch_bytes && item(bytes(counts.scratch_bytes), 'of scratch', estimated),
  ].filter(Boolean);
}

/** Returns the card, and a function that selects the instruction at an offset. */
function codeView(kernel) {
  const maxRows = Math.max(16, Math.floor((innerHeight - 190) / CODE_ROW_HEIGHT));
  const details = html('div', { class: 'details' });
  const [lines, instructions] = [sourceRows(kernel), assemblyRows(kernel)];
  const isAt = (row, [file, line]) => row.place?.[0] === file && row.place[1] === line;
  const comesFrom = (row, place) => row.counts?.source?.some(it => isAt({ place: it }, place));
  let isChosen = () => false;

  function pane(rows, first, work, text, onChoose) {
    const busiest = most(rows, row => row.counts?.wave_instructions);
    const heatOf = counts => Math.sqrt(ratio(counts.wave_instructions, busiest) ?? 0);
    const wasteOf = counts => Math.max(1 - (coalescing(counts) ?? 1), conflicts(counts) ?? 0, 1 - (activeLanes(counts, kernel) ?? 1));
    const waste = wasteColumns(row => row.counts, () => kernel, true).filter(it => it.value({ counts: kernel }) !== null);
    const columns = [
      { ...first, style: () => 'color: var(--faint)' },
      { ...work, style: (_, row) => tint('heat', heatOf(row.counts)) },
      ...waste,
      { ...text, isText: true, grows: true, value: row => row.text, width: 24 + CHARACTER_WIDTH * most(rows, row => row.text?.length) },
    ];
    const classOf = row => isChosen(row) ? 'chosen' : row.isDead ? 'dead' : '';
    const table = new Table({ columns, rows, rowHeight: CODE_ROW_HEIGHT, maxRows, classOf, onChoose });
    return Object.assign(table, { pane: html('div', { class: 'pane' }, table.node, overviewStrip(table, heatOf, wasteOf)) });
  }

  function chooseLine(line) {
    isChosen = row => row === line || comesFrom(row, line.place);
    const own = instructions.filter(row => comesFrom(row, line.place));
    const busiest = most(own, row => row.counts.wave_instructions);
    assembly.reveal(instructions.indexOf(own.find(row => row.counts.wave_instructions === busiest)));
    source.draw();
    const facts = own.length ? describe(line.counts, kernel) : [span('faint', 'has no code in this kernel')];
    details.replaceChildren(html('code', {}, placeName(line.place)), ...facts);
  }

  function chooseInstruction(instruction) {
    const places = instruction.counts.source ?? [];
    isChosen = row => row === instruction || places.some(place => isAt(row, place));
    source?.reveal(places.length ? lines.findIndex(row => isAt(row, places[0])) : -1);
    assembly.draw();
    const origin = html('code', { class: 'faint' }, places.map(placeName).join(' ← '));
    details.replaceChildren(html('code', {}, hex(instruction.counts.offset)), ...describe(instruction.counts, kernel), origin);
  }

  function goTo(offset) {
    const index = instructions.findIndex(row => row.counts?.offset === offset);
    if (index < 0) return;
    assembly.reveal(index);
    chooseInstruction(instructions[index]);
  }

  function formatInstruction(text, { counts: { unit, offset, destination } }) {
    const [mnemonic] = text.split(' ', 1);
    const coloured = html('span', { style: `color: var(--${unit})` }, mnemonic);
    if (destination === undefined) return [coloured, text.slice(mnemonic.length)];
    const onclick = event => {
      event.preventDefault();
      event.stopPropagation();
      goTo(destination);
    };
    const link = html('a', { href: linkTo(kernel, destination), onclick }, `${destination > offset ? '↓' : '↑'} ${hex(destination)}`);
    return [coloured, text.slice(mnemonic.length, text.lastIndexOf(' ') + 1), link];
  }

  const source = lines.length ? pane(lines,
    { title: 'Line', width: 48, value: row => row.place[1] },
    {
      title: 'Share', width: 56, help: 'The share of the kernel\'s instructions, with what is inlined here',
      value: row => row.counts.wave_instructions, format: (count, row) => row.isDead ? 'never' : percent(count / kernel.wave_instructions),
    },
    { title: 'Source', format: highlight }, chooseLine) : null;
  const assembly = pane(instructions,
    { title: 'Offset', width: 68, value: row => hex(row.counts.offset) },
    { title: 'Runs', width: 56, help: 'Executions, each by a whole wave', value: row => row.counts.wave_instructions, format: short },
    { title: 'Instruction', format: formatInstruction }, chooseInstruction);

  const advice = source ? 'Select a line or an instruction to see its counterpart.' : 'Compile with -g or -gline-tables-only to see source lines.';
  const node = card('Code', hint(advice), details, html('div', { class: 'panes' }, source?.pane, assembly.pane));
  return { node, goTo };
}

