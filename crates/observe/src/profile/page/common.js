'use strict';
// The profile, and how its figures are worked out and written. Its strings only ever become text nodes.

const json = document.getElementById('profile').textContent;
const profile = JSON.parse(json);
const kernels = profile.kernels;
kernels.forEach((kernel, index) => { kernel.index = index; });

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) node.addEventListener(name.slice(2), value);
    else if (value) node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child || child === 0) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const span = (kind, ...children) => html('span', { class: kind }, ...children);
const card = (title, top, ...body) =>
  html('section', { class: 'card' }, html('div', { class: 'top' }, html('h2', {}, title), top), ...body);
const hint = text => span('faint clip', text);

const sum = (items, measure) => items.reduce((total, item) => total + (measure(item) ?? 0), 0);
const most = (items, measure) => items.reduce((top, item) => Math.max(top, measure(item) ?? 0), 0);
const ratio = (part, whole) => whole ? (part ?? 0) / whole : null;
const digits = (value, count = 3) => String(Number(value.toPrecision(count)));
const exact = count => (count ?? 0).toLocaleString('en');
const plural = (count, one, many = one + 's') => `${exact(count)} ${count === 1 ? one : many}`;
const hex = offset => (offset < 0 ? '-' : '+') + '0x' + Math.abs(offset).toString(16);
const size = axes => axes.slice(0, Math.max(1, axes.findLastIndex(it => it > 1) + 1)).join('×');
const product = axes => axes[0] * axes[1] * axes[2];

/** Never 0% or 100% unless it is just that. */
function percent(share) {
  if (share > 0 && share < 0.0005) return '<0.1%';
  return (100 * (share < 1 ? Math.min(share, 0.994) : share)).toFixed(share > 0 && share < 0.0995 ? 1 : 0) + '%';
}

function scaled(value, base, units) {
  let power = 0;
  while (value >= 999.5 && power < units.length - 1) { value /= base; power += 1; }
  return digits(value) + units[power];
}

const short = count => scaled(count ?? 0, 1000, ['', 'k', 'M', 'G', 'T', 'P']);
const bytes = count => scaled(count ?? 0, 1024, [' B', ' KiB', ' MiB', ' GiB', ' TiB']);
const fullName = kernel => kernel.name.replace(/^void /, '');
const nameOf = kernel => kernel.shortName ??= kernel.name.length > 100 ? fullName(kernel).replace(/\b\w+::/g, '') : fullName(kernel);
const fileName = file => profile.files[file].path.split('/').pop();
const placeName = ([file, line]) => `${fileName(file)}:${line}`;
const linkTo = (kernel, offset) => `#kernel=${kernel.index + 1}` + (offset === undefined ? '' : `&at=${offset}`);

// Each takes the counts of an instruction, a line, a dispatch or a kernel, and is null where it does not apply.
const activeLanes = (counts, kernel) => ratio(counts.active_lanes, counts.vector_instructions * kernel.wave_size);
const coalescing = counts => ratio(counts.ideal_cache_lines, counts.cache_lines);
const conflicts = counts => ratio(counts.lds_conflict_cycles, counts.lds_cycles);
const ways = counts => ratio(counts.lds_cycles, counts.lds_cycles - (counts.lds_conflict_cycles ?? 0));
const globalBytes = counts => (counts.read_bytes ?? 0) + (counts.written_bytes ?? 0);
const intensity = (counts, kernel) => ratio(counts.flops, counts.cache_lines * kernel.cache_line_bytes) || null;
const isEstimate = counts => (counts.examined ?? 0) < (counts.accesses ?? 0);

const tint = (colour, strength) =>
  strength > 0.005 ? `background: color-mix(in srgb, var(--${colour}) ${(75 * strength).toFixed(0)}%, transparent)` : '';
const bar = share =>
  `background: linear-gradient(90deg, color-mix(in srgb, var(--heat) 55%, transparent) ${100 * share}%, transparent 0) 0 / 100% 64% no-repeat; background-position: left center`;

