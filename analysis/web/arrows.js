// An arrow for each wake-up, from the waker's track to the sleeper's.
import { colorOf } from "./dom.js";
import { wakeUpOf } from "./lanes.js";

/** More arrows than this would hide the lanes, so then there are none. */
const MOST_ARROWS = 120;
/** Arrows between two tracks are this many pixels apart. */
const ARROW_GAP = 9;

/** @param {CanvasRenderingContext2D} pen @param {Profile} profile
 * @param {{ shown: Span, width: number, height: number, middleOf: (thread: number) => number }} lanes */
export function paintArrows(pen, profile, { shown, width, height, middleOf }) {
  const { entries, embedded: { waits, offCpuEvent }, events } = profile, all = events[offCpuEvent]?.entries ?? [];
  /** @type {Map<number, number>} */
  const lastX = new Map(), arrows = [];
  for (let at = 0; at < all.length; at++) {
    const entry = all[at], x = Math.floor((wakeUpOf(profile, entry) - shown[0]) / (shown[1] - shown[0]) * width) + 0.5;
    if (!(x > 0 && x < width)) continue;
    const from = middleOf(waits[entries.wait[entry] - 1][2]), to = middleOf(entries.thread[entry]), pair = from * height + to;
    if (!(to > 0 && to < height && Math.abs(from - to) > 0) || Math.abs(x - (lastX.get(pair) ?? Infinity)) < ARROW_GAP) continue;
    lastX.set(pair, x);
    if (arrows.push([x, from, to]) > MOST_ARROWS) return;
  }
  pen.strokeStyle = pen.fillStyle = colorOf("wake");
  for (const [x, from, to] of arrows) {
    const back = to + (to > from ? -6 : 6);
    pen.stroke(new Path2D(`M${x} ${from}V${back}`));
    pen.fill(new Path2D(`M${x} ${to}L${x - 3} ${back}h6Z M${x - 1.5} ${from - 1.5}h3v3h-3Z`));
  }
}
