// A table that has elements only for the rows in view, so that its length does not matter.
//
// A column has a `title`, a `width` in pixels and a `value(row)`, which is null for an empty cell. It may have
// `help`, `format(value, row)`, `style(value, row)`, `isEstimate(row)`, `isText` and `grows`.

const HEAD_HEIGHT = 28;
const SPARE_ROWS = 12;

class Table {
  constructor({ columns, rows, rowHeight = 26, maxRows, isSortable, classOf, onChoose }) {
    Object.assign(this, { columns, rowHeight, maxRows, classOf, onChoose, order: null, cursor: -1 });
    this.headings = columns.map(column => html('div', {
      class: `${column.isText ? '' : 'number'} ${isSortable ? 'sortable' : ''}`,
      role: 'columnheader',
      title: column.help,
      onclick: () => isSortable && this.sortBy(column),
    }, column.title));
    const widths = columns.map(column => column.grows ? `minmax(${column.width}px, 1fr)` : `${column.width}px`);
    this.body = html('div', { class: 'body' });
    this.node = html('div', {
      class: 'table',
      role: 'table',
      tabindex: '0',
      style: `--columns: ${widths.join(' ')}; --width: ${sum(columns, it => it.width)}px; --row: ${rowHeight}px`,
      onscroll: () => this.draw(),
      onkeydown: event => this.step(event),
    }, html('div', { class: 'row head', role: 'row' }, this.headings), this.body);
    this.show(rows);
  }

  show(rows) {
    this.rows = rows.slice();
    if (this.order) {
      const { column, sign } = this.order;
      const keyed = this.rows.map(row => [column.value(row), row]);
      // Empty cells go last either way.
      keyed.sort(([a], [b]) => (a === null) - (b === null) || (a < b ? -sign : a > b ? sign : 0));
      this.rows = keyed.map(([, row]) => row);
    }
    this.body.style.height = `${this.rows.length * this.rowHeight}px`;
    this.node.style.maxHeight = `${HEAD_HEIGHT + this.maxRows * this.rowHeight}px`;
    this.draw();
  }

  sortBy(column) {
    const sign = this.order?.column === column ? -this.order.sign : column.isText ? 1 : -1;
    this.order = { column, sign };
    this.headings.forEach((heading, index) => {
      const isSorted = this.columns[index] === column;
      heading.classList.toggle('sorted', isSorted);
      heading.textContent = this.columns[index].title + (isSorted ? sign > 0 ? '↑' : '↓' : '');
    });
    this.node.scrollTop = 0;
    this.show(this.rows);
  }

  draw() {
    const top = Math.floor(this.node.scrollTop / this.rowHeight);
    const first = Math.max(0, top - SPARE_ROWS);
    const rows = this.rows.slice(first, top + this.maxRows + SPARE_ROWS);
    this.body.replaceChildren(...rows.map((row, index) => this.drawRow(row, first + index)));
  }

  drawRow(row, index) {
    const style = `top: ${index * this.rowHeight}px`;
    if (row.divider) return html('div', { class: 'row divider clip', style }, row.divider);
    const cells = this.columns.map(column => {
      const value = column.value(row) ?? null;
      return value === null ? html('div', { role: 'cell' }) : html('div', {
        role: 'cell',
        class: `${column.isText ? '' : 'number'} ${column.isEstimate?.(row) ? 'estimate' : ''}`,
        style: column.style?.(value, row),
        title: column.hasTooltips && value,
      }, column.format ? column.format(value, row) : value);
    });
    // Dragging over text selects it, which redrawing would undo.
    const onclick = () => getSelection().isCollapsed && this.choose(index);
    return html('div', { class: `row ${this.classOf?.(row) ?? ''}`, role: 'row', style, onclick }, cells);
  }

  choose(index) {
    this.cursor = index;
    this.onChoose(this.rows[index]);
  }

  /** Brings a row a third of the way down, unless it is in view. */
  reveal(index) {
    const top = this.node.scrollTop / this.rowHeight;
    if (index >= 0 && (index < top || index > top + this.maxRows - 2)) {
      this.node.scrollTop = (index - Math.floor(this.maxRows / 3)) * this.rowHeight;
    }
    this.cursor = index;
    this.draw();
  }

  step(event) {
    const direction = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!direction || !this.classOf) return;
    event.preventDefault();
    let index = this.cursor + direction;
    while (this.rows[index]?.divider) index += direction;
    if (this.rows[index]) {
      this.reveal(index);
      this.choose(index);
    }
  }
}

/** The columns that say how well lanes, cache lines and banks are used. */
function wasteColumns(countsOf, kernelOf, isNarrow) {
  const estimated = row => isEstimate(countsOf(row));
  return [
    {
      title: isNarrow ? 'Lanes' : 'Active lanes',
      help: 'The share of lanes that are active in vector instructions',
      width: isNarrow ? 50 : 96,
      value: row => activeLanes(countsOf(row), kernelOf(row)),
      format: percent,
      style: share => tint('waste', 1 - share),
    },
    {
      title: isNarrow ? 'Coal.' : 'Coalescing',
      help: 'Coalescing: the cache lines that would hold the bytes of a wave\'s access, over those that it touches',
      width: isNarrow ? 50 : 92,
      value: row => coalescing(countsOf(row)),
      format: percent,
      style: share => tint('waste', 1 - share),
      isEstimate: estimated,
    },
    {
      title: isNarrow ? 'Banks' : 'LDS banks',
      help: 'Bank conflicts: LDS cycles, as a multiple of those without conflicts',
      width: isNarrow ? 52 : 88,
      value: row => ways(countsOf(row)),
      format: factor => digits(factor, 2) + '×',
      style: factor => tint('waste', 1 - 1 / factor),
      isEstimate: estimated,
    },
  ];
}

