// The four flame graphs of one set of sums. A frame gets its children only once they are asked for,
// since most frames are too narrow to draw.

/** Whether a graph starts at the picked function, and so changes with it.
 * @param {State["graph"]} kind */
export const isOfFunction = kind => kind === "callers" || kind === "callees";

/** @param {Profile} profile @param {Sums} sums @param {State["graph"]} kind @param {Func | undefined} wanted
 * @returns {Graph} */
export function makeGraph({ functions, stacks }, sums, kind, wanted) {
  const { parent, func, firstChild, nextSibling, host, isOutermost } = stacks;
  const weights = kind === "up" ? sums.own : sums.below;
  /** @type {GraphFrame} */
  const root = { func: functions[0], period: sums.period, samples: sums.samples, members: [0, 0] };
  if (isOfFunction(kind)) {
    const index = wanted?.index ?? 0;
    Object.assign(root, { func: functions[index], period: sums.total.period[index], samples: sums.total.samples[index] });
    root.members = [];
    for (let node = func.indexOf(index); node > 0; node = func.indexOf(index, node + 1)) {
      if (isOutermost[node] && weights.period[node]) root.members.push(node, node);
    }
  }

  /** @param {GraphFrame} frame */
  function expand(frame) {
    /** @type {Map<number, GraphFrame>} */
    const children = new Map();
    /** @param {number} node @param {number} source */
    const add = (node, source) => {
      if (!node || !weights.period[source]) return;
      let child = children.get(func[node]);
      if (!child) {
        child = { func: functions[func[node]], period: 0, samples: 0, parent: frame, members: [] };
        children.set(func[node], child);
      }
      child.period += weights.period[source];
      child.samples += weights.samples[source];
      child.members.push(node, source);
    };
    const { members } = frame;
    if (kind === "up" && frame === root) {
      // As in the table, a sample belongs to the function whose code it is in.
      for (let node = 1; node < parent.length; node++) add(host[node], node);
    } else if (kind === "up" || kind === "callers") {
      for (let at = 0; at < members.length; at += 2) add(parent[members[at]], members[at + 1]);
    } else {
      for (let at = 0; at < members.length; at += 2) {
        for (let node = firstChild[members[at]]; node; node = nextSibling[node]) add(node, node);
      }
    }
    return [...children.values()].sort((a, b) => b.period - a.period || a.func.index - b.func.index);
  }

  return { root, childrenOf: frame => frame.children ??= expand(frame) };
}

/** The functions on the way from a thread's name to the heaviest stack of one.
 * @param {Profile} profile @param {Sums} sums @param {Func} wanted */
export function heaviestPath({ functions, stacks: { parent, func } }, { below }, wanted) {
  let heaviest = 0;
  for (let node = func.indexOf(wanted.index); node > 0; node = func.indexOf(wanted.index, node + 1)) {
    if (below.period[node] > (heaviest && below.period[heaviest])) heaviest = node;
  }
  const path = [];
  for (let node = heaviest; node; node = parent[node]) path.push(functions[func[node]]);
  return path.reverse();
}
