// The table of functions, which a search narrows to its matches.
import { byId, lastResult, make, onKeys } from "./dom.js";
import { amount, counted, nameCell, shareCell } from "./format.js";
import { RowList } from "./rows.js";

const ROW_HEIGHT = 22;

/** @param {string} a @param {string} b */
const byText = (a, b) => a < b ? -1 : Number(a > b);

/** @param {Profile} profile @param {Model} model */
function listFunctions({ functions }, { sums: { self, total }, matches, state }) {
  /** @type {Record<State["sort"], (a: Func, b: Func) => number>} */
  const orders = {
    self: (a, b) => self.period[b.index] - self.period[a.index] || total.period[b.index] - total.period[a.index],
    total: (a, b) => total.period[b.index] - total.period[a.index] || self.period[a.index] - self.period[b.index],
    name: (a, b) => byText(a.name.toLowerCase(), b.name.toLowerCase()),
    module: (a, b) => byText(a.module, b.module) || orders.self(a, b),
  };
  const isShown = (/** @type {Func} */ { index, kind }) =>
    kind !== "thread" && (total.period[index] || total.samples[index]) && (!matches || matches.functions[index]);
  return functions.filter(isShown).sort(orders[state.sort]);
}

/** @param {Profile} profile @param {Go} go @param {(func: Func, run?: string) => void} pick */
export function tablePane(profile, go, pick) {
  const box = byId("table"), headings = [...byId("columns").querySelectorAll("button")];
  /** @type {ReturnType<typeof lastResult<Func[]>>} */
  const lastRows = lastResult();
  /** @type {Model} */
  let model;

  /** @param {Func} func */
  function drawRow(func) {
    const { sums, state } = model;
    const cells = [sums.self, sums.total].map(({ period, samples }) => Object.assign(
      shareCell(period[func.index], sums.period), { title: amount(state.event, period[func.index], samples[func.index]) }));
    const module = Object.assign(make("span", "faint module", func.module), { title: func.module });
    const row = make("div", "row", ...cells, nameCell(func), module);
    row.ariaSelected = String(func === model.func);
    return row;
  }

  const list = new RowList(box, ROW_HEIGHT, drawRow, func => pick(func, "arrows"));
  box.addEventListener("click", event => {
    const func = list.itemAt(event);
    if (func) pick(func);
  });
  onKeys(box, { Enter: () => /** @type {HTMLElement | null} */ (document.querySelector("#code .list"))?.focus() });
  for (const heading of headings) heading.onclick = () => go({ sort: /** @type {State["sort"]} */ (heading.value) });

  return {
    /** @param {Model} next */
    show(next) {
      const { sums, matches, state, func } = model = next;
      const rows = lastRows([sums, matches, state.sort], () => listFunctions(profile, model));
      if (rows !== list.items) box.scrollTop = 0;
      list.show(rows);
      list.moveTo(func ? rows.indexOf(func) : -1, "center");
      byId("function-count").textContent = counted(rows.length, matches ? "matching function" : "function");
      for (const heading of headings) heading.ariaPressed = String(heading.value === state.sort);
    },

    /** The row that is `step` away from the function that is picked, or else one at an end.
     * @param {number} step */
    next(step) {
      const at = model.state.func ? list.items.indexOf(model.state.func) : -1;
      return list.items.at(at < 0 ? Math.min(0, step) : (at + step) % list.items.length);
    },
  };
}
