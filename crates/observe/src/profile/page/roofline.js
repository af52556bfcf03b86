// Where kernels' arithmetic intensity meets their GPU's peak rates.

const ARITHMETIC = {
  f64: 'f64', f32: 'f32', f16: 'f16', matrix_f64: 'f64 matrix', matrix_f32: 'f32 matrix',
  matrix_16_bit: '16-bit matrix', matrix_8_bit: '8-bit matrix', matrix_4_bit: '4-bit matrix',
};
const MAX_POINTS = 20;

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
const rate = gflops => scaled(gflops, 1000, [' G', ' T', ' P']) + 'FLOP/s';

/** A kernel's place under the roof of the arithmetic that takes it longest. */
function ceiling(kernel) {
  const { peak_gflops: peaks, memory_gb_per_second: bandwidth } = kernel.gpu;
  const kinds = Object.keys(kernel.flops_by_kind).filter(kind => peaks[kind]);
  const load = kind => kernel.flops_by_kind[kind] / peaks[kind];
  const [kind] = kinds.sort((a, b) => load(b) - load(a));
  const x = intensity(kernel, kernel);
  return kind && x && { kernel, kind, x, y: Math.min(peaks[kind], x * bandwidth), ridge: peaks[kind] / bandwidth };
}

function roofline(shown) {
  const gpu = shown[0].gpu;
  const points = shown.filter(kernel => kernel.gpu.product === gpu.product).map(ceiling).filter(Boolean).slice(0, MAX_POINTS);
  if (!points.length) {
    return card('Roofline', null, html('p', {}, 'Nothing here both does floating-point or matrix arithmetic and accesses global memory.'));
  }
  const bandwidth = gpu.memory_gb_per_second;
  const roofs = new Map();
  for (const kind of new Set(points.map(point => point.kind))) {
    const peak = gpu.peak_gflops[kind];
    roofs.set(peak, [...roofs.get(peak) ?? [], ARITHMETIC[kind]]);
  }
  const highest = Math.max(...roofs.keys());
  const xs = points.map(point => point.x);
  const [xMin, xMax] = [Math.floor(Math.log10(Math.min(0.1, ...xs.map(x => x / 1.5)))), Math.ceil(Math.log10(Math.max(30 * highest / bandwidth, ...xs.map(x => x * 1.5))))];
  const [yMin, yMax] = [xMin + Math.log10(bandwidth), Math.log10(highest) + 0.5];
  const [left, right, top, bottom] = [52, 620, 6, 262];
  const toX = x => left + (right - left) * (Math.log10(x) - xMin) / (xMax - xMin);
  const toY = y => bottom - (bottom - top) * (Math.log10(y) - yMin) / (yMax - yMin);
  const decades = (min, max) => Array.from({ length: Math.floor(max) - Math.ceil(min) + 1 }, (_, it) => 10 ** (Math.ceil(min) + it));
  const label = (x, y, anchor, text, attributes) => svg('text', { x, y, 'text-anchor': anchor, ...attributes }, text);
  const outline = peak => `M${left} ${bottom} L${toX(peak / bandwidth)} ${toY(peak)} H${right}`;
  const slope = Math.atan2(toY(10) - toY(1), toX(10) - toX(1)) * 180 / Math.PI;
  const middle = Math.sqrt(10 ** xMin * highest / bandwidth);

  const chart = svg('svg', { viewBox: '0 0 640 300', role: 'img', 'aria-label': 'Roofline' },
    decades(xMin, xMax).map(x => [
      svg('path', { class: 'grid', d: `M${toX(x)} ${top} V${bottom}` }),
      label(toX(x), bottom + 14, 'middle', x < 1 ? digits(x) : short(x)),
    ]),
    decades(yMin, yMax).map(y => [
      svg('path', { class: 'grid', d: `M${left} ${toY(y)} H${right}` }),
      label(left - 6, toY(y) + 4, 'end', short(y * 1e9)),
    ]),
    label((left + right) / 2, bottom + 32, 'middle', 'FLOP per byte of cache lines touched'),
    label(left + 6, top + 12, 'start', 'FLOP/s'),
    svg('path', { class: 'under', d: `${outline(highest)} V${bottom} Z` }),
    [...roofs].map(([peak, kinds]) => [
      svg('path', { class: 'roof', d: outline(peak) }),
      label(right - 4, toY(peak) - 5, 'end', `${kinds.join(', ')}: ${rate(peak)}`),
    ]),
    label('0', -14, 'middle', `memory: ${scaled(bandwidth, 1000, [' GB/s', ' TB/s'])}`,
      { transform: `translate(${toX(middle)} ${toY(middle * bandwidth)}) rotate(${slope})` }),
    points.map(({ x, y }) => svg('path', { class: 'drop', d: `M${toX(x)} ${toY(y)} V${bottom}` })),
    points.toReversed().map(({ kernel, kind, x, y }) => svg('a', { href: linkTo(kernel) },
      svg('title', {}, `${nameOf(kernel)}\n${digits(x)} FLOP/B, under a roof of ${rate(y)} in ${ARITHMETIC[kind]}`),
      svg('circle', { cx: toX(x), cy: toY(y), r: 9 }),
      label(toX(x), toY(y) + 3.5, 'middle', kernel.index + 1))));
  return card('Roofline', hint(`${gpu.product}, at its nominal peaks`), chart,
    html('p', {}, 'A dot marks a ceiling, not a speed. Every line that a wave touches counts as traffic, so cache hits would move it to the right.'));
}

