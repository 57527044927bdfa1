// One function's source and assembly, side by side. Picking a row marks what belongs to it in both.
import { make, onKeys } from "./dom.js";
import { shareCell } from "./format.js";
import { RowList } from "./rows.js";

const LINE_HEIGHT = 18, HOT_SHARE = 0.05;

/** A line of source, an instruction, or a remark between them.
 * @typedef {{ label: string, text: string, period: number, note?: string, line?: CodeRow, code?: CodeRow[],
 *   target?: string, callee?: number }} CodeRow */

/** @param {string} text @param {string} note @returns {CodeRow} */
const remark = (text, note = "gap") => ({ label: "", text, period: 0, note });

/** @param {CodeRow[]} rows */
const hottestRow = rows => rows.reduce((best, row) => row.period > best.period ? row : best);

/** @param {Listing} listing @param {Map<number, number>} periods */
function codeRows({ instructions, files, source, first }, periods) {
  /** @type {Map<number, CodeRow>[]} */
  const lines = files.map(() => new Map());
  /** @param {number} file @param {number} number */
  const lineAt = (file, number) => {
    const line = lines[file].get(number) ?? { label: String(number), text: "", period: 0, code: [] };
    lines[file].set(number, line);
    return line;
  };
  for (const [file, number, text] of source) lineAt(file, number).text = text;
  const assembly = instructions.flatMap(([label, text, file, number, skipped, target, callee], at) => {
    const line = number ? lineAt(file, number) : undefined;
    const row = { label, text, period: periods.get(first + at) ?? 0, line, target, callee };
    if (line) line.period += row.period;
    line?.code?.push(row);
    return skipped ? [remark(`\u2026 ${skipped} instructions with no samples`), row] : [row];
  });
  const text = lines.flatMap((own, file) => [remark(files[file], "file"), ...[...own].sort((a, b) => a[0] - b[0])
    .flatMap(([number, line], at, all) => at && all[at - 1][0] + 1 < number ? [remark("\u2026"), line] : [line])]);
  return { assembly, text };
}

/** Fills `parent`, and opens at the hottest line.
 * @param {HTMLElement} parent @param {Listing} listing @param {{ periods: Map<number, number>, whole: number }} weights
 * @param {(callee: number) => void} follow */
export function showListing(parent, listing, { periods, whole }, follow) {
  const { assembly, text } = codeRows(listing, periods), hasSource = listing.source.length > 0;
  const byAddress = new Map(assembly.map(row => [row.label, row]));
  let marked = new Set(assembly.slice(0, 0));
  /** @param {CodeRow} row */
  const jumpOf = row => row.target ? byAddress.get(row.target) : undefined;

  /** @param {CodeRow} row */
  function drawLine(row) {
    const isLink = jumpOf(row) || (row.callee ?? -1) >= 0, look = row.note ?? (row.period >= HOT_SHARE * whole ? "hot" : "");
    const element = make("div", "row " + look, shareCell(row.period, whole), make("span", "faint at", row.label),
      make("span", isLink ? "text link" : "text", row.text));
    element.ariaSelected = String(marked.has(row));
    return element;
  }

  /** @param {CodeRow} row */
  function mark(row) {
    const line = row.code ? row : row.line, instruction = row.code ? row.code.length && hottestRow(row.code) : row;
    marked = new Set(line ? [line, ...line.code ?? []] : [row]);
    for (const list of lists) {
      list.show();
      const index = list.items.findIndex(it => it === line || it === instruction);
      if (index >= 0) list.moveTo(index, "center");
    }
  }

  /** @param {CodeRow | undefined} row @param {boolean} follows */
  function activate(row, follows) {
    if (row && follows && !jumpOf(row) && (row.callee ?? -1) >= 0) follow(row.callee ?? 0);
    else if (row) mark(follows && jumpOf(row) || row);
  }

  const markHottest = () => {
    const line = hasSource ? hottestRow(text) : undefined, instruction = hottestRow(assembly);
    mark(line && line.period >= instruction.period ? line : instruction);
  };

  const lists = (hasSource ? [text, assembly] : [assembly]).map(rows => {
    const box = parent.appendChild(make("div", "list")), list = new RowList(box, LINE_HEIGHT, drawLine, mark);
    box.ariaLabel = rows === text ? "Source" : "Assembly";
    box.style.setProperty("--at", rows.reduce((most, row) => Math.max(most, row.label.length), 0) + "ch");
    box.style.setProperty("--text", rows.reduce((most, row) => Math.max(most, row.text.length), 0) + "ch");
    box.addEventListener("click", event => activate(list.itemAt(event), /** @type {Element} */ (event.target).matches(".link")));
    onKeys(box, { Enter: () => activate(rows[list.cursor], true), h: markHottest });
    list.items = rows;
    return list;
  });
  markHottest();
}
