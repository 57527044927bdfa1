// Zoom and search. Frames come in the order of a walk, so a frame's callees follow it.
/** @typedef {{ element: Element, label: Element, name: string, x: number, y: number, width: number,
 *    parent?: Frame, isInside?: boolean }} Frame */
for (const svg of document.querySelectorAll("svg.flame:not(.live)")) {
  svg.classList.add("live");
  const HINT = "Click a frame to zoom. Press / to search, Enter for the next match, and Esc to reset.";
  const [area, status, labels, stacks] = ["frames", "status", "labels", "stacks"]
    .map(name => /** @type {SVGElement} */ (svg.querySelector("." + name)));
  const frames = /** @type {Frame[]} */ ([]), open = [...frames], byElement = new Map();
  for (const element of area.children) {
    const [x, y, width] = ["x", "y", "width"].map(name => parseFloat(element.getAttribute(name) ?? ""));
    while (open.length && open[open.length - 1].y >= y) open.pop();
    const label = element.children[2];
    const frame = { element, label, name: label.textContent, x, y, width, parent: open.at(-1) };
    frames.push(frame);
    open.push(frame);
    byElement.set(element, frame);
  }

  const holder = svg.appendChild(document.createElementNS(svg.namespaceURI, "foreignObject"));
  for (const [name, value] of [["y", "6"], ["width", "99%"], ["height", "30"]]) holder.setAttribute(name, value);
  /** @type {<T extends keyof HTMLElementTagNameMap>(tag: T, fields?: object) => HTMLElementTagNameMap[T]} */
  const make = (tag, fields) =>
    /** @type {never} */ (Object.assign(document.createElementNS("http://www.w3.org/1999/xhtml", tag), fields));
  const matched = make("span"), reset = make("button", { textContent: "Reset zoom" });
  const input = make("input", { type: "search", placeholder: "Search", ariaLabel: "Search functions" });
  const regex = make("button", { textContent: ".*", title: "Regular expression", ariaPressed: "false" });
  holder.appendChild(make("div", { className: "controls" })).append(matched, reset, input, regex);
  status.textContent = HINT;

  const ruler = /** @type {CanvasRenderingContext2D} */ (make("canvas").getContext("2d"));
  ruler.font = "12px " + getComputedStyle(svg).fontFamily;
  /** @type {(name: string, room: number) => string} */
  const shorten = (name, room) => {
    if (ruler.measureText(name).width <= room) return name;
    let length = Math.min(name.length, Math.ceil(room / 5));
    while (length > 1 && ruler.measureText(name.slice(0, length) + "\u2026").width > room) length--;
    return name.slice(0, length) + "\u2026";
  };

  let focus = frames[0];
  /** @param {Frame} target */
  const zoom = target => {
    focus = target;
    reset.hidden = focus === frames[0];
    const pixels = (svg.getBoundingClientRect().width || 1200) * 0.98, callers = new Set();
    for (let frame = focus?.parent; frame; frame = frame.parent) callers.add(frame);
    for (const frame of frames) {
      const { element, label } = frame, isCaller = callers.has(frame);
      frame.isInside = frame === focus || Boolean(frame.parent?.isInside);
      const share = isCaller ? 1 : frame.width / focus.width, room = share * pixels;
      const isShown = isCaller || frame.isInside && room >= 0.05;
      element.classList.toggle("hidden", !isShown);
      if (!isShown) continue;
      element.classList.toggle("caller", isCaller);
      element.classList.toggle("narrow", room < 24);
      element.setAttribute("x", (isCaller ? 0 : 100 * (frame.x - focus.x) / focus.width) + "%");
      element.setAttribute("width", 100 * share + "%");
      if (room >= 24) label.textContent = shorten(frame.name, room - 7);
    }
  };

  // The frames that match, or that have a match below them which is too narrow to draw.
  let found = frames.slice(0, 0);
  /** @type {{ label: number, depth: number, total: number, frame?: Frame }[] | undefined} */
  let nodes;
  const readNodes = () => {
    let depth = -1, total = 0, drawn = 0;
    return Array.from(stacks.textContent.matchAll(/(\d+)(?::(\d+))?(?:=(\d+))?(\*)?/g), it => {
      depth = Number(it[2] ?? depth + 1);
      total = Number(it[3] ?? total);
      return { label: Number(it[1]), depth, total, frame: it[4] ? frames[drawn++] : undefined };
    });
  };
  const search = () => {
    for (const frame of found) frame.element.classList.remove("match", "hides");
    found = [];
    matched.textContent = "";
    status.textContent = HINT;
    if (!input.value || !frames.length) return;
    let pattern;
    try {
      const isRegex = regex.ariaPressed === "true";
      pattern = new RegExp(isRegex ? input.value : input.value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    } catch {
      matched.textContent = "Not a regular expression";
      return;
    }
    const isMatch = labels.textContent.split("\n").map(name => name && pattern.test(name));
    const nearest = frames.slice(0, 0), marked = new Set(nearest);
    // A match under another is already counted.
    let sum = 0, countedDepth = Infinity;
    for (const { label, depth, total, frame } of nodes ??= readNodes()) {
      nearest[depth] = frame ?? nearest[depth - 1];
      if (depth <= countedDepth) countedDepth = Infinity;
      if (!isMatch[label]) continue;
      if (frame || depth < countedDepth) {
        nearest[depth].element.classList.add(frame ? "match" : "hides");
        marked.add(nearest[depth]);
      }
      if (depth < countedDepth) [sum, countedDepth] = [sum + total, depth];
    }
    const hides = (/** @type {Frame} */ frame) => Number(!frame.element.classList.contains("match"));
    found = [...marked].sort((a, b) => hides(a) - hides(b) || b.width - a.width);
    matched.textContent = (100 * sum / (Number(area.dataset.whole) || 1)).toFixed(2) + "% matched";
  };
  /** @param {Frame} [frame] */
  const describe = frame => frame?.element.children[0].textContent.replaceAll("\n", "   ") ?? HINT;

  /** @type {(event: Event) => Frame | undefined} */
  const frameOf = event => byElement.get(/** @type {Element} */ (event.target).closest("svg"));
  area.addEventListener("click", event => {
    const frame = frameOf(event);
    if (!frame) return;
    zoom(frame);
    const module = frame.element.getAttribute("data-module");
    if (module === null) return;
    let host = frame;
    while (host.parent && host.element.classList.contains("inlined")) host = host.parent;
    const detail = { name: frame.name, module, inlined: host !== frame, host: host.name };
    svg.dispatchEvent(new CustomEvent("flameselect", { bubbles: true, detail }));
  });
  svg.addEventListener("mouseover", event => status.textContent = describe(frameOf(event)));
  input.addEventListener("input", search);
  input.addEventListener("keydown", event => {
    if (event.key !== "Enter" || !found.length) return;
    const at = found.indexOf(focus), next = ((event.shiftKey ? Math.max(at, 0) - 1 : at + 1) + found.length) % found.length;
    zoom(found[next]);
    status.textContent = `${next + 1} of ${found.length}: ${describe(focus)}`;
    focus.element.scrollIntoView({ block: "nearest" });
  });
  regex.addEventListener("click", () => {
    regex.ariaPressed = String(regex.ariaPressed !== "true");
    search();
  });
  reset.addEventListener("click", () => zoom(frames[0]));
  addEventListener("resize", () => zoom(focus));
  addEventListener("keydown", event => {
    if (event.key === "Escape") {
      input.value = "";
      search();
      zoom(frames[0]);
    } else if (event.key === "/" && !(/** @type {Element} */ (event.target)).closest?.("input, textarea")) {
      event.preventDefault();
      input.focus();
    }
  });
  zoom(focus);
}
