"use strict";
// Names go into the page only as text nodes. The address holds the event and the function.
const MOST_ROWS = 500, MOST_CALLS = 50, HOT_SHARE = 0.05;
const make = (tag, className, ...children) => {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
};
const link = (href, text) => Object.assign(make("a", "", text), { href });
const dataIn = parent => JSON.parse(parent.querySelector(":scope > script[type]").textContent);
const percent = (part, whole) => (100 * part / (whole || 1)).toFixed(2) + "%";
const share = (tag, part, whole) => {
  const cell = make(tag, "share", part ? percent(part, whole) : "");
  cell.style.setProperty("--share", percent(part || 0, whole));
  return cell;
};
const choose = (all, isChosen) => all.forEach((one, at) => one.classList.toggle("chosen", isChosen(one, at)));
const reveal = row => {
  const box = row?.closest(".scroll"), top = box && row.offsetTop - box.scrollTop;
  if (box && (top < 24 || top > box.clientHeight - 24)) box.scrollTop = row.offsetTop - box.clientHeight / 2;
};
const hottest = items => items.reduce((best, item) => (item.period || 0) > (best.period || 0) ? item : best);

// Source and assembly side by side. A click on either marks what belongs to it in both.
function showCode(parent, { instructions, files }, hrefOf) {
  const whole = instructions.reduce((sum, one) => sum + (one.period || 0), 0);
  const sources = files.map(() => new Map()), rows = [];
  const byAddress = new Map(instructions.map(one => [one.address, one]));
  const lineOf = (file, number) =>
    sources[file].get(number) ?? sources[file].set(number, { number, period: 0, code: [] }).get(number);
  const select = (line, one) => {
    const marked = new Set(line ? [line, ...line.code].map(item => item.row) : [one.row]);
    choose(rows, row => marked.has(row));
    reveal(line?.row);
    reveal(one?.row);
  };
  const addRow = (table, item, label, text, onclick) => {
    item.row = make("tr", item.period >= HOT_SHARE * whole ? "linked hot" : "linked",
      share("td", item.period, whole), make("td", "faint", label), make("td", "", text));
    item.row.onclick = onclick;
    rows.push(table.appendChild(item.row));
  };
  const addHeading = (table, text, title = text) =>
    table.append(make("tr", "", Object.assign(make("th", "", text), { colSpan: 3, title })));
  const addGap = (table, text) => table.append(make("tr", "faint", make("td"), make("td"), make("td", "", text)));

  const assembly = make("table"), source = make("table");
  addHeading(assembly, "Assembly");
  for (const one of instructions) {
    for (const number in one.source) lineOf(one.file, +number).text = one.source[number];
    const line = one.origin = one.line && lineOf(one.file, one.line), target = byAddress.get(one.target);
    if (line) line.code.push(one), line.period += one.period || 0;
    if (one.skipped) addGap(assembly, `\u2026 ${one.skipped} instructions with no samples`);
    let text = one.text;
    if (target || one.callee !== undefined) text = link(target ? "" : hrefOf(one.callee), text);
    if (target) text.onclick = click => (click.stopPropagation(), select(target.origin, target), false);
    addRow(assembly, one, one.address, text, () => select(line, one));
  }
  sources.forEach((lines, file) => {
    addHeading(source, files[file].split("/").pop(), files[file]);
    let last;
    for (const line of [...lines.values()].sort((a, b) => a.number - b.number)) {
      if (line.number > last + 1) addGap(source, "\u2026");
      addRow(source, line, last = line.number, line.text ?? "", () => select(line, line.code[0] && hottest(line.code)));
    }
  });
  const hasSource = sources.some(lines => [...lines.values()].some(line => line.text));
  const panes = (hasSource ? [source, assembly] : [assembly]).map(table => make("div", "scroll", table));
  parent.append(make("div", "code", ...panes));
  const first = hottest(instructions);
  select(first.origin, first);
}

