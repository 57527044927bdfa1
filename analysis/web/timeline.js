// The timeline: a track for each thread, in which the pointer picks a range and some threads.
import { toSlices } from "./address.js";
import { paintArrows } from "./arrows.js";
import { byId, clearCanvas, colorOf, lastResult, make, onKeys, showTip } from "./dom.js";
import { counted, duration, percent } from "./format.js";
import { LAYERS, extentOf, paintLane, timeEvents } from "./lanes.js";
import { axisTicks, rangeControls, shownSpan } from "./range.js";
import { RowList } from "./rows.js";
import { describeEntry, entryNear, trackLister } from "./tracks.js";

const TRACK_HEIGHT = 24, LEAST_DRAG = 4;

/** @param {Profile} profile @param {Go} go */
export function timelinePane(profile, go) {
  const listTracks = trackLister(profile), box = byId("tracks"), axis = byId("axis"), controls = rangeControls(profile, go);
  const arrows = /** @type {HTMLCanvasElement} */ (byId("arrows"));
  /** For each thread, the index of its track. And the processes whose idle threads were unfolded. */
  const trackOf = new Uint32Array(profile.threads.length), opened = new Set();
  /** @type {ReturnType<typeof lastResult<Map<Track, HTMLCanvasElement>>>} */
  const lastLanes = lastResult();
  /** @type {Model} */
  let model;
  let picked = /** @type {Set<number>} */ (new Set()), shown = /** @type {Span} */ ([0, 1]), width = 1, whole = 0;
  /** @type {{ x: number, track?: Track } | undefined} */
  let drag;

  /** @param {Track} track */
  const isPicked = track => track.level === "all" ? !picked.size : track.threads.every(thread => picked.has(thread.tid));

  /** @param {Track} track */
  function drawTrack(track) {
    const lanes = lastLanes([model.state.event, model.matches, String(shown), width, colorOf("ink")], () => new Map());
    const canvas = lanes.get(track) ?? make("canvas");
    if (!lanes.has(track) && profile.end) paintLane(canvas, profile, model, track, { width, height: TRACK_HEIGHT, shown });
    if (lanes.size > 200) lanes.clear();
    lanes.set(track, canvas);
    const period = track.threads.reduce((sum, thread) => sum + model.sums.threads[thread.index], 0);
    const label = make("span", "label", make("span", "box"), make("span", "name", track.name),
      make("span", "faint id", track.id), make("span", "figure", percent(period, whole)));
    label.title = `${track.name} ${track.id}, ${counted(track.threads.length, "thread")}`;
    const isLeftOut = picked.size && !track.threads.some(thread => picked.has(thread.tid));
    const row = make("div", `track ${track.level}${isLeftOut ? " out" : ""}`, label, make("span", "lane", canvas));
    row.ariaSelected = String(isPicked(track));
    return row;
  }
  const list = new RowList(box, TRACK_HEIGHT, drawTrack);

  /** Picks a track alone, or adds it to the others. One that was picked is let go.
   * @param {Track | undefined} track @param {boolean} adds */
  function pick(track, adds) {
    if (!track) return;
    list.cursor = list.items.indexOf(track);
    if (track.level === "rest") {
      opened.add(track.threads[0].pid);
      showTracks();
      return;
    }
    const own = new Set(track.level === "all" ? [] : track.threads.map(thread => thread.tid));
    const others = adds && own.size ? model.state.tids.filter(tid => !own.has(tid)) : [];
    const letsGo = isPicked(track) && (adds || picked.size === own.size);
    const tids = [...others, ...letsGo ? [] : own].sort((a, b) => a - b);
    picked = new Set(tids);
    go({ tids });
  }

  /** @param {Span | undefined} range */
  function shade(range) {
    const [from, to] = (range ?? shown).map(time => percent(time - shown[0], shown[1] - shown[0]));
    box.classList.toggle("ranged", Boolean(range));
    box.style.setProperty("--from", from);
    box.style.setProperty("--to", to);
  }

  function showArrows() {
    Object.assign(arrows.style, { left: axis.offsetLeft + "px", width: width + "px" });
    const height = arrows.clientHeight, top = box.scrollTop;
    const middleOf = (/** @type {number} */ thread) => (trackOf[thread] + 0.5) * TRACK_HEIGHT - top;
    paintArrows(clearCanvas(arrows, width, height), profile, { shown, width, height, middleOf });
  }

  function showTracks() {
    const tracks = listTracks(rest =>
      opened.has(rest.threads[0].pid) || !isPicked(rest) && rest.threads.some(thread => picked.has(thread.tid)));
    tracks.forEach((track, at) => track.threads.forEach(thread => trackOf[thread.index] = at));
    box.style.setProperty("--tracks", String(tracks.length));
    list.show(tracks);
    showArrows();
  }

  /** @param {number} x */
  const timeAt = x => shown[0] + (shown[1] - shown[0]) * Math.max(0, Math.min(1, (x - axis.getBoundingClientRect().left) / width));
  /** @param {number} x @param {number} other */
  const rangeBetween = (x, other) => toSlices(profile, timeAt(Math.min(x, other)), timeAt(Math.max(x, other)));
  /** @param {Event} event @param {string} selector */
  const isOver = (event, selector) => Boolean(/** @type {Element} */ (event.target).closest(selector));
  /** @param {Track | undefined} track @param {number} x */
  const entryAt = (track, x) => track?.threads.length === 1
    ? entryNear(profile, model.state.event, track.threads[0], timeAt(x), 3 * (shown[1] - shown[0]) / width) : undefined;

  box.addEventListener("click", event => {
    if (isOver(event, ".label")) pick(list.itemAt(event), isOver(event, ".box") || event.ctrlKey || event.metaKey || event.shiftKey);
  });
  box.addEventListener("pointerdown", event => {
    if (event.button || !profile.end || !isOver(event, ".lane, #axis")) return;
    drag = { x: event.clientX, track: list.itemAt(event) };
    box.setPointerCapture(event.pointerId);
  });
  box.addEventListener("pointermove", event => {
    const range = drag && Math.abs(event.clientX - drag.x) >= LEAST_DRAG ? rangeBetween(drag.x, event.clientX) : undefined;
    if (range) shade(range);
    const found = !drag && isOver(event, ".lane") ? entryAt(list.itemAt(event), event.clientX) : undefined;
    showTip(event, range ? [duration(range[1] - range[0])] : found && describeEntry(profile, found));
  });
  box.addEventListener("pointerup", event => {
    if (!drag) return;
    const { x, track } = drag, isClick = Math.abs(event.clientX - x) < LEAST_DRAG, found = isClick && entryAt(track, x);
    drag = undefined;
    showTip(event);
    // A click on a wait picks its time, in which the other threads show what it waited for.
    if (found && profile.entries.isSpan[found.entry]) go({ range: toSlices(profile, ...extentOf(profile, found.entry, true)) });
    else if (!isClick) go({ range: rangeBetween(x, event.clientX) });
    shade(model.state.range);
  });
  box.addEventListener("pointercancel", () => {
    drag = undefined;
    shade(model.state.range);
  });
  box.addEventListener("pointerleave", event => showTip(event));
  box.addEventListener("scroll", showArrows);
  onKeys(box, { "Enter": () => pick(list.items[list.cursor], false), " ": () => pick(list.items[list.cursor], true) });
  list.cursor = 0;

  const states = new Set(profile.embedded.waits.map(([state]) => state));
  if (profile.entries.runnable.some(time => time > 0)) states.add("runnable");
  /** @param {string} color @param {string} text */
  const swatch = (color, text = color) => make("span", "swatch " + color, text);
  /** @param {SampledEvent} event */
  const legend = event => !profile.end ? ["These samples have no times."] : !timeEvents(profile, event).length ? [] : [
    ...LAYERS.filter(state => states.has(state) || states.size && state === "running").map(state => swatch(state)),
    ...profile.embedded.waits.some(wait => wait[1]) ? [swatch("wake", "wake-up")] : [],
    ...event.isTime ? [] : [swatch("ink", event.name)],
  ];

  return {
    /** @param {Model} next */
    show(next) {
      const { state, sums } = model = next;
      // Threads that a link or Back has picked may be anywhere in the list.
      const wasPickedElsewhere = String([...picked]) !== String(state.tids);
      picked = new Set(state.tids);
      shown = shownSpan(profile, state);
      width = Math.max(1, axis.clientWidth);
      whole = sums.threads.reduce((sum, period) => sum + period, 0);
      axis.replaceChildren(...profile.end ? axisTicks(shown, width) : []);
      byId("legend").replaceChildren(...legend(state.event));
      controls.show(state);
      showTracks();
      if (wasPickedElsewhere && picked.size) list.moveTo(list.items.findIndex(isPicked), "center");
      shade(state.range);
    },
  };
}
