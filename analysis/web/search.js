// Finds functions, and the share of the samples that have one of them anywhere in their stacks.

/** @param {Profile} profile @param {State} state @returns {Matches | undefined} */
export function findMatches({ functions, stacks: { parent, func } }, { search, match }) {
  if (!search) return undefined;
  const matches = { isInvalid: false, functions: new Uint8Array(functions.length), nodes: new Uint8Array(parent.length) };
  let pattern;
  try {
    pattern = new RegExp(match === "regex" ? search : search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  } catch {
    return { ...matches, isInvalid: true };
  }
  for (const { index, name, module, kind } of functions) {
    matches.functions[index] = Number(kind !== "thread" && pattern.test(match === "module" ? module : name));
  }
  for (let node = 1; node < parent.length; node++) {
    matches.nodes[node] = matches.functions[func[node]] | matches.nodes[parent[node]];
  }
  return matches;
}

/** @param {Matches} matches @param {Sums} sums */
export const matchedPeriod = ({ nodes }, { own }) =>
  own.period.reduce((sum, period, node) => nodes[node] ? sum + period : sum, 0);