function buildEvent(section, number) {
  const event = dataIn(section), { functions, period } = event, flame = section.querySelector("svg.flame");
  functions.forEach((one, index) => one.index = index);
  const hrefOf = index => `#${number}/${index}`, hasStacks = event.calls.length > 0;
  const filter = Object.assign(make("input"), { type: "search", placeholder: "Filter by function or module" });
  const body = make("tbody"), detail = make("div", "function");
  const orders = {
    Self: (a, b) => b.self - a.self || b.total - a.total,
    Total: (a, b) => b.total - a.total || a.self - b.self,
    Function: (a, b) => a.name.localeCompare(b.name),
    Module: (a, b) => a.module.localeCompare(b.module) || b.self - a.self,
  };
  const headings = Object.keys(orders).map(name =>
    Object.assign(make("th", "", name), { onclick: () => list(order = name) }));
  let order = "Self", selected;

  function list() {
    const wanted = filter.value.toLowerCase();
    const found = functions.filter(one => `${one.name} ${one.module}`.toLowerCase().includes(wanted));
    const shown = found.sort(orders[order]).filter((one, at) => at < MOST_ROWS || one === selected);
    body.replaceChildren(...shown.map(one => {
      const row = make("tr", one === selected ? "linked chosen" : "linked", share("td", one.self, period),
        share("td", one.total, period), make("td", "", link(hrefOf(one.index), one.name)), make("td", "faint", one.module));
      return Object.assign(row, { title: one.name, onclick: () => location.hash = hrefOf(one.index) });
    }));
    const rest = found.length - shown.length;
    if (rest || !found.length) {
      const text = rest ? `${rest} more; filter to find them` : "No function matches.";
      body.append(make("tr", "", Object.assign(make("td", "faint", text), { colSpan: 4 })));
    }
    choose(headings, heading => heading.textContent === order);
  }

  // A call is its caller, its callee and its period.
  const calls = (title, side) => make("div", "", make("h3", "", title),
    ...event.calls.filter(call => call[side] === selected.index).sort((a, b) => b[2] - a[2]).slice(0, MOST_CALLS)
      .map(call => make("div", "", share("span", call[2], period), link(hrefOf(call[1 - side]), functions[call[1 - side]].name))));

  // The table and the code get the rest of the window.
  const fit = () => section.style.setProperty("--above", flame.parentNode.getBoundingClientRect().bottom + scrollY + "px");
  addEventListener("resize", fit);

  function show(index) {
    const start = (event.listings.find(one => one.isStart) ?? event.listings.find(one => !one.missing))?.function;
    selected = functions[index ?? start] ?? [...functions].sort(orders.Self)[0];
    list();
    fit();
    if (!selected) return;
    reveal(body.querySelector(".chosen"));
    const { name, module, self, total, samples } = selected;
    const facts = `${module} \u00b7 self ${percent(self, period)}, ${samples} samples \u00b7 total ${percent(total, period)}`;
    detail.replaceChildren(Object.assign(make("h2", "", name, make("span", "faint", facts)), { title: name }));
    if (hasStacks) detail.append(make("div", "calls", calls("Called by", 1), calls("Calls", 0)));
    const listings = event.listings.filter(listing => listing.function === selected.index);
    for (const listing of listings) {
      if (listing.missing) detail.append(make("p", "faint", listing.missing));
      else showCode(detail, listing, hrefOf);
    }
    if (!listings.length) {
      detail.append(make("p", "faint", self ? "This page has the code of only the hottest named functions."
        : "No sample fell in this function's own code."));
    }
    if (index === undefined) return;
    const pattern = `^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
    flame.dispatchEvent(new CustomEvent("flamesearch", { detail: pattern }));
  }

  filter.oninput = list;
  section.addEventListener("flameselect", ({ detail: { host, module } }) => {
    const found = functions.find(one => one.name === host && one.module === module);
    if (found) location.hash = hrefOf(found.index);
  });
  const table = make("table", "", make("thead", "", make("tr", "", ...headings)), body);
  section.append(make("div", "functions", filter, make("div", "scroll", table)), detail);
  return { section, show, tab: link("#" + number, event.name), isStart: event.listings.some(one => one.isStart) };
}

const about = dataIn(document.body), header = document.querySelector("header");
const events = [...document.querySelectorAll("section")].map(buildEvent);
const facts = [about.command.join(" "), about.system.join(" ")].filter(Boolean).join("  \u00b7  ");
document.title = about.path + " \u2013 perfcore";
header.append(make("h1", "", about.path), Object.assign(make("span", "", facts), { title: facts }),
  make("nav", "", ...events.map(event => event.tab)));
if (about.warnings.length) {
  const count = about.warnings.length, summary = make("summary", "", `${count} warning${count > 1 ? "s" : ""}`);
  header.after(make("details", "", summary, ...about.warnings.map(text => make("p", "", text))));
}
function route() {
  const [number, index] = location.hash.slice(1).split("/");
  const shown = events[number] ?? events.find(event => event.isStart) ?? events[0], wasHidden = shown.section.hidden;
  events.forEach(event => event.section.hidden = event !== shown);
  choose(events.map(event => event.tab), tab => tab === shown.tab);
  // A flame graph fits its names to its width, which it lacks while it is hidden.
  if (wasHidden) dispatchEvent(new Event("resize"));
  shown.show(index);
}
addEventListener("hashchange", route);
route();
