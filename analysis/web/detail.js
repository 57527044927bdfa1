// The function that is picked: its figures, its callers and callees, and its code.
import { listCalls } from "./calls.js";
import { byId, lastResult, make, onKeys } from "./dom.js";
import { amount, nameCell, percent, shareCell } from "./format.js";
import { showListing } from "./listing.js";
import { RowList } from "./rows.js";
import { sumInstructions } from "./sums.js";

const CALL_HEIGHT = 20;

/** Why a function has no code on the page.
 * @param {Profile} profile @param {Func} func @param {boolean} hasSamples */
function whyNoCode({ embedded }, func, hasSamples) {
  if (!hasSamples) return "No sample here fell in this function's own code.";
  if (func.kind === "unknown") return "This stands for all the code of its module that has no name.";
  const reason = embedded.missing.find(([, functions]) => functions.includes(func.index))?.[0];
  return reason ?? "This page has the code of only the hottest functions. Make one with --symbols for this one.";
}

/** @param {Profile} profile @param {(func: Func) => void} pick */
export function detailPane(profile, pick) {
  const code = byId("code"), copies = /** @type {HTMLSelectElement} */ (byId("copies"));
  /** @type {ReturnType<typeof lastResult<void>>} */
  const whenChanged = lastResult();
  let whole = 0;

  const calls = /** @type {const} */ (["callers", "callees"]).map(kind => {
    /** @param {{ func: Func, period: number }} call */
    const drawCall = call => make("div", "row", shareCell(call.period, whole), nameCell(call.func));
    const box = byId(kind), list = new RowList(box, CALL_HEIGHT, drawCall);
    /** @param {{ func: Func } | undefined} call */
    const open = call => call && pick(call.func);
    box.addEventListener("click", event => open(list.itemAt(event)));
    onKeys(box, { Enter: () => open(list.items[list.cursor]) });
    return { kind, list };
  });

  /** An inlined function has code in several others, and a JIT compiles a function several times.
   * @param {State} state @param {Func} func */
  function showCode(state, func) {
    const periods = sumInstructions(profile, state, func), own = [...periods.values()].reduce((a, b) => a + b, 0);
    const found = profile.embedded.listings.map(listing => ({
      listing, period: listing.instructions.reduce((sum, _, at) => sum + (periods.get(listing.first + at) ?? 0), 0),
    })).filter(it => it.period).sort((a, b) => b.period - a.period);
    copies.hidden = found.length < (func.kind === "inlined" ? 1 : 2);
    copies.replaceChildren(...found.map(({ listing, period }) =>
      make("option", "", `${percent(period, own)} of its code is in ${profile.functions[listing.function].name}`)));
    const open = () => {
      code.replaceChildren();
      showListing(code, found[copies.selectedIndex].listing, { periods, whole: own }, callee => pick(profile.functions[callee]));
    };
    copies.onchange = open;
    if (found.length) open();
    else code.replaceChildren(make("p", "faint", whyNoCode(profile, func, own > 0)));
  }

  /** @param {Model} model */
  function draw({ state, sums, func }) {
    whole = sums.period;
    byId("function").replaceChildren(func ? nameCell(func) : "No function");
    byId("facts").replaceChildren(...!func ? [] : [make("span", "", func.module), .../** @type {const} */ (["self", "total"]).map(key => {
      const period = sums[key].period[func.index], figures = amount(state.event, period, sums[key].samples[func.index]);
      return make("span", "", key + " ", make("b", "", percent(period, whole)), period ? ", " + figures : "");
    })]);
    for (const { kind, list } of calls) {
      list.box.scrollTop = list.cursor = 0;
      list.items = func ? listCalls(profile, sums, kind, func) : [];
    }
    byId("calls").hidden = calls.every(({ list }) => !list.items.length);
    calls.forEach(({ list }) => list.show());
    copies.hidden = true;
    if (func) showCode(state, func);
    else code.replaceChildren(make("p", "faint", state.lacked ? `This page has no function ${state.lacked}.` : "No samples here."));
  }

  return {
    /** @param {Model} model */
    show: model => whenChanged([model.sums, model.func, model.state.lacked, innerWidth, innerHeight], () => draw(model)),
  };
}
