// Unpacks the embedded profile into columns.

/** @type {Func["kind"][]} */
const KINDS = ["thread", "user", "kernel", "inlined", "unknown"];

/** Opens a table from src/page/packed.rs. Each call of `read` gives its next column.
 * @param {string} text */
async function unpack(text) {
  const binary = atob(text), compressed = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) compressed[at] = binary.charCodeAt(at);
  const stream = new Response(compressed).body?.pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer()), head = new Float64Array(1);
  let position = readVarints(bytes, 0, head);
  const rows = head[0], column = new Float64Array(rows);
  const read = () => {
    const isEven = bytes[position];
    position = readVarints(bytes, position + 1, isEven ? head : column);
    return isEven ? column.fill(head[0]) : column;
  };
  return { rows, read };
}

/** Fills `numbers`, and returns the position after them.
 * @param {Uint8Array} bytes @param {number} position @param {Float64Array} numbers */
function readVarints(bytes, position, numbers) {
  for (let at = 0; at < numbers.length; at++, position++) {
    let number = bytes[position] & 127;
    for (let scale = 128; bytes[position] > 127; scale *= 128) number += (bytes[++position] & 127) * scale;
    numbers[at] = number;
  }
  return position;
}

/** @param {Embedded} embedded @returns {Func[]} */
function readFunctions({ functions, modules }) {
  /** @type {Map<string, Func>} */
  const firsts = new Map();
  return functions.map(([name, module, kind, copy], index) => {
    const func = { index, name, module: modules[module], kind: KINDS[kind], copy: kind === 3 ? "inlined" : "" };
    if (func.copy) return func;
    const key = `${module} ${name}`, first = firsts.get(key);
    if (first) [first.copy, func.copy] = [functions[first.index][3], copy];
    else firsts.set(key, func);
    return func;
  });
}

/** @param {{ rows: number, read: () => Float64Array }} table @param {Func[]} functions @returns {Stacks} */
function readStacks({ rows: count, read }, functions) {
  const back = new Uint32Array(read()), func = new Uint32Array(read());
  const [parent, firstChild, nextSibling, host] = [0, 1, 2, 3].map(() => new Uint32Array(count));
  for (let node = 1; node < count; node++) {
    const above = parent[node] = node - back[node];
    nextSibling[node] = firstChild[above];
    firstChild[above] = node;
    host[node] = functions[func[node]].kind === "inlined" ? host[above] : node;
  }
  // A walk that counts how often each function is on the way from the root.
  const isOutermost = new Uint8Array(count), active = new Uint32Array(functions.length);
  for (let node = firstChild[0]; node;) {
    isOutermost[node] = Number(active[func[node]]++ === 0);
    let next = firstChild[node];
    for (; !next && node; node = parent[node]) {
      active[func[node]]--;
      next = nextSibling[node];
    }
    node = next;
  }
  return { parent, func, firstChild, nextSibling, host, isOutermost };
}

/** @param {Embedded} embedded */
async function readEntries({ entries: blocks, entryCount, grain }) {
  const [event, thread, node, instruction, wait] = [0, 1, 2, 3, 4].map(() => new Uint32Array(entryCount));
  const [time, period, samples, runnable] = [0, 1, 2, 3].map(() => new Float64Array(entryCount));
  const isSpan = new Uint8Array(entryCount);
  let first = 0, end = 0;
  for (const pending of blocks.map(unpack)) {
    const { rows, read } = await pending, own = time.subarray(first, first + rows);
    own.set(read());
    end = Math.max(end, toTimes(own, read(), isSpan.subarray(first), grain));
    for (const column of [event, thread, node, instruction, wait, period, samples, runnable]) column.set(read(), first);
    first += rows;
  }
  return { event, entries: { time, isSpan, thread, node, instruction, wait, period, samples, runnable }, end };
}

/** Turns the steps between slices into times, and returns the end of the last slice.
 * @param {Float64Array} steps @param {Float64Array} reaches @param {Uint8Array} isSpan @param {number} grain */
function toTimes(steps, reaches, isSpan, grain) {
  let last = 0;
  for (let at = 0, slice = 0; at < steps.length; at++) {
    const half = Math.ceil(steps[at] / 2);
    slice += 2 * half === steps[at] ? half : -half;
    last = Math.max(last, slice);
    steps[at] = slice ? (slice - 1) * grain + reaches[at] : NaN;
    isSpan[at] = reaches[at] ? 1 : 0;
  }
  return last * grain;
}

/** Sorts entries into `count` lists by a column.
 * @param {Uint32Array} indexes @param {Uint32Array} column @param {number} count */
function groupBy(indexes, column, count) {
  const starts = new Uint32Array(count + 1), sorted = new Uint32Array(indexes.length);
  for (let at = 0; at < indexes.length; at++) starts[column[indexes[at]] + 1]++;
  for (let group = 1; group <= count; group++) starts[group] += starts[group - 1];
  const groups = Array.from({ length: count }, (_, group) => sorted.subarray(starts[group], starts[group + 1]));
  for (let at = 0; at < indexes.length; at++) sorted[starts[column[indexes[at]]]++] = indexes[at];
  return groups;
}

/** @param {Float64Array} periods @param {Uint32Array} indexes */
function periodOf(periods, indexes) {
  let sum = 0;
  for (let at = 0; at < indexes.length; at++) sum += periods[indexes[at]];
  return sum;
}

/** @param {Embedded} embedded @returns {Promise<Profile>} */
export async function loadProfile(embedded) {
  const functions = readFunctions(embedded);
  const stacks = readStacks(await unpack(embedded.stacks), functions);
  const { event, entries, end } = await readEntries(embedded);
  const threads = embedded.threads.map(([pid, tid, name, process], index) => ({ index, pid, tid, name, process }));
  const all = new Uint32Array(event.length);
  for (let entry = 0; entry < all.length; entry++) all[entry] = entry;
  const events = groupBy(all, event, embedded.events.length).map((own, index) => {
    const [name, isTime, recorded] = embedded.events[index];
    const key = embedded.events.findIndex(other => other[0] === name) === index ? name : `${name}/${index + 1}`;
    const byThread = own.length ? groupBy(own, entries.thread, threads.length) : [];
    const loads = byThread.map(list => periodOf(entries.period, list)), period = loads.reduce((a, b) => a + b, 0);
    return { index, name, key, isTime, period, recorded, entries: own, byThread, loads };
  });
  return { embedded, functions, threads, events, stacks, entries, end };
}
