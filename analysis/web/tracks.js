// The rows of the timeline, and what lies under the pointer in one.
import { make } from "./dom.js";
import { duration } from "./format.js";
import { extentOf, timeEvents } from "./lanes.js";

const MOST_TIP_FRAMES = 6;
/** With more threads, those with a tiny share are folded, or they would push busy processes out of view. */
const MOST_UNFOLDED = 10, IDLE_SHARE = 0.002;

/** Threads under their processes, the busiest first. A process with one thread has one row.
 * @param {Profile} profile @returns {(isOpen: (rest: Track) => boolean) => Track[]} */
export function trackLister({ threads, events, embedded }) {
  // Every thread has as much wall time, so the first event with samples tells who was busy.
  const first = events.find(event => event.entries.length && event.index !== embedded.offCpuEvent);
  const load = (first ?? events[embedded.offCpuEvent]).loads;
  /** @type {Map<number, Thread[]>} */
  const byPid = new Map();
  for (const thread of [...threads].sort((a, b) => load[b.index] - load[a.index] || a.tid - b.tid)) {
    if (!byPid.get(thread.pid)?.push(thread)) byPid.set(thread.pid, [thread]);
  }
  /** @param {Thread[]} some */
  const loadOf = some => some.reduce((sum, thread) => sum + load[thread.index], 0);
  /** @type {(level: Track["level"], name: string, id: number | string, own: Thread[]) => Track} */
  const track = (level, name, id, own) => ({ name, id: String(id), threads: own, level });
  const least = byPid.size > 1 && threads.length > MOST_UNFOLDED ? loadOf(threads) * IDLE_SHARE : 0;
  const processes = [...byPid].map(([pid, own]) => {
    const rest = own.filter(thread => load[thread.index] < least), isAlone = own.length === 1 && own[0].tid === pid;
    return {
      sum: loadOf(own),
      head: track(byPid.size > 1 ? "process" : "all", own[0].process, pid, own),
      rows: isAlone ? [] : own.map(thread => track("thread", thread.name, thread.tid, [thread])),
      rest: rest.length > 1 ? track("rest", `${rest.length} more threads`, "", rest) : undefined,
    };
  }).sort((a, b) => b.sum - a.sum);
  const all = byPid.size > 1 ? [track("all", "All threads", "", threads)] : [];
  return isOpen => all.concat(processes.flatMap(({ head, rows, rest }) =>
    !rest || isOpen(rest) ? [head, ...rows] : [head, ...rows.slice(0, -rest.threads.length), rest]));
}

/** The sample or the wait of a thread that is nearest to a time, if one is within `reach`.
 * @param {Profile} profile @param {SampledEvent} shown @param {Thread} thread @param {number} time @param {number} reach */
export function entryNear(profile, shown, thread, time, reach) {
  for (const event of [...shown.isTime ? [] : [shown], ...timeEvents(profile, shown)]) {
    let nearest = -1, least = reach;
    for (const entry of event.byThread[thread.index]) {
      const [from, to] = extentOf(profile, entry, event.isTime), distance = Math.max(from - time, time - to);
      if (distance < least) [nearest, least] = [entry, distance];
    }
    if (nearest >= 0) return { entry: nearest, event };
  }
  return undefined;
}

/** What happened, and the innermost functions.
 * @param {Profile} profile @param {{ entry: number, event: SampledEvent }} found */
export function describeEntry({ entries, embedded, stacks, functions, threads }, { entry, event }) {
  const [state, waker, wakerThread] = embedded.waits[entries.wait[entry] - 1] ?? [];
  const period = entries.period[entry], awake = state === "runnable" ? 0 : Math.min(period, entries.runnable[entry]);
  const lines = [make("b", "", state ? `${state} for ${duration(period - awake)}` : event.isTime ? "running" : event.name)];
  if (waker) lines.push(make("span", "", `woken by ${waker}${wakerThread < 0 ? "" : " " + threads[wakerThread].tid}`));
  if (awake) lines.push(make("span", "", `then runnable for ${duration(awake)}`));
  const stack = [];
  for (let node = entries.node[entry]; stacks.parent[node]; node = stacks.parent[node]) stack.push(functions[stacks.func[node]]);
  // Every wait ends in the scheduler, so its callers outside the kernel tell more.
  const outside = state ? Math.max(0, stack.findIndex(func => func.kind === "user")) : 0;
  return lines.concat(stack.slice(outside, outside + MOST_TIP_FRAMES).map(func => make("div", "name faint", func.name)));
}
