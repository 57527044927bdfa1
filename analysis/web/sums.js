// Adds up the samples of an event, a range and some threads, as `report --time --tid` does.

/** The part of an entry's period that lies in a range, or -1 if the entry is not in it.
 * @param {Entries} entries @param {number} entry @param {Span | undefined} range */
function periodIn({ time, period, isSpan }, entry, range) {
  if (!range) return period[entry];
  if (!isSpan[entry]) return time[entry] >= range[0] && time[entry] < range[1] ? period[entry] : -1;
  const overlap = Math.min(time[entry], range[1]) - Math.max(time[entry] - period[entry], range[0]);
  return overlap > 0 ? overlap : -1;
}

/** For each thread, whether it counts.
 * @param {Profile} profile @param {State} state */
export function pickedThreads({ threads }, { tids }) {
  const picked = new Set(tids);
  return Uint8Array.from(threads, thread => Number(!tids.length || picked.has(thread.tid)));
}

/** @param {number} length @returns {Weights} */
const noWeights = length => ({ period: new Float64Array(length), samples: new Float64Array(length) });

/** @param {Profile} profile @param {State} state @returns {Sums} */
export function sumUp(profile, state) {
  const { entries, stacks: { parent, func, host, isOutermost }, functions } = profile;
  const isPicked = pickedThreads(profile, state), threads = new Float64Array(isPicked.length);
  const own = noWeights(parent.length), indexes = state.event.entries;
  for (let at = 0; at < indexes.length; at++) {
    const entry = indexes[at], period = periodIn(entries, entry, state.range);
    if (period < 0) continue;
    threads[entries.thread[entry]] += period;
    if (!isPicked[entries.thread[entry]]) continue;
    own.period[entries.node[entry]] += period;
    own.samples[entries.node[entry]] += entries.samples[entry];
  }
  const below = { period: own.period.slice(), samples: own.samples.slice() };
  const self = noWeights(functions.length), total = noWeights(functions.length);
  for (const measure of /** @type {const} */ (["period", "samples"])) {
    const ends = own[measure], passes = below[measure], selves = self[measure], totals = total[measure];
    for (let node = parent.length - 1; node > 0; node--) {
      if (!passes[node]) continue;
      passes[parent[node]] += passes[node];
      selves[func[host[node]]] += ends[node];
      if (isOutermost[node]) totals[func[node]] += passes[node];
    }
  }
  return { period: below.period[0], samples: below.samples[0], own, below, self, total, threads };
}

/** The period at each instruction of a function, or at those that an inlined function has in others.
 * Samples whose code is not on the page are at 0.
 * @param {Profile} profile @param {State} state @param {Func} wanted */
export function sumInstructions(profile, state, wanted) {
  const { entries, stacks: { parent, func, host } } = profile, isPicked = pickedThreads(profile, state);
  const isInside = new Uint8Array(parent.length);
  for (let node = 1; node < parent.length; node++) {
    isInside[node] = func[node] === wanted.index || host[node] !== node && isInside[parent[node]] ? 1 : 0;
  }
  /** @type {Map<number, number>} */
  const periods = new Map();
  for (let at = 0, indexes = state.event.entries; at < indexes.length; at++) {
    const entry = indexes[at];
    if (!isInside[entries.node[entry]] || !isPicked[entries.thread[entry]]) continue;
    const period = periodIn(entries, entry, state.range), number = entries.instruction[entry];
    if (period > 0) periods.set(number, (periods.get(number) ?? 0) + period);
  }
  return periods;
}

/** The function with the most self, of those that match, or else of those that have code.
 * @param {Profile} profile @param {Sums} sums @param {Matches} [matches] */
export function hottestFunction({ functions, embedded }, { self, total }, matches) {
  /** @param {Func[]} some @param {Weights} weights */
  const hottest = (some, { period }) => some.reduce(
    (best, func) => period[func.index] > (best ? period[best.index] : 0) ? func : best,
    /** @type {Func | undefined} */ (undefined));
  const found = matches ? functions.filter(func => matches.functions[func.index]) : [];
  return hottest(found, self) ?? hottest(found, total)
    ?? hottest(embedded.listings.map(listing => functions[listing.function]), self) ?? hottest(functions, self);
}
