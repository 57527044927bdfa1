// Joins the panes. Each change goes into the address, and all panes are drawn from that alone.
import { addressOf, parseAddress } from "./address.js";
import { detailPane } from "./detail.js";
import { byId, forgetColors, inputById, lastResult, onKeys } from "./dom.js";
import { flamePane } from "./flame.js";
import { percent } from "./format.js";
import { isOfFunction } from "./graphs.js";
import { headerPane } from "./header.js";
import { loadProfile } from "./profile.js";
import { findMatches, matchedPeriod } from "./search.js";
import { hottestFunction, sumUp } from "./sums.js";
import { tablePane } from "./table.js";
import { timelinePane } from "./timeline.js";

/** @param {Profile} profile @param {About} about */
function startViewer(profile, about) {
  /** @type {ReturnType<typeof lastResult<Sums>>} */
  const lastSums = lastResult();
  /** @type {ReturnType<typeof lastResult<Matches | undefined>>} */
  const lastMatches = lastResult();
  const input = inputById("search"), mode = inputById("match"), graphs = [...byId("graphs").querySelectorAll("button")];
  /** @type {Model} */
  let model;
  let drawn = "", lastRun = /** @type {string | undefined} */ (undefined);

  /** @type {Go} */
  const go = (change, run) => {
    const address = addressOf(profile, { ...model.state, ...change });
    if (address === addressOf(profile, model.state)) return;
    history[run && run === lastRun ? "replaceState" : "pushState"](null, "", address);
    render();
    lastRun = run;
  };
  /** @param {Func} func @param {string} [run] */
  const pick = (func, run) => go(isOfFunction(model.state.graph) ? { func, zoom: [] } : { func }, run);
  const flame = flamePane(profile, go), table = tablePane(profile, go, pick);
  const panes = [headerPane(profile, about, go), timelinePane(profile, go), flame, table, detailPane(profile, pick)];

  function render() {
    const state = parseAddress(profile, drawn = location.hash);
    const sums = lastSums([state.event, String(state.range), String(state.tids)], () => sumUp(profile, state));
    const matches = lastMatches([state.search, state.match], () => findMatches(profile, state));
    model = { state, sums, matches, func: state.func ?? (state.lacked ? undefined : hottestFunction(profile, sums, matches)) };
    lastRun = undefined;
    const focused = /** @type {HTMLButtonElement | null} */ (document.activeElement), pane = focused?.closest("section");
    if (input.value !== state.search) input.value = state.search;
    mode.value = state.match;
    byId("matched").textContent = !matches ? ""
      : matches.isInvalid ? "Not a regular expression" : percent(matchedPeriod(matches, sums), sums.period) + " matched";
    for (const button of graphs) button.ariaPressed = String(button.value === state.graph);
    for (const one of panes) one.show(model);
    // A control that has gone hands the keys to its pane.
    const list = /** @type {HTMLElement | null | undefined} */ (pane?.querySelector("#code .list") ?? pane?.querySelector(".list, #flame"));
    if (focused?.disabled || !focused?.offsetParent) list?.focus();
  }

  for (const button of graphs) {
    const graph = /** @type {State["graph"]} */ (button.value);
    button.onclick = () => go({ graph, zoom: [], func: isOfFunction(graph) ? model.func : model.state.func });
  }
  input.oninput = () => go({ search: input.value }, "search");
  mode.onchange = () => go({ match: /** @type {State["match"]} */ (mode.value) });
  onKeys(input, {
    Enter(event) {
      const func = model.matches && table.next(event.shiftKey ? -1 : 1);
      if (func) go({ func, zoom: flame.zoomFor(func) });
    },
  });
  addEventListener("keydown", event => {
    const { search, zoom, range, tids } = model.state;
    if (event.key === "/" && !(event.target instanceof HTMLInputElement)) input.select();
    else if (event.key !== "Escape") return;
    // Each press undoes one thing, the lightest first.
    else go(search ? { search: "" } : zoom.length ? { zoom: [] } : range ? { range: undefined }
      : tids.length ? { tids: [] } : { window: undefined });
    event.preventDefault();
  });
  addEventListener("hashchange", () => location.hash !== drawn && render());
  addEventListener("resize", render);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    forgetColors();
    render();
  });
  render();
}

try {
  const [embedded, about] = ["profile", "about"].map(id => JSON.parse(byId(id).textContent));
  const profile = await loadProfile(embedded);
  byId("loading").hidden = true;
  byId("viewer").hidden = false;
  startViewer(profile, about);
} catch (error) {
  Object.assign(byId("loading"), { hidden: false, textContent: `This page needs a browser from 2024 or later. ${error}` });
  throw error;
}
