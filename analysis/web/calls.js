// The direct callers and callees of one function, at every depth of a recursion.

/** The heaviest first. A sample counts once for a call, however often its stack has that call.
 * @param {Profile} profile @param {Sums} sums @param {"callers" | "callees"} side @param {Func} wanted */
export function listCalls({ functions, stacks: { parent, func } }, { below }, side, wanted) {
  // A call is known by the node of its callee. For each node, the last such node on the way to it.
  const lastCall = new Uint32Array(parent.length), isUp = side === "callers";
  const otherOf = (/** @type {number} */ node) => func[isUp ? parent[node] : node];
  /** @type {Map<number, number>} */
  const periods = new Map();
  for (let node = 1; node < parent.length; node++) {
    let earlier = lastCall[node] = lastCall[parent[node]];
    if (!below.period[node] || func[isUp ? node : parent[node]] !== wanted.index) continue;
    const other = otherOf(node);
    while (earlier && otherOf(earlier) !== other) earlier = lastCall[parent[earlier]];
    if (earlier) continue;
    lastCall[node] = node;
    periods.set(other, (periods.get(other) ?? 0) + below.period[node]);
  }
  const calls = Array.from(periods, ([index, period]) => ({ func: functions[index], period }));
  return calls.filter(call => call.func.kind !== "thread").sort((a, b) => b.period - a.period);
}
