// Draws a flame graph, and lets the pointer and the keys move in it.
import { stepOf } from "./address.js";
import { byId, clearCanvas, colorOf, lastResult, make, onKeys, showTip } from "./dom.js";
import { amount, nameCell, noteOf, percent } from "./format.js";
import { heaviestPath, isOfFunction, makeGraph } from "./graphs.js";

const FRAME_HEIGHT = 19, LEAST_WIDTH = 1, LEAST_LABELLED = 22;

/** `narrow` are the children that are too narrow for boxes. They lie after `drawn` of its width, and take `rest`.
 * @typedef {{ frame: GraphFrame, x: number, width: number, depth: number, drawn?: number, rest?: number,
 *   narrow?: GraphFrame[] }} Box */

/** The frames from the root to this one.
 * @param {GraphFrame} frame */
function lineage(frame) {
  const frames = [];
  for (let /** @type {GraphFrame | undefined} */ at = frame; at; at = at.parent) frames.push(at);
  return frames.reverse();
}

/** A row of boxes for each depth. The callers of `focus` fill theirs.
 * @param {Graph} graph @param {GraphFrame} focus @param {number} width */
function layOut(graph, focus, width) {
  /** @type {Box[][]} */
  const rows = focus.period ? lineage(focus).map((frame, depth) => [{ frame, x: 0, width, depth }]) : [];
  for (let row = rows.at(-1) ?? []; row.length;) {
    /** @type {Box[]} */
    const next = [];
    for (const box of row) {
      const narrow = [];
      let drawn = 0, rest = 0;
      for (const frame of graph.childrenOf(box.frame)) {
        const part = width * frame.period / focus.period;
        if (part < LEAST_WIDTH) {
          narrow.push(frame);
          rest += part;
          continue;
        }
        next.push({ frame, x: box.x + drawn, width: part, depth: rows.length });
        drawn += part;
      }
      Object.assign(box, { drawn, rest, narrow });
    }
    rows.push(next);
    row = next;
  }
  return rows;
}

/** @param {CanvasRenderingContext2D} pen @param {Box} box @param {number} y @param {Model} model @param {boolean} isAbove */
function paintFrame(pen, { frame: { func, period }, x, width }, y, { matches, sums }, isAbove) {
  const isMatch = matches?.functions[func.index], inner = width > 3 ? width - 1 : width;
  const shade = func.kind === "user" || func.kind === "kernel" ? "-" + (func.name.length + func.index) % 3 : "";
  pen.globalAlpha = isMatch ? 1 : matches ? 0.4 : isAbove ? 0.6 : 1;
  pen.fillStyle = colorOf(isMatch ? "match" : func.kind + shade);
  pen.fillRect(x, y, inner, FRAME_HEIGHT - 1);
  pen.globalAlpha = 1;
  if (width < LEAST_LABELLED) return;
  const room = width - 8, share = percent(period, sums.period);
  let text = func.name.slice(0, Math.ceil(room / 4) + 1);
  const spare = room - pen.measureText(text).width;
  if (spare < 0 || text !== func.name) {
    text = text.slice(0, Math.floor(text.length * room / (room - spare)));
    while (text && pen.measureText(text + "\u2026").width > room) text = text.slice(0, -1);
    text &&= text + "\u2026";
  }
  pen.fillStyle = colorOf("ink");
  pen.fillText(text, x + 4, y + 13);
  if (spare > 56) pen.fillText(share, x + 4 + room - pen.measureText(share).width, y + 13);
}

