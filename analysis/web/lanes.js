// Draws what some threads did over time into the lane of one track.
import { clearCanvas, colorOf } from "./dom.js";

/** From the bottom of a lane to its top. A track of several threads has only those that want a CPU. */
export const LAYERS = ["matched", "running", "runnable", "match", "uninterruptible", "sleeping", "unknown"];
const MATCHED = 0, RUNNING = 1, RUNNABLE = 2, MATCHED_WAIT = 3, BUSY_LAYERS = 3;
/** A sample that is drawn wider than this also gets a mark at its instant, which is where it counts. */
const WIDE_SAMPLE = 6;

/** The events whose periods fill a lane with time. They tell of waits if the recording does.
 * @param {Profile} profile @param {SampledEvent} shown */
export function timeEvents({ events, embedded }, shown) {
  const wall = events[embedded.wallEvent], offCpu = events[embedded.offCpuEvent];
  const some = wall?.entries.length ? [wall] : [offCpu, shown !== offCpu && shown.isTime ? shown : undefined];
  return some.flatMap(event => event?.entries.length ? [event] : []);
}

/** Where an entry is drawn up to.
 * @param {Profile} profile @param {number} entry */
const drawnEnd = ({ entries: { time, isSpan }, embedded: { grain } }, entry) => time[entry] + (isSpan[entry] ? 0 : grain);

/** For how long before that.
 * @param {Profile} profile @param {number} entry @param {boolean} isTime */
const drawnLength = ({ entries: { isSpan, period }, embedded: { grain } }, entry, isTime) =>
  isSpan[entry] ? period[entry] : Math.max(grain, isTime ? period[entry] : 0);

/** @param {Profile} profile @param {number} entry @param {boolean} isTime @returns {Span} */
export function extentOf(profile, entry, isTime) {
  const end = drawnEnd(profile, entry);
  return [end - drawnLength(profile, entry, isTime), end];
}

/** When a wait's thread was woken, or NaN if that was not recorded.
 * @param {Profile} profile @param {number} entry */
export function wakeUpOf({ entries: { time, isSpan, wait, runnable }, embedded: { waits } }, entry) {
  return wait[entry] && waits[wait[entry] - 1][1] ? time[entry] - (isSpan[entry] ? runnable[entry] : 0) : NaN;
}

/** Shares out an amount among the columns from `from` to `to`.
 * @param {Float32Array} columns @param {number} from @param {number} to @param {number} amount */
function spread(columns, from, to, amount) {
  if (to - from < 0.25) {
    columns[Math.floor((from + to) / 2)] += amount;
    return;
  }
  const end = Math.min(to, columns.length), rate = amount / (to - from);
  for (let column = Math.max(0, Math.floor(from)); column < end; column++) {
    columns[column] += rate * (Math.min(end, column + 1) - Math.max(from, column));
  }
}

/** For each layer, the period in each column, and for each column whether a wake-up or a wide sample lies in it.
 * @param {Profile} profile @param {Model} model @param {Track} track @param {SampledEvent[]} events
 * @param {Span} shown @param {number} width */
function sumColumns(profile, { matches }, track, events, [start, end], width) {
  const { entries: { period, wait, runnable, isSpan, node }, embedded: { waits } } = profile;
  const layers = LAYERS.map(() => new Float32Array(width)), wakeUps = new Uint8Array(width), instants = wakeUps.slice();
  const layerOf = [RUNNING, ...waits.map(([state]) => LAYERS.indexOf(state))], scale = width / (end - start);
  for (const event of events) {
    for (const list of track.threads.map(thread => event.byThread[thread.index])) {
      for (let at = 0; at < list.length; at++) {
        const entry = list[at], layer = layerOf[wait[entry]];
        const to = (drawnEnd(profile, entry) - start) * scale, from = to - drawnLength(profile, entry, event.isTime) * scale;
        if (!(to > 0 && from < width)) continue;
        const awake = layer === RUNNING ? 0 : Math.min(runnable[entry], period[entry]);
        const woken = isSpan[entry] ? to - awake * scale : to;
        const own = layer === RUNNABLE || !matches?.nodes[node[entry]] ? layer : layer === RUNNING ? MATCHED : MATCHED_WAIT;
        if (own < BUSY_LAYERS || track.threads.length === 1) spread(layers[own], from, woken, period[entry] - awake);
        if (awake) spread(layers[RUNNABLE], isSpan[entry] ? woken : from, to, awake);
        if (wait[entry]) wakeUps[Math.floor((wakeUpOf(profile, entry) - start) * scale)] = 1;
        else if (to - from > WIDE_SAMPLE) instants[Math.ceil(to) - 1] = 1;
      }
    }
  }
  return { layers, wakeUps, instants };
}

/** Stacks the layers, so that `full` reaches `height`, or else the highest column does.
 * @param {CanvasRenderingContext2D} pen @param {Float32Array[]} layers @param {string[]} colors
 * @param {{ bottom: number, height: number, full?: number }} scale */
function paintLayers(pen, layers, colors, { bottom, height, full }) {
  const sums = layers[0].map((_, column) => layers.reduce((sum, layer) => sum + layer[column], 0));
  const most = full ?? sums.reduce((a, b) => Math.max(a, b), 0), tops = sums.map(() => 0);
  layers.forEach((layer, at) => {
    pen.fillStyle = colorOf(colors[at]);
    layer.forEach((amount, column) => {
      if (amount <= 0) return;
      // The least bit of running stays visible.
      const part = Math.max(at < RUNNABLE ? 1.5 : 0, height * amount / Math.max(most, sums[column]));
      pen.fillRect(column, bottom - (tops[column] += part), 1, part);
    });
  });
}

/** @param {HTMLCanvasElement} canvas @param {Profile} profile @param {Model} model @param {Track} track
 * @param {{ width: number, height: number, shown: Span }} lane */
export function paintLane(canvas, profile, model, track, { width, height, shown }) {
  // Columns that are not whole pixels would have seams between them.
  const pen = clearCanvas(canvas, width, height, 1), { event } = model.state, isOne = track.threads.length === 1;
  const timed = timeEvents(profile, event), scale = { bottom: height - 1, height: height - 5 };
  if (timed.length) {
    const { layers, wakeUps, instants } = sumColumns(profile, model, track, timed, shown, width);
    paintLayers(pen, layers, LAYERS, { ...scale, full: isOne ? (shown[1] - shown[0]) / width : undefined });
    pen.fillStyle = colorOf("ink");
    instants.forEach((isThere, column) => isThere && pen.fillRect(column, height - 6, 1, 5));
    pen.fillStyle = colorOf("wake");
    if (isOne) wakeUps.forEach((isThere, column) => isThere && pen.fillRect(column, 1, 1, 5));
  }
  if (!event.isTime) {
    const { layers } = sumColumns(profile, model, track, [event], shown, width);
    const colors = ["matched", timed.length ? "ink" : "running"];
    paintLayers(pen, layers.slice(0, RUNNABLE), colors, { ...scale, height: scale.height / (timed.length ? 2 : 1) });
  }
}
