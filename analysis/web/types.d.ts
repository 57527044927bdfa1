// What src/page writes into the page, and what the script makes of it. Times are in nanoseconds.

/** The element `#about`. */
interface About {
  path: string;
  command: string[];
  system: string[];
  filters: string;
  /** Whether they leave out some functions or modules. */
  filtersCode: boolean;
  warnings: string[];
}

/** The element `#profile`. An index of -1 stands for none. */
interface Embedded {
  /** `period` is that of all the event's samples, whatever the filters. */
  events: [name: string, isTime: boolean, period: number][];
  offCpuEvent: number;
  wallEvent: number;
  startEvent: number;
  startFunction: number;
  modules: string[];
  functions: [name: string, module: number, kind: number, copy: string][];
  /** A packed table: how far back each node's parent is, and each node's function. */
  stacks: string;
  /** False if a limit on memory has left only the names of threads. */
  hasThreads: boolean;
  threads: [pid: number, tid: number, name: string, process: string][];
  waits: [state: string, waker: string, wakerThread: number][];
  listings: Listing[];
  missing: [reason: string, functions: number[]][];
  /** The start of the first slice, by the recording's clock. It is too long for a number. */
  origin: string;
  grain: number;
  entryCount: number;
  /** Packed tables of ten columns, as in src/page/entries.rs. */
  entries: string[];
}

interface Listing {
  function: number;
  /** The number that entries have for its first instruction. */
  first: number;
  instructions: [address: string, text: string, file: number, line: number, skipped: number, target: string, callee: number][];
  files: string[];
  source: [file: number, line: number, text: string][];
}

/** A function, or the name of some threads, which is the outermost frame of their stacks. */
interface Func {
  index: number;
  name: string;
  module: string;
  kind: "thread" | "user" | "kernel" | "inlined" | "unknown";
  /** What tells it from others with its name and module: `inlined`, an address, or a privilege. */
  copy: string;
}

interface Thread {
  index: number;
  pid: number;
  tid: number;
  name: string;
  process: string;
}

interface SampledEvent {
  index: number;
  name: string;
  /** What the address calls it, since two events may have one name. */
  key: string;
  isTime: boolean;
  /** Of the samples on the page, and of all that were recorded. */
  period: number;
  recorded: number;
  /** The indexes of its entries: all of them, and those of each thread. */
  entries: Uint32Array;
  byThread: Uint32Array[];
  /** The period of each thread. */
  loads: number[];
}

/** Sums of samples, as columns. */
interface Entries {
  /** From the origin: the start of its slice, or the end of a wait that spans several. NaN for none. */
  time: Float64Array;
  isSpan: Uint8Array;
  thread: Uint32Array;
  node: Uint32Array;
  instruction: Uint32Array;
  /** One more than the index of its kind of wait, or 0. */
  wait: Uint32Array;
  period: Float64Array;
  samples: Float64Array;
  runnable: Float64Array;
}

/** All stacks, merged where they start alike. A node comes after its parent, and the root is 0. */
interface Stacks {
  parent: Uint32Array;
  func: Uint32Array;
  firstChild: Uint32Array;
  nextSibling: Uint32Array;
  /** The node of the function whose code this is. It differs for an inlined one. */
  host: Uint32Array;
  /** Whether none of its callers is the same function. Only such nodes count towards a total. */
  isOutermost: Uint8Array;
}

interface Profile {
  embedded: Embedded;
  functions: Func[];
  threads: Thread[];
  events: SampledEvent[];
  stacks: Stacks;
  entries: Entries;
  /** The end of the last slice, or 0 if no sample has a time. */
  end: number;
}

/** From the origin. It holds its start, and not its end. */
type Span = [from: number, to: number];

/** All that the address holds. */
interface State {
  event: SampledEvent;
  range?: Span;
  /** What the timeline is zoomed to. */
  window?: Span;
  tids: number[];
  graph: "down" | "up" | "callers" | "callees";
  /** For each frame on the way to the one that fills the graph, its `stepOf`. */
  zoom: string[];
  search: string;
  match: "text" | "regex" | "module";
  sort: "self" | "total" | "name" | "module";
  func?: Func;
  /** The name of a function that the address has, and the page lacks. */
  lacked?: string;
}

interface Weights {
  period: Float64Array;
  samples: Float64Array;
}

/** What the samples of one event, range and set of threads add up to. */
interface Sums {
  period: number;
  samples: number;
  /** By node. */
  own: Weights;
  below: Weights;
  /** By function. */
  self: Weights;
  total: Weights;
  /** By thread, in the range, whether or not it is picked. */
  threads: Float64Array;
}

interface Matches {
  isInvalid: boolean;
  functions: Uint8Array;
  /** Whether a node or one of its callers matches. */
  nodes: Uint8Array;
}

/** What each pane draws from. */
interface Model {
  state: State;
  sums: Sums;
  matches?: Matches;
  /** The function that is picked, or else the hottest. */
  func?: Func;
}

/** Goes to a state that differs from the current one by `change`. Changes in a row with one `run`,
 * such as the letters of a search, are one step for Back. */
type Go = (change: Partial<State>, run?: string) => void;

/** One box of a flame graph. It stands for several nodes where their stacks are merged. */
interface GraphFrame {
  func: Func;
  period: number;
  samples: number;
  parent?: GraphFrame;
  /** For each node that it stands for: that node, and the one whose weight it carries. */
  members: number[];
  children?: GraphFrame[];
}

interface Graph {
  root: GraphFrame;
  childrenOf(frame: GraphFrame): GraphFrame[];
}

/** One row of the timeline. */
interface Track {
  name: string;
  id: string;
  threads: Thread[];
  /** A `rest` is the idle threads of a process, folded into one row. */
  level: "all" | "process" | "thread" | "rest";
}
