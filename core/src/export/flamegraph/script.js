// Zoom and search. Frames come in the order of a walk, so a frame's callees follow it.
for (const svg of document.querySelectorAll("svg.flame:not(.live)")) {
  svg.classList.add("live");
  const HINT = "Click a frame to zoom, press / to search, and Esc to reset.";
  const area = svg.querySelector(".frames"), status = svg.querySelector(".status");
  const frames = [], byElement = new Map(), open = [];
  for (const element of area.children) {
    const [x, y, width] = ["x", "y", "width"].map(name => parseFloat(element.getAttribute(name)));
    while (open.length && open[open.length - 1].y >= y) open.pop();
    const label = element.lastChild, parent = open[open.length - 1];
    const frame = { element, label, name: label.textContent, x, y, width, parent };
    frames.push(frame);
    open.push(frame);
    byElement.set(element, frame);
  }

  const add = (parent, namespace, tag, attributes) => {
    const element = parent.appendChild(document.createElementNS(namespace, tag));
    for (const name in attributes) element.setAttribute(name, attributes[name]);
    return element;
  };
  const HTML = "http://www.w3.org/1999/xhtml";
  const holder = add(svg, svg.namespaceURI, "foreignObject", { y: 6, width: "99%", height: 30 });
  const controls = add(holder, HTML, "div", { class: "controls" });
  const matched = add(controls, HTML, "span");
  const reset = add(controls, HTML, "button", { type: "button" });
  const input = add(controls, HTML, "input",
    { type: "search", placeholder: "Search (text or regex)", "aria-label": "Search functions" });
  reset.textContent = "Reset zoom";
  status.textContent = HINT;

  const ruler = document.createElementNS(HTML, "canvas").getContext("2d");
  ruler.font = "12px " + getComputedStyle(svg).fontFamily;
  const shorten = (name, room) => {
    const fits = text => ruler.measureText(text).width <= room;
    if (fits(name)) return name;
    let length = Math.min(name.length, Math.ceil(room / 5));
    while (length > 1 && !fits(name.slice(0, length) + "\u2026")) length--;
    return name.slice(0, length) + "\u2026";
  };

  let focus = frames[0];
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

  const search = text => {
    input.value = text;
    let pattern, share = 0;
    try { pattern = new RegExp(text); } catch { /* Such as "operator(", which is still text. */ }
    for (const frame of frames) {
      const isMatch = Boolean(text && frame.parent &&
        (frame.name.includes(text) || pattern?.test(frame.name)));
      frame.element.classList.toggle("match", isMatch);
      // A match under another is already counted.
      if (isMatch && !frame.parent.isCounted) share += frame.width;
      frame.isCounted = isMatch || frame.parent?.isCounted;
    }
    matched.textContent = text && share.toFixed(2) + "% matched";
  };

  const frameOf = event => byElement.get(event.target.closest("svg"));
  area.addEventListener("click", event => {
    const frame = frameOf(event);
    if (!frame) return;
    zoom(frame);
    const module = frame.element.getAttribute("data-module");
    if (module === null) return;
    let host = frame;
    while (host.element.classList.contains("inlined")) host = host.parent;
    const detail = { name: frame.name, module, inlined: host !== frame, host: host.name };
    svg.dispatchEvent(new CustomEvent("flameselect", { bubbles: true, detail }));
  });
  svg.addEventListener("mouseover", event => {
    status.textContent = frameOf(event)?.element.firstChild.textContent.replaceAll("\n", "   ") ?? HINT;
  });
  svg.addEventListener("flamesearch", event => search(event.detail));
  input.addEventListener("input", () => search(input.value));
  reset.addEventListener("click", () => zoom(frames[0]));
  addEventListener("resize", () => zoom(focus));
  addEventListener("keydown", event => {
    if (event.key === "Escape") {
      search("");
      zoom(frames[0]);
    } else if (event.key === "/" && !event.target.closest?.("input, textarea")) {
      event.preventDefault();
      input.focus();
    }
  });
  zoom(focus);
}