/** @param {Profile} profile @param {Go} go */
export function flamePane(profile, go) {
  const box = byId("flame"), canvas = make("canvas"), sheet = box.appendChild(make("div", "", canvas));
  /** @type {ReturnType<typeof lastResult<Graph>>} */
  const lastGraph = lastResult();
  /** @type {ReturnType<typeof lastResult<Box[][]>>} */
  const lastRows = lastResult();
  /** @type {Model} */
  let model;
  /** @type {GraphFrame} */
  let focus;
  let rows = /** @type {Box[][]} */ ([]), focusDepth = 0;
  /** @type {Box | undefined} */
  let cursor;

  /** @param {GraphFrame} frame */
  const figures = ({ period, samples }) => `${percent(period, model.sums.period)}, ${amount(model.state.event, period, samples)}`;

  /** @param {GraphFrame} frame */
  const describe = frame => byId("frame").replaceChildren(...rows.length
    ? [make("b", "", figures(frame)), nameCell(frame.func), make("span", "faint module", frame.func.module)]
    : [isOfFunction(model.state.graph) && model.func ? "The function has no samples here." : "No samples here."]);

  function paint() {
    const top = box.scrollTop, height = Math.min(box.clientHeight, rows.length * FRAME_HEIGHT);
    canvas.style.height = height + "px";
    const pen = clearCanvas(canvas, box.clientWidth, height), hasKeys = box.matches(":focus-visible");
    pen.font = "12px " + colorOf("font");
    for (const row of rows.slice(Math.floor(top / FRAME_HEIGHT), Math.ceil((top + height) / FRAME_HEIGHT))) {
      const y = row[0]?.depth * FRAME_HEIGHT - top;
      // A gap would look like the frame's own time.
      for (const { x, drawn = 0, rest = 0, narrow } of row) {
        pen.fillStyle = colorOf(model.matches && narrow?.some(it => model.matches?.functions[it.func.index]) ? "match" : "line");
        pen.fillRect(x + drawn, y + FRAME_HEIGHT, rest, 5);
      }
      for (const one of row) paintFrame(pen, one, y, model, one.depth < focusDepth);
      for (const one of row) {
        const isCursor = hasKeys && one === cursor;
        if (!isCursor && one.frame.func !== model.state.func) continue;
        pen.strokeStyle = colorOf(isCursor ? "accent" : "ink");
        pen.lineWidth = isCursor ? 3 : 1;
        pen.strokeRect(one.x + 0.5, y + 0.5, Math.max(1, one.width - 2), FRAME_HEIGHT - 2);
      }
    }
  }

  /** @param {Box | undefined} next */
  function moveCursor(next) {
    if (!next) return;
    cursor = next;
    const y = next.depth * FRAME_HEIGHT;
    box.scrollTop = Math.max(y + 3 * FRAME_HEIGHT - box.clientHeight, Math.min(box.scrollTop, y - 2 * FRAME_HEIGHT));
    describe(next.frame);
    paint();
  }

  /** @param {GraphFrame | undefined} frame */
  function zoomTo(frame) {
    if (!frame) return;
    const zoom = lineage(frame).slice(1).map(step => stepOf(step.func));
    // The graph of a function would become another's.
    go(isOfFunction(model.state.graph) || frame.func.kind === "thread" ? { zoom } : { zoom, func: frame.func });
  }

  /** @param {MouseEvent} event */
  const frameAt = ({ offsetX: x, offsetY: y }) =>
    rows[Math.floor((y + box.scrollTop) / FRAME_HEIGHT)]?.find(one => one.x <= x && x < one.x + one.width)?.frame;

  canvas.addEventListener("click", event => zoomTo(frameAt(event)));
  canvas.addEventListener("pointermove", event => {
    const frame = frameAt(event), func = frame?.func;
    canvas.style.cursor = frame ? "pointer" : "";
    showTip(event, frame && func && [make("b", "", figures(frame)), func.name + noteOf(func), make("span", "faint", func.module)]);
  });
  canvas.addEventListener("pointerleave", event => showTip(event));
  for (const name of ["scroll", "focus", "blur"]) box.addEventListener(name, paint);
  /** @param {number} step */
  const beside = step => () => moveCursor(cursor && rows[cursor.depth][rows[cursor.depth].indexOf(cursor) + step]);
  onKeys(box, {
    ArrowLeft: beside(-1),
    ArrowRight: beside(1),
    ArrowUp: () => moveCursor(cursor && rows[cursor.depth - 1]?.find(one => one.frame === cursor?.frame.parent)),
    ArrowDown: () => moveCursor(cursor && rows[cursor.depth + 1]?.find(one => one.frame.parent === cursor?.frame)),
    Enter: () => zoomTo(cursor?.frame),
    Backspace: () => zoomTo(focus.parent),
  });
  byId("unzoom").onclick = () => go({ zoom: [] });

  /** @param {Func} func @param {Box[][]} some */
  const widestOf = (func, some) => some.flat().filter(one => one.frame.func === func).sort((a, b) => b.width - a.width)[0];
  /** @type {Graph} */
  let graph;

  return {
    /** @param {Model} next */
    show(next) {
      const wasFunc = model?.state.func, wasFocus = focus, { state, sums } = model = next;
      graph = lastGraph([sums, state.graph, isOfFunction(model.state.graph) && model.func], () => makeGraph(profile, sums, state.graph, model.func));
      focus = graph.root;
      // The way may end early, where a range has no samples further down.
      for (const step of state.zoom) {
        const child = graph.childrenOf(focus).find(frame => stepOf(frame.func) === step);
        if (!child) break;
        focus = child;
      }
      focusDepth = lineage(focus).length - 1;
      rows = lastRows([focus, box.clientWidth], () => layOut(graph, focus, box.clientWidth));
      sheet.style.height = rows.length * FRAME_HEIGHT + "px";
      byId("unzoom").hidden = !state.zoom.length;
      const isKept = cursor && focus === wasFocus && rows[cursor.depth]?.includes(cursor);
      if (!isKept) cursor = rows[focusDepth]?.[0];
      if (focus !== wasFocus) box.scrollTop = (focusDepth - 3) * FRAME_HEIGHT;
      describe(cursor?.frame ?? focus);
      paint();
      if (focus === wasFocus && state.func && state.func !== wasFunc) moveCursor(widestOf(state.func, rows));
    },

    /** A zoom in which a function can be seen: the present one, none, or one to its heaviest stack.
     * @param {Func} func */
    zoomFor(func) {
      /** @param {Box[][]} some */
      const isSeen = some => widestOf(func, some.slice(some === rows ? focusDepth : 0))?.width >= LEAST_LABELLED;
      if (isOfFunction(model.state.graph)) return [];
      if (isSeen(rows)) return model.state.zoom;
      if (isSeen(layOut(graph, graph.root, box.clientWidth))) return [];
      if (model.state.graph === "down") return heaviestPath(profile, model.sums, func).map(stepOf);
      return model.sums.self.period[func.index] ? [stepOf(func)] : [];
    },
  };
}
