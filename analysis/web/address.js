// The state of the page as the part of its address after `#`. Things go by their names, and times by
// the recording's clock, so a link also holds for a page that is made again.

/** @type {State["graph"][]} */
const GRAPHS = ["down", "up", "callers", "callees"];
/** @type {State["match"][]} */
const MATCHES = ["text", "regex", "module"];
/** @type {State["sort"][]} */
const SORTS = ["self", "total", "name", "module"];

/** Widens a span to whole slices within the recording. It is nothing if that leaves nothing.
 * @param {Profile} profile @param {number} from @param {number} to @returns {Span | undefined} */
export function toSlices({ embedded: { grain }, end }, from, to) {
  const start = Math.max(0, Math.floor(from / grain) * grain), stop = Math.min(end, Math.ceil(to / grain) * grain);
  return start < stop ? [start, stop] : undefined;
}

/** As `--time` takes it, whose second time is the last nanosecond.
 * @param {Profile} profile @param {Span} span */
export const timeFlag = (profile, [from, to]) => [from, to - 1].map(offset => {
  const digits = String(BigInt(profile.embedded.origin) + BigInt(Math.round(offset))).padStart(10, "0");
  return `${digits.slice(0, -9)}.${digits.slice(-9)}`;
}).join(",");

/** @param {Profile} profile @param {string | null} text @returns {Span | undefined} */
function parseSpan(profile, text) {
  const found = text?.match(/^(?:(\d+)\.?(\d{0,9}))?,(?:(\d+)\.?(\d{0,9}))?$/);
  if (!found) return undefined;
  /** @type {(at: number, open: number) => number} */
  const offset = (at, open) =>
    found[at] ? Number(BigInt(found[at] + found[at + 1].padEnd(9, "0")) - BigInt(profile.embedded.origin)) : open;
  const from = offset(1, 0), to = offset(3, profile.end) + 1;
  // A range beside the recording holds no sample, and must not pass for all of it.
  return toSlices(profile, from, to) ?? (from < to ? [from, to] : undefined);
}

/** A few letters that stand for a function in a zoom. A path of whole names would be many kilobytes.
 * @param {Func} func */
export function stepOf({ name, module, copy }) {
  let hash = 0x811c9dc5;
  for (const letter of [name, module, copy].join("\n")) hash = Math.imul(hash ^ letter.charCodeAt(0), 0x1000193);
  return (hash >>> 0).toString(36);
}

/** @param {Profile} profile */
function usualEvent({ events, embedded }) {
  const choices = [events[embedded.startEvent], events[embedded.wallEvent], ...events];
  return choices.find(event => event?.entries.length) ?? events[0];
}

/** @param {Profile} profile @param {string} hash @returns {State} */
export function parseAddress(profile, hash) {
  const fields = new URLSearchParams(hash.slice(1)), name = fields.get("function");
  /** @type {<T>(key: string, choices: T[]) => T} */
  const oneOf = (key, choices) => choices.find(choice => choice === fields.get(key)) ?? choices[0];
  const named = profile.functions.filter(func => func.name === name && func.kind !== "thread" &&
    func.module === (fields.get("module") ?? func.module));
  const copy = fields.get("copy") ?? "";
  const func = name === null ? profile.functions[profile.embedded.startFunction]
    : named.find(func => func.copy === copy) ?? (copy ? undefined : named[0]);
  return {
    event: profile.events.find(event => event.entries.length && event.key === fields.get("event")) ?? usualEvent(profile),
    range: parseSpan(profile, fields.get("time")),
    window: parseSpan(profile, fields.get("window")),
    tids: (fields.get("tid")?.match(/-?\d+/g) ?? []).map(Number),
    graph: oneOf("graph", GRAPHS),
    zoom: fields.get("zoom")?.split(".") ?? [],
    search: fields.get("search") ?? "",
    match: oneOf("match", MATCHES),
    sort: oneOf("sort", SORTS),
    func,
    lacked: func || name === null ? undefined : name,
  };
}

/** Leaves out what is as at first.
 * @param {Profile} profile @param {State} state */
export function addressOf(profile, state) {
  const { event, range, window, func } = state;
  const fields = {
    event: event !== usualEvent(profile) && event.key,
    time: range && timeFlag(profile, range),
    window: window && timeFlag(profile, window),
    tid: state.tids.join(","),
    graph: state.graph !== GRAPHS[0] && state.graph,
    search: state.search,
    match: state.match !== MATCHES[0] && state.match,
    sort: state.sort !== SORTS[0] && state.sort,
    function: func?.name,
    module: func?.module,
    copy: func?.copy,
    zoom: state.zoom.join("."),
  };
  const present = Object.entries(fields).flatMap(([key, value]) => value ? [[key, value]] : []);
  return "#" + String(new URLSearchParams(present)).replaceAll("%2C", ",").replaceAll("%3A", ":");
}
